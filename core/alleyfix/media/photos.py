"""Decoding photos to upright 8-bit RGB, and encoding them again."""

import io
import re
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import StrEnum
from functools import cache, partial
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
LARGE_PIXELS = 8_000_000
_large_pictures = ThreadPoolExecutor(1)


@cache
def _register_formats() -> None:
    pillow_heif.register_heif_opener()
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # Our own limit applies.


@contextmanager
def opened(
    source: Path | bytes, label: str, max_pixels: int = MAX_PIXELS, whole: bool = False
) -> Iterator[Image.Image]:
    """The photo, with only its header read unless it is wanted `whole`. Whatever goes wrong becomes an InputError."""
    _register_formats()
    too_large = InputError(f"{label}: the picture has more than the {max_pixels // 10**6} megapixels allowed")
    try:
        source = _without_video(source) if whole else source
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
    with opened(source, label, max_pixels, whole=True) as image:
        if max_side_px and (scale := max_side_px / max(image.size)) < 1:
            image.draft("RGB", (max(1, round(image.width * scale)), max(1, round(image.height * scale))))
        pixels = _upright(image, max_side_px)
    return shrink(pixels, max_side_px) if max_side_px else pixels


def decode_in_turn(picture: bytes, label: str, max_side_px: int, max_pixels: int) -> Pixels:
    """For strangers' pictures. Large ones share one thread, as each thread keeps the memory that it has freed."""
    with opened(picture, label, max_pixels) as image:
        is_large = image.width * image.height > LARGE_PIXELS * (2 if image.format == "JPEG" else 1)  # Read reduced.
    work = partial(decode, picture, label, max_side_px, max_pixels)
    return _large_pictures.submit(work).result() if is_large else work()


def _without_video(source: Path | bytes) -> Path | bytes:
    """A motion photo is a JPEG and then an MP4 file, and some phones leave out the JPEG's end marker."""
    if isinstance(source, Path) and source.suffix.lower() not in (".jpg", ".jpeg"):
        return source
    data = source if isinstance(source, bytes) else source.read_bytes()
    is_open_ended = data.startswith(b"\xff\xd8") and not data.endswith(b"\xff\xd9")
    video = re.search(rb"\0\0\0[\x10-\x40]ftyp(mp4|iso|qt )", data) if is_open_ended else None
    return data[: video.start()] + b"\xff\xd9" if video and b"\xff\xda" in data[: video.start()] else data


def _upright(image: Image.Image, max_side_px: int | None) -> Pixels:
    """A large picture is first reduced as it stands, as every later step would copy it."""
    if (
        max_side_px
        and image.width * image.height > LARGE_PIXELS
        and (factor := max(image.size) // max_side_px // 2) > 1
    ):
        exif, size = image.getexif().tobytes(), (-(-image.width // factor), -(-image.height // factor))
        image = image.reduce(factor) if image.mode in ("RGB", "L") else image.resize(size, Image.Resampling.NEAREST)
        image.info["exif"] = exif
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):  # Pillow's conversion would clip it to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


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
