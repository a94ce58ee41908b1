"""Time the build, the server, each command and each call. Each finding is a line of JSON.

With --release, the build and the server of an earlier release are timed too, turn and turn about.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import timeit
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import av
import cv2
import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

from alleyfix.client import Client
from alleyfix.earth.geodesy import LatLon
from alleyfix.files import InputFile
from alleyfix.formats.poses import read_poses
from alleyfix.maps.store import MapFolder
from alleyfix.media.photos import to_jpeg
from alleyfix.media.video import frame_at
from alleyfix.progress import Reporter
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.stages import Stages
from cluster import free_addresses

FRAME, PHOTO, REPEATS = (720, 960), (3000, 4000), 5


@dataclass(frozen=True)
class Release:
    name: str
    python: str
    map: Path

    def command(self, *arguments) -> list[str]:
        return [self.python, "-m", "alleyfix_cli", *map(str, arguments)]

    def run(self, *arguments) -> dict[str, float]:
        start_s = time.perf_counter()
        with subprocess.Popen(self.command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            said, (_, status, usage) = process.stderr.read(), os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{self.name}: {arguments[0]} failed: {said.decode()[-500:]}")
        return {
            "s": time.perf_counter() - start_s,
            "cpu_s": usage.ru_utime + usage.ru_stime,
            "mb": usage.ru_maxrss / 1e3,
        }

    @contextmanager
    def serving(self):
        """Yields the process, and its addresses for gRPC, HTTP and metrics."""
        addresses, start_s = free_addresses(3), time.perf_counter()
        options = (f"--{name}={at}" for name, at in zip(("listen", "http", "metrics"), addresses, strict=True))
        with subprocess.Popen(
            self.command("serve", self.map, *options), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as server:
            try:
                server.stdout.readline()
                say("serve, until it listens", self, s=time.perf_counter() - start_s)
                yield psutil.Process(server.pid), *addresses
            finally:
                server.terminate()


def say(what: str, release: Release, **figures: float) -> None:
    print(
        json.dumps({"what": what, "of": release.name, **{key: round(each, 2) for key, each in figures.items()}}),
        flush=True,
    )


def build(releases, village: Path, _) -> None:
    for release in releases:
        shutil.rmtree(release.map, ignore_errors=True)
        sources = village / "survey.mp4", "--gcp", village / "gcp_list.txt"
        spent = release.run("build", *sources, "--encoder", "dinov2-small", "--out", release.map)
        version = MapFolder(release.map).open()
        sizes = [entry.size_bytes for name, entry in version.manifest.files.items() if not name.startswith("imagery/")]
        frames, truth = version.frames, read_poses(InputFile.at(village / "survey.csv"))
        true_m = version.origin.local([truth[round(2 * time_s)].pose.geodetic for time_s in frames["time_s"]])
        errors_cm = 100 * np.linalg.norm((true_m - frames["position_m"])[:, :2], axis=1)
        say(
            "build",
            release,
            **spent,
            map_mb=sum(sizes) / 1e6,
            panoramas=len(truth),
            placed=len(frames),
            median_cm=np.median(errors_cm),
            worst_cm=errors_cm.max(),
        )


def _stage_seconds(address: str) -> Counter:
    with urlopen(f"http://{address}/metrics") as reply:
        samples = [each for family in text_string_to_metric_families(reply.read().decode()) for each in family.samples]
    return Counter({each.labels["stage"]: each.value for each in samples if each.name == "alleyfix_stage_seconds_sum"})


def walks(releases, village: Path, _) -> None:
    """The server's CPU time for a frame, and the time in each stage. The night walk comes first, to warm it up."""
    with ExitStack() as stack:
        servers = [stack.enter_context(release.serving()) for release in releases]
        for name in ("night", "day-1", "day-2", "detour"):
            for release, (process, address, _, metrics) in zip(releases, servers, strict=True):
                stages, cpu_s = _stage_seconds(metrics), sum(process.cpu_times()[:2])
                with Client(address) as client:
                    fixes = list(client.track(village / f"{name}.mp4"))
                spent = {"cpu": sum(process.cpu_times()[:2]) - cpu_s, **(_stage_seconds(metrics) - stages)}
                each_ms = {f"{stage}_ms": 1000 * total / len(fixes) for stage, total in spent.items()}
                say(name, release, frames=len(fixes), given=sum(bool(fix.position) for fix in fixes), **each_ms)


