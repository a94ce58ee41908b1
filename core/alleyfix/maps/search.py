"""Searching a map's descriptor sets with FAISS. Views are searched on a GPU where there is one."""

import threading
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from alleyfix.arrays import Floats, Ints, Records
from alleyfix.errors import InputError
from alleyfix.features.keypoints import as_vectors
from alleyfix.maps.version import MapVersion

GPU_MAX_COUNT = 2048  # FAISS's limit on one GPU search.
ROWS_AT_ONCE = 4096
PROBES, RANKED_EXACTLY = 4, 100
MAX_NEIGHBOURS = 4_000_000
_gpu_lock = threading.Lock()  # FAISS's GPU resources serve one thread at a time.


@cache
def _gpu_resources() -> Any:
    return faiss.StandardGpuResources()


class CellIndex:
    """Approximate search of many short descriptors, in the few cells nearest to each query."""

    def __init__(self, descriptors: Records, cells: Floats) -> None:
        width, self._centres = descriptors.shape[1], faiss.IndexFlatIP(descriptors.shape[1])
        self._centres.add(np.array(cells, np.float32))
        kind = faiss.ScalarQuantizer.QT_fp16
        self._index = faiss.IndexIVFScalarQuantizer(
            self._centres, width, len(cells), kind, faiss.METRIC_INNER_PRODUCT, False
        )
        self._index.is_trained, self._index.nprobe = True, PROBES
        fill(self._index, descriptors)

    def search(self, queries: Floats, count: int) -> tuple[Ints, Floats]:
        """As an exact search, but a row of -1 stands where those cells hold too few."""
        count = _checked(self._index, queries, count)
        similarities, rows = self._index.search(np.ascontiguousarray(queries, np.float32), count)
        return rows, similarities


def fill(index: Any, descriptors: Records) -> None:
    for start in range(0, len(descriptors), ROWS_AT_ONCE):
        index.add(as_vectors(descriptors[start : start + ROWS_AT_ONCE]))


def _checked(index: Any, queries: Floats, count: int) -> int:
    """How many neighbours can be had."""
    if queries.ndim != 2 or queries.shape[1] != index.d:
        raise InputError(f"the map's descriptors have {index.d} dimensions; the queries are {queries.shape}")
    if count < 1 or not (np.abs(queries) <= 1.001).all():
        raise InputError("a search needs a count of at least 1, and descriptors of unit length")
    count = min(count, index.ntotal)
    if count * len(queries) > MAX_NEIGHBOURS:
        raise InputError(f"a search returns at most {MAX_NEIGHBOURS} neighbours in all")
    return count


class ViewIndex:
    def __init__(self, descriptors: Records, allow_gpu: bool = True) -> None:
        self._descriptors = descriptors
        self.on_gpu = allow_gpu and faiss.get_num_gpus() > 0
        self._lock = _gpu_lock if self.on_gpu else nullcontext()
        with self._lock:
            width = descriptors.shape[1]
            self._index = faiss.GpuIndexFlatIP(_gpu_resources(), width) if self.on_gpu else faiss.IndexFlatIP(width)
            fill(self._index, descriptors)

    def search(self, queries: Floats, count: int) -> tuple[Ints, Floats]:
        """Rows and similarities, (queries, neighbours), best first. Every row exists."""
        count = _checked(self._index, queries, count)
        if self.on_gpu and count > GPU_MAX_COUNT:
            return ViewIndex(self._descriptors, allow_gpu=False).search(queries, count)
        with self._lock:
            similarities, rows = self._index.search(np.ascontiguousarray(queries, np.float32), count)
        return rows, similarities


def read_index(path: Path) -> Any:
    with path.open("rb") as file:  # FAISS cannot open every path itself.
        return faiss.read_index(faiss.PyCallbackIOReader(file.read))


class CompressedViews:
    """A stored index proposes, and the true descriptors of its best are read from disk to rank them exactly."""

    def __init__(self, index: Any, descriptors: Path, allow_gpu: bool = True) -> None:
        self.on_gpu = allow_gpu and faiss.get_num_gpus() > 0
        self._lock = _gpu_lock if self.on_gpu else nullcontext()
        with self._lock:
            self._index = faiss.index_cpu_to_gpu(_gpu_resources(), 0, index) if self.on_gpu else index
        stored = np.load(descriptors, mmap_mode="r")
        self._path, self._offset, self._type = descriptors, stored.offset, stored.dtype

    def search(self, queries: Floats, count: int) -> tuple[Ints, Floats]:
        """At most 2,048 neighbours. A row of -1 stands where the cells that were probed hold too few."""
        count = min(_checked(self._index, queries, count), GPU_MAX_COUNT)
        queries = np.ascontiguousarray(queries, np.float32)
        with self._lock:
            _, proposed = self._index.search(queries, max(count, RANKED_EXACTLY))
        rows, similarities = np.full((len(queries), count), -1), np.zeros((len(queries), count), np.float32)
        for number, found in enumerate(proposed):
            if len(found := found[found >= 0]):
                scores = np.einsum("ni,i->n", self._vectors(found), queries[number])
                order = np.argsort(-scores, kind="stable")[:count]
                rows[number, : order.size], similarities[number, : order.size] = found[order], scores[order]
        return rows, similarities

    def _vectors(self, rows: Ints) -> Floats:
        """Read and not mapped, so that the rows do not gather in the process's memory."""
        stored = np.empty((len(rows), self._index.d), self._type)
        with self._path.open("rb", buffering=0) as file:
            for row, target in zip(rows.tolist(), stored, strict=True):
                file.seek(self._offset + row * target.nbytes)
                file.readinto(target)
        return as_vectors(stored)


class CompressedLandmarks:
    def __init__(self, index: Any) -> None:
        self._index = index

    def search(self, queries: Floats, count: int) -> tuple[Ints, Floats]:
        count = _checked(self._index, queries, count)
        squared_gaps, rows = self._index.search(np.ascontiguousarray(queries, np.float32), count)
        return rows, 1 - squared_gaps / 2


Index = ViewIndex | CellIndex | CompressedViews | CompressedLandmarks


def open_index(version: MapVersion, descriptor_set: str, allow_gpu: bool) -> Index:
    stored = version.manifest.descriptor_sets[descriptor_set]
    if stored.index and stored.cells:
        return CompressedLandmarks(read_index(version.path(stored.index)))
    if stored.index and stored.descriptors:
        return CompressedViews(read_index(version.path(stored.index)), version.path(stored.descriptors), allow_gpu)
    if stored.cells:
        return CellIndex(version.descriptors(descriptor_set), version.array(stored.cells))
    return ViewIndex(version.descriptors(descriptor_set), allow_gpu)
