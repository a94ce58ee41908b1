"""Bundle adjustment, against numerical derivatives of a projection that shares no code with it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation

from alleyfix_ingest.sfm.adjust import Anchors, Linearised, adjust
from alleyfix_ingest.sfm.model import OBSERVATION, Model
from alleyfix_ingest.sfm.options import SfmOptions

CAMERAS, POINTS, CONTROLS, SIGMA_RAD, SIGMA_M, OPTIONS = 5, 40, 4, 0.002, 0.02, SfmOptions()
EVERY = np.arange(CAMERAS * POINTS)  # Trusted observations are not weighed down, so the loss is a plain square.


def rays_of(turns, centres, points):
    local = np.array([turn.inv().apply(points - centre) for turn, centre in zip(turns, centres, strict=True)])
    return (local / np.linalg.norm(local, axis=2, keepdims=True)).reshape(-1, 3)


@pytest.fixture
def truth():
    rng, seen = np.random.default_rng(0), np.zeros(len(EVERY), OBSERVATION)
    centres = np.column_stack([rng.normal(0, 0.2, CAMERAS), np.arange(CAMERAS), np.full(CAMERAS, 2)])
    points = np.column_stack([rng.choice([-2, 2], POINTS), rng.uniform((-2, 0), (6, 5), (POINTS, 2))])
    turns = Rotation.from_rotvec(rng.normal(0, 1, (CAMERAS, 3)))
    seen["camera"], seen["point"] = np.divmod(EVERY, POINTS)
    seen["ray"], seen["sigma_rad"] = rays_of(turns, centres, points), SIGMA_RAD
    model = Model(np.arange(CAMERAS), turns.as_matrix(), centres, points, seen)
    return model, Anchors(points[-CONTROLS:], np.full((CONTROLS, 3), SIGMA_M))


def moved(model, step):
    (turns, shifts), points = np.split(step[: 6 * CAMERAS].reshape(-1, 6), 2, 1), step[6 * CAMERAS :].reshape(-1, 3)
    turned = Rotation.from_rotvec(turns).as_matrix() @ model.world_from_cam
    return replace(model, world_from_cam=turned, centres=model.centres + shifts, points=model.points + points)


def residuals(model, anchors):
    rays = rays_of(Rotation.from_matrix(model.world_from_cam), model.centres, model.points)
    controls = (model.points[-CONTROLS:] - anchors.positions) / SIGMA_M
    return np.append((rays - model.observations["ray"]) / SIGMA_RAD, controls)


def jacobian(model, anchors):
    return approx_fprime(np.zeros(6 * CAMERAS + 3 * POINTS), lambda step: residuals(moved(model, step), anchors), 1e-7)


def shaken(model, size):
    return moved(model, np.random.default_rng(1).normal(0, size, 6 * CAMERAS + 3 * POINTS))


def test_a_step_is_the_one_that_numerical_derivatives_give(truth):
    start, anchors = shaken(truth[0], 0.002), truth[1]
    expected = moved(start, np.linalg.lstsq(jacobian(start, anchors), -residuals(start, anchors))[0])
    stepped = Linearised(start, anchors, EVERY, options=OPTIONS).step()
    for name in ("world_from_cam", "centres", "points"):
        assert getattr(stepped, name) == pytest.approx(getattr(expected, name), abs=2e-5)


def test_the_deviations_are_those_of_the_inverse_normal_matrix(truth):
    slopes, equations = jacobian(*truth), Linearised(*truth, EVERY, options=OPTIONS)
    covariance = np.linalg.inv(slopes.T @ slopes)
    plans = [covariance[at : at + 2, at : at + 2] for at in 6 * np.arange(CAMERAS) + 3]
    assert equations.plan_sigmas(np.arange(CAMERAS)) == pytest.approx(np.linalg.eigvalsh(plans)[:, 1] ** 0.5, rel=1e-3)
    assert equations.control_covariance() == pytest.approx(covariance[-3 * CONTROLS :, -3 * CONTROLS :], abs=1e-7)


def test_it_finds_the_truth_from_afar_despite_wrong_observations(truth):
    model, anchors = truth
    seen = model.observations.copy()
    seen["ray"][:150:17] = seen["ray"][1:151:17]
    found = adjust(shaken(replace(model, observations=seen), 0.03), anchors, rounds=60, options=OPTIONS)
    assert found.centres == pytest.approx(model.centres, abs=0.005)
