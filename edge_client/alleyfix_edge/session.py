"""One walk: frames out, fixes in, and the link kept up. It runs on threads of its own, and the screen only reads it."""

import asyncio
import secrets
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from itertools import count

from grpclib import GRPCError, Status

from alleyfix.v1 import common_pb2, geo_pb2
from alleyfix_edge.frames import Capture, Picker, Reducer
from alleyfix_edge.guidance import Guide, Plane
from alleyfix_edge.link import Link
from alleyfix_edge.recorder import Recorder
from alleyfix_edge.walker import CURRENT_S, Walker

# A link that drops everything says nothing, so a small call goes out this often, and must be back this soon.
PULSE_S, PULSE_TIMEOUT_S = 0.6, 2.0
RETRY_S, CALL_TIMEOUT_S, FRAME_TIMEOUT_S = 0.3, 20.0, 30.0
MAX_AGE_S = 2.5  # A later answer would no longer be current when it came.


class Session:
    def __init__(self, source: Iterable[Capture], server: str, site: str = "") -> None:
        self.walker, self.picker, self.reducer = Walker(), Picker(), Reducer()
        self.server, self.site, self.share_as = server, site, ""
        self.recorder: Recorder | None = None
        self.camera_trouble = ""
        self._source, self._walk_id, self._order_id = source, secrets.token_urlsafe(24), ""
        self._loop, self._stopped = asyncio.new_event_loop(), threading.Event()
        self._ready: asyncio.Queue[tuple[geo_pb2.Frame, float]] = asyncio.Queue(1)
        self._link: Link | None = None

    def start(self) -> None:
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._tasks = [
            asyncio.run_coroutine_threadsafe(work, self._loop)
            for work in (self._prepare_frames(), self._stay_connected())
        ]
        threading.Thread(target=self._watch_camera, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        for task in self._tasks:
            task.cancel()

    def go_to(self, destination: geo_pb2.Place | None) -> None:
        self._loop.call_soon_threadsafe(self.walker.go_to, destination)

    def find(self, text: str) -> "Future[list[geo_pb2.Place]]":
        async def ask() -> list[geo_pb2.Place]:
            if self._link is None or not self.walker.online:
                raise ConnectionError
            request = geo_pb2.FindPlacesRequest(map=common_pb2.MapRef(site=self._site_in_use), text=text)
            return list(
                (await self._link.call("FindPlaces", request, geo_pb2.FindPlacesResponse, CALL_TIMEOUT_S)).places
            )

        return asyncio.run_coroutine_threadsafe(ask(), self._loop)

    @property
    def _site_in_use(self) -> str:
        return self.site or (self.walker.plan.site.map.site if self.walker.plan else "")

    def _watch_camera(self) -> None:
        while not self._stopped.is_set():
            try:
                for capture in self._source:
                    self.camera_trouble = ""
                    self.picker.offer(capture)
                    if self._stopped.is_set():
                        break
                return
            except Exception as error:  # Each platform's camera fails in its own way, and may come back.
                self.camera_trouble = str(error)
                self._stopped.wait(2)

    async def _prepare_frames(self) -> None:
        """Only the newest frame waits. Recording goes on while the link is down."""
        while True:
            if (capture := self.picker.take()) is None:
                await asyncio.sleep(0.02)
                continue
            due_s = time.monotonic() + 0.9 * self.reducer.interval_s
            frame = await asyncio.to_thread(self.reducer.reduce, capture)
            if recorder := self.recorder:
                try:
                    recorder.add(frame)
                except OSError as error:
                    self.recorder, self.walker.trouble = None, f"{recorder.path.name}: {error.strerror}"
            if self._ready.full():
                self._ready.get_nowait()
            self._ready.put_nowait((frame, capture.seen_s))
            await asyncio.sleep(due_s - time.monotonic())

    async def _stay_connected(self) -> None:
        for attempt in count(secrets.randbelow(1000)):  # So that handsets spread over a server's addresses.
            tasks = []
            try:
                link = self._link = Link(self.server, attempt)
                tasks = [asyncio.create_task(work) for work in (self._pulse(link), self._walk(link))]
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            except GRPCError as error:
                self.walker.trouble = error.message or ""
            except Exception as error:  # However a link dies, the walker needs it tried again.
                self.walker.trouble = str(error) if isinstance(error, ValueError) else ""
            finally:
                self.walker.online, self.walker.latest = False, None
                if self._link:
                    self._link.close()
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            await asyncio.sleep(RETRY_S)

    async def _pulse(self, link: Link) -> None:
        """Ends when the user names another server or site, or the site has another version."""
        wanted, versions = (self.server, self.site), dict[str, str]()
        while wanted == (self.server, self.site):
            request = geo_pb2.ListSitesRequest(site=self._site_in_use)
            for site in (await link.call("ListSites", request, geo_pb2.ListSitesResponse, PULSE_TIMEOUT_S)).sites:
                if versions.setdefault(site.map.site, site.map.version) != site.map.version:
                    return
            await asyncio.sleep(PULSE_S)

    async def _load_plan(self, link: Link, wanted: common_pb2.MapRef) -> geo_pb2.GetPlanResponse:
        before, plan = (
            self.walker.plan,
            await link.call("GetPlan", geo_pb2.GetPlanRequest(map=wanted), geo_pb2.GetPlanResponse, CALL_TIMEOUT_S),
        )
        if before is None or (before.site.map, before.closures_revision) != (plan.site.map, plan.closures_revision):
            self.walker.plan = plan
            self.walker.forget_route()
        return plan

    async def _walk(self, link: Link) -> None:
        walker, options, plan = self.walker, geo_pb2.QueryOptions(map=common_pb2.MapRef(site=self.site)), None
        try:
            plan = await self._load_plan(link, options.map)
        except GRPCError as error:
            if self.site or error.status != Status.NOT_FOUND:  # Of several sites, the first fix will name one.
                raise
        walker.online, walker.trouble = True, ""
        async with link.track() as stream:
            while True:
                frame, captured_s = await self._ready.get()
                if (sent_s := time.monotonic()) - captured_s > CURRENT_S:
                    continue
                async with asyncio.timeout(FRAME_TIMEOUT_S):
                    await stream.send_message(
                        geo_pb2.TrackRequest(
                            options=options,
                            frame=frame,
                            walk_id=self._walk_id,
                            share_as=self.share_as,
                            max_age_s=MAX_AGE_S,
                        )
                    )
                    reply = await stream.recv_message()
                if reply is None:
                    await stream.end()
                    return
                if reply.dropped:
                    walker.busy = reply.dropped != geo_pb2.DROP_SUPERSEDED
                    continue
                self.reducer.adapt(time.monotonic() - sent_s)
                if reply.closures_revision and (
                    plan is None or (reply.fix.HasField("position") and reply.fix.map != plan.site.map)
                ):
                    plan = await self._load_plan(link, reply.fix.map)
                walker.hear(reply.fix, captured_s)
                if reply.order_id not in ("", self._order_id):
                    self._order_id = reply.order_id
                    walker.go_to(reply.destination, dispatched=True)
                if plan and reply.closures_revision not in ("", plan.closures_revision):
                    plan = await self._load_plan(link, plan.site.map)
                if plan and walker.needs_route and (destination := walker.destination):
                    await self._route(link, plan, reply.fix, destination)

    async def _route(
        self, link: Link, plan: geo_pb2.GetPlanResponse, fix: geo_pb2.Fix, destination: geo_pb2.Place
    ) -> None:
        guide, refusal = None, ""
        try:
            request = geo_pb2.RouteRequest(map=plan.site.map, start=fix.position, end=destination.place)
            if fix.HasField("attitude"):
                request.start_height_m = fix.attitude.height_m
            guide = Guide(
                await link.call("Route", request, geo_pb2.RouteResponse, CALL_TIMEOUT_S), Plane(plan.site.origin)
            )
        except GRPCError as error:
            if error.status not in (Status.NOT_FOUND, Status.INVALID_ARGUMENT):
                raise
            refusal = error.message or error.status.name
        if self.walker.destination is destination:
            self.walker.guide, self.walker.step, self.walker.no_route = guide, None, refusal
            self.walker.advance()
