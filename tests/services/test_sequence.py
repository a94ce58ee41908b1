"""The localiser on a map with no 3D points, with retrieval's answers made up."""

from types import SimpleNamespace

import numpy as np
import pytest

from alleyfix.arrays import unit
from alleyfix.fixes import State
from alleyfix.localisation.calibration import CalibrationOptions, calibrate
from alleyfix.localisation.localiser import Localiser
from alleyfix.localisation.query import Query
from alleyfix.localisation.retrieval import Neighbours
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.manifest import FRAME, VIEW, Calibration
from alleyfix.maps.site import Site
from alleyfix.signs import SIGNS, Reading, Sign
from scenes import ORIGIN, paint, plan_error_m

PLACES = np.arange(200)


@pytest.fixture
def site():
    """A straight street with a photo every metre."""
    frames, edges = np.zeros(200, FRAME), np.column_stack([PLACES[:-1], PLACES[1:]])
    frames["position_m"][:, 1], frames["radius_m"] = PLACES, 1.0
    signs = [Sign("朝阳3巷15号", (0, 30, 2), 30, 1), *(Sign("房屋出租", (0, at, 2), at, 1) for at in range(0, 200, 10))]
    return Site(
        SimpleNamespace(
            origin=ORIGIN,
            frames=frames,
            views=np.array([(place, 0) for place in PLACES], VIEW),
            frame_names=list(map(str, PLACES)),
            view_headings_deg=np.zeros(200),
            has_points=False,
            array=lambda name: edges,
            path=lambda name: SimpleNamespace(read_bytes=lambda: SIGNS.dump_json(signs)),
            calibration=Calibration(wrong_level=0.2, spread=0.05),
            manifest=SimpleNamespace(heading_sigma_deg=0),
        )
    )


def walk(site, looks_like, text=None, through_bytes=False, likeness=0.45, pictures=None, fps=1):
    """Each frame looks like the places listed for it. Its picture is the first one's, unless `pictures` says."""
    state, fixes, likenesses = WalkState(), [], np.broadcast_to(likeness, len(looks_like))
    for step, (places, peak) in enumerate(zip(looks_like, likenesses, strict=True)):
        similarities = np.max(
            [0.1 + 0 * PLACES, *(0.1 + (peak - 0.1) * np.exp(-((PLACES - at) ** 2) / 18) for at in places)], axis=0
        )
        best = np.argsort(-similarities)[:100]
        found = Neighbours(best, similarities[best])
        retrieval = SimpleNamespace(
            nearest=lambda *_, found=found: found, read=lambda _: [Reading(text, 1, (0, 0, 9, 9))] if text else []
        )
        start = 70 * (pictures[step] if pictures else places[0] if places else step)
        fix, state = Localiser(site, retrieval, []).step(state, Query(paint(0)[:, start : start + 300], step / fps))
        fixes.append(fix)
        if through_bytes:
            assert len(state.to_bytes()) < 8000
            state = WalkState.from_bytes(state.to_bytes())
    return fixes


def errors_m(fixes, places):
    return [plan_error_m(fix.position.lat, fix.position.lon, (0, at, 0)) for fix, at in zip(fixes, places, strict=True)]


def test_stops_u_turns_and_a_look_alike_are_ridden_out(site):
    path = [*range(20, 30), *[29] * 5, *range(28, 18, -1)]
    fixes = walk(site, [[at, at + 100] if step in (6, 7, 20) else [at] for step, at in enumerate(path)])
    assert max(errors_m(fixes, path)) < 1.5
    assert all(1 < fix.radius_m < 5 for fix in fixes)


def test_being_carried_off_and_leaving_the_map_give_no_stale_position(site):
    fixes = walk(site, [[20], [21], [22], [150], [151], [], [], [], []])
    assert errors_m(fixes[4:5], [151])[0] < 1.5
    assert fixes[3].position is None or errors_m(fixes[3:4], [150])[0] < 2
    assert [fix.state for fix in fixes[-3:]] == [State.LOST] * 3


PLAIN_THEN_MILD = [0.45] * 5 + [0.3] * 20


def test_a_mild_likeness_to_the_maps_last_place_does_not_hold_a_walker_who_has_gone_on(site):
    looks_like = [[max(at, 0)] for at in range(4, -21, -1)]
    fixes = walk(site, looks_like, likeness=PLAIN_THEN_MILD, pictures=range(25))
    assert all(fix.position for fix in fixes[:5])
    assert not any(fix.position for fix in fixes[12:])


@pytest.mark.parametrize("fps", [1, 2, 4])
def test_a_mild_likeness_holds_a_walker_who_moves_along_the_map(site, fps):
    path = 20 + 1.2 * np.arange(25) / fps
    fixes = walk(site, path[:, None].tolist(), likeness=PLAIN_THEN_MILD, pictures=range(25), fps=fps)
    assert max(errors_m(fixes, path)) < 2


def test_a_mild_likeness_holds_a_walker_who_stands(site):
    path = [*range(20, 28), *[27] * 117]
    fixes = walk(site, [[at] for at in path], likeness=PLAIN_THEN_MILD + [0.3] * 100)
    assert max(errors_m(fixes, path)) < 2


def test_a_rare_sign_settles_two_places_and_a_common_one_or_another_number_does_not(site):
    for text in (None, "房屋出租", "朝阳3巷17号"):
        (fix,) = walk(site, [[30, 130]], text)
        assert (fix.state, fix.position) == (State.AMBIGUOUS, None)
        assert sorted(round(plan_error_m(place.lat, place.lon, (0, 0, 0))) for place in fix.candidates[:2]) == [30, 130]
    assert errors_m(walk(site, [[30, 130]], "朝阳 3 巷 15 号"), [30])[0] < 1


def test_the_state_is_small_and_survives_serialising(site):
    path = [[at] for at in range(40, 50)]
    direct, resumed = (errors_m(walk(site, path, through_bytes=flag), range(40, 50)) for flag in (False, True))
    assert resumed == pytest.approx(direct, abs=0.01)


def test_calibration_follows_the_encoders_own_scale():
    rng = np.random.default_rng(0)
    own = np.repeat(rng.standard_normal((40, 512)), 5, axis=0) + 0.5 * rng.standard_normal((200, 512))
    levels = []
    for shared in (0, 2):
        descriptors = unit(own + shared * rng.standard_normal(512))
        levels.append(
            calibrate(descriptors, np.column_stack([PLACES, 0 * PLACES]), options=CalibrationOptions()).wrong_level
        )
    assert levels[0] == pytest.approx(0.28 * 0.8, abs=0.01)  # The floor: neighbours score 0.8.
    assert levels[1] > 0.7


def test_a_map_with_no_look_alikes_of_its_own_does_not_fix_a_street_that_is_half_like_it(site):
    rng = np.random.default_rng(0)
    own = np.repeat(rng.standard_normal((40, 4096)), 5, axis=0) + 0.5 * rng.standard_normal((200, 4096))
    descriptors = unit(own)  # Neighbours score 0.8.
    site.version.calibration = calibrate(
        descriptors, np.column_stack([PLACES, 0 * PLACES]), options=CalibrationOptions()
    )
    path = [[at] for at in range(40, 60)]
    assert all(fix.position is None for fix in walk(site, path, likeness=0.4))
    assert all(fix.position for fix in walk(site, path, likeness=0.7))
