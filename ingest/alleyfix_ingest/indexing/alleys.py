"""The graph of walkable alleys: where the surveyor walked, and where their paths met in plain sight."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from alleyfix.arrays import Ints
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.georeference.placement import Placement
from alleyfix_ingest.sfm.tracks import shared_points


@dataclass(frozen=True)
class AlleyOptions:
    """Linking frames into the alley graph."""

    touching_m: float = 0.7  # Two camera poles cannot stand this close with a wall between them.
    # Up to here, cameras that see the same points have no room for a building's corner between them.
    in_sight_m: float = 1.5
    min_shared_points: int = 15  # That shows that they do.
    max_stride_s: float = 1.1  # One missing frame of a video is bridged.
    photo_strides: float = 3.0  # The longest step between two photos, in usual steps.


def alley_edges(survey: Survey, placement: Placement, *, options: AlleyOptions) -> Ints:
    """(n, 2) rows of the frames, the lower first."""
    frames = placement.frames
    if len(frames) < 2:
        return np.empty((0, 2), np.uint32)
    positions_m = frames["position_m"] * np.array([1, 1, bool(placement.model)])  # GPS heights are noise.
    tree = KDTree(positions_m)
    strides_m = np.linalg.norm(np.diff(positions_m, axis=0), axis=1)
    in_video = np.array([bool(survey.video(capture)) for capture in frames["capture"][1:]])
    # Photos in name order are a walk only as long as each lies about as near to the next as to any other.
    # The second nearest, as the nearest may be from another pass along the same alley.
    usual_m = np.median(tree.query(positions_m, min(3, len(frames)))[0][:, -1])
    walked = np.where(
        in_video, np.diff(frames["time_s"]) <= options.max_stride_s, strides_m <= options.photo_strides * usual_m
    )
    along = np.flatnonzero((walked | (strides_m <= options.in_sight_m)) & (np.diff(frames["capture"].astype(int)) == 0))

    near = tree.query_pairs(options.in_sight_m, output_type="ndarray")
    linked = np.linalg.norm(positions_m[near[:, 0]] - positions_m[near[:, 1]], axis=1) <= options.touching_m
    # Where the map's own error is wider than a wall, as GPS's is, being close proves nothing.
    linked &= ~(frames["radius_m"][near].max(1, initial=0) > options.in_sight_m)
    if placement.model and len(near):
        first, second = placement.model.cameras_of(placement.shots[near]).T
        in_sight = shared_points(placement.model)[first, second] >= options.min_shared_points
        linked |= in_sight & (first >= 0) & (second >= 0)
    return np.unique(np.vstack([np.column_stack([along, along + 1]), near[linked]]), axis=0).astype(np.uint32)
