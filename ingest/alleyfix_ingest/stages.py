"""A build's stored steps. Each is named by its inputs, so a rerun redoes only what a change or a crash undid."""

import hashlib
import json
import shutil
from collections.abc import Callable
from pathlib import Path

from alleyfix.files import sync

REVISION = 2  # Raise it when a stage's output changes, so that stored ones are made again.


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
