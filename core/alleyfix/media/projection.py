"""Telling a stitched panorama from a flat picture and from two fisheye circles, all of which can be 2:1 or 16:9."""

from enum import Enum, auto
from typing import cast

import cv2
import numpy as np

from alleyfix.arrays import Floats, Ints, Pixels, unit
from alleyfix.errors import InputError
from alleyfix.media.photos import grey

SQUEEZED, WHOLE = 1.7, 1.98  # Width over height: the least of a sphere at 16:9, and of one at 2:1.
GLARE = 90  # Of 255: the brightest that the corners round two fisheye circles get.
LEAST_RIMS = 7


class Projection(Enum):
    FLAT = auto()
    EQUIRECTANGULAR = auto()
    DUAL_FISHEYE = auto()
    BLANK = auto()  # 2:1, with too little in it to tell.


def unstitched(label: str) -> InputError:
    return InputError(
        f"{label}: this is unstitched 360° footage; export it as equirectangular MP4 or JPEG"
        " with Insta360 Studio, GoPro Player or the RICOH THETA app"
    )


def _rims(small: Floats, from_centre: Floats, quarters: Ints) -> int:
    """How many of the circles' eight quarters end at a rim. A street with dark sides has few."""
    beyond, within = (from_centre > 1.06) & (from_centre < 1.2), (from_centre > 0.8) & (from_centre < 0.92)
    return sum(
        bool(np.median(small[within & own]) > np.percentile(small[beyond & own], 85) + 5)
        for own in (quarters == number for number in range(8))
    )


def _has_two_circles(small: Floats, shape: float) -> bool:
    """Side by side, on a dark and smooth ground. A strip may lie above them or below."""
    rows, columns = np.mgrid[: small.shape[0], : small.shape[1]]
    roughness, spare = abs(cv2.Laplacian(small, -1)), max(0.0, 1 - shape / 2)
    for middle in {128, 128 * (1 - spare), 128 * (1 + spare)}:
        from_centre = np.hypot(columns % 256 - 127.5, (rows + 0.5 - middle) * 2 / shape) / 128
        outside, inside = from_centre > 1.06, from_centre < 0.8
        is_dark = np.percentile(small[outside], 85) < min(GLARE, np.percentile(small[inside], 65) - 12)
        is_smooth = np.percentile(roughness[outside], 80) < max(2, 0.5 * np.percentile(roughness[inside], 80))
        if is_dark and is_smooth and _rims(small, from_centre, columns // 128 * 2 + (rows > middle)) >= LEAST_RIMS:
            return True
    return False


def projection_of(pixels: Pixels) -> Projection:
    shape = pixels.shape[1] / pixels.shape[0]
    if not SQUEEZED < shape < 2.05:
        return Projection.FLAT
    small = cv2.resize(grey(pixels), (512, 256), interpolation=cv2.INTER_AREA).astype(np.float32)
    if _has_two_circles(small, shape):
        return Projection.DUAL_FISHEYE
    if small.std() < 4:
        return Projection.FLAT if shape < WHOLE else Projection.BLANK
    # Most pictures at 16:9 are flat. A whole sphere's top row is one point, and so is its bottom row.
    if shape < WHOLE and small[[0, -1]].std(1).min() > 0.15 * small[64:192].std(1).mean():
        return Projection.FLAT
    # A panorama's left edge continues its right edge, so the step across that seam is like its neighbours.
    around_seam = np.roll(small, 4, axis=1)[:, :8]
    steps = np.abs(np.diff(around_seam, axis=1)).mean(0)
    unrelated = np.abs(small - np.roll(small, 128, axis=1)).mean()
    continuous = steps[3] < 2 * np.delete(steps, 3).max() + 1 and steps[3] < 0.75 * unrelated
    if shape < WHOLE:  # Nor may the seam be two bars, or two bare walls.
        left, right = np.diff(small[:, [0, -1]], axis=0).T
        continuous = continuous and unit(left) @ unit(right) > 0.5 and small[:, 0].std() > 4
    return Projection.EQUIRECTANGULAR if continuous else Projection.FLAT


def as_sphere(pixels: Pixels) -> Pixels:
    """A whole panorama at 2:1, whatever shape it was stored in."""
    half = pixels.shape[1] // 2
    return (
        pixels
        if abs(pixels.shape[0] - half) <= 1
        else cast(Pixels, cv2.resize(pixels, (2 * half, half), interpolation=cv2.INTER_AREA))
    )
