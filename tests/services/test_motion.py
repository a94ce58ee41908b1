"""Walks with the handset's motion sensors, sound or not, and with clocks that cannot be trusted."""

import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alleyfix.client import Client
from alleyfix.earth.geodesy import LatLon
from alleyfix.fixes import Hints, State
from alleyfix.localisation.query import Query
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.store import MapFolder
from alleyfix.media.sources import WalkFrame
from alleyfix.rpc import wire
from running import localiser_of
from scenes import plan_error_m

GAP_S, STRIDE_M, SEEN = 0.85, 0.45, 7  # The lens is covered after so many frames: for 10 s, and round the corner.
BLACK = np.zeros((640, 480, 3), np.uint8)


@pytest.fixture(scope="module")
def localiser(corner):
    return localiser_of(MapFolder(corner.map).open())


@pytest.fixture(scope="module")
def sensed(corner):
    rng = np.random.default_rng(0)
    drift_deg = 0.3 * np.arange(len(corner.frames)) + rng.normal(0, 1, len(corner.frames))
    return [
        Hints(steps=int(900 + 0.6 * at / STRIDE_M), relative_heading_deg=heading + 123, gravity=(0, 9.8, 0), zoom=1.0)
        for at, heading in enumerate(corner.headings + drift_deg)
    ]


def walk(localiser, pictures, hints, state=None, first=0):
    state, fixes = state or WalkState(), []
    for at, (pixels, each) in enumerate(zip(pictures, hints, strict=False), first):
        sent = wire.hints_from(wire.hints_message(each))
        fix, state = localiser.step(state, Query(pixels, GAP_S * at, hints=sent))
        fixes.append(fix)
        state = WalkState.from_bytes(state.to_bytes())
    return fixes, state


@pytest.fixture(scope="module")
def placed(localiser, corner, sensed):
    return walk(localiser, corner.frames[:SEEN], sensed)


def error_m(fix, eye):
    return plan_error_m(fix.position.lat, fix.position.lon, eye)


def test_steps_and_heading_carry_a_position_through_ten_dark_seconds(localiser, corner, sensed, placed):
    fixes, _ = walk(localiser, [BLACK] * 12, sensed[SEEN:], placed[1], SEEN)
    assert [fix.state for fix in fixes] == [State.COASTING] * 12
    assert all(error_m(fix, eye) < min(2, fix.radius_m) for fix, eye in zip(fixes, corner.walked[SEEN:], strict=False))
    assert fixes[-1].heading_deg == pytest.approx(corner.headings[SEEN + 11], abs=10)


FAULTS = {
    "absent": lambda hints, rng: Hints(),
    "a counter that stalls": lambda hints, rng: replace(hints, steps=908),
    "a counter that races": lambda hints, rng: replace(hints, steps=5 * hints.steps - 3632),
    "a frozen gyroscope": lambda hints, rng: replace(hints, relative_heading_deg=110.0),
    "a gyroscope that resets": lambda hints, rng: replace(hints, relative_heading_deg=hints.relative_heading_deg - 90),
    "a pocket": lambda hints, rng: replace(hints, relative_heading_deg=rng.uniform(0, 9), gravity=(0, -9.8, 0)),
    "noise": lambda hints, rng: Hints(
        steps=int(rng.integers(2000)),
        relative_heading_deg=rng.uniform(0, 360),
        gravity=tuple(rng.normal(0, 9, 3)),
        zoom=rng.uniform(0.5, 4),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_sensors_that_fail_in_the_dark_give_no_false_position(localiser, corner, sensed, placed, fault):
    rng = np.random.default_rng(0)
    fixes, _ = walk(localiser, [BLACK] * 12, [FAULTS[fault](each, rng) for each in sensed[SEEN:]], placed[1], SEEN)
    assert fixes[0].position and (fault == "a gyroscope that resets" or not fixes[-1].position)
    placings = [(fix, eye) for fix, eye in zip(fixes, corner.walked[SEEN:], strict=False) if fix.position]
    assert all(error_m(fix, eye) < fix.radius_m for fix, eye in placings)


@pytest.mark.parametrize("fault", ["a gyroscope that resets", "noise"])
def test_wrong_sensors_cost_the_camera_nothing(localiser, corner, sensed, placed, fault):
    rng = np.random.default_rng(0)
    hints = [FAULTS[fault](each, rng) for each in sensed[SEEN:]]
    fixes, _ = walk(localiser, corner.frames[SEEN : SEEN + 6], hints, placed[1], SEEN)
    assert [fix.state for fix in fixes] == [State.FIXED] * 6
    assert all(
        error_m(fix, eye) < min(0.2, fix.radius_m) for fix, eye in zip(fixes, corner.walked[SEEN:], strict=False)
    )


def maybe(values):
    return st.none() | values


ANY_HINTS = st.builds(
    Hints,
    maybe(st.builds(LatLon, st.floats(), st.floats())),
    maybe(st.floats(0)),
    maybe(st.floats()),
    maybe(st.integers(0, 2**64 - 1)),
    maybe(st.floats()),
    maybe(st.tuples(st.floats(), st.floats(), st.floats())),
    maybe(st.floats()),
)
LIKELY_HINTS = st.builds(
    Hints, steps=st.integers(905, 915), relative_heading_deg=st.floats(90, 130), zoom=st.floats(1, 2)
)
GAPS_S = st.floats(0, 1) | st.floats(-1e14, 1e14)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.integers(0, 2), st.lists(st.tuples(GAPS_S, st.floats(0, 3), ANY_HINTS | LIKELY_HINTS), min_size=2, max_size=7)
)
def test_a_radius_never_shrinks_without_a_new_picture(localiser, corner, placed, repeats, frames):
    (*_, last), state = placed
    radii_m, time_s = [last.radius_m], GAP_S * (SEEN - 1)
    for at, (gap_s, waited_s, hints) in enumerate(frames):
        pixels, time_s = corner.frames[SEEN - 1] if at < repeats else BLACK, time_s + gap_s
        query = Query(pixels, time_s, hints=wire.hints_from(wire.hints_message(hints)), waited_s=waited_s)
        fix, state = localiser.step(state, query)
        radii_m += [fix.radius_m] if fix.position else []
    assert np.isfinite(radii_m).all() and radii_m == sorted(radii_m)


def test_a_stuck_clock_does_not_keep_a_covered_lens_coasting(server, site):
    with Client(server) as client:
        fixes = list(client.track(WalkFrame(pixels) for pixels in [*site.frames[:3], *[BLACK] * 20]))
    assert fixes[2].state == State.FIXED
    assert [fix.position for fix in fixes[7:]] == [None] * 16


@pytest.mark.parametrize("gap_s", [0, 0.1])
def test_the_servers_clock_counts_the_time_that_a_clients_has_lost(server, site, gap_s):
    def frames():
        yield from (WalkFrame(pixels, 0.5 * at) for at, pixels in enumerate(site.frames[:3]))
        time.sleep(4.5)
        yield WalkFrame(BLACK, 1 + gap_s)

    with Client(server) as client:
        assert [bool(fix.position) for fix in client.track(frames())][2:] == [True, False]
