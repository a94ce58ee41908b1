"""The localiser on a map with no 3D points. Its pictures are cut from a strip, and retrieval's answers are made up."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from alleyfix.arrays import unit
from alleyfix.features.models import SIFT, LocalFeatures
from alleyfix.fixes import State
from alleyfix.localisation.calibration import CalibrationOptions, calibrate
from alleyfix.localisation.localiser import Localiser
from alleyfix.localisation.query import Query
from alleyfix.localisation.retrieval import Neighbours
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.manifest import FRAME, VIEW, Calibration
from alleyfix.maps.site import Site
from alleyfix.runtime import CPU
from alleyfix.signs import SIGNS, Reading, Sign
from scenes import ORIGIN, paint, plan_error_m

PLACES = np.arange(200)
TWINS = dict(zip(range(164, 177), range(64, 77), strict=True))


def picture(place, street=0):
    """Neighbours overlap. Those from 164 to 176 are the same as those 100 m before them."""
    start = round(70 * TWINS.get(place, place))
    return paint(street)[:, start : start + 300]


@pytest.fixture(scope="module")
def localiser():
    """A straight street with a photo every metre."""
    frames, edges = np.zeros(200, FRAME), np.column_stack([PLACES[:-1], PLACES[1:]])
    frames["position_m"][:, 1], frames["radius_m"], frames["focal_diagonals"] = PLACES, 1.0, np.nan
    signs = [Sign("朝阳3巷15号", (0, 70, 2), 70, 1), Sign("12.04", (0, 110, 2), 110, 1)]
    signs += [Sign("房屋出租", (0, at, 2), at, 1) for at in range(0, 200, 10)]
    version = SimpleNamespace(
        origin=ORIGIN,
        frames=frames,
        views=np.array([(place, 0) for place in PLACES], VIEW),
        frame_names=list(map(str, PLACES)),
        view_headings_deg=np.zeros(200),
        view_pixels=lambda view, _: picture(view),
        has_points=False,
        clouds=[],
        local_features=LocalFeatures(SIFT),
        array=lambda name: edges,
        path=lambda name: SimpleNamespace(read_bytes=lambda: SIGNS.dump_json(signs)),
        calibration=Calibration(wrong_level=0.2, spread=0.05),
        manifest=SimpleNamespace(heading_sigma_deg=0),
    )
    return Localiser.of(Site(version), None, CPU)


def walk(localiser, looks_like, pictures=None, likeness=0.45, read=lambda _: [], fps=1):
    """Each frame looks like the places listed for it. Its picture is the first one's, unless `pictures` says."""
    state, fixes = WalkState(), []
    for step, places in enumerate(looks_like):
        bumps = (0.1 + (likeness - 0.1) * np.exp(-((PLACES - at) ** 2) / 18) for at in places)
        similarities = np.max([0.1 + 0 * PLACES, *bumps], axis=0)
        best = np.argsort(-similarities)[:100]
        found = Neighbours(best, similarities[best])
        retrieval = SimpleNamespace(nearest=lambda *_, found=found: found, read=read)
        query = Query(pictures[step] if pictures else picture(places[0]), step / fps)
        fix, state = replace(localiser, retrieval=retrieval).step(state, query)
        fixes.append(fix)
        assert len(state.to_bytes()) < 9000
        state = WalkState.from_bytes(state.to_bytes())
    return fixes


def errors_m(fixes, places):
    return [plan_error_m(fix.position.lat, fix.position.lon, (0, at, 0)) for fix, at in zip(fixes, places, strict=True)]


def reading(text):
    return [Reading(text, 1, (120, 180, 180, 200))]


def test_stops_u_turns_and_a_look_alike_are_ridden_out(localiser):
    path = [*range(20, 30), *[29] * 5, *range(28, 18, -1)]
    fixes = walk(localiser, [[at, at + 100] if step in (6, 7, 20) else [at] for step, at in enumerate(path)])
    assert max(errors_m(fixes, path)) < 1.5
    assert all(1 < fix.radius_m < 5 for fix in fixes)


def test_a_street_that_only_looks_alike_gets_no_position(localiser):
    path = range(20, 32)
    fixes = walk(localiser, [[at] for at in path], [picture(at, street=1) for at in path], likeness=0.9)
    assert [fix.position for fix in fixes] == [None] * len(path)


@pytest.mark.parametrize("fps", [1, 4])
def test_geometry_finds_a_walker_whose_pictures_hardly_look_alike(localiser, fps):
    path, rng = 20 + 1.2 * np.arange(10) / fps, np.random.default_rng(0)
    dark = [(0.3 * cv2.blur(picture(at), (3, 3)) + rng.uniform(0, 8, (400, 300, 1))).astype(np.uint8) for at in path]
    fixes = walk(localiser, path[:, None].tolist(), dark, likeness=0.2, fps=fps)
    assert max(errors_m(fixes[3:], path[3:])) < 1.5


def test_being_carried_off_and_leaving_the_map_give_no_stale_position(localiser):
    pictures = [*map(picture, (20, 21, 22, 150, 151)), *(picture(at, street=1) for at in range(4))]
    fixes = walk(localiser, [[20], [21], [22], [150], [151], *[[151]] * 4], pictures)
    assert errors_m(fixes[4:5], [151])[0] < 1.5
    assert fixes[3].position is None or errors_m(fixes[3:4], [150])[0] < 2
    assert [fix.position for fix in fixes[-2:]] == [None] * 2


def test_the_maps_last_place_does_not_hold_a_walker_who_still_sees_it(localiser):
    path = range(195, 208)
    fixes = walk(localiser, [[min(at, 199)] for at in path], list(map(picture, path)))
    assert all(fix.position for fix in fixes[:5])
    assert all(
        errors_m([fix], [at])[0] < min(5, fix.radius_m) for fix, at in zip(fixes, path, strict=True) if fix.position
    )


def test_a_walker_who_stands_is_held(localiser):
    path = [*range(20, 24), *[23] * 40]
    assert max(errors_m(walk(localiser, [[at] for at in path]), path)) < 2


def test_a_rare_sign_settles_two_places_and_a_common_one_or_another_number_does_not(localiser):
    for text in ("", "房屋出租", "朝阳3巷17号"):
        (fix,) = walk(localiser, [[70, 170]], read=lambda _, text=text: reading(text))
        assert (fix.state, fix.position) == (State.AMBIGUOUS, None)
        assert sorted(round(plan_error_m(place.lat, place.lon, (0, 0, 0))) for place in fix.candidates[:2]) == [70, 170]
    assert errors_m(walk(localiser, [[70, 170]], read=lambda _: reading("朝阳 3 巷 15 号")), [70])[0] < 1


@pytest.mark.parametrize(("seen", "is_placed"), [("12.04", True), ("2.04", True), ("13.04", False)])
def test_another_floors_number_refuses_the_corridor_beyond_it_too(localiser, seen, is_placed):
    def read(pixels):
        return reading(
            "12.04" if pixels.shape[:2] == (400, 300) else seen
        )  # The survey's view, or a part of the frame.

    fixes = walk(localiser, [[at] for at in range(110, 122)], read=read)
    assert [bool(fix.position) for fix in fixes] == [is_placed] * 12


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
