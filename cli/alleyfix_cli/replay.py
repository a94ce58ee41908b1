"""A walk on disk, as the phone app's camera would give it."""

from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from alleyfix.client import SENT_SIDE_PX
from alleyfix.media.sources import Walk, WalkFrame
from alleyfix.rpc import wire
from alleyfix_edge.frames import Capture


def replayed(path: Path) -> Iterator[Capture]:
    return map(_captured, Walk([path]).frames(SENT_SIDE_PX))


def with_last_word(captures: Iterator[Capture]) -> Iterator[Capture]:
    yield from captures
    print("The replay has ended. The app stays open until you close it.", flush=True)


def _captured(frame: WalkFrame) -> Capture:
    hints, camera = wire.hints_message(frame.hints), wire.camera_message(frame.camera)
    return Capture(Image.fromarray(frame.pixels), frame.time_s, frame.focal_diagonals, hints, camera=camera)
