"""Fitting the search to the site: which of its 3D points tell one place from all its others."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from alleyfix.arrays import Floats, Ints, unit
from alleyfix.features.keypoints import as_vectors
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.manifest import LANDMARK
from alleyfix.maps.search import fill
from alleyfix_ingest.indexing import compression
from alleyfix_ingest.indexing.compression import CompressionOptions
from alleyfix_ingest.stages import mapped_array

ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class LandmarkOptions:
    """Finding each point's twin, and choosing the landmarks."""

    elsewhere_m: float = 2.0  # A look-alike point that is nearer is no twin: it could not misplace a walker by much.
    neighbours: int = 16  # The nearest descriptors, among which a twin is sought.
    probes: int = 6  # Inverted lists searched for them.
    sample_a_cell: int = 64  # Training descriptors for each list.
    landmark_share: float = 0.6  # Of all points: those that are least like any other.
    compression: CompressionOptions = CompressionOptions()


@dataclass(frozen=True)
class Earlier:
    """What an earlier version has worked out already."""

    twins: Floats  # Of the first points.
    cells: Floats
    index: Any


def _summarise(cloud: Cloud, means: Floats) -> tuple[Ints, Floats]:
    """Fills in each point's mean descriptor, and returns three frames that see it along its track, and its position."""
    rows, count = range(cloud.frame_count), len(means)
    totals, so_far = np.zeros((2, count), np.int32)
    points_m = np.zeros((count, 3), np.float32)
    for seen in map(cloud.observations, rows):
        means[seen.numbers] += as_vectors(seen.descriptors)
        points_m[seen.numbers] = seen.positions_m
        totals[seen.numbers] += 1
    for start in range(0, count, ROWS_AT_ONCE):
        means[start : start + ROWS_AT_ONCE] = unit(means[start : start + ROWS_AT_ONCE])
    frames = np.zeros((count, *LANDMARK["frames"].shape), np.uint32)
    shares = (np.arange(frames.shape[1]) + 0.5) / frames.shape[1]
    for row in rows:
        points = cloud.observations(row).numbers
        due, slots = np.nonzero(so_far[points, None] == (totals[points, None] * shares).astype(int))
        frames[points[due], slots] = row
        so_far[points] += 1
    return frames, points_m


def _twin_similarities(
    points_m: Floats, means: Floats, earlier: Earlier | None, *, options: LandmarkOptions
) -> tuple[Floats, Floats]:
    """Each point's best similarity to a point elsewhere, and the centres of the search's cells."""
    cells = len(earlier.cells) if earlier else max(1, round(len(means) ** 0.5))
    index = faiss.index_factory(means.shape[1], f"IVF{cells},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid, index.nprobe, index.by_residual = 1, options.probes, False
    twins, known = np.zeros(len(means), np.float32), len(earlier.twins) if earlier else 0
    if earlier:
        index.quantizer.add(np.array(earlier.cells))
        twins[:known] = earlier.twins
    index.train(means[np.sort(np.random.default_rng(0).permutation(len(means))[: options.sample_a_cell * cells])])
    fill(index, means)
    for start in range(known, len(means), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        similarities, others = index.search(means[part], options.neighbours)
        away = (np.linalg.norm(points_m[others] - points_m[part, None], axis=-1) > options.elsewhere_m) & (others >= 0)
        np.maximum.at(twins, others[away & (others < known)], similarities[away & (others < known)])
        away[:, -1] = (
            others[:, -1] >= 0
        )  # Whatever lies elsewhere and was not found is no better than the last that was.
        twins[part] = np.where(away, similarities, 0).max(1)
    return twins, index.quantizer.reconstruct_n(0, index.nlist)


def write_landmarks(cloud: Cloud, folder: Path, earlier: Earlier | None = None, *, options: LandmarkOptions) -> None:
    means = mapped_array(folder / "means.npy", np.float32, (cloud.point_count, cloud.model.width))
    frames, points_m = _summarise(cloud, means)
    twins, cells = _twin_similarities(points_m, means, earlier, options=options)
    chosen = np.flatnonzero(twins <= np.quantile(twins, options.landmark_share))
    stored = mapped_array(folder / "landmark_descriptors.npy", np.float16, (len(chosen), cloud.model.width))
    for start in range(0, len(chosen), ROWS_AT_ONCE):
        stored[start : start + ROWS_AT_ONCE] = means[chosen[start : start + ROWS_AT_ONCE]]
    stored.flush()
    del means
    (folder / "means.npy").unlink()
    landmarks = np.empty(len(chosen), LANDMARK)
    landmarks["point"], landmarks["frames"], landmarks["place_m"] = chosen, frames[chosen], points_m[chosen, :2]
    for name, table in (("twins", twins.astype(np.float16)), ("landmarks", landmarks), ("landmark_cells", cells)):
        np.save(folder / f"{name}.npy", table)
    if len(chosen) > options.compression.most_exact_landmarks:
        trained = (
            earlier.index
            if earlier and earlier.index
            else compression.trained_for_landmarks(stored, options=options.compression)
        )
        compression.write_index(trained, stored, folder / "landmarks.faiss")
