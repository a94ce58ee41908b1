"""The reply to one message of a walk, over gRPC and WebSocket alike."""

import math

from alleyfix.access.tokens import Role, Token
from alleyfix.errors import InputError
from alleyfix.fixes import Fix, MapRef
from alleyfix.localisation.options import LocaliserOptions
from alleyfix.media.sources import WalkFrame
from alleyfix.rpc import wire
from alleyfix.v1 import geo_pb2
from alleyfix_services.geo.dispatch.incidents import Kind
from alleyfix_services.geo.hub import Hub, frame_pixels
from alleyfix_services.geo.walks.guiding import Guiding
from alleyfix_services.geo.walks.losses import Losses
from alleyfix_services.geo.walks.sharing import Sharing
from alleyfix_services.geo.walks.standing import Standing
from alleyfix_services.geo.walks.walk import Walk

ANSWERS = {geo_pb2.ORDER_STATE_RECEIVED: Kind.RECEIVED, geo_pb2.ORDER_STATE_ACCEPTED: Kind.ACCEPTED}


def frame_from(message: geo_pb2.Frame) -> WalkFrame:
    if not abs(message.time_s) < 1e15:
        raise InputError("the frame's time is not a number of seconds")
    return WalkFrame(
        frame_pixels(message.image),
        message.time_s,
        "",
        message.focal_diagonals,
        wire.hints_from(message.hints),
        wire.camera_from(message.camera),
    )


class Replies:
    """A ping may be answered while a frame is. With no `handset`, the walk cannot be shared."""

    def __init__(self, hub: Hub, walk: Walk, handset: str, token: Token | None) -> None:
        self._hub, self._walk, self._is_caller = hub, walk, bool(token and token.role == Role.CALLER)
        self._sharing, self._guiding, self._losses = Sharing(handset, token) if handset else None, Guiding(), Losses()
        self._standing = Standing()

    def to_ping(self, request: geo_pb2.TrackRequest) -> geo_pb2.TrackResponse:
        reply = geo_pb2.TrackResponse(pong=True)
        if ref := self._walk.ref:
            self._add_news(reply, request, ref, None)
            reply.is_outdated = self._hub.catalog.resolve(MapRef(ref.site))[0] != ref and not self._is_caller
        return reply

    def to_frame(self, request: geo_pb2.TrackRequest) -> geo_pb2.TrackResponse:
        fix, ref = self._walk.step(frame_from(request.frame)), self._walk.ref
        # A caller learns how to hold the phone, and nothing of the site.
        shown = Fix(fix.state, advice=fix.advice, time_s=fix.time_s) if self._is_caller else fix
        reply = geo_pb2.TrackResponse(fix=wire.fix_message(shown))
        if ref is None:
            return reply
        if not self._is_caller:
            navigator = self._hub.navigator(ref)
            if fix.position:
                reply.motion.CopyFrom(self._motion(fix))
            if request.HasField("destination"):
                reply.guidance.CopyFrom(self._guiding.guidance(request, fix, navigator.router()))
            if request.max_age_s > 0:  # A recording says nothing of the alley today.
                self._losses.note(fix, reply.motion, navigator, self._hub.desk(ref.site).coverage)
        self._add_news(reply, request, ref, fix)
        return reply

    def _motion(self, fix: Fix) -> geo_pb2.Motion:
        assert fix.position
        state, options = self._walk.state, LocaliserOptions().odometer
        east_m, north_m = self._hub.site(fix.map).version.origin.plan_m(fix.position).tolist()
        east_m_s, north_m_s = state.tracks[0].velocity.tolist() if state.tracks else (0, 0)
        stride_m, trusts_heading = state.odometer.stride_m(options), math.isfinite(state.odometer.heading_deg(options))
        return geo_pb2.Motion(
            east_m=east_m,
            north_m=north_m,
            east_m_s=east_m_s,
            north_m_s=north_m_s,
            stride_m=stride_m if trusts_heading and math.isfinite(stride_m) else None,
            trusts_heading=trusts_heading,
            interval_s=self._standing.interval_s(fix, complex(east_m, north_m)),
        )

    def _add_news(
        self, reply: geo_pb2.TrackResponse, request: geo_pb2.TrackRequest, ref: MapRef, fix: Fix | None
    ) -> None:
        """Of the plan, and from the dispatcher."""
        if self._sharing:
            self._sharing.report(self._hub.desk(ref.site), request.share_as, fix)
        if self._is_caller:
            return
        navigator = self._hub.navigator(ref)
        reply.map.CopyFrom(wire.map_message(ref))
        reply.plan_revision, reply.closures_revision = navigator.plan_revision(), navigator.closures_revision()
        if not (self._sharing and (order := self._sharing.order())):
            return
        if request.order.id == order.sent.id and request.order.state in ANSWERS:
            self._sharing.advance(order, ANSWERS[request.order.state])
            if fix and fix.position and self._guiding.has_reached(order.place):
                self._sharing.advance(order, Kind.ARRIVED)
        destination = geo_pb2.Place(name=order.sent.name, place=wire.place_message(order.place))
        state, since_s = geo_pb2.OrderState.Value(f"ORDER_STATE_{order.state.name}"), order.times_s[order.state]
        reply.order.CopyFrom(geo_pb2.Order(id=order.sent.id, state=state, destination=destination, since_s=since_s))
        if order.is_open:
            reply.order_id = order.sent.id
            reply.destination.CopyFrom(destination)
