"""A map's 3D points of one kind of local features."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from alleyfix.arrays import Floats, Ints, Records
from alleyfix.features.keypoints import as_vectors, quantised
from alleyfix.features.models import LocalFeatures, find_features
from alleyfix.maps.manifest import LANDMARKS, FeatureSet
from alleyfix.maps.pieces import PIECES, Observations, Piece, pixels_of, summed, unpacked

OPEN_PIECES = 16  # Each holds four file descriptors, of which a process may have as few as 256.

Choice = Callable[[Records], Ints]  # From a frame's points to the rows of some.


def every_point(points: Records) -> Ints:
    return np.arange(len(points))


def mapped(path: Path) -> Records:
    """Read-only."""
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


class Cloud:
    def __init__(self, features: FeatureSet, find: Callable[[str], Path]) -> None:
        """`find` gives one of the map's files by its name."""
        self.features, self.model, self._find = features, find_features(features.name), find
        self.prefix, self.landmark_set = f"points/{features.name}/", f"{LANDMARKS}_{features.name}"
        self._tables = lru_cache(OPEN_PIECES)(lambda piece: list(map(self.array, piece.files)))

    def path(self, name: str) -> Path:
        """Of a file in the cloud's own folder."""
        return self._find(self.prefix + name)

    def array(self, name: str) -> Records:
        return mapped(self.path(name))

    @property
    def local_features(self) -> LocalFeatures:
        return LocalFeatures(self.model, self._find(self.features.network) if self.features.network else None)

    @cached_property
    def pieces(self) -> list[Piece]:
        return PIECES.validate_json(self.path("pieces.json").read_bytes())

    @cached_property
    def piece_starts(self) -> Ints:
        """(pieces + 1, 2): each piece's first frame and the number of its first point, and then the totals."""
        return np.cumsum([(0, 0), *((piece.frames, piece.points) for piece in self.pieces)], axis=0)

    @property
    def frame_count(self) -> int:
        return int(self.piece_starts[-1, 0])

    @property
    def point_count(self) -> int:
        return int(self.piece_starts[-1, 1])

    def observations(self, frame: int, wanted: Choice = every_point) -> Observations:
        """Only the frame's own piece is read, and only the `wanted` points are unpacked."""
        number = int(np.searchsorted(self.piece_starts[:, 0], frame, "right")) - 1
        if not self.pieces[number].points:
            return Observations.none(self.model.width)
        (first_frame, first_point), (points, descriptors, table, starts) = (
            self.piece_starts[number],
            self._tables(self.pieces[number]),
        )
        seen = table[own := slice(starts[frame - first_frame], starts[frame - first_frame + 1])]
        rows = wanted(records := points.take(seen["point"]))
        seen, stored = seen.take(rows), descriptors[own] if self.pieces[number].by_observation else None
        return Observations(
            first_point + seen["point"],
            records.take(rows),
            pixels_of(seen),
            seen["sigma_rad"].astype(np.float32),
            unpacked(descriptors.take(seen["point"], 0)) if stored is None else stored.take(rows, 0),
        )

    def descriptors(self) -> Iterator[Records]:
        """Of all the points in order, a piece at a time."""
        for piece in (each for each in self.pieces if each.points):
            _, stored, table, _ = map(self.array, piece.files)
            yield quantised(summed(stored, table["point"], piece.points)) if piece.by_observation else unpacked(stored)

    def vectors_of(self, numbers: Ints) -> Floats:
        """Unit descriptors in half precision, of points whose numbers ascend."""
        vectors, first = np.empty((len(numbers), self.model.width), np.float16), 0
        for part in self.descriptors():
            own = slice(*np.searchsorted(numbers, [first, first + len(part)]))
            vectors[own] = as_vectors(part[numbers[own] - first])
            first += len(part)
        return vectors

    @cached_property
    def twins(self) -> Floats:
        """By a point's number, its best similarity to a point elsewhere."""
        return self.array("twins.npy")

    @cached_property
    def _landmarks(self) -> Records:
        return self.array("landmarks.npy")

    def landmarks(self, rows: Ints) -> Records:
        return self._landmarks[rows]
