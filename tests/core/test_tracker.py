"""The tracker, given poses directly."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from alleyfix.fixes import State
from alleyfix.localisation.tracker import Measurement, Strength, TrackerOptions, alive, is_held, predict, update
from alleyfix.localisation.verdicts import VerdictOptions, by_geometry
from alleyfix.localisation.walk_state import WalkState

OPTIONS = TrackerOptions()


def pose(east, north=0.0, proof=0.0, sigma_m=0.03, strength=Strength.CARRYING, inliers=50):
    return Measurement(np.array([east, north], float), 90, sigma_m, proof, inliers, strength)


def run(frames, gap_s=0.5, change=1.0, tracks=(), detour_m=0.0):
    for poses in frames:
        tracks = update(alive(predict(tracks, gap_s, OPTIONS), OPTIONS), poses, change, lambda *_: detour_m, OPTIONS)
    return tracks


def walked(speed_m_s=1.2):
    """A proven track, which is at the origin now."""
    return run([[pose(speed_m_s * step / 2, proof=30)] for step in range(-5, 1)])


def test_the_filter_gives_what_least_squares_over_the_whole_walk_gives():
    rng = np.random.default_rng(0)
    sigmas_m, gap_s = rng.uniform(0.05, 0.4, 6), OPTIONS.usual_gap_s
    seen_m = 0.6 * np.arange(6) + rng.normal(0, sigmas_m)
    (track,) = run([[pose(east, proof=30, sigma_m=sigma)] for east, sigma in zip(seen_m, sigmas_m, strict=True)])
    # The unknowns are the six positions and the velocity before the first.
    velocities = np.vstack([np.eye(7)[6], np.diff(np.eye(7)[:6], axis=0) / gap_s])
    rows = [np.eye(7)[:6] / sigmas_m[:, None], velocities[:1] / OPTIONS.first_speed_m_s]
    design = np.vstack([*rows, np.diff(velocities, axis=0) / OPTIONS.swerve_m_s])
    best, last = np.linalg.lstsq(design, np.append(seen_m / sigmas_m, np.zeros(6)))[0], [np.eye(7)[5], velocities[-1]]
    assert [track.position_m[0], track.velocity[0]] == pytest.approx(last @ best)
    assert track.covariance == pytest.approx(last @ np.linalg.inv(design.T @ design) @ np.transpose(last))


@pytest.mark.parametrize("speed_m_s", [0, 1.2, 7])
def test_proof_is_carried_to_where_the_walker_can_be_and_not_to_a_twin(speed_m_s):
    best, twin = run([[pose(speed_m_s / 2 + 6), pose(speed_m_s / 2)]], tracks=walked(speed_m_s))
    assert best.position_m[0] == pytest.approx(speed_m_s / 2, abs=0.02) and best.proof > 50
    assert twin.proof == 0


def test_proof_is_not_inherited_through_a_wall_or_from_one_fix_long_ago():
    frames = [[], [], [], [pose(2.4, 3)]]
    for detour_m, inherits in ((0.0, True), (30.0, False)):
        (fresh,) = (each for each in run(frames, tracks=walked(), detour_m=detour_m) if each.age_s == 0)
        assert (fresh.proof > OPTIONS.proven) == inherits
    assert run([[pose(0, proof=60)], *[[]] * 5, [pose(12)]])[0].proof < OPTIONS.proven


def test_a_u_turn_keeps_the_track():
    assert run([[pose(-0.6)], [pose(-1.2)]], tracks=walked())[0].proof > 40


def test_a_stray_pose_with_few_inliers_does_not_throw_the_track():
    (track,) = run([[pose(0.6, 1.5, sigma_m=0.2, inliers=12)], [pose(1.2)]], tracks=walked())
    assert track.proof > 40 and track.position_m == pytest.approx([1.2, 0], abs=0.02)


def test_a_track_does_not_coast_past_a_place_that_the_frame_proves():
    tracks = run([[pose(9, proof=12)]], tracks=walked())
    assert by_geometry(None, tracks, [], True, OPTIONS, options=VerdictOptions()).state == State.AMBIGUOUS


def test_doubt_grows_with_no_pose_until_the_track_ends():
    tracks, variances = walked(), []
    while tracks := run([[]], tracks=tracks):
        variances.append(tracks[0].expected_covariance(OPTIONS)[0, 0])
        assert tracks[0].expected_m[0] == pytest.approx(1.2 * tracks[0].age_s, abs=0.05)
    assert len(variances) == OPTIONS.lifetime_s / 0.5 and (np.diff(variances) > 0).all()


def test_proof_comes_and_goes_with_time_and_not_with_the_count_of_frames():
    def after_4_s(rate_hz, proof, tracks=()):
        steps = range(1, 4 * rate_hz + 1)
        return run([[pose(1.2 * step / rate_hz, proof=proof)] for step in steps], 1 / rate_hz, tracks=tracks)[0].proof

    assert after_4_s(20, 0, walked()) == pytest.approx(after_4_s(2, 0, walked()))
    assert after_4_s(20, 1) == pytest.approx(after_4_s(2, 1), rel=0.1)
    assert run([[pose(0, proof=4)]] * 50, change=0.0)[0].proof == 4


def test_a_weak_pose_steers_a_proven_track_but_cannot_keep_it_alive():
    weak = [[pose(0.6 * step, 0.2, strength=Strength.WEAK)] for step in range(1, 11)]
    steered = run(weak[:4], tracks=walked())[0]
    assert steered.proof > OPTIONS.proven and steered.position_m == pytest.approx([2.4, 0.2], abs=0.03)
    assert not any(is_held(track, OPTIONS) for track in run(weak, tracks=walked()))
    assert run([[pose(0.6, strength=Strength.IDLE)]], tracks=walked())[0].age_s == 0.5


def test_a_pose_that_is_out_of_reach_needs_more_proof_than_a_first_one():
    assert run([[pose(15, proof=12)]], tracks=walked())[0].position_m[0] == pytest.approx(0, abs=0.02)
    (carried_off,) = run([[pose(15, proof=25)]], tracks=walked())
    assert carried_off.position_m[0] == 15


def test_one_flat_wall_does_not_overrule_a_walker_who_cannot_have_got_there():
    hoarding = [[replace(pose(20 + 0.3 * step, proof=200), is_flat=True)] for step in range(4)]
    best, other = run(hoarding, tracks=walked())
    assert best.position_m[0] == pytest.approx(0, abs=0.02) and other.proof < OPTIONS.overruling


def test_a_pose_on_another_level_inherits_nothing():
    above = replace(pose(0.6), level_m=4.0)
    assert [track.proof for track in run([[above]], tracks=walked(), detour_m=30.0) if track.age_s == 0] == [0]


def test_the_heading_is_vaguer_with_time_unless_a_gyroscope_follows_it():
    (unaided,), (aided,) = predict(walked(), 4, OPTIONS), predict(walked(), 4, OPTIONS, 130.0, 5.0)
    assert (unaided.heading_deg, unaided.heading_sigma_deg) == pytest.approx((90, 2 * OPTIONS.turning_deg), abs=0.1)
    assert (aided.heading_deg, aided.heading_sigma_deg) == (130, 5)


def test_tracks_survive_serialising():
    resumed = WalkState.from_bytes(WalkState(tracks=tuple(walked())).to_bytes()).tracks
    (first,), (second,) = (run([[pose(0.5, sigma_m=0.3)]], tracks=each) for each in (walked(), resumed))
    assert (first.proof, *first.position_m, *first.velocity) == (second.proof, *second.position_m, *second.velocity)


def generic(east, inliers=25):
    """A pose on repeating tiles."""
    return replace(pose(east, inliers=inliers), is_distinctive=False)


def said(tracks):
    site = SimpleNamespace(nearest=lambda *_: (0, 0), radius_m=lambda _: 0.0)
    return by_geometry(site, tracks, [], True, OPTIONS, options=VerdictOptions())


def test_a_track_that_slips_a_bay_after_a_gap_keeps_the_truth_in_its_radius():
    """The walker stops at the origin. After a blurred second, the next bay fits."""
    tracks = run([[], [], [generic(2.2)], [generic(2.2)], [generic(2.2)]], tracks=walked())
    assert said(tracks).radius_m > tracks[0].position_m[0] > 2
    assert said(run([[pose(2.2, proof=5)]], tracks=tracks)).radius_m < 0.3


def test_a_pose_that_fits_far_better_takes_a_slipped_track_back_and_its_equal_does_not():
    slipped = run([[], [], [generic(3)], [generic(3.6)]], tracks=walked())
    for rival, east in ((generic(0, inliers=45), 0), (generic(0, inliers=28), 4.2), (pose(0, inliers=20), 0)):
        best = run([[generic(4.2), rival]], tracks=slipped)[0]
        assert best.proof > OPTIONS.proven and best.position_m[0] == pytest.approx(east, abs=0.1)
    assert not said(run([[generic(4.2), generic(0, inliers=45)]], tracks=slipped)).has_position
    assert run([[generic(1.2), generic(-3, inliers=90)]], tracks=walked())[0].position_m[0] > 1


def test_a_chance_pose_after_a_gap_does_not_lengthen_the_coasting():
    assert not said(run([[], [], [generic(1.8, inliers=9)], [], []], tracks=walked())).has_position


def test_a_jump_is_not_taken_for_a_velocity():
    """One pose lands 1.4 m to the side, and is sure of itself. The walker goes straight on."""
    tracks = run([[pose(0.6, 1.4, sigma_m=0.1)]], tracks=walked())
    for step in range(2, 6):
        verdict = said(coasting := run([[]] * (step - 1), tracks=tracks))
        error_m = np.linalg.norm(coasting[0].expected_m - [0.6 * step, 0])
        assert not verdict.has_position or error_m < min(5, verdict.radius_m + 0.5)
    (back,) = run([[pose(1.2, strength=Strength.WEAK)]], tracks=tracks)
    assert back.proof > OPTIONS.proven and back.position_m == pytest.approx([1.2, 0], abs=0.05)


def test_a_lost_walker_is_not_guessed_to_be_where_they_cannot_have_got_to():
    far, near = (replace(pose(east, strength=Strength.IDLE), promise=promise) for east, promise in ((30, 20), (2, 10)))
    verdict = said(run([*[[]] * 4, [far, near]], tracks=walked()))
    assert verdict.state == State.LOST and verdict.candidates_m[0] == pytest.approx([2, 0])


def test_of_two_places_the_one_that_the_frame_shows_comes_first():
    verdict = said(run([[], [pose(9, proof=3)]], tracks=walked()))
    assert verdict.state == State.AMBIGUOUS
    assert np.array(verdict.candidates_m) == pytest.approx(np.array([[9, 0], [1.2, 0]]), abs=0.05)
