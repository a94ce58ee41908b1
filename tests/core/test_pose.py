"""The camera model and the pose solver, against a projection that shares no code with them."""

from dataclasses import astuple, replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.optimize import approx_fprime, brentq
from scipy.spatial.transform import Rotation

from alleyfix.geometry.camera import OUTSIDE, Camera, in_pixels
from alleyfix.geometry.lens import Lens, LensOptions
from alleyfix.geometry.pose import Matches, Pose, PoseOptions, solve
from alleyfix.localisation.options import LocaliserOptions
from alleyfix.localisation.search import Search
from alleyfix.localisation.verification import Hypothesis

LENSES = {
    "plain": Camera(0.6, 0, 0, 1, 0, 0),
    "zoomed": Camera(1.3, 0, 0, 1, 0, 0),
    "barrel": Camera(0.45, 0, 0, 1, 0.3, 0),
    "cropped": Camera(0.85, 0.25, -0.1, 1, 0, 0),
    "squeezed": Camera(0.6, 0, 0, 4 / 3, 0, 0),
}
ANY_LENS = Camera(0.5, 0.03, -0.02, 1.1, 0.2, 0.05)
TURN, CENTRE_M = Rotation.from_euler("xz", [-85, 20], degrees=True).as_matrix(), np.array([3.0, -2, 1.6])
SIGMA = 0.001


def projected(camera, points_m):
    """From Camera's description alone, a point at a time."""
    focal, centre_x, centre_y, aspect, k1, k2 = astuple(camera)
    pixels = []
    for x, y, z in (points_m - CENTRE_M) @ TURN:
        ideal = focal * complex(x, y) / z
        radius = brentq(lambda r, wanted: r * (1 + k1 * r**2 + k2 * r**4) - wanted, 0, 9, (2 * abs(ideal),), 1e-14)
        square = ideal * radius / (2 * abs(ideal))
        pixels.append((centre_x + square.real / aspect**0.5, centre_y + square.imag * aspect**0.5))
    return np.array(pixels)


def in_view(camera, rng, count, depths_m=(3, 12)):
    sideways = (rng.uniform(-0.33, 0.33, (count, 2)) - [camera.centre_x, camera.centre_y]) / camera.focal_diagonals
    return CENTRE_M + (np.column_stack([sideways, np.ones(count)]) * rng.uniform(*depths_m, (count, 1))) @ TURN.T


def matches_for(camera, seed, count=150, outliers=0.4, depths_m=(3, 12)):
    rng = np.random.default_rng(seed)
    points_m = in_view(camera, rng, count, depths_m)
    pixels, wrong = projected(camera, points_m) + rng.normal(0, SIGMA, (count, 2)), rng.random(count) < outliers
    pixels[wrong] = rng.uniform(-0.35, 0.35, (wrong.sum(), 2))
    return Matches(pixels, np.full(count, SIGMA), points_m, np.zeros((count, 3, 3))), ~wrong


def solved(matches, stated=None):
    return solve(matches, Lens.prior(stated or Camera(), 1, LensOptions()), PoseOptions())


def error_m(solution):
    return np.linalg.norm((solution.pose.centre_m - CENTRE_M)[:2])


def test_a_pinhole_projects_as_opencvs_does():
    points_m, size = in_view(LENSES["plain"], np.random.default_rng(0), 20), (600, 800)
    intrinsics = np.array([[600, 0, 299.5], [0, 600, 399.5], [0, 0, 1]])
    expected, _ = cv2.projectPoints(points_m, cv2.Rodrigues(TURN.T)[0], -TURN.T @ CENTRE_M, intrinsics, None)
    pose = Pose(TURN, CENTRE_M, LENSES["plain"].parameters)
    assert in_pixels(pose.project(points_m), size) == pytest.approx(expected[:, 0], abs=1e-6)
    assert (pose.project(2 * CENTRE_M - points_m) == OUTSIDE).all()


def test_any_lens_projects_as_described_and_its_rays_lead_back():
    points_m = in_view(ANY_LENS, np.random.default_rng(0), 30)
    pixels, local = projected(ANY_LENS, points_m), (points_m - CENTRE_M) @ TURN
    assert Pose(TURN, CENTRE_M, ANY_LENS.parameters).project(points_m) == pytest.approx(pixels, abs=1e-9)
    assert ANY_LENS.rays(pixels) == pytest.approx(local / np.linalg.norm(local, axis=1, keepdims=True), abs=1e-9)


