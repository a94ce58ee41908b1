"""Alleys that are built alike and differ only in faint stains, seen by a camera that shakes."""

import shutil

import cv2
import numpy as np
import pytest

from alleyfix.errors import InputError
from alleyfix.features.deblur import smeared
from alleyfix.fixes import State
from alleyfix.geometry.camera import Camera
from alleyfix.geometry.pose import Pose
from alleyfix.geometry.rotations import rotation_from
from alleyfix.localisation.agreement import AgreementOptions, agreement_of
from alleyfix.localisation.proof import ProofOptions
from alleyfix.localisation.query import Query
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.store import MapFolder
from running import build_once, localiser_of
from scenes import ORIGIN, PX_PER_M, Scene, paint, plan_error_m, save, write_poses

EASTS_M, UNSURVEYED_M, STRIP_M = (0, 20), 40, 40


def stained_alleys():
    rng, (height, width) = np.random.default_rng(0), (len(paint(0)), STRIP_M * PX_PER_M)
    built = np.full((height, width, 3), 170.0)
    built[::12], built[:, ::24] = 150, 150  # The joints of tiles.
    for left in range(0, width, 130):
        built[200:300, left : left + 60] = paint(0)[200:300, left : left + 60]
    noise = sum(
        cv2.resize(rng.normal(size=(height // cell, 3 * width // cell)), (3 * width, height)) for cell in (4, 10, 30)
    )
    walls = [
        ((east + side, -4), (east + side, 16), number * STRIP_M + 20 * (side > 0))
        for number, east in enumerate((*EASTS_M, UNSURVEYED_M))
        for side in (-1.5, 1.5)
    ]
    scene = Scene(walls)
    scene.paint = (np.tile(built, (1, 3, 1)) * (1 + 0.04 * noise[..., None])).clip(0, 255).astype(np.uint8)
    return scene


SCENE = stained_alleys()


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stains")
    eyes = [(east, 0.7 * step, 2) for east in EASTS_M for step in range(7)]
    names = [
        save(folder / "survey" / f"{at:02}.jpg", SCENE.panorama(eye, width=1536)).name for at, eye in enumerate(eyes)
    ]
    poses = write_poses(folder / "poses.csv", names, eyes, np.zeros((len(eyes), 3)))
    build_once(tmp_path_factory, folder / "stains", folder / "survey", "--poses", poses)
    return MapFolder(folder / "stains").open()


def shaken(eye, heading_deg, streak_px=(9, 7)):
    pixels = smeared(SCENE.photo(eye, (heading_deg, 0, 0)).astype(np.float32), np.array(streak_px))
    return (0.5 * pixels + np.random.default_rng(0).normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def test_stains_are_marks_of_their_own_wall_and_tiles_and_windows_of_no_twin(version):
    centre_m = version.origin.local(ORIGIN.geodetic(np.array([0.2, 1.6, 1.6])))
    pose = Pose(rotation_from((50, 0, 0)), centre_m, Camera.pinhole(0.6).parameters)
    own, *twins = (
        agreement_of(Query(shaken((east + 0.2, 1.6, 1.6), 50)), version, 2, pose, AgreementOptions())
        for east in (*EASTS_M, UNSURVEYED_M)
    )
    marks = [len(each.pixels) - ProofOptions().twin_leak * each.common for each in (own, *twins)]
    assert marks[0] > 15 and max(marks[1:]) < ProofOptions().chance_marks
    assert max(twin.patches for twin in twins) < own.patches / 2
    assert np.median(abs(own.points_m[:, 0] - centre_m[0] - 1.3)) < 0.1


def walked(version, east_m, heading_deg=0):
    localiser, state = localiser_of(version), WalkState()
    for step, streak_px in enumerate([(9, 7), (-12, 5), (4, 12), (11, -6)] * 2):
        eye = (east_m, 0.4 + 0.4 * step, 1.6)
        fix, state = localiser.step(state, Query(shaken(eye, heading_deg + 12 * (-1) ** step, streak_px), step / 2))
        yield fix, eye


def test_a_walk_with_no_sharp_frame_is_fixed_in_the_right_twin(version):
    _, _, *later = walked(version, EASTS_M[1])
    assert [fix.state for fix, _ in later] == [State.FIXED] * 6
    assert all(plan_error_m(fix.position.lat, fix.position.lon, eye) < min(fix.radius_m, 0.3) for fix, eye in later)


@pytest.mark.parametrize("heading_deg", [0, 40, 75])
def test_a_walk_in_an_unsurveyed_twin_gets_no_position(version, heading_deg):
    assert [fix.position for fix, _ in walked(version, UNSURVEYED_M, heading_deg)] == [None] * 8


def test_a_damaged_picture_is_named_as_corrupt(version, tmp_path):
    copy = MapFolder(shutil.copytree(version.folder.parents[1], tmp_path / "map")).open()
    (imagery,) = copy.folder.glob("imagery/*")
    stored = bytearray(imagery.read_bytes())
    stored[5000] ^= 1
    imagery.write_bytes(stored)
    with pytest.raises(InputError, match="imagery is corrupt"):
        copy.view_pixels(0, 320)
