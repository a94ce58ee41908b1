"""The verified method through a real server, on a painted alley."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base

from alleyfix.client import Client
from alleyfix.earth.crs import answer_system
from alleyfix.earth.geodesy import distance_m, turn_deg
from alleyfix.errors import InputError
from alleyfix.fixes import Advice, Hints, State
from alleyfix.localisation.query import Query
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.store import MapFolder
from alleyfix.media.photos import decode
from alleyfix.media.sources import WalkFrame
from alleyfix.signs import SIGNS, plain_text
from running import alleyfix, localiser_of, read_rows, refusal
from scenes import ORIGIN, Scene, plan_error_m, write_video

STORED_FROM_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@pytest.fixture(scope="module")
def client(server):
    with Client(server) as connected:
        yield connected


def assert_at(fix, eye, heading_deg):
    assert fix.state == State.FIXED
    assert plan_error_m(fix.position.lat, fix.position.lon, eye) < min(0.1, fix.radius_m)
    assert abs(turn_deg(fix.heading_deg, heading_deg)) < 1


def walk_of(pictures, **fields):
    return [WalkFrame(pixels, number / 2, **fields) for number, pixels in enumerate(pictures)]


@pytest.fixture(scope="module")
def stroll(site):
    eyes = [(0.2, 0.5 + 0.5 * step, 1.5) for step in range(10)]
    return eyes, [site.scene.photo(eye, (25, 0, 0)) for eye in eyes]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_gives_the_same_pose(site, client, tmp_path, orientation):
    picture, exif = Image.fromarray(site.frames[0]), Image.Exif()
    exif[Base.Orientation] = orientation
    stored = picture.transpose(STORED_FROM_UPRIGHT[orientation]) if orientation > 1 else picture
    stored.save(tmp_path / "a.jpg", exif=exif, quality=92)
    assert_at(client.locate(tmp_path / "a.jpg"), site.walked[0], site.facing[0, 0])


@pytest.mark.parametrize(("name", "mode"), [("a.heic", "RGB"), ("a.png", "RGBA"), ("a.jpg", "L"), ("a.jpg", "CMYK")])
def test_every_format_gives_the_same_pose(site, client, tmp_path, name, mode):
    Image.fromarray(decode(site.photos[0], "")).convert(mode).save(tmp_path / name, quality=90)
    assert_at(client.locate(tmp_path / name), site.walked[0], site.facing[0, 0])


def test_a_twelve_megapixel_photo_works(site, client, tmp_path):
    Image.fromarray(site.frames[0]).resize((3000, 4000)).save(tmp_path / "large.bmp")
    assert_at(client.locate(tmp_path / "large.bmp"), site.walked[0], site.facing[0, 0])


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotated_video_gives_the_same_pose(site, client, tmp_path, turns):
    video = write_video(tmp_path / "v.mp4", [np.rot90(site.frames[0], -turns)], rotation_deg=90 * turns)
    assert_at(next(client.track(video)), site.walked[0], site.facing[0, 0])


@pytest.mark.parametrize("focal_px", [300.0, 480.0, 850.0])
def test_the_focal_length_need_not_be_known(site, client, focal_px):
    eye = (-0.3, 2, 1.5)
    assert_at(client.locate(WalkFrame(site.scene.photo(eye, (30, 3, 2), focal_px=focal_px))), eye, 30)


def test_a_covered_lens_coasts_with_a_growing_radius_and_an_unmapped_alley_is_lost(client, stroll):
    eyes, good = stroll
    covered = [np.random.default_rng(seed).normal((40, 15, 12), 3, (640, 480, 3)).astype(np.uint8) for seed in range(6)]
    elsewhere = [Scene.alley(seed=1).photo(eye, (25, 0, 0)) for eye in eyes[:3]]
    fixes = list(client.track(walk_of(good + covered + elsewhere)))
    for fix, eye in zip(fixes, eyes, strict=False):
        assert_at(fix, eye, 25)
    assert [fix.state for fix in fixes[10:]] == [State.COASTING] * 4 + [State.LOST] * 5
    assert (np.diff([fix.radius_m for fix in fixes[9:14]]) > 0.3).all()
    assert {fix.advice for fix in fixes[10:16]} == {Advice.UNCOVER_LENS}
    assert fixes[-1].advice == Advice.LOOK_UP_THE_ALLEY
    assert all(fix.position is None and fix.heading_deg is None for fix in fixes[14:])


def test_a_clock_that_sticks_does_not_keep_a_covered_lens_coasting(client, stroll):
    frames = [WalkFrame(pixels) for pixels in stroll[1][:3] + [np.zeros((640, 480, 3), np.uint8)] * 6]
    assert [fix.state for fix in client.track(frames)] == [State.FIXED] * 3 + [State.COASTING] * 4 + [State.LOST] * 2


def test_a_walker_carried_elsewhere_never_gets_the_old_position(site, client, stroll):
    eyes, good = stroll
    unmapped, far = Scene.alley(seed=1).photo(eyes[0], (25, 0, 0)), (0, 8, 1.5)
    fixes = list(client.track(walk_of([*good[:3], site.scene.photo(far, (200, 0, 0)), unmapped])))
    assert_at(fixes[3], far, 200)
    assert fixes[4].position is None


def test_stops_u_turns_glances_and_dropped_frames_keep_the_fix(site, client):
    steps = [
        (0, 2, 20),
        (0.5, 2.6, 20),
        (1, 2.6, 20),
        (1.5, 2.6, 100),
        (2, 2.6, 200),
        (2.5, 2, 200),
        (7, 6.5, 330),
        (7, 6.5, 330),
    ]
    frames = [WalkFrame(site.scene.photo((0, north, 1.5), (heading, 0, 0)), time_s) for time_s, north, heading in steps]
    for fix, (_, north, heading) in zip(client.track(frames), steps, strict=True):
        assert_at(fix, (0, north, 1.5), heading)


def test_a_shaken_frame_gets_advice(client):
    streak = np.ones((1, 61)) / 61
    shaken = cv2.filter2D(Scene.alley(seed=1).photo((0, 2, 1.5), (60, 0, 0)), -1, streak)
    assert client.locate(WalkFrame(shaken)).advice == Advice.HOLD_STILL
    assert client.locate(WalkFrame(shaken // 7)).advice == Advice.MORE_LIGHT


def test_wrong_and_senseless_hints_change_nothing_that_the_camera_proves(client, stroll):
    eyes, good = stroll
    far_off = Hints(ORIGIN.place(np.array([400, -300, 0])), 3.0, compass_deg=205, steps=10**9)
    for hints in (far_off, replace(far_off, gps_accuracy_m=np.nan, compass_deg=np.inf)):
        for fix, eye in zip(client.track(walk_of(good[:2], hints=hints)), eyes, strict=False):
            assert_at(fix, eye, 25)


@pytest.mark.parametrize("crs", ["GCJ-02", "bd09", "EPSG:4547"])
def test_answers_in_other_systems_name_them(site, server, crs):
    with Client(server, crs=crs) as client:
        fix = client.locate(site.photos[0])
    assert fix.converted.crs == answer_system(crs).name
    assert distance_m(answer_system(crs).to_wgs84(fix.converted.x, fix.converted.y), fix.position) < 0.01
    assert abs(fix.converted.x - fix.position.lon) > 0.003


def test_the_commands_take_a_system(site, server, tmp_path):
    answer = json.loads(alleyfix("locate", server, site.photos[0], "--json", "--crs", "EPSG:4547").stdout)
    assert (answer["crs"], answer["x"]) == ("EPSG:4547", pytest.approx(433423.55, abs=0.1))
    alleyfix("track", server, site.walk, "--out", tmp_path / "fixes.csv", "--crs", "gcj02")
    assert {row["crs"] for row in read_rows(tmp_path / "fixes.csv")} == {"GCJ-02"}
    assert "area of use" in refusal("locate", server, site.photos[0], "--crs", "EPSG:27700")
    with Client(server, crs="+init=/etc/passwd:1") as client, pytest.raises(InputError, match="EPSG code"):
        client.locate(site.photos[0])


def test_the_map_keeps_its_signs_where_they_hang(site):
    version = MapFolder(site.map).open()
    (sign,) = [
        each
        for each in SIGNS.validate_json(version.path("signs.json").read_bytes())
        if "hotel" in plain_text(each.text)
    ]
    assert plain_text(sign.text) == "hotel15"
    assert plan_error_m(*version.origin.geodetic(sign.position_m)[:2], (1.5, 4, 0)) < 0.3


def test_a_rigs_phone_gets_its_offset_and_truth(site, tmp_path):
    times_s = np.arange(6) / 2 + 0.8
    eyes = np.column_stack([np.interp(times_s, np.arange(9) / 2, axis) for axis in site.eyes.T]) - [0, 0, 0.4]
    video = write_video(tmp_path / "phone.mp4", [site.scene.photo(eye, (20, 0, 0)) for eye in eyes])
    said = alleyfix("rig", site.map, video, "--out", tmp_path / "truth.csv").stdout
    assert float(said.split("starts ")[1].split()[0]) == pytest.approx(0.8, abs=0.02)
    rows = read_rows(tmp_path / "truth.csv")
    assert max(plan_error_m(row["lat"], row["lon"], eye) for row, eye in zip(rows, eyes, strict=True)) < 0.05
    assert {row["heading_deg"] for row in rows} == {""}  # The panoramas do not turn with the phone.
    backwards = write_video(tmp_path / "other.mp4", [site.scene.photo(eye, (20, 0, 0)) for eye in eyes[::-1]])
    assert "same pole" in refusal("rig", site.map, backwards, "--out", tmp_path / "no.csv")


def test_a_long_walk_off_the_map_encodes_few_frames_and_keeps_its_state_small(site):
    localiser, state, elsewhere = localiser_of(MapFolder(site.map).open()), WalkState(), Scene.alley(seed=5)
    for step in range(9):
        fix, state = localiser.step(state, Query(elsewhere.photo((0, step, 1.6), (20, 0, 0)), step / 4))
        assert fix.position is None and len(state.to_bytes()) < 8000
    assert localiser.retrieval.nearest.call_count == 2
