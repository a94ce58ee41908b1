"""Close the loops of a generated survey of the paper's size, and tie it to its control points, as a build does.

The walk covers a grid of alleys, first along and then across, so each crossing closes a loop. It starts from what the
mapper would leave: each camera and its points have drifted, in heading, tilt and scale. No picture is made or matched.
"""

import argparse
import json
import resource
import time
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from alleyfix.arrays import unit
from alleyfix.geometry.rotations import rotation_from
from alleyfix_ingest.georeference import control
from alleyfix_ingest.georeference.marks import MarkedRay
from alleyfix_ingest.sfm.loops import Revisit, pulled_together
from alleyfix_ingest.sfm.model import OBSERVATION, Model
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.pairs import Pair

STEP_M, BLOCK_STEPS, UP = 0.6, 42, np.array([0, 0, 1])
POINTS_A_CAMERA, VIEWS, TIES = 12, 6, 25
RAY_SIGMA_RAD, STRAYS, CONTROL_SIGMA_M = 0.002, 0.02, 0.03
DRIFT_RAD, DRIFT_SCALE = 2e-4, 3e-4  # Of each step, as a random walk.


@dataclass(frozen=True)
class Generated:
    true_m: np.ndarray
    model: Model
    revisits: list[Revisit]
    controls: control.Controls


def grid_walk(count: int):
    blocks = next(side for side in range(1, count) if BLOCK_STEPS * side * (2 * side + 3) >= count)
    along = [(row, blocks * ((row + end) % 2)) for row in range(blocks + 1) for end in (0, 1)]
    (last_x, last_y), corners = along[-1], along
    corners += [
        (abs(last_x - blocks * ((row + end + 1) % 2)), abs(last_y - row))
        for row in range(1, blocks + 1)
        for end in (0, 1)
    ]
    corners = np.array(corners, float) * BLOCK_STEPS * STEP_M
    walked_m = np.append(0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
    return np.column_stack(
        [*(np.interp(STEP_M * np.arange(count), walked_m, axis) for axis in corners.T), np.zeros(count)]
    )


def generated(count: int, control_points: int, seed: int) -> Generated:
    rng, eyes = np.random.default_rng(seed), grid_walk(count)
    level, ahead = rotation_from([0, 0, 0]), unit(np.gradient(eyes, axis=0))
    turns = Rotation.from_rotvec(rng.normal(0, DRIFT_RAD, (count, 3)).cumsum(0)).as_matrix()
    bends = turns * np.exp(rng.normal(0, DRIFT_SCALE, count).cumsum())[:, None, None]
    drifted = np.einsum("nij,nj->ni", bends, np.diff(eyes, axis=0, prepend=eyes[:1])).cumsum(0)
    cameras = Model(np.arange(count), turns @ level, drifted)

    def near(owners):
        """On the walls, and above or below any alley that crosses there."""
        along, aside, up = rng.uniform((-2, 1, 0.5), (2, 2, 2), (len(owners), 3)).T[..., None]
        side, rise = rng.choice([-1, 1], (2, len(owners), 1))
        return eyes[owners] + along * ahead[owners] + side * aside * np.cross(ahead[owners], UP) + rise * up * UP

    def rays(seers, points_m, sigma_rad):
        return unit(unit(points_m - eyes[seers]) @ level + rng.normal(0, sigma_rad, (len(seers), 3)))

    def tracks(owners, seers, strays: float) -> Model:
        """A point near each owner, seen by its row of cameras."""
        points_m, seen = near(owners), np.zeros(seers.size, OBSERVATION)
        seen["camera"], seen["point"] = seers.ravel(), np.arange(len(owners)).repeat(seers.shape[1])
        sigmas_rad = RAY_SIGMA_RAD * np.where(rng.random((seers.size, 1)) < strays, 4, 1)
        seen["ray"], seen["sigma_rad"] = rays(seen["camera"], points_m[seen["point"]], sigmas_rad), RAY_SIGMA_RAD
        placed = drifted[owners] + np.einsum("nij,nj->ni", bends[owners], points_m - eyes[owners])
        return replace(cameras, points=placed, observations=seen)

    firsts = np.arange(count - VIEWS + 1).repeat(POINTS_A_CAMERA)
    model, revisits = tracks(firsts + VIEWS // 2, firsts[:, None] + np.arange(VIEWS), STRAYS), []
    for earlier, later in sorted(KDTree(eyes).query_pairs(STEP_M / 2)):
        if later - earlier > BLOCK_STEPS and later % BLOCK_STEPS == 0 and earlier >= 2 and later + 1 < count:
            seers = np.tile([*range(earlier - 2, earlier + 3), later, later + 1], (TIES, 1))
            centre = drifted[earlier] + bends[earlier] @ (eyes[later] - eyes[earlier])
            revisits.append(
                Revisit(Pair(earlier, later, None, None), later, centre, None, tracks(np.full(TIES, earlier), seers, 0))
            )
    marked = rng.choice(np.arange(3, count - 3), control_points, replace=False)
    points_m = near(marked)
    marks = [
        MarkedRay(number, int(seer), rays([seer], points_m[number], np.radians(0.15))[0], "")
        for number, camera in enumerate(marked)
        for seer in camera + np.array([-3, 0, 3])
    ]
    typed_m, ups = points_m + rng.normal(0, CONTROL_SIGMA_M, points_m.shape), np.tile(level[2], (count, 1))
    return Generated(
        eyes, model, revisits, control.Controls(list(map(str, marked)), typed_m, CONTROL_SIGMA_M, marks, ups)
    )


def solved(survey: Generated, options: SfmOptions) -> dict[str, float]:
    controls = survey.controls
    model = pulled_together(survey.model, survey.revisits, options=options)
    model, rejected = control.place_and_screen(model, controls, options=options)
    sound = [number for number in range(len(controls.names)) if number not in rejected]
    model = control.constrain(model, controls, sound, options=options)
    marked = control.triangulate_marks(model, controls, sound, options=options)
    checks = control.leave_one_out(model, marked, controls, options=options)
    radii_m = control.plan_radii_m(model, marked, controls, checks, options=options)
    errors_m = np.linalg.norm((model.centres - survey.true_m)[:, :2], axis=1)
    return {
        "drift_m": np.median(np.linalg.norm(survey.model.centres - survey.true_m, axis=1)),
        "loops": len(survey.revisits),
        "rejected_control_points": len(rejected),
        "median_m": np.median(errors_m),
        "worst_m": errors_m.max(),
        "radius_m": np.median(radii_m),
        "covered": np.mean(errors_m <= radii_m),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panoramas", type=int, default=28_500)
    parser.add_argument("--control-points", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    survey, start_s = generated(given.panoramas, given.control_points, given.seed), time.monotonic()
    figures = solved(survey, SfmOptions())
    figures |= {
        "seconds": time.monotonic() - start_s,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }
    print(json.dumps({name: round(float(value), 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
