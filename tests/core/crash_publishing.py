"""Publish in children that are killed at random lines, or onto a disk that fills. Prints what each attempt left."""

import os
import random
import shutil
import signal
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from alleyfix.earth.geodesy import LocalFrame
from alleyfix.maps.manifest import EncoderId, Manifest
from alleyfix.maps.store import MapFolder

MANIFEST = Manifest(origin=LocalFrame(0, 0), encoder=EncoderId(), options={}, captures=[], descriptor_sets={})


def publish(folder, sources, word):
    (sources / word).mkdir(parents=True, exist_ok=True)
    files = {name: sources / word / name[-1] for name in ("a", "b", "deep/c")}
    for path in files.values():
        if not path.exists():
            path.write_text(word * 3000)
    return lambda: folder.publish(MANIFEST, files)


def left(folder):
    version = folder.open()
    return "+".join({version.path(name).read_text()[:3] for name in version.manifest.files})


def traced(work, killed_at):
    lines = count()

    def trace(frame, event, _):
        if "alleyfix" in frame.f_code.co_filename:
            if next(lines) == killed_at:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace

    sys.settrace(trace)
    work()
    sys.settrace(None)
    return next(lines)


def main(mode, disk, sources):
    lines, rng = 0, random.Random(0)
    for attempt in range(-1, 50):
        shutil.rmtree(disk / "map", ignore_errors=True)
        (folder := MapFolder(disk / "map")).claim()
        publish(folder, sources, "old")()
        new = publish(folder, sources, "new")
        if attempt < 0:
            lines = traced(new, -1)
            continue
        if mode == "kill":
            killed_at = rng.randrange(lines)
            if (child := os.fork()) == 0:
                traced(new, killed_at)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
        else:
            (disk / "ballast").write_bytes(bytes(max(0, shutil.disk_usage(disk).free - 2048 * attempt)))
            with suppress(OSError):
                new()
            (disk / "ballast").unlink()
        print(left(folder))
        new()
        assert left(folder) == "new" and len(folder.history()) == 2


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
