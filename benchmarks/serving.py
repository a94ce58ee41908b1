"""Overload, failures, a swap and a soak, against a secured cluster of real processes. Each prints a line of JSON."""

import argparse
import json
import signal
import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from alleyfix.earth.geodesy import LocalFrame
from alleyfix.maps.store import MapFolder
from alleyfix.media.photos import to_jpeg
from alleyfix.progress import Reporter
from alleyfix.v1.geo_pb2 import Frame
from alleyfix_cli.load.phones import ANSWERED, Options, run_load
from alleyfix_cli.load.report import line, most_phones, search, summarise
from alleyfix_cli.load.scripts import Cue, read_script
from cluster import Cluster

QUIET = Reporter()


@contextmanager
def watching_memory(cluster):
    readings, done = [], threading.Event()

    def watch():
        while not done.wait(1):
            readings.append(cluster.memory_mb(mapped=False))

    (thread := threading.Thread(target=watch)).start()
    yield readings
    done.set()
    thread.join()


def overload(cluster, scripts, _):
    server, urgent = cluster.client("load", phones=100), cluster.client("crew", "responder")

    def measure(phones, responder=None, duration_s=20):
        options = Options(duration_s=duration_s)
        level = summarise(phones, run_load(server, responder, scripts, phones, options, QUIET), options)
        print(line(level), f"; {level.useful_fps} useful a second", flush=True)
        return level

    levels = search(measure, 100)
    capacity, alone, before = most_phones(levels), measure(0, urgent, 60), cluster.cpu_s()
    steady = measure(capacity)
    cpu_ms = {
        name: round(1000 * (now - before[name]) / len(steady.samples), 1) for name, now in cluster.cpu_s().items()
    }
    crowd = measure(3 * capacity, duration_s=60)  # As the peak is measured: with no responder to take a share.
    with watching_memory(cluster) as memory_mb:
        heavy = measure(3 * capacity, urgent, 60)
    return {
        "capacity_phones": capacity,
        "cpu_ms_a_frame": cpu_ms,
        "peak_useful_fps": max(level.useful_fps for level in [*levels, steady]),
        "overloaded_useful_fps": crowd.useful_fps,
        "overloaded_positions_fps": crowd.positions_fps,
        "others_useful_fps_beside_responder": heavy.useful_fps,
        "refusal_ms": heavy.refusal_ms,
        "responder_alone": alone.responder,
        "responder_overloaded": heavy.responder,
        "memory_mb_by_third": [round(np.mean(part)) for part in np.array_split(memory_mb, 3)],
        "wrong": heavy.accuracy["wrong"],
    }


def disturbed(server, scripts, action):
    """Two walks, with the action 3 s in."""
    options = Options(duration_s=10, ramp_s=2, target_ms=2500)
    (timer := threading.Timer(options.ramp_s + 3.5, action)).start()
    samples = [each for each in run_load(server, None, scripts, 2, options, QUIET) if each.planned_s >= 0]
    timer.join()
    fixed = [each for each in samples if each.fix and each.fix.state == "fixed"]
    arrivals = [
        [0, *(each.planned_s + each.latency_s for each in fixed if each.phone == phone), 10] for phone in (0, 1)
    ]
    return samples, {
        "longest_gap_s": round(max(np.diff(np.sort(times)).max() for times in arrivals), 2),
        "outcomes": Counter(each.outcome for each in samples),
    }


def blinking(script):
    black = to_jpeg(np.zeros((640, 480, 3), np.uint8))
    return [Cue(Frame(image=black, time_s=cue.frame.time_s), None) if at % 2 else cue for at, cue in enumerate(script)]


