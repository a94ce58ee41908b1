"""Finding the surveyor and the pole: what keeps its place in the picture while the world goes by."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from alleyfix.arrays import Bools, Floats, Ints, Pixels, Records
from alleyfix.media.photos import grey
from alleyfix.progress import Reporter
from alleyfix_ingest.parallel import in_parallel

WIDTH, HEIGHT = 256, 128


@dataclass(frozen=True)
class MaskOptions:
    """Finding what the surveyor carries."""

    # Moving frames. Few enough to follow a surveyor who shifts their grip, or drifts round the picture under direction
    # lock.
    window: int = 16
    min_window: int = 6  # With fewer, only the nadir is masked.
    moved_levels: float = 5.0  # The mean change in grey levels at which a frame shows something new.
    highest_deg: float = 25.0  # A surveyor's head is below this.
    near_deg: float = -40.0  # What is carried reaches down past this.
    nadir_deg: float = -72.0  # Below this there is always the pole.
    slow_share: float = 0.3  # Of the motion of the nearer scenery.
    margin_px: int = 7  # Added all round, in a thumbnail's pixels.


def _row(elevation_deg: float) -> int:
    return round((90 - elevation_deg) / 180 * HEIGHT)


def _motion(before: Pixels, after: Pixels) -> Floats:
    """How far each pixel's content moves between two panoramas, as an angle in pixels."""
    seam = WIDTH // 8
    first, second = (np.pad(grey(picture), ((0, 0), (seam, seam)), "wrap") for picture in (before, after))
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(0)
    flow = finder.calc(first, second, np.empty(0, np.float32))[:, seam:-seam]
    shrinking = np.sin((np.arange(HEIGHT, dtype=np.float32) + 0.5) * np.pi / HEIGHT)[:, None]
    return np.asarray(np.hypot(flow[..., 0] * shrinking, flow[..., 1]))


def _median(stack: Records) -> Floats:
    """Along the first axis. On one so short, sorting is several times as fast as np.median."""
    ordered = np.sort(np.moveaxis(stack, 0, -1).astype(np.float32, order="C"))
    return np.asarray((ordered[..., (len(stack) - 1) // 2] + ordered[..., len(stack) // 2]) / 2)


def _carried(pictures: Pixels, motions: Floats, *, options: MaskOptions) -> Bools:
    """What stays put through a window of pictures (n, HEIGHT, WIDTH, 3) and the motions between them."""
    speeds = _median(motions)
    found = speeds < options.slow_share * np.percentile(speeds[_row(40) : _row(-60)], 80)
    # Scenery far below the horizon is near, and sweeps by. Higher up, the alley's far end is slow too; but its
    # walls change as the walk goes on, and its ground looks like the ground in the opposite direction.
    usual = _median(pictures)
    changes = _median(np.maximum.reduce(list(np.moveaxis(np.abs(pictures - usual), -1, 0))))
    tolerance = 0.4 * np.median(changes[_row(25) : _row(-25)])
    one_sided = np.abs(usual - np.roll(usual, WIDTH // 2, axis=1)).max(-1) > 2 * tolerance
    found[: _row(options.near_deg)] &= ((changes < tolerance) & one_sided)[: _row(options.near_deg)]
    found[: _row(options.highest_deg)], found[_row(options.nadir_deg) :] = False, False
    whole = cv2.morphologyEx(found.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    _, labels = cv2.connectedComponents(cv2.morphologyEx(whole, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)))
    low = labels[_row(options.near_deg) :]
    return np.isin(labels, low[low > 0])


def carried_masks(thumbnails: Pixels, *, options: MaskOptions) -> Bools:
    """For consecutive panoramas (n, HEIGHT, WIDTH, 3), where each shows something that moves with the camera."""
    masks = np.zeros(thumbnails.shape[:3], bool)
    masks[:, _row(options.nadir_deg) :] = True
    moving: list[int] = []
    for number, thumbnail in enumerate(thumbnails):
        changed = not moving or cv2.absdiff(thumbnail, thumbnails[moving[-1]]).mean() > options.moved_levels
        if changed and thumbnail.std() > options.moved_levels:
            moving.append(number)
    if len(moving) < options.min_window:
        return masks
    motions = np.array(list(in_parallel(lambda pair: _motion(*thumbnails[list(pair)]), pairwise(moving))))
    margin = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * options.margin_px + 1,) * 2)
    places = np.searchsorted(moving, np.arange(len(thumbnails)))
    starts = np.clip((places - options.window // 2) // 4 * 4, 0, max(0, len(motions) - options.window))

    def carried_from(start: int) -> Bools:
        window = slice(start, start + options.window)
        return _carried(thumbnails[moving[window]], motions[window], options=options)

    for start, found in zip(firsts := np.unique(starts).tolist(), in_parallel(carried_from, firsts), strict=True):
        masks[starts == start] |= cv2.dilate(found.astype(np.uint8), margin) > 0
    return masks


def write_masks(
    captures: Ints, pixels: Callable[[int, int], Pixels], reporter: Reporter, folder: Path, *, options: MaskOptions
) -> None:
    """`captures` is each shot's, or -1 if it is not a panorama. `pixels` gives a shot, reduced to a width."""
    packed = np.zeros((len(captures), HEIGHT, WIDTH // 8), np.uint8)

    def thumbnail(shot: int) -> Pixels:
        return cast(Pixels, cv2.resize(pixels(shot, WIDTH), (WIDTH, HEIGHT)))

    for capture in np.unique(captures[captures >= 0]):
        shots = np.flatnonzero(captures == capture).tolist()
        thumbnails = reporter.track("Finding the surveyor", in_parallel(thumbnail, shots), len(shots))
        for run in np.array_split(np.array(shots, int), 1 + len(shots) // 400):
            pictures = np.array([next(thumbnails) for _ in run]).reshape(-1, HEIGHT, WIDTH, 3)
            packed[run] = np.packbits(carried_masks(pictures, options=options), axis=-1)
    np.save(folder / "masks.npy", packed)


class Masks:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._packed = np.load(folder / "masks.npy", mmap_mode="r")

    def __reduce__(self) -> tuple[type["Masks"], tuple[Path]]:
        return Masks, (self.folder,)

    def carried(self, shot: int, size: tuple[int, int] = (WIDTH, HEIGHT)) -> Bools:
        return cv2.resize(np.unpackbits(self._packed[shot], axis=-1), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0

    def smeared(self, shot: int, panorama: Pixels) -> Pixels:
        """With what is carried blurred past recognition. Plain ground that the mask took in looks as it did."""
        size = panorama.shape[1], panorama.shape[0]
        inside = self.carried(shot).astype(np.float32)
        small = cv2.resize(panorama, (WIDTH, HEIGHT)) * inside[..., None]
        smear = cv2.GaussianBlur(small, (0, 0), 16) / (cv2.GaussianBlur(inside, (0, 0), 16)[..., None] + 1e-6)
        weight = cv2.GaussianBlur(inside, (0, 0), 1)
        top, result = int(weight.any(1).argmax()) * size[1] // HEIGHT, panorama.copy()
        smear, weight = (cv2.resize(each, size)[top:] for each in (smear.astype(np.uint8), weight))
        result[top:] = cv2.blendLinear(smear, panorama[top:], weight, 1 - weight)
        return result
