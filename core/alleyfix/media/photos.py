"""Decoding photos to upright 8-bit RGB, and encoding them again."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import cast

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from alleyfix.arrays import Pixels
from alleyfix.errors import InputError

MAX_PIXELS = 140_000_000  # Admits a 16384 × 8192 panorama.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF", "AVIF")


@cache
def _register_formats() -> None:
    pillow_heif.register_heif_opener()
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # Our own limit applies.


@contextmanager
def opened(source: Path | bytes, label: str, max_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
    """The photo with only its header read. Whatever goes wrong in decoding it becomes an InputError."""
    _register_formats()
    too_large = InputError(f"{label}: the picture has more than the {max_pixels // 10**6} megapixels allowed")
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS) as image:
            if image.width * image.height > max_pixels:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise InputError(f"{label}: corrupt, or not a JPEG, PNG, HEIC, WebP, AVIF, TIFF or BMP picture") from None
    except PermissionError:
        raise InputError(f"{label}: no permission to read it") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{label}: the picture is corrupt or cut short ({error})") from None


def decode(source: Path | bytes, label: str, max_side_px: int | None = None, max_pixels: int = MAX_PIXELS) -> Pixels:
    """Upright RGB (height, width, 3), reduced if its longer side is above `max_side_px`."""
    with opened(source, label, max_pixels) as image:
        if max_side_px and (scale := max_side_px / max(image.size)) < 1:
            image.draft("RGB", (max(1, round(image.width * scale)), max(1, round(image.height * scale))))
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):  # Pillow's conversion would clip it to white.
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        pixels = np.asarray(upright.convert("RGB"))
    return shrink(pixels, max_side_px) if max_side_px else pixels


def shrink(pixels: Pixels, max_side_px: int) -> Pixels:
    height, width = pixels.shape[:2]
    scale = max_side_px / max(height, width)
    if scale >= 1:
        return pixels
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cast(Pixels, cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


class Resize(StrEnum):
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    ALIASED = "aliased"  # Bilinear between the four nearest pixels only.


def squash(pixels: Pixels, side_px: int, resize: Resize = Resize.BILINEAR) -> Pixels:
    """The whole picture as a square, resized as an encoder's authors do it."""
    if resize == Resize.ALIASED:
        return cast(Pixels, cv2.resize(pixels, (side_px, side_px), interpolation=cv2.INTER_LINEAR))
    return np.asarray(Image.fromarray(pixels).resize((side_px, side_px), Image.Resampling[resize.name]))


def grey(pixels: Pixels) -> Pixels:
    return cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))


def to_jpeg(pixels: Pixels, quality: int = 90) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()