def failures(cluster, scripts, _):
    server, results = cluster.client("load", phones=100), {}
    for name in ("geo-0", "encoder-0", "encoder-1", "index-0", "index-1", "redis"):
        # A walk that keeps its fix needs neither encoder nor index, so these cover the lens every other frame.
        walks = scripts if name in ("geo-0", "redis") else list(map(blinking, scripts))
        results[f"kill {name}"] = disturbed(server, walks, partial(cluster.kill, name))[1]
        cluster.start(name)
    results["stall redis"] = disturbed(
        server, scripts, partial(cluster.processes["redis"].send_signal, signal.SIGSTOP)
    )[1]
    cluster.processes["redis"].send_signal(signal.SIGCONT)
    results["flush redis"] = disturbed(server, scripts, cluster.redis.flushall)[1]
    results["stop geo-1"] = disturbed(server, scripts, partial(cluster.kill, "geo-1", signal.SIGTERM))[1]
    return results


def swap(cluster, scripts, _):
    """The new version lies 0.01° further north, so an answer that mixed the two would be a kilometre out."""
    folder, server = MapFolder(cluster.store / "site"), cluster.client("load", phones=100)
    old = folder.open()
    moved = old.manifest.model_copy(update={"origin": replace(old.origin, lat=old.origin.lat + 0.01)})
    files, results = {name: old.path(name) for name in old.manifest.files}, {}
    for name, action in (
        ("publish", partial(folder.publish, moved, files)),
        ("roll back", partial(folder.switch_to, old.version)),
    ):
        options = Options(rate_hz=1, duration_s=15, ramp_s=0, target_ms=5000, photos=True)
        (timer := threading.Timer(2, action)).start()
        samples = run_load(server, None, scripts, 1, options, QUIET)
        timer.join()
        origins = {each.fix.map.version: folder.open(each.fix.map.version).origin for each in samples if each.fix}
        results[name] = {
            "requests": len(samples),
            "failed": sum(each.outcome != ANSWERED for each in samples),
            "versions": len(origins),
            "mixed": sum(_is_far(origins[each.fix.map.version], each.fix) for each in samples if each.fix),
        }
    return results


def _is_far(origin: LocalFrame, fix) -> bool:
    return any(
        abs(place.lat - origin.lat) > 0.005 for place in (*fix.candidates, *(each.place for each in fix.matches))
    )


def soak(cluster, scripts, arguments):
    server, warm_up_s = cluster.client("load", phones=100), 300
    options = Options(rate_hz=arguments.rate, duration_s=warm_up_s + 60 * arguments.minutes, target_ms=2500)
    with watching_memory(cluster) as memory_mb:
        level = summarise(arguments.phones, run_load(server, None, scripts, arguments.phones, options, QUIET), options)
    warm_mb, end_mb = np.median(memory_mb[warm_up_s - 30 : warm_up_s]), np.median(memory_mb[-30:])
    return {
        "frames": line(level),
        "wrong": level.accuracy["wrong"],
        "warm_mb": round(warm_mb),
        "end_mb": round(end_mb),
        "growth": round(end_mb / warm_mb - 1, 4),
        "mb_by_minute": np.round(memory_mb[::60]).tolist(),
    }


def main() -> None:
    trials = {trial.__name__: trial for trial in (overload, failures, swap, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path)
    parser.add_argument("village", type=Path)
    parser.add_argument("trials", nargs="+", choices=trials)
    parser.add_argument("--minutes", type=float, default=30, help="of the soak, after 5 to warm up")
    parser.add_argument("--phones", type=int, default=2, help="in the soak")
    parser.add_argument("--rate", type=float, default=1, help="in the soak")
    arguments = parser.parse_args()
    scripts = [
        read_script(arguments.village / f"{name}.mp4", arguments.village / f"{name}.csv", QUIET)
        for name in ("day-1", "day-2")
    ]
    for name in arguments.trials:
        with TemporaryDirectory(dir=arguments.map.parent) as scratch:
            folder, source = Path(scratch), MapFolder(arguments.map).open()
            with (copy := MapFolder(folder / "maps/site")).building():
                copy.publish(source.manifest, {file: source.path(file) for file in source.manifest.files})
            with Cluster(
                folder, folder / "maps", 2 if name == "failures" else 1, ("encoder", "index", "geo")
            ) as cluster:
                print(json.dumps({name: trials[name](cluster, scripts, arguments)}), flush=True)


if __name__ == "__main__":
    main()
