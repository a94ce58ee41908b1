"""Reading a survey's videos and photos once, into stored frames that every later stage works from."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from alleyfix.arrays import Pixels
from alleyfix.errors import InputError
from alleyfix.files import InputFile, sha256_of
from alleyfix.formats.poses import Pose
from alleyfix.geometry.camera import Camera
from alleyfix.maps.imagery import Imagery, ImageryWriter
from alleyfix.media.photos import decode, shrink
from alleyfix.media.projection import SQUEEZED, WHOLE, Projection, as_sphere, projection_of, unstitched
from alleyfix.media.sources import in_name_order, is_video
from alleyfix.media.tags import read_tags
from alleyfix.media.times import are_timed, photo_times_s
from alleyfix.media.video import RATE_HZ, began_at, duration_s, frame_at, sample_video
from alleyfix.progress import Reporter
from alleyfix_ingest.capture.turns import keyframes
from alleyfix_ingest.parallel import in_parallel
from alleyfix_ingest.stages import Stages

IMAGERY = "imagery.zip"


@dataclass(frozen=True)
class CaptureOptions:
    """Sampling and storing a survey."""

    rate_hz: float = RATE_HZ  # Video frames kept a second.
    panorama_width_px: int = 4096  # Finer than any later stage reads.
    photo_side_px: int = 1600  # Likewise, for a flat picture.


@dataclass(frozen=True)
class Shot:
    """One stored frame."""

    id: int
    name: str
    time_s: float
    size: tuple[int, int]  # Of the original, whose pixels control points are marked in.
    panoramic: bool
    capture: int = 0
    tagged: Pose | None = None
    angles_deg: tuple[float, float, float] = (math.nan, math.nan, math.nan)
    focal_diagonals: float | None = None
    sphere_crop: tuple[float, float, float] | None = None
    taken: datetime | None = None  # Without a zone where the camera recorded none.


SHOTS = TypeAdapter(list[Shot], config=ConfigDict(ser_json_inf_nan="constants"))


class Survey(ExitStack):
    """Every stored frame of a build, in the order walked. A capture is one video, or all the photos."""

    def __init__(
        self,
        files: Sequence[InputFile],
        stages: Stages,
        reporter: Reporter,
        also_at_s: Mapping[InputFile, set[float]] | None = None,
        options: CaptureOptions = CaptureOptions(),
    ) -> None:
        super().__init__()
        ordered = in_name_order(files)
        photos = [file for file in ordered if not is_video(file)]
        self.captures = [[file] for file in ordered if is_video(file)] + ([photos] if photos else [])
        self.folders: list[Path] = []
        self.shots: list[Shot] = []
        self.lenses: dict[int, Camera] = {}
        self.labels: list[str] = []  # The file that each shot came from.
        for number, capture in enumerate(self.captures):
            digests = [sha256_of(file.path) for file in reporter.track("Checking files", capture, len(capture))]
            extra_s = sorted((also_at_s or {}).get(capture[0], ()))
            inputs = [digests, [file.name for file in capture], extra_s]
            self.folders.append(
                stages.run(
                    "capture", inputs, partial(_store, capture, digests, extra_s, reporter, options=options), options
                )
            )
            shots = SHOTS.validate_json((self.folders[-1] / "shots.json").read_bytes())
            self.shots += [replace(shot, capture=number) for shot in shots]
            self.labels += [capture[0].label] * len(shots) if self.video(number) else [file.label for file in capture]
        self.shots = _without_placeholders(self.shots)
        self._imagery = [self.enter_context(Imagery(folder / IMAGERY)) for folder in self.folders]

    def video(self, capture: int) -> InputFile | None:
        first = self.captures[capture][0]
        return first if is_video(first) else None

    def lens(self, shot: int) -> Camera | None:
        """A flat picture's: as the reconstruction found it, or else as its tags state it."""
        focal = self.shots[shot].focal_diagonals
        return self.lenses.get(shot) or (Camera.pinhole(focal) if focal else None)

    def has_rays(self, shot: int) -> bool:
        """Whether it is known which way each pixel looks."""
        return self.shots[shot].panoramic or self.lens(shot) is not None

    def is_untimed(self, shot: int) -> bool:
        """Whether it is a photo that has lost its capture time, among others that have theirs."""
        return self.shots[shot].taken is None and self._timed_captures[self.shots[shot].capture]

    @cached_property
    def _timed_captures(self) -> list[bool]:
        return [
            are_timed([shot.taken for shot in self.shots if shot.capture == number])
            for number in range(len(self.captures))
        ]

    def stored_size(self, shot: int) -> tuple[int, int]:
        return self._imagery[self.shots[shot].capture].size(self.shots[shot].id)

    def pixels(self, shot: int, max_side_px: int | None = None) -> Pixels:
        return self._imagery[self.shots[shot].capture].pixels(self.shots[shot].id, max_side_px)

    def grey(self, shot: int, least_side_px: int) -> Pixels:
        return self._imagery[self.shots[shot].capture].grey(self.shots[shot].id, least_side_px)


def _without_placeholders(shots: list[Shot]) -> list[Shot]:
    """A camera with no compass tags every photo with a heading of 0."""
    if any(np.nan_to_num(shot.angles_deg[0]) for shot in shots):
        return shots
    return [
        replace(
            shot,
            angles_deg=(math.nan, *shot.angles_deg[1:]),
            tagged=shot.tagged and replace(shot.tagged, heading_deg=math.nan),
        )
        if shot.angles_deg[0] == 0
        else shot
        for shot in shots
    ]


def _frame_id(file_sha256: str, name: str) -> int:
    """The same in every build of the same file. 52 bits survive JSON."""
    return int(hashlib.sha256(f"{file_sha256}/{name}".encode()).hexdigest()[:13], 16)


