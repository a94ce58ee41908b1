"""Geo's work, behind both its gRPC and its HTTP adapters."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from alleyfix.access.guard import Guard
from alleyfix.access.tokens import Token
from alleyfix.arrays import Pixels
from alleyfix.calls import current_call
from alleyfix.earth.crs import answer_system
from alleyfix.errors import AlleyfixError, InputError
from alleyfix.fixes import Coordinates, Fix, MapRef, Method
from alleyfix.localisation.localiser import Localiser
from alleyfix.localisation.query import Query
from alleyfix.localisation.retrieval import REPORTED_MATCHES, Neighbours, baseline_fix
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.catalog import ByVersion, Catalog
from alleyfix.maps.site import Site
from alleyfix.media.photos import decode_in_turn
from alleyfix.metrics import FRAMES, timed
from alleyfix.rpc.encoding import EncoderClient
from alleyfix.timing import timing_with
from alleyfix_services.geo.cache import Cache
from alleyfix_services.geo.dispatch.desk import Desk, link_prefix
from alleyfix_services.geo.navigator import Navigator
from alleyfix_services.geo.retrieval import IndexClient, Retriever
from alleyfix_services.geo.walks.workers import Workers

MAX_FRAME_BYTES = 16 * 2**20
MAX_FRAME_PIXELS = 64_000_000
WORKING_SIDE_PX = 1024
Result = TypeVar("Result")
log = logging.getLogger(__name__)


def frame_pixels(image: bytes) -> Pixels:
    if len(image) > MAX_FRAME_BYTES:
        raise InputError(f"the frame is larger than the {MAX_FRAME_BYTES >> 20} MiB allowed")
    with timed("decode"):
        return decode_in_turn(image, "the frame", WORKING_SIDE_PX, MAX_FRAME_PIXELS)


class _Primed:
    """For one of several sites that are tried on a frame, whose nearest views were found together."""

    def __init__(self, retriever: Retriever, nearest: Neighbours) -> None:
        self.landmarks, self.read, self._nearest = retriever.landmarks, retriever.read, nearest

    def nearest(self, pixels: Pixels, count: int) -> Neighbours:
        return self._nearest


class Hub:
    """Every MapRef that it is given names its site and its version, as the catalog resolves them."""

    def __init__(
        self,
        catalog: Catalog,
        encoder: EncoderClient,
        index: IndexClient,
        cache: Cache,
        guard: Guard,
        workers: int,
        provider: str,
        tracks_kept_h: float = 0.0,
    ) -> None:
        self.catalog, self.cache, self.guard, self.workers = catalog, cache, guard, Workers(workers)
        self.site = ByVersion(catalog, lambda ref: Site(catalog.resolve(ref)[1]))
        self.retriever = ByVersion(catalog, lambda ref: Retriever(ref, catalog.resolve(ref)[1], encoder, index))
        self.localiser = ByVersion(catalog, lambda ref: Localiser.of(self.site(ref), self.retriever(ref), provider))
        self.navigator = ByVersion(catalog, lambda ref: Navigator(ref, self.site(ref), self.desk(ref.site).operations))
        self.tracks_kept_h, self._lock = tracks_kept_h, threading.Lock()
        self._desks: dict[str, Desk] = {}
        guard.find_caller = self._caller

    def prepare(self, ref: MapRef) -> None:
        """Load a version everywhere, so that its first frame is as quick as any."""
        self.site(ref).around(0)
        _ = self.site(ref).neighbourhoods
        self.localiser(ref)
        with suppress(InputError):  # A corrupt list of places is no fault of this version.
            self.navigator(ref).prepare()
        self.retriever(ref).warm_up()
        if self.site(ref).signs:
            self.retriever(ref).read(np.zeros((64, 64, 3), np.uint8))

    def in_turn(self, work: Callable[[], Result]) -> Future[Result]:
        """Work on one photo, within its caller's rate and deadline."""
        call = current_call()
        self.guard.spend(call.caller, frame=True)
        return self.workers.submit(lambda: (call.left_s(), work())[1], call)

    def answer(
        self,
        ref: MapRef,
        state: WalkState,
        query: Query,
        method: Method,
        crs: str,
        nearest: Neighbours | None,
    ) -> tuple[Fix, WalkState]:
        """`nearest` are the site's best views, if they are known already."""
        self.catalog.resolve(ref)  # Refuses a map whose files have been cut short since the walk began.
        system, site, retriever = answer_system(crs) if crs else None, self.site(ref), self.retriever(ref)
        if method == Method.RETRIEVAL:
            fix = baseline_fix(site.version, nearest or retriever.nearest(query.pixels, REPORTED_MATCHES))
        else:
            localiser = replace(self.localiser(ref), retrieval=_Primed(retriever, nearest) if nearest else retriever)
            with timed("localise"), timing_with(timed):
                fix, state = localiser.step(state, query)
        FRAMES.labels(fix.state).inc()
        if system:
            converted = tuple(Coordinates(system.name, *system.from_wgs84(place)) for place in fix.candidates)
            fix = replace(fix, converted=converted[0] if fix.position else None, converted_candidates=converted)
        return replace(fix, map=ref, time_s=query.time_s), state

    def navigator_for(self, wanted: MapRef) -> Navigator:
        """`wanted` may leave out the only site, and the current version."""
        return self.navigator(self.catalog.resolve(wanted)[0])

    def desk(self, site: str) -> Desk:
        with self._lock:
            if site not in self._desks:
                self._desks[site] = Desk(site, self.catalog.folder(site).path, self.cache, self.tracks_kept_h)
            return self._desks[site]

    def _caller(self, token: str) -> Token | None:
        sites = (site for site in self.catalog.sites() if token.startswith(link_prefix(site)))
        return next(filter(None, (self.desk(site).caller(token) for site in sites)), None)

    def tidy(self, is_last: bool = False) -> None:
        """A server does this every second or so, and as it stops."""
        for desk in map(self.desk, self.catalog.sites()):
            try:
                desk.tracks.expire()
                desk.coverage.store(at_once=is_last)
            except (AlleyfixError, OSError) as error:
                log.warning("%s", error)
