"""A build's stored steps. Each is named by its inputs, so a rerun redoes only what a change or a crash undid."""

import hashlib
import json
import math
import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import DTypeLike

from alleyfix.arrays import Records
from alleyfix.errors import AlleyfixError
from alleyfix.files import sync

REVISION = 10  # Raise it when a stage's code changes its output, so that stored ones are made again.
OPTIONS = "options.json"


class Stages:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._used: set[Path] = set()

    def run(self, name: str, inputs: object, make: Callable[[Path], None], *options: Any) -> Path:
        """The stage's folder. Name an earlier stage among the `inputs` by its folder.

        `make` fills a draft folder, which still holds whatever an interrupted attempt left there. `options` are
        those of the algorithms that it runs: they are part of its name, and are stored in it as options.json.
        """
        settings = {type(each).__name__: asdict(each) for each in options}
        described = json.dumps(
            [REVISION, inputs, settings], default=lambda value: value.name if isinstance(value, Path) else repr(value)
        )
        final = self._folder / f"{name}-{hashlib.sha256(described.encode()).hexdigest()[:16]}"
        if not final.exists():
            draft = final.with_suffix(".draft")
            draft.mkdir(exist_ok=True)
            make(draft)
            (draft / OPTIONS).write_text(json.dumps(settings, indent=1), encoding="ascii")
            for path in draft.rglob("*"):
                sync(path)
            draft.rename(final)
        self._used.add(final)
        return final

    def drop_unused(self) -> None:
        for path in self._folder.glob("*-*"):
            if path not in self._used:
                shutil.rmtree(path)


def outputs(stage: Path, prefix: str = "") -> dict[str, Path]:
    """A stage's files, by their names within it, after a prefix."""
    files = (path for path in stage.rglob("*") if path.is_file() and path.name != OPTIONS)
    return {prefix + path.relative_to(stage).as_posix(): path for path in files}


def mapped_array(path: Path, dtype: DTypeLike, shape: tuple[int, ...], fresh: bool = True) -> np.memmap[Any, Any]:
    """An .npy file to fill in. Writing to a mapped file on a full disk kills the process, so the room is checked."""
    if fresh and (size := math.prod(shape) * np.dtype(dtype).itemsize) > shutil.disk_usage(path.parent).free:
        raise AlleyfixError(f"{path.parent}: the disk has no room for another {size >> 20} MiB")
    return cast("np.memmap[Any, Any]", open_memmap(path, "w+" if fresh else "r+", dtype, shape))


def digest(*arrays: Records) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
