"""Geo's gRPC adapter."""

import hashlib
import secrets
import threading
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version as release_of
from itertools import chain

import grpc

from alleyfix.calls import Priority, current_call
from alleyfix.earth.geodesy import LatLon
from alleyfix.errors import InputError, OverloadedError, UnavailableError
from alleyfix.fixes import MapRef, Method
from alleyfix.maps.version import MapVersion
from alleyfix.media.sources import WalkFrame
from alleyfix.metrics import STREAMS
from alleyfix.rpc import wire
from alleyfix.v1 import common_pb2, geo_pb2, geo_pb2_grpc
from alleyfix_services.geo.dispatch.live import handset_id
from alleyfix_services.geo.grpc.openings import Openings
from alleyfix_services.geo.grpc.streams import Stream
from alleyfix_services.geo.hub import Hub, frame_pixels
from alleyfix_services.geo.walks.walk import Walk

METHODS = {
    geo_pb2.METHOD_UNSPECIFIED: Method.VERIFIED,
    geo_pb2.METHOD_VERIFIED: Method.VERIFIED,
    geo_pb2.METHOD_RETRIEVAL: Method.RETRIEVAL,
}
WALK_ID_CHARS = range(16, 129)
MOST_STREAMS, RESPONDERS_STREAMS = 400, 100


class GeoService(geo_pb2_grpc.GeoServiceServicer):
    def __init__(self, hub: Hub) -> None:
        self._hub, self._prefix = hub, f"alleyfix:{release_of('alleyfix')}"
        self._streams: dict[str, Stream] = {}
        self._lock, self._openings = threading.Lock(), Openings()

    def _resolve(self, wanted: common_pb2.MapRef) -> tuple[MapRef, MapVersion]:
        return self._hub.catalog.resolve(wire.map_from(wanted))

    def _walk(self, options: geo_pb2.QueryOptions, key: str = "") -> Walk:
        return Walk(self._hub, wire.map_from(options.map), _method(options), options.crs, key)

    def drain(self, timeout_s: float) -> None:
        """Answer the frames in hand, then send every walk to another replica."""
        self._hub.workers.drain(timeout_s)
        with self._lock:
            for stream in self._streams.values():
                stream.end(UnavailableError("this server is stopping"))

    def Locate(self, request: geo_pb2.LocateRequest, context: grpc.ServicerContext) -> geo_pb2.LocateResponse:
        walk, cache = self._walk(request.options), self._hub.cache
        asked = hashlib.sha256(repr(walk.refs).encode() + request.SerializeToString(deterministic=True)).hexdigest()
        key = f"{self._prefix}:fix:{asked}"  # A version's name also stands for its encoder.
        if not request.skip_cache and (cached := cache.get(key)):
            return geo_pb2.LocateResponse(fix=geo_pb2.Fix.FromString(cached), from_cache=True)
        fix = wire.fix_message(self._hub.in_turn(lambda: walk.step(_frame_from(request.frame))))
        if not request.skip_cache:
            cache.put(key, fix.SerializeToString())
        return geo_pb2.LocateResponse(fix=fix)

    def Track(
        self, request_iterator: Iterator[geo_pb2.TrackRequest], context: grpc.ServicerContext
    ) -> Iterator[geo_pb2.TrackResponse]:
        with self._openings.waiting(context):
            if (first := next(request_iterator, None)) is None:
                return
        if first.walk_id and len(first.walk_id) not in WALK_ID_CHARS:
            raise InputError(f"a walk's id has {WALK_ID_CHARS[0]} to {WALK_ID_CHARS[-1]} characters")
        call = current_call()
        handset = handset_id(first.walk_id or secrets.token_hex(), call.caller)
        walk = self._walk(first.options, f"{self._prefix}:walk:{handset}" if first.walk_id else "")
        stream = Stream(self._hub, walk, partial(self._answer, walk, handset if first.walk_id else ""))
        with self._lock:
            if earlier := self._streams.get(handset):
                earlier.end(UnavailableError("the walk has moved to a newer stream"))
            elif len(self._streams) >= MOST_STREAMS + RESPONDERS_STREAMS * (call.priority == Priority.RESPONDER):
                raise OverloadedError(f"the server is already following {MOST_STREAMS} walks")
            self._streams[handset] = stream
        try:
            with STREAMS.track_inprogress():
                yield from stream.replies(chain([first], request_iterator), call)
        finally:
            with self._lock:
                if self._streams.get(handset) is stream:
                    del self._streams[handset]

    def _answer(self, walk: Walk, handset: str, request: geo_pb2.TrackRequest) -> geo_pb2.TrackResponse:
        before, fix = walk.ref, walk.step(_frame_from(request.frame))
        reply = geo_pb2.TrackResponse(fix=wire.fix_message(fix))
        if walk.ref is None:
            return reply
        reply.closures_revision, live = self._hub.operations(walk.ref).closures_revision(), self._hub.live(walk.ref)
        if handset and before and (before != walk.ref or not request.share_as):
            self._hub.live(before).withdraw(handset)
        if handset and request.share_as:
            live.share(handset, request.share_as, fix)
            if order := live.order(handset):
                reply.order_id = order.id
                reply.destination.CopyFrom(geo_pb2.Place(name=order.name, place=wire.place_message(order.place)))
        return reply

    def ListSites(self, request: geo_pb2.ListSitesRequest, context: grpc.ServicerContext) -> geo_pb2.ListSitesResponse:
        catalog = self._hub.catalog
        return geo_pb2.ListSitesResponse(sites=[_site(*each) for each in catalog.current(request.site)])

    def GetPlan(self, request: geo_pb2.GetPlanRequest, context: grpc.ServicerContext) -> geo_pb2.GetPlanResponse:
        ref, version = self._resolve(request.map)
        east_m, north_m, _ = version.frames["position_m"].T.tolist()
        operations = self._hub.operations(ref)
        return geo_pb2.GetPlanResponse(
            site=_site(ref, version),
            east_m=east_m,
            north_m=north_m,
            edges=self._hub.site(ref).drawn_edges.ravel().tolist(),
            closures_revision=operations.closures_revision(),
            closed=[wire.place_message(point) for closure in operations.closures() for point in closure.points],
        )

    def FindPlaces(
        self, request: geo_pb2.FindPlacesRequest, context: grpc.ServicerContext
    ) -> geo_pb2.FindPlacesResponse:
        reply = geo_pb2.FindPlacesResponse()
        for found in self._hub.find(self._resolve(request.map)[0], request.text):
            reply.places.add(
                name=found.name, place=wire.place_message(found.place), source=found.source, score=found.score
            )
        return reply

    def Route(self, request: geo_pb2.RouteRequest, context: grpc.ServicerContext) -> geo_pb2.RouteResponse:
        router = self._hub.router(self._resolve(request.map)[0])
        height_m = request.start_height_m if request.HasField("start_height_m") else None
        return wire.route_message(router.route(wire.place_from(request.start), wire.place_from(request.end), height_m))


def _method(options: geo_pb2.QueryOptions) -> Method:
    if options.method not in METHODS:
        raise InputError(f"this server has no method number {options.method}")
    return METHODS[options.method]


def _frame_from(message: geo_pb2.Frame) -> WalkFrame:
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


def _site(ref: MapRef, version: MapVersion) -> geo_pb2.Site:
    return geo_pb2.Site(
        map=wire.map_message(ref),
        origin=wire.place_message(LatLon(version.origin.lat, version.origin.lon)),
        encoder=wire.encoder_message(version.manifest.encoder),
        frames=len(version.frames),
        views=len(version.views),
    )
