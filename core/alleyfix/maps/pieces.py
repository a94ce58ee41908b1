"""A map's 3D points, stored by piece: a run of consecutive frames, with every point that they see.

Neighbouring pieces overlap in their points. A point that both hold has the same id in each.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from alleyfix.arrays import Floats, Ints, Records
from alleyfix.features.keypoints import as_vectors, quantised
from alleyfix.sums import sums_by

# `root_m` is the lower triangle of the Cholesky factor of the position's covariance, which half precision can hold.
POINT = np.dtype([("id", "<u8"), ("position_m", "<f4", 3), ("root_m", "<f2", 6), ("misfit_rad", "<f2")])
LOWER = np.tril_indices(3)
OBSERVATION = np.dtype([("point", "<u4"), ("eighths_px", "<u2", 2), ("sigma_rad", "<f2")])
NO_PIXEL, ROWS_AT_ONCE = 0xFFFF, 50_000
PIECE_FILES = ("points.npy", "descriptors.npy", "observations.npy", "starts.npy")


def packed(vectors: Floats) -> Records:
    """Descriptors as they are stored. Those with no negative value, such as SIFT's, go two to an unsigned byte."""
    if vectors.min() < 0:
        return quantised(vectors)
    low, high = np.hsplit((vectors * (15 / vectors.max(1, keepdims=True).clip(1e-12))).round().astype(np.uint8), 2)
    return np.asarray(low | high << 4)


def unpacked(stored: Records) -> Records:
    return np.hstack([stored & 15, stored >> 4]).view(np.int8) if stored.dtype == np.uint8 else stored


def summed(descriptors: Records, points: Ints, count: int) -> Floats:
    """For each point, the sum of its observations' unit descriptors."""
    sums = np.zeros((count, descriptors.shape[1]), np.float32)
    for start in range(0, len(points), ROWS_AT_ONCE):
        own = points[start : start + ROWS_AT_ONCE]
        known, rows = np.unique(own, return_inverse=True)
        sums[known] += sums_by(rows, as_vectors(descriptors[start : start + ROWS_AT_ONCE]), len(known))
    return sums


def pixels_of(table: Records) -> Floats:
    return np.where(table["eighths_px"] == NO_PIXEL, np.nan, table["eighths_px"] / 8 - 0.5)


@dataclass(frozen=True)
class Piece:
    frames: int
    points: int = 0
    folder: str = ""  # Empty where it has no points.
    by_observation: bool = False  # Whether each observation has its own descriptor, as in a map of format 1.

    @property
    def files(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in PIECE_FILES] if self.folder else []


PIECES = TypeAdapter(list[Piece])


@dataclass(frozen=True)
class Observations:
    """The points that a frame sees, and how it sees them."""

    numbers: Ints  # Of the points, counted through the whole map. Two pieces number a shared point differently.
    points: Records  # POINT
    pixels: Floats  # (n, 2) in the frame's stored picture. NaN where they come from a map of format 1.
    sigmas_rad: Floats
    descriptors: Records  # (n, width) of 8 bits; only their direction matters.

    @classmethod
    def none(cls, width: int) -> "Observations":
        return cls(np.empty(0, int), np.empty(0, POINT), np.empty((0, 2)), np.empty(0), np.empty((0, width), np.int8))

    @classmethod
    def joined(cls, parts: Sequence["Observations"]) -> "Observations":
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Ints) -> "Observations":
        """By the rows' numbers. `take` copies a record whole, where indexing would copy each of its fields."""
        return Observations(*(getattr(self, each.name).take(rows, 0) for each in fields(self)))

    @property
    def positions_m(self) -> Floats:
        return np.asarray(self.points["position_m"], np.float64)

    @property
    def covariances_m2(self) -> Floats:
        """(n, 3, 3) of the positions, as far as the pictures alone say."""
        roots_m = np.zeros((len(self), 3, 3))
        roots_m[:, *LOWER] = self.points["root_m"]
        return roots_m @ roots_m.mT


def write_piece(seen: Sequence[Observations], root: Path, by_observation: bool = False) -> tuple[Piece, Ints]:
    """Store what a run of frames sees, in a folder named by its contents. Also returns the points' former numbers.

    A point keeps one descriptor, the mean of its observations', unless they are to keep their own.
    """
    whole = Observations.joined(seen)
    numbers, firsts, rows = np.unique(whole.numbers, return_index=True, return_inverse=True)
    if len(whole) == 0:
        return Piece(len(seen)), numbers
    table = np.empty(len(whole), OBSERVATION)
    table["point"], table["sigma_rad"] = rows, whole.sigmas_rad
    table["eighths_px"] = np.nan_to_num((8 * (whole.pixels + 0.5)).round().clip(0, NO_PIXEL - 1), nan=NO_PIXEL)
    descriptors = whole.descriptors if by_observation else packed(summed(whole.descriptors, rows, len(numbers)))
    tables = whole.points[firsts], descriptors, table, np.cumsum([0, *map(len, seen)], dtype=np.uint64)
    name = hashlib.sha256(b"".join(each.tobytes() for each in tables)).hexdigest()[:16]
    piece = Piece(len(seen), len(numbers), f"pieces/{name}", by_observation)
    (root / piece.folder).mkdir(parents=True, exist_ok=True)
    for file, each in zip(piece.files, tables, strict=True):
        np.save(root / file, each)
    return piece, numbers
