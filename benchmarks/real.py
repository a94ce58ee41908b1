"""Score every set of real photos with default settings, beside the usual research recipe, in one table.

docs/benchmarks.md describes DATA. PEER is the recipe's script, which needs measured poses, so some sets lack it.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

os.environ |= {"GRPC_VERBOSITY": "NONE", "OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "4"}

import numpy as np
from PIL import Image

import walks
from alleyfix.earth.geodesy import distance_m
from alleyfix.files import InputFile
from alleyfix.formats.poses import Pose, PoseRow, read_poses
from alleyfix.formats.tables import write_table
from alleyfix.media.tags import read_tags
from alleyfix.progress import Reporter
from alleyfix_cli.targets import client_for

BESIDE = Path(__file__).resolve().parents[2] / "shared"
ON_MAP_M, NEAR_M, WRONG_M = 3.0, 1.0, 5.0
PEER_LINE = re.compile(r"given (\d+),.* within 1 m (\d+), median (\S+); over 5 m out, of all: (\d+); (\S+) CPU")
HEADINGS = "Photos", "On the map", "Given", "Within 1 m", "Median, m", "Over 5 m", "Covered", "Radius, m", "CPU, s"


@dataclass(frozen=True)
class Survey:
    map: Path
    posed: tuple[Path, Path, float] | None = None  # For the peer: the photos, their poses, and the focal length or 0.


@dataclass(frozen=True)
class Photos:
    name: str
    survey: Survey
    folder: Path
    truth: list[PoseRow]
    tracked: bool = False


def rows_of(path: Path) -> list[PoseRow]:
    return read_poses(InputFile.at(path))


def saved(path: Path, rows: list[PoseRow]) -> Path:
    table = [{"image": row.image, **vars(row.pose), "off_map_m": row.off_map_m} for row in rows]
    write_table(path, list(table[0]), table)
    return path


def with_poses(work: Path, folder: Path, photos: str = "survey", measured: bool = True) -> Survey:
    poses, first = folder / f"{photos}.csv", min((folder / photos).glob("*.jpg"))
    built = walks.build(work / f"map-{folder.name.split('-')[0]}", folder / photos, "--poses", poses)
    focal_px = (read_tags(InputFile.at(first)).focal_diagonals or 0) * np.hypot(*Image.open(first).size)
    return Survey(built, (folder / photos, poses, focal_px) if measured else None)


def elsewhere(name: str, survey: Survey, folder: Path) -> Photos:
    """A walk in another place, so any position is wrong."""
    nowhere = [PoseRow("", Pose(0, 0), path.name, off_map_m=1e6) for path in sorted(folder.glob("*.jpg"))]
    return Photos(name, survey, folder, nowhere, True)


def forest(work: Path, data: Path) -> Photos:
    panoramas, truth = sorted((data / "forest-360").glob("*.jpg")), []
    built = walks.build(work / "map-forest", *panoramas[::2], "--gcp", data / "forest-360-gcp_list.txt")
    (views := work / "forest-views").mkdir(exist_ok=True)
    for number, (frame, row) in enumerate(walks.cut_from(panoramas[1::2], data / "forest-360.csv")):
        truth.append(replace(row, image=f"{number:02}.jpg"))
        Image.fromarray(frame.pixels).save(views / truth[-1].image, quality=92)
    poses = saved(work / "forest.csv", rows_of(data / "forest-360.csv")[::2])
    return Photos("Forest", Survey(built, (data / "forest-360", poses, 0)), views, truth)


def sets(work: Path, data: Path) -> Iterator[Photos]:
    paris = with_poses(work, data / "paris")
    for name in ("front", "front-straight", "left", "left-straight"):
        truth = rows_of(data / "paris" / f"{name.split('-')[0]}.csv")
        yield Photos(f"Paris, `{name}`", paris, data / "paris" / name, truth)
        if name.startswith("left"):
            yield Photos(f"Paris, `{name}`, tracked", paris, data / "paris" / name, truth, True)
    for name in ("castle", "fountain"):  # Their survey photos are metres apart, and all their queries count.
        truth = [replace(row, off_map_m=0) for row in rows_of(data / name / "queries.csv")]
        yield Photos(name.title(), with_poses(work, data / name), data / name / "queries", truth)
    yield forest(work, data)
    campus = with_poses(work, gardens := data / "gardens-point", "day_left", measured=False)
    for name in ("day", "night"):
        truth = rows_of(gardens / f"{name}_right.csv")
        yield Photos(f"Gardens Point, {name}, tracked", campus, gardens / f"{name}_right", truth, True)
    lund = sorted((data / "lund").glob("*.jpg"))
    truth = [PoseRow("", read_tags(InputFile.at(path)).pose, path.name, off_map_m=0) for path in lund[1::2]]
    yield Photos("Lund", Survey(walks.build(work / "map-lund", *lund[::2])), data / "lund", truth)
    tower = with_poses(work, data / "tower", measured=False)
    for name in ("corridors", "lobbies"):
        yield elsewhere(f"Tower, other floors' {name}, tracked", tower, data / "tower" / name)


def ours(client, photos: Photos) -> dict[str, float]:
    paths, started_s = [photos.folder / row.image for row in photos.truth], time.process_time()
    fixes = list(client.track(photos.folder) if photos.tracked else map(client.locate, paths))
    cpu_s, truth = (time.process_time() - started_s) / len(paths), {row.image: row for row in photos.truth}
    errors_m = np.array(
        [distance_m(fix.position, truth[fix.image].pose.place) if fix.position else np.nan for fix in fixes]
    )
    radii_m = np.array([fix.radius_m or np.nan for fix in fixes])
    on_map = np.array([not truth[fix.image].off_map_m > ON_MAP_M for fix in fixes])
    given = np.isfinite(errors_m)
    return {
        "photos": len(fixes),
        "on_map": int(on_map.sum()),
        "given": int((given & on_map).sum()),
        "near": int((errors_m[on_map] <= NEAR_M).sum()),
        "median_m": float(np.median(errors_m[given & on_map])) if (given & on_map).any() else np.nan,
        "wrong": int((errors_m > WRONG_M).sum()),
        "covered": int((errors_m <= radii_m).sum()),
        "positions": int(given.sum()),
        "radius_m": float(np.median(radii_m[given])) if given.any() else np.nan,
        "cpu_s": cpu_s,
    }


def peers(script: Path, features: str, work: Path, group: list[Photos]) -> dict[str, dict[str, float]]:
    alone = [photos for photos in group if not photos.tracked]
    if not (script.exists() and group[0].survey.posed):
        return {}
    queries = [f"{each.folder}:{saved(work / f'truth-{at}.csv', each.truth)}" for at, each in enumerate(alone)]
    command = [sys.executable, script, features, *map(str, group[0].survey.posed), *queries]
    lines = PEER_LINE.findall(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)
    names = "given", "near", "median_m", "wrong", "cpu_s"
    return {each.name: dict(zip(names, map(float, line), strict=True)) for each, line in zip(alone, lines, strict=True)}


def table_row(name: str, own: dict[str, float], peer: dict[str, float]) -> str:
    def cell(key: str, form: str, peer_form: str = "") -> str:
        text = "–" if np.isnan(own[key]) else format(own[key], form)
        return f"{text} ({peer[key]:{peer_form or form}})" if key in peer else text

    cells = [name, f"{own['on_map']} of {own['photos']}", cell("given", ".0f"), cell("near", ".0f")]
    cells += [cell("median_m", ".3f", "g"), cell("wrong", ".0f"), f"{own['covered']} of {own['positions']}"]
    return f"| {' | '.join([*cells, cell('radius_m', '.2f'), cell('cpu_s', '.2f')])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="keeps the maps between runs, and gets real.json")
    parser.add_argument("--data", type=Path, default=BESIDE / "data")
    parser.add_argument("--peer", type=Path, default=BESIDE / "peer/peer.py")
    parser.add_argument("--peer-features", default="E64" if "EDGEPOINT2" in os.environ else "sift")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data}: no such folder; docs/benchmarks.md says what --data holds")
    with tempfile.TemporaryDirectory() as scratch:
        (work := options.folder or Path(scratch)).mkdir(parents=True, exist_ok=True)
        every, results = list(sets(work, options.data)), {}
        print(f"In brackets: the peer with {options.peer_features}\n" if options.peer.exists() else "No peer\n")
        print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
        for survey, members in groupby(every, lambda photos: photos.survey):
            theirs = peers(options.peer, options.peer_features, work, group := list(members))
            with client_for(str(survey.map), Reporter(), "", "verified", None, "auto", "") as client:
                client.locate(group[0].folder / group[0].truth[0].image)  # Neither side's loading is timed.
                for photos in group:
                    results[photos.name] = {"ours": ours(client, photos), "peer": theirs.get(photos.name, {})}
                    print(table_row(photos.name, *results[photos.name].values()), flush=True)
        (work / "real.json").write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
