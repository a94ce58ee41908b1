"""Reading one immutable version of a map."""

import os
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from pydantic_core import from_json, to_json

from alleyfix.arrays import Floats, Pixels, Records
from alleyfix.errors import InputError
from alleyfix.features.models import SIFT, LocalFeatures
from alleyfix.files import sha256_of
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.geometry import Geometry
from alleyfix.maps.imagery import Imagery
from alleyfix.maps.manifest import FORMAT_VERSION, PLAIN, Calibration, Manifest
from alleyfix.maps.views import cut_views
from alleyfix.media.photos import shrink

LARGE_BYTES = 256 * 2**20
NO_PLACE_TO_COMPARE = Calibration(wrong_level=0.6, spread=0.05)  # Then only a near copy of a view is believed.


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = from_json(stored := (folder / "manifest.json").read_bytes())
        is_whole = to_json(fields, indent=1) == stored and sha256(to_json(fields)).hexdigest()[:16] == folder.name
        if fields["format_version"] > FORMAT_VERSION:
            doubt = "" if is_whole else ", unless it is corrupt"
            raise InputError(
                f"{folder}: the map has format {fields['format_version']}; upgrade Alleyfix to open it{doubt}"
            )
        if not is_whole:
            raise InputError(f"{folder}: the map is corrupt: manifest.json does not match the version's name")
        return Manifest.model_validate(fields)
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder}: the map is corrupt: manifest.json is missing or unreadable") from None


class MapVersion(Geometry):
    """Each file's checksum is verified when the file is first used, unless it is large and those are trusted."""

    def __init__(self, folder: Path, manifest: Manifest, trust_large: bool = False) -> None:
        super().__init__({name: folder / name for name in manifest.files}, manifest.features)
        self.folder, self.manifest, self.version = folder, manifest, folder.name
        self._verified: set[str] = set()
        self._trust_large = trust_large
        self._imagery: dict[int, Imagery] = {}
        for name, entry in self.manifest.files.items():
            path = folder / name
            if not path.resolve().is_relative_to(folder.resolve()):
                raise self._corrupt(f"{name} lies outside it")
            if not path.is_file() or path.stat().st_size != entry.size_bytes:
                raise self._corrupt(f"{name} is missing or has the wrong size")
        self.origin = self.manifest.origin
        self._sizes = [(str(folder / name), entry.size_bytes) for name, entry in manifest.files.items()]

    def check_sizes(self) -> None:
        """Reading past the end of a mapped file that has been cut short would kill the process."""
        for path, size_bytes in self._sizes:
            with suppress(FileNotFoundError):
                if os.stat(path).st_size < size_bytes:  # noqa: PTH116
                    raise self._corrupt(f"{Path(path).name} has been cut short")

    def _corrupt(self, cause: str) -> InputError:
        return InputError(f"{self.folder}: the map is corrupt: {cause}")

    def path(self, name: str) -> Path:
        if name not in self.manifest.files:
            raise self._corrupt(f"its manifest does not list {name}")
        if not (self._trust_large and self.manifest.files[name].size_bytes > LARGE_BYTES):
            self._check(name)
        return self.folder / name

    def _check(self, name: str) -> None:
        if name not in self._verified:
            if sha256_of(self.folder / name) != self.manifest.files[name].sha256:
                raise self._corrupt(f"{name} does not match its checksum")
            self._verified.add(name)

    def verify(self, large: bool = True, imagery: bool = False) -> None:
        """Check the files. The imagery is large, and each of its pictures is checked as it is read."""
        for name in self.manifest.files.keys() - {each.imagery for each in self.manifest.captures if not imagery}:
            if large or self.manifest.files[name].size_bytes <= LARGE_BYTES:
                self._check(name)

    @cached_property
    def bounds_m(self) -> tuple[Floats, Floats]:
        return self.frames["position_m"].min(0), self.frames["position_m"].max(0)

    @property
    def calibration(self) -> Calibration:
        return self.manifest.descriptor_sets[PLAIN].calibration or NO_PLACE_TO_COMPARE

    @property
    def local_features(self) -> LocalFeatures:
        """The kind that the views are matched by."""
        if self.clouds:
            return self.clouds[0].local_features
        own = self.manifest.view_features
        return Cloud(own, self.path).local_features if own else LocalFeatures(SIFT)

    def descriptors(self, descriptor_set: str) -> Records:
        """As stored: only their direction matters."""
        if name := self.manifest.descriptor_sets[descriptor_set].descriptors:
            return self.array(name)
        cloud = next(cloud for cloud in self.clouds if cloud.landmark_set == descriptor_set)
        return cloud.vectors_of(cloud.array("landmarks.npy")["point"])

    def head(self, descriptor_set: str) -> bytes | None:
        name = self.manifest.descriptor_sets[descriptor_set].head
        return self.path(name).read_bytes() if name else None

    def imagery(self, frame: int) -> Imagery:
        capture = int(self.frames["capture"][frame])
        if capture not in self._imagery:
            self._imagery[capture] = Imagery(self.files[self.manifest.captures[capture].imagery])
        return self._imagery[capture]

    def view_pixels(self, view: int, side_px: int) -> Pixels:
        """This shows people: it must never reach a handset."""
        row = int(self.views["frame"][view])
        frame = self.frames[row]
        pixels = self.imagery(row).pixels(int(frame["id"]))
        if not frame["panoramic"]:
            return shrink(pixels, side_px)
        return cut_views(pixels, frame["angles_deg"], self.views["yaw_deg"][view : view + 1], side_px)[0]
