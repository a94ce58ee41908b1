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

POINT = np.dtype([("id", "<u8"), ("position_m", "<f4", 3), ("covariance_m2", "<f4", 6), ("misfit_rad", "<f4")])
UPPER, SYMMETRIC = np.triu_indices(3), [[0, 1, 2], [1, 3, 4], [2, 4, 5]]
PIECE_FILES = ("points.npy", "observations.npy", "starts.npy")


def observation_type(width: int) -> np.dtype[np.void]:
    return np.dtype([("point", "<u4"), ("pixel", "<f4", 2), ("sigma_rad", "<f4"), ("descriptor", "i1", width)])


@dataclass(frozen=True)
class Piece:
    frames: int
    points: int = 0
    folder: str = ""  # Empty where it has no points.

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

    def __getitem__(self, rows: Records) -> "Observations":
        return Observations(*(getattr(self, each.name)[rows] for each in fields(self)))

    @property
    def positions_m(self) -> Floats:
        return np.asarray(self.points["position_m"], np.float64)

    @property
    def covariances_m2(self) -> Floats:
        """(n, 3, 3) of the positions, as far as the pictures alone say."""
        return np.asarray(self.points["covariance_m2"][:, SYMMETRIC], np.float64)


def write_piece(seen: Sequence[Observations], root: Path) -> tuple[Piece, Ints]:
    """Store what a run of frames sees, in a folder named by its contents. Also returns the points' former numbers."""
    whole = Observations.joined(seen)
    numbers, firsts, rows = np.unique(whole.numbers, return_index=True, return_inverse=True)
    if len(whole) == 0:
        return Piece(len(seen)), numbers
    table = np.empty(len(whole), observation_type(whole.descriptors.shape[1]))
    table["point"], table["pixel"], table["sigma_rad"] = rows, whole.pixels, whole.sigmas_rad
    table["descriptor"] = whole.descriptors
    tables = whole.points[firsts], table, np.cumsum([0, *map(len, seen)], dtype=np.uint64)
    name = hashlib.sha256(b"".join(each.tobytes() for each in tables)).hexdigest()[:16]
    piece = Piece(len(seen), len(numbers), f"pieces/{name}")
    (root / piece.folder).mkdir(parents=True, exist_ok=True)
    for file, each in zip(piece.files, tables, strict=True):
        np.save(root / file, each)
    return piece, numbers
