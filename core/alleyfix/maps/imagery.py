"""A capture's frames, as JPEG files named by frame id in one uncompressed ZIP file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np

from alleyfix.arrays import Pixels
from alleyfix.errors import InputError
from alleyfix.media.photos import decode, opened, to_jpeg


class ImageryWriter(ZipFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "w")

    @staticmethod
    def encoded(pixels: Pixels) -> bytes:
        return to_jpeg(pixels, 92)

    def add(self, frame_id: int, encoded: bytes) -> None:
        self.writestr(ZipInfo(f"{frame_id}.jpg"), encoded)  # ZipInfo's fixed date keeps checksums stable.


class Imagery(ZipFile):
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._whole():
            super().__init__(path)

    @contextmanager
    def _whole(self) -> Iterator[None]:
        """Each picture has a checksum of its own, so the file is never read through to check it."""
        try:
            yield
        except (BadZipFile, KeyError, NotImplementedError) as error:
            raise InputError(f"{self._path}: the map's imagery is corrupt: {error}") from None

    def __reduce__(self) -> tuple[type["Imagery"], tuple[Path]]:
        return Imagery, (self._path,)

    def jpeg(self, frame_id: int) -> bytes:
        with self._whole():
            return self.read(f"{frame_id}.jpg")

    def size(self, frame_id: int) -> tuple[int, int]:
        """Width and height."""
        with opened(self.jpeg(frame_id), f"frame {frame_id}") as image:
            return image.size

    def pixels(self, frame_id: int, max_side_px: int | None = None) -> Pixels:
        return decode(self.jpeg(frame_id), f"frame {frame_id}", max_side_px)

    def grey(self, frame_id: int, least_side_px: int) -> Pixels:
        """No colour is decoded, and no more halvings of detail than leave the longer side this long."""
        with opened(self.jpeg(frame_id), f"frame {frame_id}") as image:
            image.draft(
                "L", (least_side_px * image.width // max(image.size), least_side_px * image.height // max(image.size))
            )
            return np.asarray(image)
