"""Which of a server's sites a frame might be of, when its sender names none."""

from collections.abc import Sequence

import numpy as np

from alleyfix.earth.geodesy import LatLon
from alleyfix.errors import NotFoundError
from alleyfix.fixes import MapRef
from alleyfix.localisation.options import SearchOptions
from alleyfix.localisation.retrieval import Neighbours
from alleyfix.media.sources import WalkFrame
from alleyfix_services.geo.hub import Hub
from alleyfix_services.geo.retrieval import nearest_in_each

NEARBY_M = 1000.0  # Beyond GPS's own error, and the shift between GCJ-02 and WGS 84.


def _gap_m(hub: Hub, ref: MapRef, place: LatLon) -> float:
    version = hub.catalog.resolve(ref)[1]
    position_m = version.origin.local([place.lat, place.lon, np.nan])
    return float(np.linalg.norm(position_m - position_m.clip(*version.bounds_m)))


def likely_sites(hub: Hub, refs: Sequence[MapRef], frame: WalkFrame, most: int) -> dict[MapRef, Neighbours | None]:
    """Best first: of those near the GPS hint, or of all if none is, the few that the picture looks most like.

    Each comes with its nearest views, if they had to be found.
    """
    if not refs:
        raise NotFoundError("this server has no map that it can serve")
    gps = frame.hints.gps
    near = [ref for ref in refs if gps and _gap_m(hub, ref, gps) <= NEARBY_M] or list(refs)
    if len(near) == 1:
        return {near[0]: None}
    found = dict(
        zip(
            near,
            nearest_in_each([hub.retriever(ref) for ref in near], frame.pixels, SearchOptions().neighbours),
            strict=True,
        )
    )

    def spreads(ref: MapRef) -> float:
        level = hub.catalog.resolve(ref)[1].calibration
        return float(found[ref].similarities[0] - level.wrong_level) / level.spread

    return {ref: found[ref] for ref in sorted(near, key=spreads, reverse=True)[:most]}
