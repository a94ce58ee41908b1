"""What the app knows: the plan, the last fix, the destination and the way there. It does no input or output."""

import time
from dataclasses import dataclass

from alleyfix.v1 import geo_pb2
from alleyfix_edge.guidance import Guide, Plane, Step

CURRENT_S = 3.0  # From the frame's capture.
STATES = {geo_pb2.STATE_FIXED: "fixed", geo_pb2.STATE_COASTING: "coasting", geo_pb2.STATE_AMBIGUOUS: "ambiguous"}


@dataclass(frozen=True)
class Seen:
    fix: geo_pb2.Fix
    captured_s: float

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.captured_s

    @property
    def heading_deg(self) -> float | None:
        return self.fix.heading_deg if self.fix.HasField("heading_deg") else None


class Walker:
    def __init__(self) -> None:
        self.online = False
        self.busy = False  # The server dropped the last frame.
        self.trouble = ""  # From the server or the camera, in its own words.
        self.plan: geo_pb2.GetPlanResponse | None = None
        self.latest: Seen | None = None
        self.located: Seen | None = None  # The last answer that had a position, however old.
        self.destination: geo_pb2.Place | None = None
        self.dispatched = False
        self.guide: Guide | None = None
        self.no_route = ""
        self.step: Step | None = None

    @property
    def status(self) -> str:
        """offline, waiting, or the state of an answer that is still current."""
        if not self.online:
            return "offline"
        latest = self.latest
        return STATES.get(latest.fix.state, "lost") if latest and latest.age_s <= CURRENT_S else "waiting"

    @property
    def is_located(self) -> bool:
        return self.status in ("fixed", "coasting")

    @property
    def needs_route(self) -> bool:
        astray = self.guide is None or (self.step is not None and self.step.action == "astray")
        return self.destination is not None and self.is_located and astray and not self.no_route

    def go_to(self, destination: geo_pb2.Place | None, dispatched: bool = False) -> None:
        self.destination, self.dispatched = destination, dispatched
        self.forget_route()

    def forget_route(self) -> None:
        self.guide, self.step, self.no_route = None, None, ""

    def hear(self, fix: geo_pb2.Fix, captured_s: float) -> None:
        self.latest, self.busy = Seen(fix, captured_s), False
        if fix.HasField("position"):
            self.located = self.latest
            self.advance()

    def advance(self) -> None:
        if self.guide and self.located and self.plan:
            fix = self.located.fix
            step = self.guide.step(
                Plane(self.plan.site.origin).point(fix.position), self.located.heading_deg, fix.radius_m
            )
            if step.action != "arrived" or fix.state == geo_pb2.STATE_FIXED:  # Motion alone never announces a door.
                self.step = step
