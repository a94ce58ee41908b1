"""One frame, as the localiser sees it: what came with it, its quality and its local features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import cv2
import numpy as np

from alleyfix.arrays import Bools, Floats, Pixels, unit
from alleyfix.features.deblur import deblurred, streak_px
from alleyfix.features.keypoints import Extractor
from alleyfix.fixes import Advice, Hints
from alleyfix.geometry.camera import Camera, in_diagonals
from alleyfix.media.photos import grey
from alleyfix.signs import Reading
from alleyfix.timing import timed


@dataclass(frozen=True)
class QueryOptions:
    judged_diagonal_px: int = 512  # Quality is judged at this size, where most noise has averaged out.
    features_a_pixel: float = 0.0095  # The most that are kept.
    blank_contrast: float = 0.01  # Of the mean brightness. A finger or a pocket has less.
    dark_level: float = 30.0  # Of 255.
    blurred: float = 0.45  # Below this sharpness, signs cannot be read.
    shaken: float = 0.62  # Below this sharpness, deblurring gains more than it adds in noise,
    restored_diagonal_px: int = 600  # at this size.
    sharp: float = 0.9  # From this sharpness, a surveyed place would be recognised.
    digest_side: int = 8  # Too few cells to recognise anything in.
    new_picture: float = 0.2  # The distance between two digests at which a picture counts as wholly new.


@dataclass(frozen=True)
class QueryFeatures:
    """The strongest first."""

    pixels: Floats  # (n, 2) from the picture's centre, in diagonals.
    sigmas: Floats
    vectors: Floats
    fullness: float  # Their count, as a share of the most that would be kept.
    sharpness: float  # The picture's.

    def __getitem__(self, kept: slice | Bools) -> "QueryFeatures":
        return replace(self, pixels=self.pixels[kept], sigmas=self.sigmas[kept], vectors=self.vectors[kept])

    def without(self, pixels: Floats) -> "QueryFeatures":
        return self[~np.isin(self.pixels @ np.array([1, 1j]), pixels @ np.array([1, 1j]))]


@dataclass(frozen=True)
class Query:
    pixels: Pixels
    time_s: float = 0.0
    camera: Camera = Camera()  # As far as it is stated.
    hints: Hints = Hints()
    waited_s: float = 0.0  # Since the walk's last answer, by the server's own clock.
    options: QueryOptions = QueryOptions()
    _found: dict[tuple[Extractor, int], QueryFeatures] = field(default_factory=dict, repr=False)
    _readings: list[Sequence[Reading]] = field(default_factory=list, repr=False)

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def shape(self) -> float:
        return self.size[0] / self.size[1]

    def readings(self, read: Callable[[Pixels], Sequence[Reading]]) -> Sequence[Reading]:
        """Read once, however many sites the frame is tried on."""
        if not self._readings:
            self._readings.append(read(self.pixels))
        return self._readings[0]

    @cached_property
    def _whole(self) -> Floats:
        return grey(self.pixels).astype(np.float32)

    @cached_property
    def _shaken(self) -> Floats:
        return self._resized(self._whole, self.options.restored_diagonal_px)

    @cached_property
    def streak(self) -> Floats:
        """Right and down, in diagonals: how far shake has smeared each point."""
        is_shaken = not self.is_blank and self.sharpness < self.options.shaken
        return streak_px(self._shaken) / self.options.restored_diagonal_px if is_shaken else np.zeros(2)

    @cached_property
    def _restored(self) -> Floats:
        return deblurred(self._shaken, self.streak * self.options.restored_diagonal_px)

    def small(self, diagonal_px: int) -> Floats:
        """The brightnesses, at no more than the size that quality is judged at."""
        return self._resized(self._grey, diagonal_px)

    def _resized(self, grey: Floats, diagonal_px: int) -> Floats:
        size = [max(8, round(side * diagonal_px / np.hypot(*self.size))) for side in self.size]
        return cast(
            Floats, cv2.resize(grey, size, interpolation=cv2.INTER_AREA if size[1] < len(grey) else cv2.INTER_CUBIC)
        )

    @cached_property
    def _grey(self) -> Floats:
        return self._resized(self._whole, self.options.judged_diagonal_px)

    def features(self, extractor: Extractor, diagonal_px: int, restore: bool = False) -> QueryFeatures:
        """Found once for each extractor and resolution. With `restore`, a shaken frame is first deblurred."""
        if (extractor, diagonal_px) not in self._found:
            with timed("features"):
                if restore and self.streak.any():
                    picture = self._resized(self._restored, diagonal_px)
                elif diagonal_px == (judged_px := self.options.judged_diagonal_px) or diagonal_px <= 0.6 * judged_px:
                    picture = self.small(diagonal_px)  # Between those, shrinking twice blurs it.
                else:
                    picture = self._resized(self._whole, diagonal_px)
                limit = round(self.options.features_a_pixel * picture.size)
                found = extractor(picture, 0 if self.is_blank else limit)
            # Each axis is scaled back on its own, as rounding the size changed the picture's shape a little.
            pixels = in_diagonals((found.pixels + 0.5) * self.size / picture.shape[::-1] - 0.5, self.size)
            sigmas, fullness = found.sigmas_px / diagonal_px, len(pixels) / limit
            self._found[extractor, diagonal_px] = QueryFeatures(pixels, sigmas, found.vectors, fullness, self.sharpness)
        return self._found[extractor, diagonal_px]

    @cached_property
    def digest(self) -> Floats:
        """A few dozen brightnesses, in which nothing can be recognised."""
        coarse = cv2.resize(self._grey, (self.options.digest_side,) * 2, interpolation=cv2.INTER_AREA).ravel()
        return unit(coarse - coarse.mean())

    def change_from(self, digest: Floats) -> float:
        """From 0, for the same picture, to 1 for a new one."""
        return min(1.0, float(np.linalg.norm(self.digest - digest)) / self.options.new_picture) if len(digest) else 1.0

    @cached_property
    def is_blank(self) -> bool:
        """No structure above the noise: a finger, a pocket or a bare wall."""
        coarse = cv2.GaussianBlur(cv2.pyrDown(self._grey), (0, 0), 0.87)
        contrast = (coarse - cv2.GaussianBlur(coarse, (0, 0), 4)).std()
        return bool(contrast < self.options.blank_contrast * (coarse.mean() + 40))

    @cached_property
    def sharpness(self) -> float:
        """Fine detail over coarse, in the direction where shake has left least of it. About 1 when sharp."""
        fine, coarse = (cv2.GaussianBlur(self._grey, (0, 0), sigma) for sigma in (0.7, 2.5))
        ratios = []
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
            shifted = np.s_[2 - down : -2 - down, 2 - right : -2 - right]
            steps = (cv2.subtract(each[shifted], each[2:-2, 2:-2]) for each in (fine, coarse))
            sizes = [(cv2.norm(cv2.multiply(each, each)) / each.size**0.5) ** 0.5 for each in steps]
            ratios.append(sizes[0] / (sizes[1] + 1e-6))
        return float(np.clip((min(ratios) - 1) / 1.2, 0, 1))

    @cached_property
    def weight(self) -> float:
        """How far retrieval is to be trusted on this picture, from 0 to 1."""
        brightness = min(1.0, 0.5 + self._grey.mean() / (2 * self.options.dark_level))
        return 0.0 if self.is_blank else float(min(1.0, 0.5 + self.sharpness) * brightness)

    @property
    def is_legible(self) -> bool:
        return not self.is_blank and self.sharpness >= self.options.blurred

    @property
    def is_sharp(self) -> bool:
        return self.weight == 1 and self.sharpness >= self.options.sharp

    @property
    def advice(self) -> Advice:
        """What would help most, given that this frame did not give a fix."""
        if self.is_blank:
            return Advice.UNCOVER_LENS
        if self._grey.mean() < self.options.dark_level:
            return Advice.MORE_LIGHT
        return Advice.LOOK_UP_THE_ALLEY if self.is_legible else Advice.HOLD_STILL