def _photos(village: Path, folder: Path, size: tuple[int, int]) -> list[Path]:
    """Frames of a walk. Each is asked about once, as a server remembers its answers."""
    paths = [folder / f"{size[0]}-{number}.jpg" for number in range(2 * REPEATS)]
    for number, path in enumerate(paths):
        path.write_bytes(to_jpeg(cv2.resize(frame_at(InputFile.at(village / "day-1.mp4"), 3 * number), size)))
    return paths


def _ends(village: Path) -> list[str]:
    rows = read_poses(InputFile.at(village / "day-1.csv"))
    return [f"{row.pose.lat},{row.pose.lon}" for row in (rows[0], rows[-1])]


def commands(releases, village: Path, folder: Path) -> None:
    own, (start, end) = releases[-1], _ends(village)
    frame, photo = (_photos(village, folder, size)[0] for size in (FRAME, PHOTO))
    for name, arguments in {
        "--help": ["--help"],
        "versions": ["versions", own.map],
        "doctor": ["doctor", own.map],
        "places": ["places", own.map, "号"],
        "route": ["route", own.map, "--from", start, "--to", end],
        "export": ["export", own.map, "--poses", folder / "poses.csv"],
        "locate": ["locate", own.map, frame],
        "locate, 12 megapixels": ["locate", own.map, photo],
        "track": ["track", own.map, village / "day-1.mp4", "--out", folder / "fixes.csv"],
        "evaluate": [
            "evaluate",
            own.map,
            village / "day-1.mp4",
            "--truth",
            village / "day-1.csv",
            "--report",
            folder / "report",
        ],
    }.items():
        say(name, own, s=own.run(*arguments)["s"])


def calls(releases, village: Path, folder: Path) -> None:
    """The median of five."""
    own, (start, end) = releases[-1], _ends(village)
    frames, photos = (iter(_photos(village, folder, size)) for size in (FRAME, PHOTO))
    with own.serving() as (_, address, web, _), Client(address) as client:

        def fetch(path: str, picture: Path | None = None) -> None:
            body, headers = (picture.read_bytes(), {"Content-Type": "image/jpeg"}) if picture else (None, {})
            with urlopen(Request(f"http://{web}{path}", body, headers)) as reply:
                reply.read()

        for name, call in {
            "gRPC locate": lambda: client.locate(next(frames)),
            "gRPC locate, 12 megapixels": lambda: client.locate(next(photos)),
            "gRPC places": partial(client.find, "号"),
            "gRPC route": partial(client.route, *(LatLon(*map(float, each.split(","))) for each in (start, end))),
            "HTTP locate": lambda: fetch("/v1/locate", next(frames)),
            "HTTP locate, 12 megapixels": lambda: fetch("/v1/locate", next(photos)),
            "HTTP places": partial(fetch, f"/v1/places?{urlencode({'q': '号'})}"),
            "HTTP route": partial(fetch, f"/v1/route?{urlencode({'from': start, 'to': end})}"),
            "HTTP /app": partial(fetch, "/app"),
        }.items():
            say(name, own, ms=1000 * statistics.median(timeit.repeat(call, number=1, repeat=REPEATS)))


def video(releases, village: Path, folder: Path) -> None:
    """Reading 4 s of 5.7K H.264 at 30 frames a second, which is one of the survey's frames turning."""
    panorama = cv2.resize(frame_at(InputFile.at(village / "survey.mp4"), 5), (5760, 2880))
    with av.open(folder / "5.7K.mp4", "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "superfast"}, width=5760, height=2880)
        for number in range(120):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(panorama, 7 * number, 1), "rgb24")))
        container.mux(stream.encode())
    start_s = time.perf_counter()
    with (
        TemporaryDirectory() as work,
        Survey([InputFile.at(folder / "5.7K.mp4")], Stages(Path(work)), Reporter()) as survey,
    ):
        say("5.7K video, a panorama", releases[-1], s=(time.perf_counter() - start_s) / len(survey.shots))


def main() -> None:
    parts = {part.__name__: part for part in (build, walks, commands, calls, video)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("village", type=Path, help="from village/make_village.py")
    parser.add_argument("folder", type=Path, help="keeps the maps between runs")
    parser.add_argument("--release", metavar="PYTHON", help="one that has an earlier release installed")
    parser.add_argument("--map", type=Path, help="in place of the one that is built, such as a paper-sized copy")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    given = parser.parse_args()
    if given.map and "build" in given.parts:
        parser.error("--map goes with --parts other than build")
    given.folder.mkdir(parents=True, exist_ok=True)
    releases = [Release("earlier", given.release, given.folder / "earlier-map")] if given.release else []
    releases.append(Release("this", sys.executable, given.map or given.folder / "map"))
    for name in given.parts:
        parts[name](releases, given.village, given.folder)


if __name__ == "__main__":
    main()
