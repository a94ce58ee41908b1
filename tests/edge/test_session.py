"""The app without its screen, against real services."""

import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from alleyfix.errors import InputError
from alleyfix.fixes import Fix, State
from alleyfix.media.sources import Walk
from alleyfix.rpc.channels import connect
from alleyfix.v1 import geo_pb2, geo_pb2_grpc
from alleyfix_edge.frames import Capture, Picker, reduce
from alleyfix_edge.motion import Seen, Trail
from alleyfix_edge.pacing import Pacer
from alleyfix_edge.recorder import Recorder
from alleyfix_edge.walker import CURRENT_S, Walker
from alleyfix_services.geo.walks.standing import Standing
from edge_doubles import HeldCamera, walking
from proxy import Proxy
from running import alleyfix, read_rows, serving, until
from scenes import Scene, plan_error_m


def test_offline_and_restarted_it_keeps_the_plan_and_the_route_and_the_walk_resumes(corner, tmp_path):
    camera = HeldCamera(corner.frames[0])
    with serving(corner.map) as address:
        proxy = Proxy(address)
        with walking(camera, proxy.address, folder=tmp_path) as session:
            until(lambda: session.plan.tiles)
            session.go_to(session.find("hotel").result(30)[0])
            until(lambda: session.walker.view().action == "right")
            proxy.dropping = True
            until(lambda: session.walker.status == "offline")
        camera.pixels = corner.frames[13]
        with walking(camera, proxy.address, folder=tmp_path) as session:
            walker, view = session.walker, session.walker.view()
            assert session.plan.tiles and (view.status, view.action, view.is_estimate) == ("offline", "right", True)
            assert view.radius_m is None and walker.destination.name == "HOTEL 15"
            walker.skip_turn()
            assert walker.view().action == "arrive"
            proxy.dropping = False
            place = until(lambda: walker.is_located and walker.located.fix.position)
            assert plan_error_m(place.lat_deg, place.lon_deg, corner.walked[13]) < 0.2


def test_time_outs_and_frames_follow_the_link():
    def settled(round_trip_s, bits_s):
        (pacer := Pacer()).pinged(round_trip_s)
        for _ in range(20):
            pacer.answered(pacer.budget_bytes, round_trip_s + 8 * pacer.budget_bytes / bits_s)
        return pacer

    quick, far, thin = settled(0.05, 1e7), settled(1.5, 1e7), settled(0.1, 64e3)
    assert quick.timeout_s(True) < 3 < far.timeout_s(True) and far.most_in_flight * far.interval_s > 1.5
    assert quick.budget_bytes == far.budget_bytes == 30_000 and 8 * thin.budget_bytes / thin.interval_s < 64e3


@pytest.mark.parametrize(
    ("state", "heading_deg", "place_m"), [(State.FIXED, 0, 0.6j), (State.FIXED, 30, 0), (State.COASTING, 0, 0)]
)
def test_a_step_a_turn_or_a_frame_with_no_fix_ends_a_stand(state, heading_deg, place_m):
    standing = Standing()
    swaying = [
        (Fix(State.FIXED, heading_deg=-3 * (step % 2) % 360, time_s=step / 2), 0.1 * (step % 2)) for step in range(6)
    ]
    assert [standing.interval_s(*each) for each in swaying] == [0, 0, 0, 0, 1, 1]
    assert standing.interval_s(Fix(state, heading_deg=heading_deg, time_s=3.5), place_m) == 0


def test_a_standing_walker_is_asked_for_fewer_frames_and_is_still_followed(corner):
    camera = HeldCamera(corner.frames[2])
    with serving(corner.map) as address, walking(camera, address) as session:
        walker = session.walker
        until(lambda: walker.latest and walker.latest.motion.interval_s == 1)
        camera.pixels = corner.frames[3]
        place = until(
            lambda: (seen := walker.latest).motion.interval_s == 0 and seen.fix.position.lat_deg and seen.fix.position
        )
    assert plan_error_m(place.lat_deg, place.lon_deg, corner.walked[3]) < 0.2


def test_on_a_slow_link_several_frames_are_in_flight_and_the_walk_is_followed(corner):
    with (
        serving(corner.map) as address,
        walking(HeldCamera(corner.frames[2]), Proxy(address, 1.0, 128e3).address) as session,
    ):
        until(lambda: session.walker.is_located)
        view = session.walker.view()
    assert view.age_s > 1 and view.radius_m > 1.3 and session.pacer.most_in_flight > 1


