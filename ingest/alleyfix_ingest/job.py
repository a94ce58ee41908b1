"""What a build is asked to do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from alleyfix.errors import InputError
from alleyfix.files import InputFile
from alleyfix.runtime import Device
from alleyfix_ingest.options import BuildOptions


@dataclass(frozen=True)
class BuildJob:
    sources: Sequence[InputFile]
    poses: InputFile | None = None
    gcp: InputFile | None = None
    gpx: InputFile | None = None
    encoder: str = ""
    gcp_accuracy_m: float | None = None  # By default, what their list states.
    gpx_offset_s: float = 0.0
    update: bool = False
    all_views: bool = False
    features: str = ""  # Empty for the default.
    device: Device = Device.AUTO  # For the local features.
    options: BuildOptions = BuildOptions()
    time_lapse: float | None = None  # How many times faster than life the videos play.
    geoid_height_m: float | None = None  # Of the zero of the survey's heights, above the WGS 84 ellipsoid.
    gps_accuracy_m: float | None = None  # One standard deviation, of the fixes that state none.
    scheduler: str = ""  # The address of a Dask cluster, whose workers share the map's folder.

    def __post_init__(self) -> None:
        if not self.sources:
            raise InputError("a build needs at least one source")
        if self.poses and self.gcp:
            raise InputError("give poses or control points, not both")
        if self.gps_accuracy_m is not None and not 0.005 <= self.gps_accuracy_m <= 100:
            raise InputError("the GPS fixes' accuracy must be from 0.005 to 100 m")
        if self.gcp_accuracy_m is not None and not 0.001 <= self.gcp_accuracy_m <= 10:
            raise InputError("the control points' accuracy must be from 0.001 to 10 m")
        if not math.isfinite(self.gpx_offset_s):
            raise InputError("the track's offset must be a number of seconds")
        if self.time_lapse is not None and not 1 <= self.time_lapse <= 1000:
            raise InputError("a time-lapse's speed must be from 1 to 1000")
        if not abs(self.geoid_height_m or 0) <= 10_000:
            raise InputError("the geoid's height must be a number of metres")

    @property
    def files(self) -> list[InputFile]:
        return [*self.sources, *filter(None, [self.poses, self.gcp, self.gpx])]
