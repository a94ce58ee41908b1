"""Long walks, as features with exact rays, since painting them would take minutes."""

import numpy as np
import pytest

from alleyfix.arrays import unit
from alleyfix.geometry.rotations import rotation_from
from alleyfix.progress import Reporter
from alleyfix_ingest.sfm.adjust import Anchors, adjust
from alleyfix_ingest.sfm.far_loops import close_far_loops
from alleyfix_ingest.sfm.features import Features, feature_table, write_features
from alleyfix_ingest.sfm.hinges import at_one_scale, braced
from alleyfix_ingest.sfm.mapper import reconstruct
from alleyfix_ingest.sfm.model import OBSERVATION, Model, Similarity
from alleyfix_ingest.sfm.options import AdjustmentOptions, MapperOptions, SfmOptions
from alleyfix_ingest.sfm.pairs import Matched, Pair, consistent, match_walks
from global_step import generated, solved
from surveys import route

OPTIONS, A_METRE = SfmOptions(), 40  # Points on the two walls.
BLOCK = (0, 0), (0, 100), (100, 100), (100, 0)


def walls(eyes, rng):
    """Points beside the walk, the step at which each is passed, and their descriptors."""
    steps = np.arange(len(eyes)).repeat(A_METRE)
    ahead = unit(np.gradient(eyes, axis=0))[steps]
    along, aside, up = (
        rng.uniform(-0.5, 0.5, len(steps)),
        rng.choice([-1.5, 1.5], len(steps)),
        rng.uniform(-2, 2, len(steps)),
    )
    points = (
        eyes[steps] + along[:, None] * ahead + aside[:, None] * np.cross(ahead, [0, 0, 1]) + up[:, None] * [0, 0, 1]
    )
    return points, steps, unit(rng.random((len(steps), 128)) ** 4)


def surveyed(folder, eyes, points, steps, vectors, rng):
    def table(number, eye):
        seen = rng.permutation(np.flatnonzero(abs(steps - number) <= 3))
        rays = unit(unit(points[seen] - eye) + rng.normal(0, 0.0005, (len(seen), 3)))
        return feature_table(rays, np.full(len(seen), 0.001), vectors[seen])

    write_features((table(*each) for each in enumerate(eyes)), folder)
    features = Features(folder, 128)
    match_walks(features, [range(len(eyes))], Reporter(), folder, options=OPTIONS)
    return features, Matched.load(folder).pairs


def closed(eyes, features, pairs):
    model = Model(np.arange(len(eyes)), np.tile(np.eye(3), (len(eyes), 1, 1)), eyes)
    return close_far_loops(model, features, pairs, Reporter(), options=OPTIONS)


def test_a_loop_of_400_m_with_2_percent_of_drift_closes(tmp_path):
    rng, true = np.random.default_rng(0), route(*BLOCK, (0, 0), (0, 30), step_m=1)
    true[400:] = true[:31] + np.array([0.2, 0.3, 0])
    points, steps, vectors = walls(true, rng)
    again, first = steps >= 400, steps <= 30
    points[again], vectors[again] = points[first], vectors[first]
    drift = np.outer(np.interp(range(len(true)), (40, 390), (0, 8)), [0.8, -0.6, 0])
    model, added = closed(true + drift, *surveyed(tmp_path, true + drift, points + drift[steps], steps, vectors, rng))
    gaps = model.centres[403:428] - model.centres[3:28]
    assert added and np.linalg.norm(gaps - [0.2, 0.3, 0], axis=1).max() < 0.2


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_twin_that_the_drift_could_hide_is_not_joined(tmp_path, seed):
    """The walk ends in the next alley, where 6 to 10 m of both walls copy those of its start."""
    rng = np.random.default_rng(seed)
    eyes = route(*BLOCK, (7, 0), (7, 30), step_m=1)
    points, steps, vectors = walls(eyes, rng)
    start, length = rng.integers(6, 14), rng.integers(6, 11)
    first, twin = ((steps >= start + lead) & (steps < start + lead + length) for lead in (0, 393))
    points[twin], vectors[twin] = points[first] + [7, 0, 0], vectors[first]
    model, added = closed(eyes, *surveyed(tmp_path, eyes, points, steps, vectors, rng))
    assert not added and np.array_equal(model.centres, eyes)


