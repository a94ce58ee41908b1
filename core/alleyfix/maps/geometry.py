"""Reading a map's frames, views and points, whether or not they are published yet."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from alleyfix.arrays import Floats, Records
from alleyfix.maps.cloud import Cloud, mapped
from alleyfix.maps.manifest import FeatureSet


class Geometry:
    def __init__(self, files: Mapping[str, Path], features: Sequence[FeatureSet] = ()) -> None:
        self.files, self._features = files, features

    def path(self, name: str) -> Path:
        return self.files[name]

    def array(self, name: str) -> Records:
        return mapped(self.path(name))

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
    def clouds(self) -> list[Cloud]:
        """One for each kind of local features, in the order to try them; none if the map has no 3D points."""
        return [Cloud(features, self.path) for features in self._features]

    @property
    def has_points(self) -> bool:
        return bool(self.clouds)
