"""Reading a map's frames, views and points, whether or not they are published yet."""

import json
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from alleyfix.arrays import Floats, Ints, Records
from alleyfix.maps.pieces import PIECES, Observations, Piece

OPEN_PIECES = 32  # Each holds file descriptors, of which a process may have as few as 256.


class Geometry:
    def __init__(self, files: Mapping[str, Path], width: int) -> None:
        """`width` is that of the local features' descriptors."""
        self.files, self.width = files, width
        self._tables = lru_cache(OPEN_PIECES)(lambda piece: list(map(self.array, piece.files)))

    def path(self, name: str) -> Path:
        return self.files[name]

    def array(self, name: str) -> Records:
        """Mapped from disk, read-only."""
        return np.asarray(np.load(self.path(name), mmap_mode="r", allow_pickle=False))

    @cached_property
    def frames(self) -> Records:
        return self.array("frames.npy")

    @cached_property
    def views(self) -> Records:
        return self.array("views.npy")

    @cached_property
    def frame_names(self) -> list[str]:
        return list(json.loads(self.path("names.json").read_bytes()))

    @cached_property
    def view_headings_deg(self) -> Floats:
        """NaN where the frame's heading is not known."""
        headings: Floats = (self.frames["angles_deg"][self.views["frame"], 0] + self.views["yaw_deg"]) % 360
        return headings

    @cached_property
    def pieces(self) -> list[Piece]:
        return PIECES.validate_json(self.path("pieces.json").read_bytes())

    @cached_property
    def piece_starts(self) -> Ints:
        """(pieces + 1, 2): each piece's first frame and the number of its first point, and then the totals."""
        return np.cumsum([(0, 0), *((piece.frames, piece.points) for piece in self.pieces)], axis=0)

    @property
    def point_count(self) -> int:
        return int(self.piece_starts[-1, 1])

    @property
    def has_points(self) -> bool:
        return self.point_count > 0

    def observations(self, frame: int) -> Observations:
        """Only the frame's own piece is read."""
        number = int(np.searchsorted(self.piece_starts[:, 0], frame, "right")) - 1
        if not self.pieces[number].points:
            return Observations.none(self.width)
        (first_frame, first_point), (points, table, starts) = (
            self.piece_starts[number],
            self._tables(self.pieces[number]),
        )
        seen = table[starts[frame - first_frame] : starts[frame - first_frame + 1]]
        return Observations(
            first_point + seen["point"], points[seen["point"]], seen["pixel"], seen["sigma_rad"], seen["descriptor"]
        )

    @cached_property
    def twins(self) -> Floats:
        """By a point's number, its best similarity to a point elsewhere."""
        return self.array("twins.npy")

    @cached_property
    def _landmarks(self) -> Records:
        return self.array("landmarks.npy")

    def landmarks(self, rows: Ints) -> Records:
        return self._landmarks[rows]