def _store(
    files: list[InputFile],
    digests: list[str],
    extra_s: list[float],
    reporter: Reporter,
    folder: Path,
    *,
    options: CaptureOptions,
) -> None:
    with ImageryWriter(folder / IMAGERY) as imagery:
        if is_video(files[0]):
            shots = _store_video(files[0], digests[0], extra_s, imagery, reporter, options=options)
        else:
            shots = list(
                reporter.track("Reading photos", _store_photos(files, digests, imagery, options=options), len(files))
            )
    (folder / "shots.json").write_bytes(SHOTS.dump_json(shots))


def _is_wide(pixels: Pixels, shape: float) -> bool:
    return bool(pixels.shape[1] >= shape * pixels.shape[0])


def _is_squeezed_sphere(file: InputFile) -> bool:
    """Whether it is a panorama that was exported at 16:9."""
    if _is_wide(first := frame_at(file, 0), WHOLE) or not _is_wide(first, SQUEEZED):
        return False
    samples = (frame_at(file, share * duration_s(file)) for share in (0.1, 0.3, 0.5, 0.7, 0.9))
    return sum(projection_of(pixels) == Projection.EQUIRECTANGULAR for pixels in samples) >= 4


def _store_video(
    file: InputFile,
    digest: str,
    extra_s: list[float],
    imagery: ImageryWriter,
    reporter: Reporter,
    *,
    options: CaptureOptions,
) -> list[Shot]:
    shots, seen, began = [], Counter[Projection](), began_at(file)
    expected, is_squeezed = math.ceil(duration_s(file) * options.rate_hz), _is_squeezed_sphere(file)
    is_flat = not (is_squeezed or _is_wide(frame_at(file, 0), WHOLE))
    frames = (keyframes if is_flat else sample_video)(file, extra_s, options.rate_hz)

    def prepared(frame: tuple[float, Pixels]) -> tuple[float, tuple[int, int], Projection, bytes]:
        time_s, pixels = frame
        size, pixels = (pixels.shape[1], pixels.shape[0]), as_sphere(pixels) if is_squeezed else pixels
        if (projection := projection_of(pixels)) == Projection.EQUIRECTANGULAR and not _is_wide(pixels, WHOLE):
            projection = Projection.FLAT
        side_px = options.panorama_width_px if _is_wide(pixels, 1.9) else options.photo_side_px
        return time_s, size, projection, imagery.encoded(shrink(pixels, side_px))

    for time_s, size, projection, jpeg in reporter.track(
        f"Reading {file.name}", in_parallel(prepared, frames), expected
    ):
        seen[projection] += 1
        if seen[Projection.DUAL_FISHEYE] > max(10, seen.total() / 2):
            break
        name = f"{file.name}@{time_s}"
        shots.append(
            Shot(
                _frame_id(digest, name),
                name,
                time_s,
                size,
                panoramic=False,
                taken=began and began + timedelta(seconds=time_s),
            )
        )
        imagery.add(shots[-1].id, jpeg)
    del seen[Projection.BLANK]
    if not seen:
        raise InputError(f"{file.label}: every frame is blank")
    usual = seen.most_common(1)[0][0]
    if usual == Projection.DUAL_FISHEYE:
        raise unstitched(file.label)
    return [replace(shot, panoramic=usual == Projection.EQUIRECTANGULAR) for shot in shots]


def _store_photos(
    files: list[InputFile], digests: list[str], imagery: ImageryWriter, *, options: CaptureOptions
) -> Iterator[Shot]:
    tags = [read_tags(file) for file in files]
    stored: set[int] = set()
    for file, digest, tagged, time_s in zip(files, digests, tags, photo_times_s(tags), strict=True):
        pixels = decode(file.path, file.label, options.panorama_width_px)
        projection = projection_of(pixels)
        if projection == Projection.DUAL_FISHEYE:
            raise unstitched(file.label)
        panoramic = tagged.equirectangular or projection in (Projection.EQUIRECTANGULAR, Projection.BLANK)
        if panoramic and tagged.sphere_crop:
            pixels = _on_whole_sphere(pixels, *tagged.sphere_crop, options=options)
        elif projection == Projection.EQUIRECTANGULAR and not _is_wide(pixels, WHOLE):
            pixels = as_sphere(pixels)
        elif panoramic and abs(pixels.shape[1] / pixels.shape[0] - 2) > 0.02:
            raise InputError(
                f"{file.label}: it is tagged as a 360° panorama, but has been cropped out of its 2:1 shape"
            )
        frame_id = _frame_id(digest, file.name)
        if frame_id not in stored:
            imagery.add(frame_id, imagery.encoded(pixels if panoramic else shrink(pixels, options.photo_side_px)))
            stored.add(frame_id)
        yield Shot(
            frame_id,
            file.name,
            time_s,
            tagged.size,
            panoramic,
            0,
            tagged.pose,
            tagged.angles_deg,
            tagged.focal_diagonals,
            tagged.sphere_crop,
            tagged.taken,
        )


def _on_whole_sphere(part: Pixels, left: float, top: float, width: float, *, options: CaptureOptions) -> Pixels:
    """Put a partial photo sphere where its tags say, on grey."""
    part = shrink(part, max(1, round(width * options.panorama_width_px * max(part.shape[:2]) / part.shape[1])))
    half = min(round(part.shape[1] / width / 2), options.panorama_width_px // 2)
    whole = np.full((half, 2 * half, 3), 128, np.uint8)
    target = whole[round(top * 2 * half) :][: part.shape[0], : part.shape[1]]
    target[:] = part[: target.shape[0], : target.shape[1]]
    return np.roll(whole, round(left * 2 * half), axis=1)