def test_the_derivatives_are_the_numerical_ones():
    points_m, pose = in_view(ANY_LENS, np.random.default_rng(0), 30), Pose(TURN, CENTRE_M, ANY_LENS.parameters)
    numerical = approx_fprime(np.zeros(12), lambda step: pose.moved(step).project(points_m).ravel(), 1e-7)
    assert pose.linearise(points_m.T)[1].transpose(2, 0, 1).reshape(-1, 12) == pytest.approx(numerical, abs=1e-5)


@pytest.mark.parametrize("name", LENSES)
def test_the_pose_and_an_unstated_lens_are_found_among_outliers(name):
    matches, right = matches_for(LENSES[name], 1)
    solution = solved(matches)
    assert error_m(solution) < min(0.03, 4 * solution.sigma_m)
    assert astuple(solution.pose.camera)[:5] == pytest.approx(astuple(LENSES[name])[:5], abs=0.03)
    assert (solution.inliers == right).mean() > 0.95


def test_a_stated_focal_length_is_a_prior_and_not_a_fact():
    for stated in (0.5, 0.75, -1.0, np.inf):
        solution = solved(matches_for(LENSES["plain"], 2)[0], Camera(stated))
        assert solution.pose.camera.focal_diagonals == pytest.approx(0.6, abs=0.005)


def test_the_deviation_matches_the_errors():
    lens = Lens.exactly(LENSES["plain"])
    solutions = [solve(matches_for(LENSES["plain"], seed, 60, 0.2)[0], lens, PoseOptions()) for seed in range(60)]
    ratios = np.array([error_m(each) / each.sigma_m for each in solutions])
    assert (ratios < 2.45).mean() >= 0.9 and np.median(ratios) > 0.5


def test_facing_a_flat_wall_the_doubt_follows_what_is_known_of_the_lens():
    wall = matches_for(LENSES["plain"], 3, depths_m=(4, 4.001))[0]
    unknown, stated = solved(wall), solved(wall, Camera(0.6))
    known = solve(wall, Lens.exactly(LENSES["plain"]), PoseOptions())
    assert unknown.sigma_m > 2 * stated.sigma_m > 10 * known.sigma_m
    assert all(error_m(each) < 2.45 * each.sigma_m for each in (unknown, stated))


def test_a_walk_sharpens_the_lens():
    lens, deviations = Lens.prior(Camera(), 1, LensOptions()), []
    for seed in range(5):
        lens = solve(matches_for(LENSES["barrel"], seed, 60, 0.2)[0], lens, PoseOptions()).lens
        deviations.append(lens.covariances[0, 4, 4] ** 0.5)
        lens = lens.predict(LensOptions())
    assert deviations[-1] < 0.8 * deviations[0] and lens.is_settled(LensOptions())


def test_nothing_but_outliers_or_too_few_matches_give_no_pose():
    assert solved(matches_for(LENSES["plain"], 4, 40, 1.0)[0]) is None
    assert solved(matches_for(LENSES["plain"], 4, 5, 0.0)[0]) is None


def test_pooling_two_layers_keeps_their_pose_though_the_best_matches_fit_the_next_bay():
    camera, site = LENSES["plain"], SimpleNamespace(level_m=lambda _: 0.0)
    decoys, _ = matches_for(camera, 0, PoseOptions().ransac_matches, outliers=0.85)
    decoys = replace(decoys, points_m=decoys.points_m + np.array([1.2, 0, 0]))

    def found_in(cloud, seed):
        own, _ = matches_for(camera, seed, 30, outliers=0)
        solution = replace(solved(own, camera), inliers=np.arange(len(decoys.pixels) + 30) >= len(decoys.pixels))
        return Hypothesis(cloud, decoys + own, solution, 0, range(30), None, None)

    first, second = found_in("learned", 1), found_in("sift", 2)
    search = Search(site, None, LocaliserOptions(), found=[first, second], lens=Lens.exactly(camera))
    search.followed = lambda: first
    search.pool()
    assert search.found[0].solution.inliers.sum() > 50 and error_m(search.found[0].solution) < 0.02
