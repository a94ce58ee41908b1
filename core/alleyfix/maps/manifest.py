"""What a map version holds. docs/map-format.md describes it for other programs."""

import hashlib
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, JsonValue

from alleyfix.earth.geodesy import LocalFrame

FORMAT_VERSION = 2
PLAIN = "plain"  # The descriptor set of the encoder as its authors published it.
LANDMARKS = "landmarks"  # Starts the name of each descriptor set of distinctive 3D points.

FRAME = np.dtype(
    [
        ("id", "<u8"),
        ("capture", "<u4"),
        ("time_s", "<f8"),
        ("position_m", "<f8", 3),
        ("angles_deg", "<f4", 3),
        ("radius_m", "<f4"),
        ("focal_diagonals", "<f4"),
        ("has_height", "?"),
        ("panoramic", "?"),
        ("taken_s", "<f8"),
        ("has_time_zone", "?"),
    ]
)
VIEW = np.dtype([("frame", "<u4"), ("yaw_deg", "<f4")])


def landmark_type(frames: int) -> np.dtype[np.void]:
    """For a map with so many."""
    return np.dtype([("point", "<u4"), ("frames", "<u2" if frames <= 2**16 else "<u4", 3), ("place_m", "<f4", 2)])


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")


class Heights(Stored):
    """What the survey's heights are measured from."""

    above: Literal["ellipsoid", "sea level", "unknown"] = "unknown"
    geoid_m: float | None = None  # The height of their zero above the WGS 84 ellipsoid, if the surveyor gave it.

    @property
    def to_ellipsoid_m(self) -> float | None:
        return 0.0 if self.geoid_m is None and self.above == "ellipsoid" else self.geoid_m


class EncoderId(Stored):
    name: str = ""
    weights_sha256: str = ""
    preprocessing: str = ""

    def __str__(self) -> str:
        return f"{self.name} (weights {self.weights_sha256[:12]})" if self.weights_sha256 else self.name


class FeatureSet(Stored):
    """A kind of local features that the map is searched by."""

    name: str
    focal_px: float  # The usual focal length of the pictures in which they were found.
    weights_sha256: str = ""
    network: str | None = None  # The map's own copy, so that a server downloads nothing.


class Capture(Stored):
    """One video, or a build's photos."""

    video: str  # Empty for photos.
    imagery: str


class Calibration(Stored):
    """A view's best similarity to a view of another place: its mean, and its spread."""

    wrong_level: float
    spread: float


class DescriptorSet(Stored):
    descriptors: str | None = None  # None for landmarks, which have those of their points.
    head: str | None = None  # None where the encoder has its own.
    cells: str | None = None  # Centres that divide the search, which is otherwise exact.
    index: str | None = None  # A compressed FAISS index, on a large map.
    calibration: Calibration | None = None


class FileEntry(Stored):
    size_bytes: int
    sha256: str


class Manifest(Stored):
    format_version: int = FORMAT_VERSION
    origin: LocalFrame
    heading_sigma_deg: float = 0.0  # How well the map knows north.
    heights: Heights = Heights()
    encoder: EncoderId
    features: list[FeatureSet] = []
    view_features: FeatureSet | None = None  # On a map with no 3D points: the kind that its views are matched by.
    options: dict[str, JsonValue]
    captures: list[Capture]
    descriptor_sets: dict[str, DescriptorSet]
    files: dict[str, FileEntry] = {}

    @property
    def version(self) -> str:
        """Derived from the contents, so that building the same thing twice makes one version."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]
