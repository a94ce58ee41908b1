"""The indexes that a large map is stored with, so that a small machine can search it and start at once."""

import math
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from alleyfix.arrays import Floats
from alleyfix.maps.search import fill

MOST_EXACT_VIEWS, MOST_EXACT_LANDMARKS = 20_000, 300_000
REDUCED_WIDTH, AXES_SAMPLE, POWER_ROUNDS = 256, 8192, 2
VIEW_CELLS_A_ROOT, VIEW_PROBES, LANDMARK_PROBES = 4, 256, 6
SAMPLE_A_CELL = 24


def _sample(descriptors: Floats, count: int) -> Any:
    return np.sort(np.random.default_rng(0).permutation(len(descriptors))[:count])


def _main_axes(descriptors: Floats) -> Floats:
    """(reduced, width) orthonormal rows. The mean stays in, as it is inner products that must be kept."""
    sample = descriptors[_sample(descriptors, AXES_SAMPLE)].astype(np.float32)
    axes = sample.T @ np.random.default_rng(0).standard_normal((len(sample), REDUCED_WIDTH), np.float32)
    for _ in range(POWER_ROUNDS):
        axes = sample.T @ (sample @ np.linalg.qr(axes)[0])
    return np.ascontiguousarray(np.linalg.qr(axes)[0].T)


def trained_cells(sample: Floats, cells: int) -> Any:
    """Inverted lists of 8-bit codes, which faiss-cpu and faiss-gpu both run."""
    index = faiss.index_factory(sample.shape[1], f"IVF{cells},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.min_points_per_centroid, index.by_residual, index.nprobe = 6, 1, False, VIEW_PROBES
    index.train(sample)
    return index


def view_cells(views: int) -> int:
    return round(VIEW_CELLS_A_ROOT * math.sqrt(views))


def trained_for_views(descriptors: Floats) -> Any:
    cells = view_cells(len(descriptors))
    rows = _sample(descriptors, SAMPLE_A_CELL * cells)
    if descriptors.shape[1] <= REDUCED_WIDTH:
        return trained_cells(descriptors[rows].astype(np.float32), cells)
    axes, reduce = _main_axes(descriptors), faiss.LinearTransform(descriptors.shape[1], REDUCED_WIDTH, False)
    faiss.copy_array_to_vector(axes.ravel(), reduce.A)
    reduce.is_trained = True
    parts = np.array_split(rows, math.ceil(len(rows) / 4096))
    sample = np.vstack([descriptors[part].astype(np.float32) @ axes.T for part in parts])
    return faiss.IndexPreTransform(reduce, trained_cells(sample, cells))


def trained_for_landmarks(descriptors: Floats) -> Any:
    """Four bits for each two dimensions, laid out for the CPU's byte shuffles."""
    cells = round(math.sqrt(len(descriptors)))
    index = faiss.index_factory(descriptors.shape[1], f"IVF{cells},PQ{descriptors.shape[1] // 2}x4fsr")
    index.cp.min_points_per_centroid, index.nprobe = 1, LANDMARK_PROBES
    index.train(descriptors[_sample(descriptors, 2 * SAMPLE_A_CELL * cells)].astype(np.float32))
    return index


def write_index(trained: Any, descriptors: Floats, path: Path) -> None:
    """`trained` may be an earlier version's index, whose contents are dropped."""
    trained.reset()
    fill(trained, descriptors)
    with path.open("wb") as file:
        faiss.write_index(trained, faiss.PyCallbackIOWriter(file.write))
