"""A map of format 1, read in place as a SIFT map of one piece. Its files are never changed."""

from functools import cached_property

import numpy as np
from numpy.lib.recfunctions import assign_fields_by_name

from alleyfix.arrays import Ints, Records
from alleyfix.maps.cloud import Choice, Cloud, every_point
from alleyfix.maps.manifest import FRAME, LANDMARKS, FeatureSet, landmark_type
from alleyfix.maps.pieces import POINT, Observations, Piece
from alleyfix.maps.version import MapVersion

FOCAL_PX = 1536 / (2 * np.pi)  # Of the panoramas in which its features were found.


class Format1(MapVersion):
    @cached_property
    def frames(self) -> Records:
        stored = self.array("frames.npy")
        assign_fields_by_name(frames := np.zeros(len(stored), FRAME), stored)
        frames["taken_s"] = np.nan
        return frames

    @cached_property
    def clouds(self) -> list[Cloud]:
        return [_Cloud(self)] if "points.npy" in self.files else []


class _Cloud(Cloud):
    def __init__(self, version: MapVersion) -> None:
        super().__init__(FeatureSet(name="sift", focal_px=FOCAL_PX), version.path)
        self.prefix, self.landmark_set = "", LANDMARKS
        self._points_m, self._sightings, self._starts = map(
            self.array, ("points.npy", "sightings.npy", "sighting_starts.npy")
        )
        self.pieces = [Piece(len(self._starts) - 1, len(self._points_m), by_observation=True)]

    def observations(self, frame: int, wanted: Choice = every_point) -> Observations:
        seen = self._sightings[self._starts[frame] : self._starts[frame + 1]]
        points, sigmas_rad = np.zeros(len(seen), POINT), np.hypot(0.35 / FOCAL_PX, 0.06 * seen["size_rad"])
        points["id"], points["position_m"] = seen["point"], self._points_m[seen["point"]]
        points["misfit_rad"] = 0.25 / FOCAL_PX  # Usual for its panoramas.
        descriptors = (seen["descriptor"] >> 1).view(np.int8)  # They were stored without a sign.
        pixels = np.full((len(seen), 2), np.nan)
        return Observations(seen["point"].astype(int), points, pixels, sigmas_rad, descriptors)[wanted(points)]

    def landmarks(self, rows: Ints) -> Records:
        stored = super().landmarks(rows)
        assign_fields_by_name(landmarks := np.zeros(len(stored), landmark_type(self.frame_count)), stored)
        landmarks["place_m"] = self._points_m[stored["point"], :2]
        return landmarks
