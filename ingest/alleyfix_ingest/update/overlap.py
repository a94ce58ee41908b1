"""Where a new walk meets a map's frames, and which of them it replaces."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from alleyfix.arrays import Bools, Floats, Ints, Records, unit
from alleyfix.earth.geodesy import turn_deg, usual_gap_m
from alleyfix.features.keypoints import as_vectors
from alleyfix.features.matching import match
from alleyfix.maps.geometry import Geometry
from alleyfix_ingest.indexing.alleys import AlleyOptions


@dataclass(frozen=True)
class OverlapOptions:
    ratio: float = 0.85  # Lowe's, between an old frame and a new one.
    same_point_m: float = 0.2  # Two walks put one point this near.
    parallel_cosine: float = 0.7  # Within 45°, two walks follow the same alley.
    same_facing_deg: float = 30.0  # Within this, one flat photo can replace another.
    alleys: AlleyOptions = AlleyOptions()


@dataclass(frozen=True)
class Overlap:
    nearest: Ints  # For each old frame, the nearest new one.
    met: Bools  # Whether nothing stands between the two.
    replaced: Bools


def _ways(frames: Records) -> Floats:
    """(n, 2) unit directions of the walk, by the nearer of each frame's two neighbours."""
    steps = np.diff(frames["position_m"][:, :2], axis=0, prepend=np.inf, append=np.inf)
    lengths = np.linalg.norm(steps, axis=1)
    return unit(
        np.nan_to_num(np.where((lengths[:-1] < lengths[1:])[:, None], steps[:-1], steps[1:]), posinf=0, neginf=0)
    )


def _in_sight(old: Geometry, old_row: int, new: Geometry, new_row: int, *, options: OverlapOptions) -> bool:
    if not (old.has_points and new.has_points and old.clouds[-1].model == new.clouds[-1].model):
        return False
    before, after = old.clouds[-1].observations(old_row), new.clouds[-1].observations(new_row)
    pairs, _ = match(as_vectors(before.descriptors), as_vectors(after.descriptors), options.ratio)
    gaps_m = before.positions_m[pairs[:, 0]] - after.positions_m[pairs[:, 1]]
    return bool((np.linalg.norm(gaps_m, axis=1) < options.same_point_m).sum() >= options.alleys.min_shared_points)


def overlap_of(old: Geometry, new: Geometry, *, options: OverlapOptions) -> Overlap:
    """A frame is replaced by one beside it on a walk along the same alley, and never by a walk that only crosses."""
    axes = np.array([1, 1, old.has_points and new.has_points])  # GPS heights are noise.
    before, after = old.frames, new.frames
    gaps_m, nearest = KDTree(after["position_m"] * axes).query(before["position_m"] * axes)
    beside = after[nearest]
    met = (gaps_m <= options.alleys.touching_m) & ~(
        np.fmax(before["radius_m"], beside["radius_m"]) > options.alleys.in_sight_m
    )
    for row in np.flatnonzero(~met & (gaps_m <= options.alleys.in_sight_m)).tolist():
        met[row] = _in_sight(old, row, new, nearest[row], options=options)
    ways = _ways(after)[nearest]
    ahead_m = abs(((before["position_m"] - beside["position_m"])[:, :2] * ways).sum(1))
    along = (abs((_ways(before) * ways).sum(1)) > options.parallel_cosine) & (
        ahead_m <= 0.75 * usual_gap_m(after["position_m"])
    )
    facing = abs(turn_deg(before["angles_deg"][:, 0], beside["angles_deg"][:, 0])) < options.same_facing_deg
    shows_as_much = (beside["panoramic"] | (facing & ~before["panoramic"])) & (new.has_points or not old.has_points)
    return Overlap(nearest, met, (met & along & shows_as_much) | np.isin(before["id"], after["id"]))
