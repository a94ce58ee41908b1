"""The benchmark's maps and walks: the synthetic villages, and real photos."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from alleyfix.client import SENT_SIDE_PX
from alleyfix.files import InputFile
from alleyfix.fixes import Hints
from alleyfix.formats.poses import Pose, PoseRow, read_poses
from alleyfix.geometry.panoramas import cut_view
from alleyfix.geometry.rotations import rotation_from
from alleyfix.media.photos import decode
from alleyfix.media.sources import Walk, WalkFrame
from alleyfix_edge.frames import Capture, reduce

Frames = Iterator[tuple[WalkFrame, PoseRow]]
SEEDS = (1, 2)


@dataclass(frozen=True)
class Trial:
    column: str  # Trials of one column are scored together.
    map: Path
    frames: Callable[[], Frames]
    ablate: bool = True


def recorded(walk: Path, truth: Path) -> Frames:
    yield from zip(Walk([walk]).frames(SENT_SIDE_PX), read_poses(InputFile.at(truth)), strict=True)


def with_motion(walk: Path, truth: Path) -> Frames:
    """A village's walk, with what the phone's sensors made of it."""
    readings = np.loadtxt(walk.with_suffix(".motion.csv"), delimiter=",", skiprows=1).tolist()
    for (frame, row), (_, *gravity, heading_deg, steps, zoom) in zip(recorded(walk, truth), readings, strict=True):
        hints = Hints(steps=int(steps), relative_heading_deg=heading_deg, gravity=tuple(gravity), zoom=zoom)
        yield replace(frame, hints=hints), row


def through_the_app(walk: Path, truth: Path) -> Frames:
    """Reduced as the app reduces them on a good link: to 30 kB at most."""
    for frame, row in recorded(walk, truth):
        sent = reduce(Capture(Image.fromarray(frame.pixels), frame.time_s))
        yield replace(frame, pixels=decode(sent.image, "")), row


def stranger(*walk: Path) -> Frames:
    """A walk from somewhere else, where any position is wrong."""
    yield from ((frame, PoseRow("", Pose(0, 0), off_map_m=1e6)) for frame in Walk(walk).frames(SENT_SIDE_PX))


def scrambled(walk: Path, truth: Path, seed: int) -> Frames:
    """After every 8 to 20 frames the walker stands, skips ahead, doubles back or just goes on."""
    frames, rng, order, start = list(recorded(walk, truth)), np.random.default_rng(seed), [], 0
    while start < len(frames):
        stretch = list(range(start, min(len(frames), start + int(rng.integers(8, 21)))))
        event = rng.choice(["stand", "skip", "double back", "go on"])
        order += stretch + {"stand": stretch[-1:] * 5, "double back": stretch[::-1][1:8] + stretch[-7:]}.get(event, [])
        start = stretch[-1] + 1 + (int(rng.integers(4, 15)) if event == "skip" else 0)
    yield from (
        (replace(frames[number][0], time_s=float(time_s)), frames[number][1]) for time_s, number in enumerate(order)
    )


def cut_from(panoramas: list[Path], truth: Path) -> Frames:
    """Two phone-like views of each, an hour apart, so that each stands alone."""
    poses, rng = {row.image: row for row in read_poses(InputFile.at(truth))}, np.random.default_rng(0)
    for number, path in enumerate(panoramas * 2):
        row, angles_deg = poses[path.name], [rng.uniform(0, 360), *rng.normal(0, (6, 3))]
        view = cut_view(
            decode(path, ""), rotation_from(row.pose.angles_deg).T @ rotation_from(angles_deg), (720, 960), 700.0
        )
        yield WalkFrame(view, 3600.0 * number), replace(row, pose=replace(row.pose, heading_deg=angles_deg[0]))


def build(out: Path, *arguments: object) -> Path:
    """A finished build costs only its checksums."""
    command = [
        sys.executable,
        "-m",
        "alleyfix_cli",
        "build",
        *map(str, arguments),
        "--encoder",
        "dinov2-small",
        "--out",
        str(out),
    ]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return out


def rendered(folder: Path, size: str, seed: int, rounds: int = 1) -> Path:
    """The size "rough" is a small rough village."""
    if not ((own := folder / f"{size}-{seed}") / "night.mp4").exists():
        maker = Path(__file__).parent / "village/make_village.py"
        kind = ["--rough"] if size == "rough" else ["--size", size]
        subprocess.run([sys.executable, maker, own, *kind, "--seed", str(seed), "--rounds", str(rounds)], check=True)
    return own


def rough_village(folder: Path, seed: int, rounds: int, motion: bool) -> list[Trial]:
    own = rendered(folder, "rough", seed, rounds)
    site, trials = build(folder / f"map-{own.name}", own / "survey.mp4", "--gcp", own / "gcp_list.txt"), []
    for walk in sorted(set(own.glob("*.mp4")) - {own / "survey.mp4"}):
        files, is_night = (walk, walk.with_suffix(".csv")), walk.name.startswith("night")
        trials.append(Trial(f"Rough, {'night' if is_night else 'day'}", site, partial(recorded, *files), ablate=False))
        if motion and is_night:
            trials.append(Trial("Rough, night, with motion", site, partial(with_motion, *files), ablate=False))
    return trials


def village(folder: Path, seed: int) -> list[Trial]:
    own, other = (rendered(folder, "small", each) for each in (seed, SEEDS[seed % len(SEEDS)]))
    site = build(
        folder / f"map-{seed}", own / "survey.mp4", "--gcp", own / "gcp_list.txt", "--all-views"
    )  # For the baseline.
    trials = [
        Trial(
            f"{'Night' if name == 'night' else 'Day'} {seed}",
            site,
            partial(recorded, own / f"{name}.mp4", own / f"{name}.csv"),
            ablate=seed != SEEDS[0],
        )
        for name in ("day-1", "day-2", "detour", "night")
    ]
    for name in ("day-1", "day-2", "detour"):
        trials.append(
            Trial(
                f"Day {seed}, 30 kB",
                site,
                partial(through_the_app, own / f"{name}.mp4", own / f"{name}.csv"),
                ablate=False,
            )
        )
    return [*trials, Trial(f"Stranger {seed}", site, partial(stranger, other / "day-1.mp4"), ablate=False)]


def large_village(folder: Path) -> list[Trial]:
    own = rendered(folder, "large", 1)
    site = build(folder / "map-large", own / "survey.mp4", "--gcp", own / "gcp_list.txt")
    return [
        Trial(
            f"Large, {'night' if name == 'night' else 'day'}",
            site,
            partial(recorded, own / f"{name}.mp4", own / f"{name}.csv"),
            ablate=False,
        )
        for name in ("day-1", "day-2", "detour", "night")
    ]


def real_photos(folder: Path, data: Path) -> list[Trial]:
    gardens, forest = data / "gardens-point", sorted((data / "forest-360").glob("*.jpg"))
    campus = build(folder / "map-gardens", gardens / "day_left", "--poses", gardens / "day_left.csv")
    path = build(folder / "map-forest", *forest[::2], "--gcp", data / "forest-360-gcp_list.txt")
    left, right, night = (sorted((gardens / name).glob("*.jpg")) for name in ("day_left", "day_right", "night_right"))
    first = build(folder / "map-first-half", *left[:100], "--poses", gardens / "day_left.csv")
    second = build(folder / "map-second-half", *left[100:], "--poses", gardens / "day_left.csv")
    trials = [
        Trial("Lund on Gardens", campus, partial(stranger, data / "lund")),
        *(
            Trial("Gardens, unmapped half", site, partial(stranger, *photos))
            for site, photos in ((first, right[110:]), (second, right[:90]), (second, night[:90]))
        ),
        Trial(
            "Gardens night, first half",
            first,
            partial(recorded, gardens / "night_right", gardens / "night_right.csv"),
            ablate=False,
        ),
    ]
    for time in ("day", "night"):
        files = gardens / f"{time}_right", gardens / f"{time}_right.csv"
        trials.append(Trial(f"Gardens {time}", campus, partial(recorded, *files)))
        trials += [
            Trial(f"Gardens {time}, scrambled", campus, partial(scrambled, *files, seed), ablate=False)
            for seed in (2, 3)
        ]
    return [*trials, Trial("Forest", path, partial(cut_from, forest[1::2], data / "forest-360.csv"))]
