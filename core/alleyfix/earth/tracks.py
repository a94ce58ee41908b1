"""Telling the positions that a surveyor can have had from a receiver's faults and a typist's."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Protocol, TypeVar

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from alleyfix.earth.geodesy import LatLon, distance_m

MAX_DILUTION = 20.0  # Of precision. Receivers that have no real fix write 99.99.
MOST_M_S, NOISE_M = 45.0, 60.0  # A logger may ride to the site in a car, and jump between walls.
LEAST_ISOLATION_M, ISOLATION_GAPS = 60.0, 25.0
STRAY_GROUP = 3  # The most positions that share one fault.
EARTH_RADIUS_M = 6_371_000


class Placed(Protocol):
    @property
    def place(self) -> LatLon: ...


Fix = TypeVar("Fix", bound=Placed)


def is_on_earth(place: LatLon) -> bool:
    """A receiver with no fix writes zeros."""
    return abs(place.lat) <= 90 and abs(place.lon) <= 180 and abs(place.lat) + abs(place.lon) > 1e-6


def without_strays(track: Mapping[float, Fix]) -> dict[float, Fix]:
    """By seconds. The longest run with no impossible jump stays, with every other run that it could lead to."""

    def leads_to(first_s: float, second_s: float) -> bool:
        return distance_m(track[first_s].place, track[second_s].place) <= NOISE_M + MOST_M_S * abs(second_s - first_s)

    if not (times_s := sorted(time_s for time_s, fix in track.items() if is_on_earth(fix.place))):
        return {}
    runs = [times_s[:1]]
    for before_s, time_s in pairwise(times_s):
        runs += [] if leads_to(before_s, time_s) else [[]]
        runs[-1].append(time_s)
    longest = max(range(len(runs)), key=lambda number: len(runs[number]))
    kept = list(runs[longest])
    for run in runs[longest + 1 :]:
        kept += run if leads_to(kept[-1], run[0]) else []
    for run in reversed(runs[:longest]):
        kept = run + kept if leads_to(run[-1], kept[0]) else kept
    return {time_s: track[time_s] for time_s in kept}


def isolated(places: Sequence[LatLon]) -> tuple[int, float] | None:
    """The first of a few places that lie far from all the rest, if any do, and how far."""
    lat, lon = np.radians([(place.lat, place.lon) for place in places]).reshape(-1, 2).T
    every_m = EARTH_RADIUS_M * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    points_m, owners = np.unique(every_m.round(1), axis=0, return_inverse=True)
    if len(points_m) < 3:
        return None
    gaps_m, others = KDTree(points_m).query(points_m, min(len(points_m), STRAY_GROUP + 1))
    rows, columns = np.nonzero(gaps_m < max(LEAST_ISOLATION_M, ISOLATION_GAPS * np.median(gaps_m[:, 1])))
    links = coo_array((np.ones(len(rows)), (rows, others[rows, columns])), (len(points_m),) * 2)
    groups = connected_components(links, directed=False)[1]
    sizes = np.bincount(groups)[groups]
    is_stray = (sizes <= STRAY_GROUP) & (2 * sizes <= sizes.max()) if sizes.max() > 1 else sizes < 0
    if not 0 < is_stray.sum() <= len(sizes) / 3:  # Where many stand alone, the survey is a sparse one.
        return None
    first = int(is_stray[owners].argmax())
    return first, float(np.linalg.norm(points_m[~is_stray] - every_m[first], axis=1).min())
