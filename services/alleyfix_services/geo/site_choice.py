"""Which of a server's sites a frame might be of, when its sender names none."""

from collections.abc import Sequence

import numpy as np

from alleyfix.errors import NotFoundError
from alleyfix.fixes import MapRef
from alleyfix.geodesy import LatLon
from alleyfix.media.sources import WalkFrame
from alleyfix_services.geo.hub import Hub
from alleyfix_services.geo.retrieval import best_similarities

VERIFIED_SITES = 3
NEARBY_M = 1000.0  # Beyond GPS's own error, and the shift between GCJ-02 and WGS 84.


def _gap_m(hub: Hub, ref: MapRef, place: LatLon) -> float:
    version = hub.catalog.resolve(ref)[1]
    position_m = version.origin.local([place.lat, place.lon, np.nan])
    return float(np.linalg.norm(position_m - position_m.clip(*version.bounds_m)))


def likely_sites(hub: Hub, refs: Sequence[MapRef], frame: WalkFrame) -> list[MapRef]:
    """Best first: of those near the GPS hint, or of all if none is, the few that the picture looks most like."""
    if not refs:
        raise NotFoundError("this server has no map that it can serve")
    gps = frame.hints.gps
    near = [ref for ref in refs if gps and _gap_m(hub, ref, gps) <= NEARBY_M] or list(refs)
    if len(near) == 1:
        return near
    similarities = best_similarities([hub.retriever(ref) for ref in near], frame.pixels)
    levels = [hub.catalog.resolve(ref)[1].calibration for ref in near]
    spreads = [(found - level.wrong_level) / level.spread for found, level in zip(similarities, levels, strict=True)]
    return [near[at] for at in np.argsort(spreads)[::-1][:VERIFIED_SITES].tolist()]
