"""Chaining matches into points, given the cameras."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from alleyfix.arrays import Bools, Floats, Ints, unit
from alleyfix.sums import sums_by
from alleyfix_ingest.sfm.features import Features
from alleyfix_ingest.sfm.model import OBSERVATION, Model
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.pairs import Pair


def intersect_rays(model: Model, tolerance_rad: float, rounds: int = 4) -> Model:
    """Move each point to where its rays meet, giving little say to those that miss."""
    rays, owners = model.world_rays(), model.observations["point"]
    across = np.eye(3) - rays[:, :, None] * rays[:, None, :]
    pulls = np.einsum("nij,nj->ni", across, model.centres[model.observations["camera"]])
    weights, count = np.ones(len(rays)), len(model.points)
    for _ in range(rounds):
        normal = sums_by(owners, across * weights[:, None, None], count)
        normal += np.eye(3) * (1e-12 * np.trace(normal, axis1=1, axis2=2) + 1e-30)[:, None, None]
        model = replace(
            model, points=np.linalg.solve(normal, sums_by(owners, pulls * weights[:, None], count)[..., None])[..., 0]
        )
        weights = 1 / ((model.offsets() ** 2).sum(1) + 1e-9) / (1 + (model.errors_rad() / tolerance_rad) ** 2)
    return model


def parallax_deg(model: Model) -> Floats:
    """For each point, twice the spread of its rays: the angle between them, if there are two."""
    owners, count = model.observations["point"], len(model.points)
    mean_rays = sums_by(owners, unit(model.offsets()), count) / np.bincount(owners, minlength=count).clip(1)[:, None]
    return np.asarray(2 * np.degrees(np.arccos(np.linalg.norm(mean_rays, axis=1).clip(0, 1))))


def agrees(model: Model, features: Features, pair: Pair, tolerance_rad: float) -> Bools:
    """Which of a pair's matches lie in a plane with its two cameras."""
    cameras = model.cameras_of([pair.first, pair.second])
    if cameras.min() < 0:
        return np.zeros(len(pair.features), bool)
    first, second = (
        features.rays(ids) @ model.world_from_cam[at].T for ids, at in zip(pair.features.T, cameras, strict=True)
    )
    baseline = unit(model.centres[cameras[1]] - model.centres[cameras[0]])
    return np.asarray(np.abs((np.cross(first, second) * baseline).sum(1)) < tolerance_rad)


def observations_of(model: Model, features: Features, ids: Ints, points: Ints) -> np.ndarray:
    observations = np.empty(len(ids), OBSERVATION)
    observations["camera"], observations["point"], observations["feature"] = (
        model.cameras_of(features.shots_of(ids)),
        points,
        ids,
    )
    observations["ray"], observations["sigma_rad"] = features.rays(ids), features.sigmas_rad(ids)
    return observations


def chained(model: Model, features: Features, links: Sequence[Ints], *, options: SfmOptions) -> Model:
    """The model's cameras with a point, not yet placed, for each long enough chain of matches (n, 2)."""
    ids, ends = np.unique(np.concatenate([np.empty((0, 2), int), *links]), return_inverse=True)
    ends = ends.reshape(-1, 2)
    count, tracks = connected_components(
        sparse.coo_array((np.ones(len(ends)), ends.T), (len(ids),) * 2), directed=False
    )
    model = replace(model, points=np.zeros((count, 3)), observations=observations_of(model, features, ids, tracks))
    return model.keeping(np.ones(len(ids), bool), options.tracks.min_views)


def triangulate(
    model: Model, features: Features, pairs: Sequence[Pair], sigmas: float = 4.0, *, options: SfmOptions
) -> Model:
    """The model's cameras with new points, whose observations are all within `sigmas` of their own precision."""
    tolerance_rad = sigmas * 0.002
    links = [pair.features[agrees(model, features, pair, tolerance_rad)] for pair in pairs]
    model = intersect_rays(chained(model, features, links, options=options), tolerance_rad / 2)

    errors = model.errors_rad() / model.observations["sigma_rad"]
    best_first = errors.argsort()
    slots = model.observations["point"].astype(np.int64) * len(model.shots) + model.observations["camera"]
    once_a_camera = np.zeros(len(errors), bool)
    once_a_camera[best_first[np.unique(slots[best_first], return_index=True)[1]]] = True
    model = intersect_rays(model.keeping(once_a_camera & (errors < sigmas), options.tracks.min_views), tolerance_rad, 2)
    sound = model.errors_rad() < sigmas * model.observations["sigma_rad"]
    return model.keeping(
        sound & (parallax_deg(model) > options.tracks.min_parallax_deg)[model.observations["point"]],
        options.tracks.min_views,
    )


def thinned(model: Model, per_camera: int) -> Model:
    """Each camera's longest tracks in every direction, which fix the poses nearly as well as all of them."""
    observations = model.observations
    lengths = np.bincount(observations["point"])[observations["point"]]
    cells = 8 * observations["camera"] + (observations["ray"] > 0) @ np.array([1, 2, 4])
    order = np.lexsort((observations["sigma_rad"], -lengths, cells))
    ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    chosen = np.zeros(len(model.points), bool)
    chosen[observations["point"][order[ranks < per_camera / 8]]] = True
    return model.keeping(chosen[observations["point"]])


def shared_points(model: Model) -> sparse.csr_array:
    """(cameras, cameras) counts."""
    where = model.observations["camera"], model.observations["point"]
    seen = sparse.csr_array((np.ones(len(model.observations)), where), (len(model.shots), len(model.points)))
    return seen @ seen.T


def split(model: Model, shared: sparse.csr_array, *, options: SfmOptions) -> list[Model]:
    """The parts that shared points hold rigid, without the cameras that too few points hold."""
    count, labels = connected_components(shared >= options.tracks.min_shared_points, directed=False)
    return [model.only(labels == part) for part in range(count) if (labels == part).sum() >= options.tracks.min_views]
