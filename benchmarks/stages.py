"""Milliseconds a frame: of the whole `alleyfix track` command, start-up included, and of each stage in a server."""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-m", "alleyfix_cli"]


def track(target: str | Path, walk: Path) -> int:
    """Returns the number of frames."""
    with TemporaryDirectory() as scratch:
        out = Path(scratch) / "fixes.csv"
        subprocess.run([*COMMAND, "track", target, walk, "--out", out], check=True, capture_output=True)
        return len(out.read_bytes().splitlines()) - 1


def stage_seconds(url: str) -> Counter:
    with urlopen(url) as reply:
        samples = [each for family in text_string_to_metric_families(reply.read().decode()) for each in family.samples]
    return Counter({each.labels["stage"]: each.value for each in samples if each.name == "alleyfix_stage_seconds_sum"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path)
    parser.add_argument("walks", type=Path, nargs="+")
    options = parser.parse_args()
    line = [*COMMAND, "serve", options.map, "--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            serving, _, metrics = (server.stdout.readline() for _ in range(3))
            address, url = serving.partition(" on ")[2].split()[0], metrics.split()[1]
            for walk in options.walks:
                before = stage_seconds(url)
                frames, started_s = track(address, walk), time.perf_counter()
                track(options.map, walk)
                spent = {"command": time.perf_counter() - started_s, **(stage_seconds(url) - before)}
                figures = {name: round(1000 * total / frames, 1) for name, total in spent.items()}
                print(json.dumps({"walk": walk.name, "frames": frames, **figures}), flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
