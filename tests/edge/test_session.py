"""The app without its screen, against real services."""

import asyncio
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from alleyfix.errors import InputError
from alleyfix.media.sources import Walk
from alleyfix.rpc.channels import connect
from alleyfix.v1 import geo_pb2, geo_pb2_grpc
from alleyfix_edge.android_camera import from_nv21
from alleyfix_edge.frames import Capture, Picker, Reducer
from alleyfix_edge.link import Link
from alleyfix_edge.recorder import Recorder
from alleyfix_edge.walker import CURRENT_S, Walker
from edge_doubles import HeldCamera, Proxy, walking
from running import ROOT, alleyfix, free_address, read_rows, serving, until
from scenes import Scene, plan_error_m


def answers_until_fixed(session, monkeypatch):
    heard, hear = [], session.walker.hear
    monkeypatch.setattr(session.walker, "hear", lambda fix, at_s: (heard.append(fix.state), hear(fix, at_s)))
    return lambda: until(lambda: geo_pb2.STATE_FIXED in heard and heard.index(geo_pb2.STATE_FIXED) + 1)


def test_a_dead_link_and_a_restart_show_as_offline_and_the_walk_resumes(corner, monkeypatch):
    address, camera = free_address(), HeldCamera(corner.frames[0])
    proxy = Proxy(address)
    with walking(camera, proxy.address) as session:
        walker = session.walker
        with serving(corner.map, "--listen", address):
            until(lambda: walker.status == "fixed")
            session.go_to(session.find("hotel").result(30)[0])
            until(lambda: walker.step)
            proxy.dropping = True
            until(lambda: walker.status == "offline")
            camera.pixels = corner.frames[4]
            for _ in range(20):
                time.sleep(1)
                assert walker.status == "offline" and walker.plan and walker.guide
            frames_needed, proxy.dropping = answers_until_fixed(session, monkeypatch), False
            assert frames_needed() <= 3
        until(lambda: walker.status == "offline")
        camera.pixels, frames_needed = corner.frames[8], answers_until_fixed(session, monkeypatch)
        with serving(corner.map, "--listen", address):
            assert frames_needed() <= 3
            place = until(lambda: walker.is_located and walker.located.fix.position)
            assert plan_error_m(place.lat_deg, place.lon_deg, corner.walked[8]) < 0.2
            assert walker.destination.name == "HOTEL 15"


def test_a_link_that_goes_silent_is_given_up_within_3_s(corner, monkeypatch):
    """By the waits that the session asks for, as a clock would also count how busy this machine is."""
    waits_s, call, sleep = [], Link.call, asyncio.sleep

    async def noted_call(link, name, request, reply_type, timeout_s):
        if name == "ListSites":
            waits_s.append((asyncio.current_task(), timeout_s))
        return await call(link, name, request, reply_type, timeout_s)

    async def noted_sleep(delay_s):
        waits_s.append((asyncio.current_task(), delay_s))
        await sleep(delay_s)

    monkeypatch.setattr(Link, "call", noted_call)
    monkeypatch.setattr(asyncio, "sleep", noted_sleep)
    with serving(corner.map) as address, walking([], (proxy := Proxy(address)).address) as session:
        pulse = until(lambda: session.walker.online and next((task for task, wait_s in waits_s if wait_s > 1), None))
        until(lambda: sum(task is pulse for task, _ in waits_s) > 2)
        proxy.dropping = True  # No frame is under way, so only the pulse can notice.
        until(lambda: not session.walker.online)
    assert isinstance(pulse.exception(), TimeoutError)
    assert sum([wait_s for task, wait_s in waits_s if task is pulse][-2:]) < 3


def test_a_walk_keeps_its_state_across_connections_and_reroutes_when_astray(corner):
    camera = HeldCamera(corner.frames[-1])
    with serving(corner.map) as address, walking(camera, address) as session:
        walker = session.walker
        until(lambda: walker.status == "fixed")
        session.go_to(session.find("bakery").result(30)[0])
        first = until(lambda: walker.guide)
        until(lambda: walker.step and walker.step.action == "back")
        camera.pixels = corner.frames[0]
        until(lambda: walker.guide not in (None, first) and walker.step and walker.step.action == "ahead")
        assert walker.step.distance_m == pytest.approx(5, abs=1)

        def state_after(pixels, time_s, walk_id):
            frame = Reducer().reduce(Capture(Image.fromarray(pixels), time_s))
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
    walker.hear(fix, time.monotonic() - CURRENT_S - 0.1)
    assert (walker.status, walker.is_located) == ("waiting", False)


def test_a_recording_is_read_by_track_even_if_cut_short(corner, tmp_path):
    recorder = Recorder(tmp_path)
    for number, pixels in enumerate(corner.frames[:4]):
        recorder.add(
            Reducer().reduce(Capture(Image.fromarray(pixels), 100 + 0.6 * number, 0.6, geo_pb2.Hints(steps=number)))
        )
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
    picker, reducer = Picker(), Reducer()
    for capture in (blurred, sharp, blurred):
        picker.offer(capture)
    assert picker.take() is sharp and picker.take() is None
    picker.offer(sharp)
    picker.offer(later := replace(blurred, seen_s=1))
    assert picker.take() is later
    sizes = []
    for round_trip_s in (0.2, 2.5, 0.2):
        for _ in range(12):
            reducer.adapt(round_trip_s)
        sizes.append((len(reducer.reduce(sharp).image), reducer.interval_s))
    assert sizes[0][0] <= 30_000 and sizes[1][0] < 0.4 * sizes[0][0] and sizes[1][1] > 1.5
    assert sizes[2] == pytest.approx(sizes[0], abs=0.01)


def test_androids_preview_comes_out_upright_and_in_colour():
    upright = np.zeros((64, 48, 3), np.uint8)
    upright[:32], upright[32:] = (200, 30, 30), (30, 30, 200)
    luma, blue, red = np.moveaxis(np.asarray(Image.fromarray(np.rot90(upright)).convert("YCbCr")), -1, 0)
    data = luma.tobytes() + np.stack([red[::2, ::2], blue[::2, ::2]], -1).tobytes()
    assert np.abs(np.asarray(from_nv21(data, (64, 48), 90)).astype(int) - upright).mean() < 3


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_the_android_source_stands_alone_and_imports_no_server_library(tmp_path):
    subprocess.run(["make", "-s", "apk-source", f"APK={tmp_path}"], cwd=ROOT, check=True)
    modules = "sys, alleyfix_edge.session, alleyfix_edge.android_camera, alleyfix_edge.launch, alleyfix.v1 as stubs"
    script = f"import {modules}; print(stubs.__file__, *sys.modules)"
    origin, *loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "app", text=True).split()
    assert origin.startswith(str(tmp_path))
    assert not {"torch", "cv2", "grpc", "numpy", "alleyfix_services", "alleyfix_ingest"} & set(loaded)
