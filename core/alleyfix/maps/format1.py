"""A map of format 1, read in place as a SIFT map of one piece. Its files are never changed."""

from functools import cached_property

import numpy as np
from numpy.lib.recfunctions import assign_fields_by_name

from alleyfix.arrays import Ints, Records
from alleyfix.maps.manifest import FRAME, LANDMARK
from alleyfix.maps.pieces import POINT, Observations, Piece
from alleyfix.maps.version import MapVersion

PIXEL_RAD = 2 * np.pi / 1536  # Of the pictures in which its features were found.


class Format1(MapVersion):
    @cached_property
    def frames(self) -> Records:
        stored = self.array("frames.npy")
        assign_fields_by_name(frames := np.zeros(len(stored), FRAME), stored)
        frames["taken_s"] = np.nan
        return frames

    @cached_property
    def pieces(self) -> list[Piece]:
        return [Piece(len(self.frames), len(self._points_m) if "points.npy" in self.files else 0)]

    @cached_property
    def _points_m(self) -> Records:
        return self.array("points.npy")

    @cached_property
    def _sightings(self) -> tuple[Records, Records]:
        return self.array("sightings.npy"), self.array("sighting_starts.npy")

    def observations(self, frame: int) -> Observations:
        if not self.has_points:
            return Observations.none(self.width)
        table, starts = self._sightings
        seen = table[starts[frame] : starts[frame + 1]]
        points, sigmas_rad = np.zeros(len(seen), POINT), np.hypot(0.35 * PIXEL_RAD, 0.06 * seen["size_rad"])
        points["id"], points["position_m"] = seen["point"], self._points_m[seen["point"]]
        points["misfit_rad"] = PIXEL_RAD / 4
        descriptors = (seen["descriptor"] >> 1).view(np.int8)  # They were stored without a sign.
        return Observations(seen["point"].astype(int), points, np.full((len(seen), 2), np.nan), sigmas_rad, descriptors)

    def landmarks(self, rows: Ints) -> Records:
        stored = super().landmarks(rows)
        assign_fields_by_name(landmarks := np.zeros(len(stored), LANDMARK), stored)
        landmarks["place_m"] = self._points_m[stored["point"], :2]
        return landmarks
