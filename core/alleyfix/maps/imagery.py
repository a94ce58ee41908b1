"""A capture's frames, as JPEG files named by frame id in one uncompressed ZIP file."""

from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np

from alleyfix.arrays import Pixels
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
        super().__init__(path)
        self._path = path

    def __reduce__(self) -> tuple[type["Imagery"], tuple[Path]]:
        return Imagery, (self._path,)

    def jpeg(self, frame_id: int) -> bytes:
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