def test_a_late_answer_is_carried_by_the_handsets_steps_and_turns():
    walker, fix = (
        Walker(),
        geo_pb2.Fix(state=geo_pb2.STATE_FIXED, position={"lat_deg": 1}, heading_deg=90, radius_m=0.1),
    )
    walker.sense(geo_pb2.Hints(steps=10, relative_heading_deg=0))
    seen = Seen(fix, geo_pb2.Motion(east_m=5, stride_m=0.7, trusts_heading=True), time.monotonic() - 2, walker.trail)
    for steps, heading_deg in ((12, 0), (14, -90)):
        walker.sense(geo_pb2.Hints(steps=steps, relative_heading_deg=heading_deg))
    walker.hear(seen, None)
    view = walker.view()
    assert (view.point, view.heading_deg) == (pytest.approx(6.4 + 1.4j), 0) and view.age_s >= 2 and view.radius_m > 1


def test_a_walk_keeps_its_state_across_connections_and_reroutes_when_astray(corner):
    camera = HeldCamera(corner.frames[-1])
    with serving(corner.map) as address, walking(camera, address) as session:
        walker = session.walker
        until(lambda: walker.status == "fixed" and session.plan.tiles)
        session.go_to(session.find("bakery").result(30)[0])
        first = until(lambda: walker.way)
        until(lambda: walker.view().action == "back")
        camera.pixels = corner.frames[0]
        until(lambda: walker.way not in (None, first) and walker.guidance.action == "arrive")
        assert walker.guidance.distance_m == pytest.approx(5, abs=1)

        def state_after(pixels, time_s, walk_id):
            frame = reduce(Capture(Image.fromarray(pixels), time_s))
            stream = geo_pb2_grpc.GeoServiceStub(connect(address)).Track(
                iter([geo_pb2.TrackRequest(frame=frame, walk_id=walk_id)])
            )
            return next(stream).fix.state

        covered = np.zeros_like(corner.frames[0])
        assert state_after(corner.frames[0], 0, "a" * 16) == geo_pb2.STATE_FIXED
        assert state_after(covered, 0.5, "a" * 16) == geo_pb2.STATE_COASTING
        assert state_after(covered, 0.5, "b" * 16) == geo_pb2.STATE_LOST


def test_an_old_position_is_never_current():
    walker, fix = Walker(), geo_pb2.Fix(state=geo_pb2.STATE_FIXED, position={"lat_deg": 1})
    walker.online = True
    walker.hear(Seen(fix, geo_pb2.Motion(), time.monotonic() - CURRENT_S - 0.1, Trail()), None)
    assert (walker.status, walker.is_located) == ("waiting", False)


def test_a_recording_is_read_by_track_even_if_cut_short(corner, tmp_path):
    recorder = Recorder(tmp_path)
    for number, pixels in enumerate(corner.frames[:4]):
        recorder.add(reduce(Capture(Image.fromarray(pixels), 100 + 0.6 * number, 0.6, geo_pb2.Hints(steps=number))))
    recorder.path.write_bytes(recorder.path.read_bytes()[:-50])
    assert [(frame.hints.steps, frame.focal_diagonals) for frame in Walk([recorder.path]).frames(999)] == [
        (0, 0.6),
        (1, 0.6),
        (2, 0.6),
    ]
    alleyfix("track", corner.map, recorder.path, "--out", tmp_path / "fixes.csv")
    rows = read_rows(tmp_path / "fixes.csv")
    assert [row["time_s"] for row in rows] == ["0.0", "0.6", "1.2"]
    assert max(plan_error_m(row["lat"], row["lon"], eye) for row, eye in zip(rows, corner.walked, strict=False)) < 0.2
    recorder.path.write_bytes(b"AFXWALK\n\x02\0\0\0")
    with pytest.raises(InputError, match="format 2; upgrade"):
        Walk([recorder.path])


def test_the_sharpest_recent_frame_is_sent_and_a_slow_link_gets_less():
    pixels = Scene.alley().photo((0, 2, 1.5), (30, 0, 0), (720, 960), 700.0)
    sharp, blurred = (Capture(Image.fromarray(each), 0, seen_s=0) for each in (pixels, cv2.blur(pixels, (9, 9))))
    picker = Picker()
    for capture in (blurred, sharp, blurred):
        picker.offer(capture)
    assert picker.take() is sharp and picker.take() is None
    picker.offer(sharp)
    picker.offer(later := replace(blurred, seen_s=1))
    assert picker.take() is later
    assert len(reduce(sharp).image) <= 30_000 and len(reduce(sharp, 12_000).image) <= 12_000
