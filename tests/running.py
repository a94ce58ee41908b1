"""Running the command and its servers as a user would."""

import csv
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from filelock import FileLock

from alleyfix.localisation.localiser import Localiser
from alleyfix.localisation.retrieval import Neighbours
from alleyfix.maps.search import open_index
from alleyfix.maps.site import Site
from alleyfix.maps.store import MapFolder
from alleyfix.runtime import CPU

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "alleyfix_cli"]


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}")
    return path


def alleyfix(*arguments, status=0, env=None):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=os.environ | (env or {}), timeout=900
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def refusal(*arguments, status=2, env=None):
    """The one line that the command failed with, after any progress."""
    lines = alleyfix(*arguments, status=status, env=env).stderr.splitlines()
    lines = [line for line in lines if not re.search(r": \d+/\d+$", line)]
    assert len(lines) == 1 and lines[0].startswith("alleyfix: "), lines
    return lines[0]


@contextmanager
def serving(*arguments, command="serve"):
    """Yields the address that the process prints."""
    line = [*COMMAND, command, "--listen", "127.0.0.1:0", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"127\.0\.0\.1:\d+\S*", process.stdout.readline())[0]
        finally:
            process.terminate()
            process.wait(30)


@contextmanager
def hosting(folder):
    """Yields the URL of a loopback host of the folder's files."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as host:
        threading.Thread(target=host.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{host.server_port}"
        finally:
            host.shutdown()


def build_once(factory, out, *arguments):
    """Test processes that run side by side share the map."""
    base = factory.getbasetemp()
    built = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "built" / out.name
    with FileLock(f"{built}.lock"):
        if not (built / "CURRENT").exists():
            alleyfix("build", *arguments, "--encoder", "dinov2-small", "--out", built)
    shutil.copytree(built, out)


def localiser_of(version):
    """In this process, with real landmarks and no encoder: every view is about as like the picture as any other."""

    def landmarks(descriptor_set, vectors):
        rows, similarities = open_index(version, descriptor_set, False).search(vectors, 1)
        return rows[:, 0], similarities[:, 0]

    count = len(version.views)
    nearest = Mock(return_value=Neighbours(np.arange(count), np.linspace(0.3, 0.2, count)))
    retrieval = SimpleNamespace(nearest=nearest, landmarks=landmarks, read=lambda _: [])
    return Localiser.of(Site(version), retrieval, CPU)


def copy_map(source, target, **changes):
    """Returns the copy's version. `changes` are to its manifest."""
    version = MapFolder(source).open()
    with (folder := MapFolder(target)).building():
        files = {name: version.path(name) for name in version.manifest.files}
        return folder.publish(version.manifest.model_copy(update=changes), files)


def free_address():
    with closed_port() as address:
        return address


def until(condition, timeout_s=60):
    """Returns the condition's first true value."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return value


@contextmanager
def closed_port():
    """A loopback address that is ours and refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
