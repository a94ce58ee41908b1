"""The one model of a lens that requests, recordings and the pose solver share."""

import math
from dataclasses import dataclass

import numpy as np

from alleyfix.arrays import Floats, unit

FOCAL_RANGE = (0.2, 3.0)  # From an ultra-wide lens to a 5× zoom.
LIMITS = np.array([FOCAL_RANGE, (-1, 1), (-1, 1), (0.25, 4), (-0.3, 1), (-0.5, 1)])  # Of each field of a Camera.
LOGARITHMIC = [0, 3]  # The solver works on the logarithms of the focal length and of the pixel aspect.
OUTSIDE = 1e3  # Where a point that the lens cannot see is put.


@dataclass(frozen=True)
class Camera:
    """Lengths are in diagonals of the upright picture, from its centre, so they hold at any resolution.

    A client leaves what it does not know as NaN. To find a pixel's ray, take it from the principal point, multiply x
    and divide y by the square root of `pixel_aspect`, and stretch it by 1 + k1 r² + k2 r⁴, where r is its length in
    half diagonals. The ray is then (x, y, focal length). So k1 = 0.3 is a barrel distortion of 30% at the corner.
    """

    focal_diagonals: float = math.nan  # A 35 mm equivalent over 43.27.
    centre_x: float = math.nan  # The principal point: to the right,
    centre_y: float = math.nan  # and down.
    pixel_aspect: float = math.nan  # A pixel's width over its height.
    k1: float = math.nan
    k2: float = math.nan

    @classmethod
    def pinhole(cls, focal_diagonals: float) -> "Camera":
        return cls(focal_diagonals, 0.0, 0.0, 1.0, 0.0, 0.0)

    @classmethod
    def of(cls, parameters: Floats) -> "Camera":
        values = np.array(parameters, np.float64)
        values[LOGARITHMIC] = np.exp(values[LOGARITHMIC])
        return cls(*values.tolist())

    @property
    def parameters(self) -> Floats:
        """(6,) as the solver sees the fields. A value that no lens has is NaN."""
        values = np.array(list(vars(self).values()), np.float64)
        values[~((values >= LIMITS[:, 0]) & (values <= LIMITS[:, 1]))] = np.nan
        values[LOGARITHMIC] = np.log(values[LOGARITHMIC])
        return values

    @property
    def _stretch(self) -> Floats:
        return np.array([self.pixel_aspect**0.5, self.pixel_aspect**-0.5])

    def rays(self, pixels: Floats) -> Floats:
        """Unit rays (n, 3) in the camera's frame."""
        square = (pixels - [self.centre_x, self.centre_y]) * self._stretch
        squared = 4 * (square**2).sum(1, keepdims=True)
        ideal = square * (1 + squared * (self.k1 + self.k2 * squared))
        return unit(np.column_stack([ideal, np.full(len(ideal), self.focal_diagonals)]))

    def _projected(self, local: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The pixels (2, n) of points (3, n), and what their derivatives need.

        That is their offsets from the principal point, their inverse depths, their radii in half diagonals, and the
        stretch's slopes there.
        """
        seen = local[2] > 0.05 * np.sqrt((local * local).sum(0))
        nearness = seen / np.where(seen, local[2], 1.0)
        ideal = local[:2] * (self.focal_diagonals * nearness)
        wanted = 2 * np.sqrt((ideal * ideal).sum(0)) + 1e-12
        radii = np.minimum(wanted, 1.5)
        for _ in range(6):  # Newton's method undoes the stretch.
            squared = radii * radii
            slopes = np.maximum(1 + squared * (3 * self.k1 + 5 * self.k2 * squared), 0.2)
            misses = radii * (1 + squared * (self.k1 + self.k2 * squared)) - wanted
            radii = np.minimum(np.maximum(radii - misses / slopes, 1e-12), 4)
            if abs(misses).max(initial=0, where=radii < 2) < 1e-4:
                break
        offsets = ideal * (radii / wanted) / self._stretch[:, None]
        pixels = np.where(seen & (abs(misses) < 1e-3), offsets + np.array([[self.centre_x], [self.centre_y]]), OUTSIDE)
        return pixels, offsets, nearness, radii, slopes

    def project(self, local: Floats) -> Floats:
        """Pixels (n, 2) of points (n, 3) in the camera's frame."""
        return self._projected(local.T)[0].T

    def linearise(self, local: Floats) -> tuple[Floats, Floats, Floats]:
        """The pixels (2, n) of points (3, n), and their derivatives by those (2, 3, n) and by `parameters` (2, 6, n).

        The points' axis comes last, as NumPy is several times slower over short rows.
        """
        pixels, offsets, nearness, radii, slopes = self._projected(local)
        squared, by_local, by_lens = radii * radii, np.empty((2, 3, len(radii))), np.empty((2, 6, len(radii)))
        gains = 1 + squared * (self.k1 + self.k2 * squared)
        by_lens[:, 0] = offsets * (gains / slopes)
        by_lens[:, 1:3] = np.eye(2)[..., None]
        by_lens[:, 3] = offsets * [[-0.5], [0.5]]
        by_lens[:, 4] = offsets * (-squared / slopes)
        by_lens[:, 5] = by_lens[:, 4] * squared
        # Across the radius a pixel moves by 1 / gain of its ideal's move, and along it by 1 / slope.
        shrink = 1 / np.maximum(gains, 0.01)
        along = offsets * self._stretch[:, None] * (4 * (1 / slopes - shrink) / squared)
        by_ideal = offsets[:, None] * along + np.diag(1 / self._stretch)[..., None] * shrink
        by_local[:, :2], by_local[:, 2] = by_ideal * (self.focal_diagonals * nearness), by_lens[:, 0] * -nearness
        return pixels, by_local, by_lens


def in_diagonals(pixels: Floats, size: tuple[int, int]) -> Floats:
    """From pixels (..., 2) of a picture of (width, height), whose top-left pixel's centre is (0, 0)."""
    return np.asarray((pixels - (np.array(size) - 1) / 2) / math.hypot(*size))


def in_pixels(diagonals: Floats, size: tuple[int, int]) -> Floats:
    return np.asarray(diagonals * math.hypot(*size) + (np.array(size) - 1) / 2)
