"""One frame, as the localiser sees it: its quality and its local features."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import cv2
import numpy as np

from alleyfix.arrays import Floats, Pixels, unit
from alleyfix.features.matching import as_vectors
from alleyfix.features.sift import detect, flatten_light
from alleyfix.fixes import Advice, Hints
from alleyfix.media.photos import grey
from alleyfix.timing import timed

# A phone's picture is then a little finer than the survey's features, and most noise and shake has averaged out.
DIAGONAL_PX = 512
FEATURES = 1200
BLANK_CONTRAST, DARK_LEVEL, BLURRED, SHARP = 0.01, 30.0, 0.45, 0.9
DIGEST_SIDE, NEW_PICTURE = 8, 0.2


@dataclass(frozen=True)
class LocalFeatures:
    pixels: Floats  # (n, 2) from the picture's centre, in diagonals.
    sigmas: Floats
    vectors: Floats


class Query:
    def __init__(
        self, pixels: Pixels, time_s: float = 0.0, focal_diagonals: float | None = None, hints: Hints | None = None
    ) -> None:
        self.pixels, self.time_s, self.focal_diagonals, self.hints = pixels, time_s, focal_diagonals, hints or Hints()
        scale = DIAGONAL_PX / np.hypot(*pixels.shape[:2])
        size = max(8, round(pixels.shape[1] * scale)), max(8, round(pixels.shape[0] * scale))
        self._grey = cast(Floats, cv2.resize(grey(pixels).astype(np.float32), size, interpolation=cv2.INTER_AREA))
        self.half_size: Floats = np.array(size) / 2 / DIAGONAL_PX
        self.shape = max(size) / min(size)

    @cached_property
    def digest(self) -> Floats:
        """A few dozen brightnesses, in which nothing can be recognised."""
        coarse = cv2.resize(self._grey, (DIGEST_SIDE,) * 2, interpolation=cv2.INTER_AREA).ravel()
        return unit(coarse - coarse.mean())

    def change_from(self, digest: Floats) -> float:
        """From 0, for the same picture, to 1 for a new one."""
        return float(np.clip(np.linalg.norm(self.digest - digest) / (NEW_PICTURE), 0, 1)) if len(digest) else 1.0

    @cached_property
    def features(self) -> LocalFeatures:
        with timed("features"):
            found = detect(flatten_light(self._grey), 0 if self.is_blank else FEATURES)
        pixels = (found.pixels + 0.5) / DIAGONAL_PX - self.half_size
        return LocalFeatures(pixels, np.hypot(1.0, 0.1 * found.sizes_px) / DIAGONAL_PX, as_vectors(found.descriptors))

    @cached_property
    def is_blank(self) -> bool:
        """No structure above the noise: a finger, a pocket or a bare wall."""
        coarse = cv2.GaussianBlur(self._grey, (0, 0), 2)
        return bool((coarse - cv2.GaussianBlur(coarse, (0, 0), 8)).std() < BLANK_CONTRAST * (coarse.mean() + 40))

    @cached_property
    def sharpness(self) -> float:
        """Fine detail over coarse, in the direction where shake has left least of it. About 1 when sharp."""
        fine, coarse = (cv2.GaussianBlur(self._grey, (0, 0), sigma) for sigma in (0.7, 2.5))
        ratios = []
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
            steps = [np.abs(np.roll(each, (down, right), (0, 1)) - each)[2:-2, 2:-2] for each in (fine, coarse)]
            ratios.append((steps[0] ** 4).mean() ** 0.25 / ((steps[1] ** 4).mean() ** 0.25 + 1e-6))
        return float(np.clip((min(ratios) - 1) / 1.2, 0, 1))

    @property
    def weight(self) -> float:
        """How far retrieval's word is to be taken, from 0 to 1."""
        return (
            0.0
            if self.is_blank
            else float(min(1.0, 0.5 + self.sharpness) * min(1.0, 0.5 + self._grey.mean() / (2 * DARK_LEVEL)))
        )

    @property
    def is_legible(self) -> bool:
        return not self.is_blank and self.sharpness >= BLURRED

    @property
    def is_clear(self) -> bool:
        """So sharp and rich that it would be recognised, were it of a surveyed place."""
        return self.weight == 1 and self.sharpness >= SHARP and len(self.features.pixels) >= FEATURES / 4

    @property
    def advice(self) -> Advice:
        """What would help most, given that this frame did not give a fix."""
        if self.is_blank:
            return Advice.UNCOVER_LENS
        if self._grey.mean() < DARK_LEVEL:
            return Advice.MORE_LIGHT
        return Advice.HOLD_STILL if self.sharpness < BLURRED else Advice.LOOK_UP_THE_ALLEY
