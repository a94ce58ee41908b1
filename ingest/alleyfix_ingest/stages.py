"""A build's stored steps. Each is named by its inputs, so a rerun redoes only what a change or a crash undid."""

import hashlib
import json
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import DTypeLike

from alleyfix.errors import AlleyfixError
from alleyfix.files import sync

REVISION = 3  # Raise it when a stage's output changes, so that stored ones are made again.


class Stages:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used: set[Path] = set()

    def run(self, name: str, inputs: object, make: Callable[[Path], None]) -> Path:
        """The stage's folder. Name an earlier stage among the `inputs` by its folder.

        `make` fills a draft folder, which still holds whatever an interrupted attempt left there.
        """
        described = json.dumps(
            [REVISION, inputs], default=lambda value: value.name if isinstance(value, Path) else repr(value)
        )
        final = self._folder / f"{name}-{hashlib.sha256(described.encode()).hexdigest()[:16]}"
        if not final.exists():
            draft = final.with_suffix(".draft")
            draft.mkdir(exist_ok=True)
            make(draft)
            for path in draft.iterdir():
                sync(path)
            draft.rename(final)
        self._used.add(final)
        return final

    def drop_unused(self) -> None:
        for path in self._folder.glob("*-*"):
            if path not in self._used:
                shutil.rmtree(path)


def mapped_array(path: Path, dtype: DTypeLike, shape: tuple[int, ...], fresh: bool = True) -> np.memmap[Any, Any]:
    """An .npy file to fill in. Writing to a mapped file on a full disk kills the process, so the room is checked."""
    if fresh and (size := math.prod(shape) * np.dtype(dtype).itemsize) > shutil.disk_usage(path.parent).free:
        raise AlleyfixError(f"{path.parent}: the disk has no room for another {size >> 20} MiB")
    return cast("np.memmap[Any, Any]", open_memmap(path, "w+" if fresh else "r+", dtype, shape))
