"""Equirectangular pictures, and perspective views of them. The top-left pixel's centre is (0, 0)."""

from functools import lru_cache
from typing import cast

import cv2
import numpy as np

from alleyfix.arrays import Floats, Pixels, unit


def panorama_pixels(rays: Floats, width: int) -> Floats:
    """Where rays (..., 3) in the camera's frame fall in an equirectangular picture, (..., 2)."""
    return np.stack(_columns_and_rows(np.moveaxis(rays, -1, 0), width), -1)


def _columns_and_rows(axes: Floats, width: int) -> tuple[Floats, Floats]:
    (x, y, z), scale = axes, width / (2 * np.pi)
    return np.arctan2(x, z) * scale + (width / 2 - 0.5), np.arctan2(y, np.sqrt(x * x + z * z)) * scale + (
        width / 4 - 0.5
    )


def panorama_rays(pixels: Floats, width: int) -> Floats:
    """Unit rays (..., 3) through an equirectangular picture's pixels (..., 2)."""
    around, down = np.moveaxis((pixels + 0.5) * (2 * np.pi / width) - [np.pi, np.pi / 2], -1, 0)
    return np.stack([np.cos(down) * np.sin(around), np.sin(down), np.cos(down) * np.cos(around)], -1)


def pinhole_rays(pixels: Floats, size: tuple[int, int], focal_px: float) -> Floats:
    """Unit rays (..., 3) through the pixels (..., 2) of a picture of (width, height)."""
    flat = (pixels - (np.array(size) - 1) / 2) / focal_px
    return unit(np.concatenate([flat, np.ones_like(flat[..., :1])], -1))


def focal_for(side_px: int, fov_deg: float) -> float:
    return float(side_px / 2 / np.tan(np.radians(fov_deg) / 2))


@lru_cache(maxsize=8)
def _all_rays(size: tuple[int, int], focal_px: float) -> Floats:
    """(3, pixels): with each axis in a row of its own, the arithmetic on them is several times as fast."""
    grid = np.stack(np.meshgrid(np.arange(size[0]), np.arange(size[1])), -1)
    return np.ascontiguousarray(pinhole_rays(grid.astype(np.float64), size, focal_px).reshape(-1, 3).T, np.float32)


def cut_view(panorama: Pixels, pano_from_view: Floats, size: tuple[int, int], focal_px: float) -> Pixels:
    """A pinhole picture of (width, height). Shrink the panorama first if it is much finer than the view."""
    rays = (pano_from_view.astype(np.float32) @ _all_rays(size, focal_px)).reshape(3, size[1], size[0])
    columns, rows = _columns_and_rows(rays, panorama.shape[1])
    return cast(
        Pixels, cv2.remap(panorama, columns, rows.clip(0, len(panorama) - 1), cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
    )
