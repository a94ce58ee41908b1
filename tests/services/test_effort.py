"""How much of a frame is looked at. It counts the pictures that features are found in, and times nothing."""

import numpy as np
import pytest

from alleyfix.fixes import State
from alleyfix.localisation.query import Query
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.store import MapFolder
from running import localiser_of
from scenes import paint, plan_error_m


@pytest.fixture(scope="module")
def localiser(corner):
    return localiser_of(MapFolder(corner.map).open())


def walk(localiser, frames):
    """Each frame's fix, and the largest diagonal that it was looked at in."""
    state = WalkState()
    for number, pixels in enumerate(frames):
        fix, state = localiser.step(WalkState.from_bytes(state.to_bytes()), query := Query(pixels, number / 2))
        yield fix, max((diagonal_px for _, diagonal_px in query._found), default=0)


def test_a_strong_track_is_followed_in_smaller_pictures_and_as_truly(localiser, corner):
    fixes, diagonals_px = zip(*walk(localiser, corner.frames), strict=True)
    errors_m = [
        plan_error_m(fix.position.lat, fix.position.lon, eye)
        for fix, eye in zip(fixes, corner.walked, strict=True)
        if fix.position
    ]
    assert np.mean(np.array(diagonals_px) < 512) > 0.5
    assert len(errors_m) >= len(fixes) - 1 and np.median(errors_m) < 0.05


def test_a_walker_who_is_off_the_map_is_seldom_searched_for_and_is_found_within_a_second(localiser, corner):
    elsewhere = [np.ascontiguousarray(paint(77)[:, 40 * step : 40 * step + 384]) for step in range(24)]
    fixes, diagonals_px = zip(*walk(localiser, elsewhere + corner.frames[2:5]), strict=True)
    assert not any(fix.position for fix in fixes[:24])
    assert np.sum(np.array(diagonals_px[12:24]) >= 512) <= 2 and diagonals_px[12:24].count(0) >= 4
    assert fixes[25].state == State.FIXED
