"""The indexes that a large map is stored with, so that a small machine can search it and start at once."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from alleyfix.arrays import Floats, Records
from alleyfix.features.keypoints import as_vectors
from alleyfix.maps.search import fill


@dataclass(frozen=True)
class CompressionOptions:
    """A large map's indexes."""

    most_exact_views: int = 20000  # Up to here, views are searched exactly.
    most_exact_landmarks: int = 300000  # Up to here, landmarks keep their full descriptors in memory.
    reduced_width: int = 256  # The main axes that a view's descriptor is reduced to.
    axes_sample: int = 8192  # Views from which those are found.
    power_rounds: int = 2  # Of the randomised SVD.
    view_cells_a_root: int = 4  # Inverted lists, over the square root of the count of views.
    view_probes: int = 256  # Lists searched for each query.
    landmark_probes: int = 6  # The same, for each local feature.
    sample_a_cell: int = 24  # Training descriptors for each list.


def _sample(descriptors: Records, count: int) -> Any:
    return np.sort(np.random.default_rng(0).permutation(len(descriptors))[:count])


def _main_axes(descriptors: Records, *, options: CompressionOptions) -> Floats:
    """(reduced, width) orthonormal rows. The mean stays in, as it is inner products that must be kept."""
    sample = as_vectors(descriptors[_sample(descriptors, options.axes_sample)])
    axes = sample.T @ np.random.default_rng(0).standard_normal((len(sample), options.reduced_width), np.float32)
    for _ in range(options.power_rounds):
        axes = sample.T @ (sample @ np.linalg.qr(axes)[0])
    return np.ascontiguousarray(np.linalg.qr(axes)[0].T)


def trained_cells(sample: Floats, cells: int, *, options: CompressionOptions) -> Any:
    """Inverted lists of 8-bit codes, which faiss-cpu and faiss-gpu both run."""
    index = faiss.index_factory(sample.shape[1], f"IVF{cells},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.min_points_per_centroid, index.by_residual, index.nprobe = 6, 1, False, options.view_probes
    index.train(sample)
    return index


def view_cells(views: int, *, options: CompressionOptions) -> int:
    return round(options.view_cells_a_root * math.sqrt(views))


def trained_for_views(descriptors: Records, *, options: CompressionOptions) -> Any:
    cells = view_cells(len(descriptors), options=options)
    rows = _sample(descriptors, options.sample_a_cell * cells)
    if descriptors.shape[1] <= options.reduced_width:
        return trained_cells(as_vectors(descriptors[rows]), cells, options=options)
    axes, reduce = (
        _main_axes(descriptors, options=options),
        faiss.LinearTransform(descriptors.shape[1], options.reduced_width, False),
    )
    faiss.copy_array_to_vector(axes.ravel(), reduce.A)
    reduce.is_trained = True
    parts = np.array_split(rows, math.ceil(len(rows) / 4096))
    sample = np.vstack([as_vectors(descriptors[part]) @ axes.T for part in parts])
    return faiss.IndexPreTransform(reduce, trained_cells(sample, cells, options=options))


def trained_for_landmarks(descriptors: Records, *, options: CompressionOptions) -> Any:
    """Four bits for each two dimensions, laid out for the CPU's byte shuffles."""
    cells = round(math.sqrt(len(descriptors)))
    index = faiss.index_factory(descriptors.shape[1], f"IVF{cells},PQ{descriptors.shape[1] // 2}x4fsr")
    index.cp.min_points_per_centroid, index.nprobe = 1, options.landmark_probes
    index.train(as_vectors(descriptors[_sample(descriptors, 2 * options.sample_a_cell * cells)]))
    return index


def write_index(trained: Any, descriptors: Records, path: Path) -> None:
    """`trained` may be an earlier version's index, whose contents are dropped."""
    trained.reset()
    fill(trained, descriptors)
    with path.open("wb") as file:
        faiss.write_index(trained, faiss.PyCallbackIOWriter(file.write))
