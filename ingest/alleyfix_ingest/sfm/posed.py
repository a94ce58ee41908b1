"""Matching and triangulating for cameras whose poses are known."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from alleyfix.arrays import unit
from alleyfix.features.matching import best_of_each, match
from alleyfix_ingest.parallel import in_parallel
from alleyfix_ingest.sfm.features import Features
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import PointOptions, SfmOptions
from alleyfix_ingest.sfm.pairs import Pair
from alleyfix_ingest.sfm.tracks import triangulate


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


def _without_floating_pairs(model: Model, options: PointOptions) -> Model:
    seen, depths = model.observations, np.log(np.linalg.norm(model.offsets(), axis=1))
    if len(seen) <= options.surface_neighbours:
        return model
    places = np.column_stack([seen["ray"], 10 * seen["camera"]])
    _, nearest = KDTree(places).query(places, options.surface_neighbours + 1)
    agreeing = (abs(depths[nearest[:, 1:]] - depths[:, None]) < options.surface_depth_share).sum(1)
    return model.keeping((np.bincount(seen["point"]) > 2)[seen["point"]] | (agreeing >= options.least_on_surface))


def posed_points(cameras: Model, features: Features, options: SfmOptions) -> Model:
    """Consecutive cameras, with the points that they see."""
    own, count = options.points, len(cameras.shots)
    wanted = [(at - back, at) for at in range(count) for back in range(1, min(at, own.neighbours) + 1)]
    pairs = list(in_parallel(partial(match_posed, cameras, features, options=own), wanted))
    by_pairs = replace(options, tracks=replace(options.tracks, min_views=2))
    model = triangulate(cameras, features, pairs, own.sigmas, options=by_pairs)
    return _without_needless_pairs(_without_floating_pairs(model, own), own)