def test_pieces_that_are_mapped_apart_become_one_walk(tmp_path):
    rng, eyes = np.random.default_rng(0), route((0, 0), (0, 30), (30, 30), step_m=1)
    features, pairs = surveyed(tmp_path, eyes, *walls(eyes, rng), rng)
    options = SfmOptions(mapper=MapperOptions(piece_shots=21, overlap_shots=8))
    (model,) = reconstruct(features, pairs, Reporter(), options=options)
    scale = np.linalg.norm(eyes[-1] - eyes[0]) / np.linalg.norm(model.centres[-1] - model.centres[0])
    placed = model.moved(Similarity(scale, model.world_from_cam[0].T, np.zeros(3))).centres
    assert placed - placed[0] == pytest.approx(eyes - eyes[0], abs=0.1)


def hinged(jump):
    """A phone goes north and then east, more slowly, and no point is seen from both legs."""
    rng, cameras = np.random.default_rng(0), np.arange(40)
    eyes = np.column_stack([0.5 * (cameras - 20).clip(0), 0.7 * cameras.clip(0, 19), np.zeros(40)])
    turns = rotation_from(np.outer(cameras >= 20, [90, 0, 0]))
    firsts = np.r_[0:18, 20:38].repeat(40)
    sights = rng.uniform([-1.5, -2, 2.5], [1.5, 1.5, 3.5], (len(firsts), 3))
    sights[::2, 1] = 1.5  # The ground.
    points = eyes[firsts] + np.einsum("nij,nj->ni", turns[firsts], sights)
    seen = np.zeros(3 * len(points), OBSERVATION)
    seen["point"], seen["camera"] = np.arange(len(points)).repeat(3), (firsts[:, None] + np.arange(3)).ravel()

    def jumped(places, is_later):
        return np.where(is_later[:, None], eyes[20] + jump * (places - eyes[20]), places)

    return Model(cameras, turns, jumped(eyes, cameras >= 20), jumped(points, firsts >= 20), seen)


@pytest.mark.parametrize("jump", [0.03, 0.6, 20])
def test_the_scale_is_carried_through_a_turn_on_the_spot(jump):
    model = hinged(jump)
    north, east = np.linalg.norm(np.diff(at_one_scale(model, OPTIONS.hinges).centres[[0, 20, 39]], axis=0), axis=1)
    assert east / north == pytest.approx(0.5 / 0.7, rel=0.02)


def test_rigid_pieces_take_out_the_drift_about_as_well_as_free_cameras():
    survey = generated(1800, 10, seed=1)
    free, rigid = (
        solved(survey, SfmOptions(adjustment=AdjustmentOptions(most_free_cameras=most))) for most in (9999, 0)
    )
    assert rigid["loops"] > 10 and rigid["drift_m"] > 0.3 and not rigid["rejected_control_points"]
    assert rigid["median_m"] < min(0.05, 1.5 * free["median_m"]) and rigid["covered"] >= 0.95
    assert rigid["radius_m"] == pytest.approx(free["radius_m"], rel=0.4)


def test_adjustments_keep_the_scale_across_a_turn_on_the_spot():
    """The last camera is pulled onward, as a rough control point might pull it."""
    model = hinged(1.0)
    seen = model.observations
    seen["ray"], seen["sigma_rad"] = (
        np.einsum("nji,nj->ni", model.world_from_cam[seen["camera"]], unit(model.offsets())),
        0.001,
    )
    targets, sigmas = model.centres.copy(), np.full((40, 3), 1e6)
    targets[39, 0], sigmas[:20], sigmas[20], sigmas[39] = 1.2 * targets[39, 0], 0.01, 0.01, 0.5

    def stretch(is_linked):
        held = braced(model, np.full(40, is_linked), OPTIONS.hinges)
        return (
            adjust(held, Anchors(fixes=(targets, sigmas)), rounds=100, options=OPTIONS).centres[39, 0]
            / model.centres[39, 0]
        )

    assert stretch(True) < 1.03 and stretch(False) > 1.15


@pytest.mark.parametrize("wrong", [{(3, 6), (4, 6), (4, 7)}, {(8, 9)}, {(5, 8), (7, 8)}])
def test_pairs_that_match_an_alley_the_wrong_way_round_are_dropped_though_they_have_more_matches(wrong):
    facing = rotation_from(np.outer(range(12), [25, 1, 0]))

    def pair(first, second):
        is_wrong = (first, second) in wrong
        turn = facing[second].T @ np.diag([-1, -1, 1] if is_wrong else [1, 1, 1]) @ facing[first]
        matches = 600 if is_wrong else 600 // (second - first)
        return Pair(first, second, np.zeros((matches, 2)), np.column_stack([turn, [0, 0, 1]]))

    by_shot = [[pair(first, second) for first in range(max(0, second - 3), second)] for second in range(12)]
    every = {(each.first, each.second) for pairs in by_shot for each in pairs}
    assert {(each.first, each.second) for each in consistent(by_shot, 30)} == every - wrong
