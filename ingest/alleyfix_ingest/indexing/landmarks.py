"""Fitting the search to the site: which of its 3D points tell one place from all its others."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import faiss
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from alleyfix.arrays import Floats, Ints, Records
from alleyfix.features.keypoints import as_vectors
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.manifest import landmark_type
from alleyfix_ingest.indexing import compression
from alleyfix_ingest.indexing.compression import CompressionOptions
from alleyfix_ingest.parallel import in_parallel

ROWS_AT_ONCE, PAIRS_AT_ONCE = 50_000, 300_000


@dataclass(frozen=True)
class LandmarkOptions:
    """Finding each point's twin, and choosing the landmarks."""

    elsewhere_m: float = 2.0  # A look-alike point that is nearer is no twin: it could not misplace a walker by much.
    probes: int = 6  # The cells of descriptors in which a twin is sought.
    sample_a_cell: int = 64  # Training descriptors for each.
    landmark_share: float = 0.6  # Of all points: those that are least like any other.
    compression: CompressionOptions = CompressionOptions()


@dataclass(frozen=True)
class Earlier:
    """What an earlier version has worked out already."""

    twins: Floats  # Of the first points.
    cells: Floats
    index: Any


def _seen_from(cloud: Cloud) -> tuple[Ints, Floats]:
    """For each point, three frames that see it along its track, and its position."""
    rows, count = range(cloud.frame_count), cloud.point_count
    totals, so_far = np.zeros((2, count), np.int32)
    points_m = np.zeros((count, 3), np.float32)
    for seen in map(cloud.observations, rows):
        points_m[seen.numbers] = seen.positions_m
        totals[seen.numbers] += 1
    frames = np.zeros((count, *landmark_type(len(rows))["frames"].shape), np.uint32)
    shares = (np.arange(frames.shape[1]) + 0.5) / frames.shape[1]
    for row in rows:
        points = cloud.observations(row).numbers
        due, slots = np.nonzero(so_far[points, None] == (totals[points, None] * shares).astype(int))
        frames[points[due], slots] = row
        so_far[points] += 1
    return frames, points_m


def _cells(cloud: Cloud, options: LandmarkOptions) -> Floats:
    """The centres that divide the descriptors' space."""
    count = max(1, round(cloud.point_count**0.5))
    sample = np.sort(np.random.default_rng(0).permutation(cloud.point_count)[: options.sample_a_cell * count])
    kmeans = faiss.Kmeans(cloud.model.width, count, niter=10, seed=0, spherical=True, min_points_per_centroid=1)
    kmeans.train(cloud.vectors_of(sample).astype(np.float32))
    return np.asarray(kmeans.centroids)


def _twin_similarities(
    descriptors: Records, points_m: Floats, cells: Floats, known: Floats, options: LandmarkOptions
) -> Floats:
    """Each point's best similarity to a point elsewhere, among those of its nearest cells.

    The first points' are `known`, as far as they are twins of each other.
    """
    parts, probes = np.array_split(descriptors, 1 + len(descriptors) // ROWS_AT_ONCE), min(options.probes, len(cells))
    probed = np.vstack(
        [faiss.knn(as_vectors(part), cells, probes, faiss.METRIC_INNER_PRODUCT)[1].astype(np.int32) for part in parts]
    )
    members, askers = (
        sparse.csr_array(
            (np.ones(each.size, bool), each.ravel(), np.arange(0, each.size + 1, each.shape[1])),
            (len(each), len(cells)),
        ).tocsc()
        for each in (probed[:, :1], probed[len(known) :])
    )

    def compare(cell: int) -> list[tuple[Ints, Floats]]:
        held, asking = (each.indices[each.indptr[cell] : each.indptr[cell + 1]] for each in (members, askers))
        vectors, found = as_vectors(descriptors[held]), []
        for rows in np.array_split(len(known) + asking, 1 + len(asking) * len(held) // PAIRS_AT_ONCE):
            similarities = as_vectors(descriptors[rows]) @ vectors.T
            similarities *= cdist(points_m[rows], points_m[held], "sqeuclidean") > options.elsewhere_m**2
            found += [(rows, similarities.max(1, initial=0)), (held, similarities.max(0, initial=0))]
        return found

    twins = np.concatenate([known, np.zeros(len(descriptors) - len(known))], dtype=np.float32)
    for rows, similarities in chain.from_iterable(in_parallel(compare, range(len(cells)))):
        twins[rows] = np.maximum(twins[rows], similarities)
    return twins


def write_landmarks(cloud: Cloud, folder: Path, earlier: Earlier | None = None, *, options: LandmarkOptions) -> None:
    frames, points_m = _seen_from(cloud)
    cells, known = (np.array(earlier.cells), earlier.twins) if earlier else (_cells(cloud, options), np.empty(0))
    with TemporaryFile(dir=folder) as scratch:
        scratch.writelines(part.tobytes() for part in cloud.descriptors())
        scratch.flush()
        descriptors = np.asarray(np.memmap(scratch, np.int8, "r")).reshape(-1, cloud.model.width)
        twins = _twin_similarities(descriptors, points_m, cells, known, options)
        del descriptors
    chosen = np.flatnonzero(twins <= np.quantile(twins, options.landmark_share))
    landmarks = np.empty(len(chosen), landmark_type(cloud.frame_count))
    landmarks["point"], landmarks["frames"], landmarks["place_m"] = chosen, frames[chosen], points_m[chosen, :2]
    for name, table in (("twins", twins.astype(np.float16)), ("landmarks", landmarks), ("landmark_cells", cells)):
        np.save(folder / f"{name}.npy", table)
    if len(chosen) > options.compression.most_exact_landmarks:
        vectors = cloud.vectors_of(chosen)
        trained = (earlier and earlier.index) or compression.trained_for_landmarks(vectors, options=options.compression)
        compression.write_index(trained, vectors, folder / "landmarks.faiss")
