"""The 3D points that a map is searched by: matched along epipolar planes and triangulated, a piece at a time."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from alleyfix.arrays import Floats, Ints, unit
from alleyfix.features.matching import best_of_each, match
from alleyfix.geometry.camera import Camera, in_pixels
from alleyfix.geometry.panoramas import panorama_pixels
from alleyfix.maps.pieces import PIECES, POINT, UPPER, Observations, Piece, write_piece
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.georeference.placement import Placement
from alleyfix_ingest.parallel import in_parallel
from alleyfix_ingest.sfm.features import Features
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.pairs import Pair
from alleyfix_ingest.sfm.reconstruction import Reconstruction
from alleyfix_ingest.sfm.tracks import sums_by, triangulate


@dataclass(frozen=True)
class PointOptions:
    piece_frames: int = 160  # About 100 m of a walk.
    margin_frames: int = 12  # A piece is triangulated with this many more on each side, which few tracks outrun.
    neighbours: int = 3  # Each frame is matched with this many before it.
    sectors: int = 24  # Of epipolar planes. A feature's rivals are those of its own sector only.
    ratio: float = 0.9  # Looser than without poses, as the geometry weeds out most wrong matches.
    sigmas: float = 5.0  # How far an observation may miss its point.
    # Two views of a repeating pattern can agree on a false depth. So a point that only two frames see is kept only
    # where one of them has fewer than `sparse_points` better ones in that direction, as of a near wall.
    sparse_points: int = 24
    cells_a_radian: float = 3.0  # What counts as one direction.


def match_posed(model: Model, features: Features, cameras: tuple[int, int], options: PointOptions) -> Pair:
    """The matches of two cameras whose poses are known. Both rays of a true one lie in one plane with the baseline."""
    baseline = unit(model.centres[cameras[1]] - model.centres[cameras[0]] + 1e-9)
    across, shots = np.linalg.svd(baseline[None])[2][1:], model.shots[list(cameras)].tolist()
    ids = list(map(features.ids, shots))
    rays = [features.rays(own) @ model.world_from_cam[camera].T for own, camera in zip(ids, cameras, strict=True)]
    first, second = (np.arctan2(*(across @ each.T)) / (2 * np.pi) % 1 * options.sectors for each in rays)
    vectors, links, scores = list(map(features.vectors, ids)), [], []
    for sector in range(options.sectors):
        own = np.flatnonzero(first.astype(int) == sector)
        others = np.flatnonzero((second - sector + 0.25) % options.sectors < 1.5)
        pairs, similarities = match(vectors[0][own], vectors[1][others], options.ratio)
        links.append(np.column_stack([own[pairs[:, 0]], others[pairs[:, 1]]]))
        scores.append(similarities)
    rows = np.vstack(links)
    rows = rows[best_of_each(rows[:, 1], np.concatenate(scores))]
    # What a camera passes moves backwards in its picture.
    rows = rows[np.arccos(rays[1][rows[:, 1]] @ baseline) > np.arccos(rays[0][rows[:, 0]] @ baseline) - 0.005]
    return Pair(shots[0], shots[1], np.column_stack([ids[0][rows[:, 0]], ids[1][rows[:, 1]]]), np.empty((0, 4)))


def _without_needless_pairs(model: Model, options: PointOptions) -> Model:
    seen = model.observations
    is_long = (np.bincount(seen["point"]) > 2)[seen["point"]]
    directions = np.floor(seen["ray"] * options.cells_a_radian).astype(int) % 16 @ np.array([256, 16, 1])
    _, cells = np.unique(4096 * seen["camera"].astype(int) + directions, return_inverse=True)
    is_needed = is_long | (np.bincount(cells, is_long)[cells] < options.sparse_points)
    return model.keeping((np.bincount(seen["point"], is_needed) > 0)[seen["point"]])


def _covariances(model: Model) -> Floats:
    offsets, seen = model.offsets(), model.observations
    rays, weights = unit(offsets), 1 / ((offsets**2).sum(1) * seen["sigma_rad"] ** 2)
    across = (np.eye(3) - rays[:, :, None] * rays[:, None]) * weights[:, None, None]
    return np.asarray(np.linalg.inv(sums_by(seen["point"], across, len(model.points)) + 1e-6 * np.eye(3)))


def _stored_pixels(survey: Survey, shot: int, rays: Floats) -> Floats:
    size = survey.stored_size(shot)
    if survey.shots[shot].panoramic:
        return panorama_pixels(rays, size[0])
    return in_pixels(Camera.pinhole(survey.shots[shot].focal_diagonals or 1).project(rays), size)


def _observed(work: Reconstruction, features: Features, model: Model, shots: Ints) -> Iterator[Observations]:
    seen, points = model.observations[model.observations["feature"].argsort()], np.empty(len(model.points), POINT)
    # A point is named after its first feature, so two pieces that share it give it one id.
    walk = int(hashlib.sha256(features.folder.name.encode()).hexdigest()[:7], 16)
    points["id"] = (walk << 32) + seen["feature"][np.unique(seen["point"], return_index=True)[1]]
    points["position_m"], points["covariance_m2"] = model.points, _covariances(model)[:, *UPPER]
    for shot in shots.tolist():
        own = seen[slice(*np.searchsorted(seen["feature"], features.starts[shot : shot + 2]))]
        pixels, descriptors = (
            _stored_pixels(work.survey, shot, own["ray"]),
            features.table["descriptor"][own["feature"]],
        )
        yield Observations(own["point"], points[own["point"]], pixels, own["sigma_rad"], descriptors)


def write_points(
    work: Reconstruction, placement: Placement, features: Features | None, options: PointOptions, folder: Path
) -> None:
    """pieces.json, and a folder for each piece that has points."""
    shots, pieces = placement.shots, []
    for rows in np.array_split(np.arange(len(shots)), math.ceil(len(shots) / options.piece_frames)):
        work.reporter.step("Triangulating", int(rows[0]), len(shots))
        near = shots[max(0, rows[0] - options.margin_frames) : rows[-1] + options.margin_frames + 1]
        if not (features and (whole := placement.model) and (posed := np.isin(whole.shots, near)).any()):
            pieces.append(Piece(len(rows)))
            continue
        model = Model(whole.shots[posed], whole.world_from_cam[posed], whole.centres[posed])
        wanted = [
            (at - back, at) for at in range(len(model.shots)) for back in range(1, min(at, options.neighbours) + 1)
        ]
        pairs = list(in_parallel(partial(match_posed, model, features, options=options), wanted))
        by_pairs = SfmOptions(tracks=replace(work.options.tracks, min_views=2))
        model = _without_needless_pairs(triangulate(model, features, pairs, options.sigmas, options=by_pairs), options)
        pieces.append(write_piece(list(_observed(work, features, model, shots[rows])), folder)[0])
    (folder / "pieces.json").write_bytes(PIECES.dump_json(pieces, indent=1))
