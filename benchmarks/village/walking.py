"""Where the surveyor and the phones go, and what a phone's motion sensors make of it."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from world import UP, Junction, Vector, Village

FPS = 2


@dataclass
class Track:
    eyes: Vector  # n x 3, metres
    feet: Vector
    angles: Vector  # n x 3: heading, pitch, roll in degrees

    def world_from_cam(self, frame: int) -> Vector:
        return rotation(*self.angles[frame])


def rotation(heading: float, pitch: float = 0, roll: float = 0) -> Vector:
    """Heading is clockwise from north, pitch is up, roll dips the camera's right side."""
    facing_north = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
    return facing_north @ Rotation.from_euler("YXZ", [heading, pitch, roll], degrees=True).as_matrix()


def wander(rng: Generator, count: int, frames: float) -> Vector:
    """Smooth noise of unit deviation that changes over about `frames` frames."""
    noise = gaussian_filter1d(rng.standard_normal(count + 200), frames)
    return (noise / noise.std())[100:-100]


def neighbours(village: Village, at: Junction) -> list[Junction]:
    around = [(at[0] + di, at[1] + dj) for di, dj in ((1, 0), (0, 1), (-1, 0), (0, -1))]
    return [(i, j) for i, j in around if 0 <= i <= village.columns and 0 <= j <= village.rows]


def survey_route(village: Village) -> list[Junction]:
    """Walk to the nearest unwalked alley until none is left."""
    route, walked = [(0, 0)], set[frozenset[Junction]]()
    while True:
        paths, seen = deque([[route[-1]]]), {route[-1]}
        while paths:
            path = paths.popleft()
            onward = neighbours(village, path[-1])
            if fresh := [n for n in onward if frozenset((path[-1], n)) not in walked]:
                route += [*path[1:], fresh[0]]
                walked.add(frozenset(route[-2:]))
                break
            paths.extend([*path, n] for n in onward if n not in seen)
            seen.update(onward)
        else:
            return route


def stroll(village: Village, rng: Generator, alleys: int) -> list[Junction]:
    route = [(int(rng.integers(village.columns + 1)), int(rng.integers(village.rows + 1)))]
    for _ in range(alleys):
        onward = [n for n in neighbours(village, route[-1]) if n not in route[-2:]]
        route.append(onward[rng.integers(len(onward))])
    return route


def follow(village: Village, route: list[Junction], rng: Generator, handheld: bool, from_walkway: bool) -> Track:
    """A phone's owner changes pace, stops and looks around; a surveyor keeps going."""
    legs = pairwise([*(village.way_down if from_walkway else []), *(village.junctions[at] for at in route)])
    line = np.vstack([np.linspace(a, b, round(20 * np.linalg.norm(b - a)), endpoint=False) for a, b in legs])
    line = gaussian_filter1d(line, 12, axis=0, mode="nearest")  # one point every 5 cm, corners rounded
    speed = (1.2 + (0.55 if handheld else 0.08) * wander(rng, len(line), 5)).clip(0, 1.9)
    steps = np.cumsum(20 * speed / FPS).astype(int) + (80 if handheld else 0)
    steps = steps[steps < len(line) - 1]
    ahead = np.diff(line, axis=0)[steps] * [1, 1, 0]
    ahead /= np.linalg.norm(ahead, axis=1, keepdims=True)
    sway, look, pitch, roll, bob = (wander(rng, len(steps), frames) for frames in (5, 2, 2, 1, 1))
    if from_walkway:  # There is little room on the stairs and beside them.
        sway *= np.interp(np.linalg.norm((line[steps] - village.way_down[3])[:, :2], axis=1), (6, 8), (0.3, 1))
    eyes = line[steps] + (0.25 if handheld else 0.1) * sway.clip(-2, 2)[:, None] * np.cross(ahead, UP)
    eyes[:, 2] += (1.45 if handheld else 2.1) + 0.02 * bob
    heading = np.degrees(np.arctan2(ahead[:, 0], ahead[:, 1])) + (16 if handheld else 5) * look
    angles = np.column_stack([heading % 360, (6 if handheld else 2) * pitch, (3 if handheld else 2) * roll])
    return Track(eyes, np.column_stack([eyes[:, :2], line[steps, 2]]), angles)


def zooms(track: Track, rng: Generator) -> Vector:
    """One walker in three pinches to zoom, for 3 to 8 seconds."""
    factors, start = np.ones(len(track.eyes)), int(rng.integers(10, len(track.eyes) - 10))
    if rng.random() < 1 / 3:
        factors[start : start + int(rng.integers(3 * FPS, 8 * FPS))] = rng.uniform(1.3, 2)
    return factors


def sensed(track: Track, rng: Generator) -> dict[str, Vector]:
    """A gyroscope that drifts, gravity that is a degree or two out, and a step counter with an uneven stride."""
    count = len(track.eyes)
    drift_deg = np.cumsum(rng.normal(0, 0.15) / FPS + rng.normal(0, 0.2, count))
    tilts_deg = track.angles[:, 1:] + rng.normal(0, 1, 2) + rng.normal(0, 1.5, (count, 2))
    down = np.array([-UP @ rotation(0, *tilt) for tilt in tilts_deg])
    strides = rng.uniform(0.6, 0.8) * (1 + 0.06 * wander(rng, count, 6))
    walked = np.linalg.norm(np.diff(track.eyes[:, :2], axis=0, prepend=track.eyes[:1, :2]), axis=1)
    return {
        **{f"gravity_{axis}": values for axis, values in zip("xyz", 9.81 * down.T, strict=True)},
        "relative_heading_deg": (track.angles[:, 0] + rng.uniform(0, 360) + drift_deg + rng.normal(0, 1, count)) % 360,
        "steps": np.floor(rng.uniform(0, 5000) + np.cumsum(walked / strides)),
    }
