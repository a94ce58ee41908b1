"""Surveys with a phone whose lens is not stated."""

from types import SimpleNamespace

import numpy as np
import pytest

from alleyfix.arrays import unit
from alleyfix.geometry.camera import Camera
from alleyfix.geometry.rotations import rotation_from
from alleyfix.maps.store import MapFolder
from alleyfix_ingest.georeference.control import Controls, triangulate_marks, vetted
from alleyfix_ingest.georeference.marks import MarkedRay
from alleyfix_ingest.sfm.lenses import _adjusted
from alleyfix_ingest.sfm.model import OBSERVATION, Model
from alleyfix_ingest.sfm.options import SfmOptions
from running import alleyfix, copy_map
from scenes import ORIGIN, Scene, write_video
from surveys import Walked, control_file, place, route, track_file

SIZE, FOCAL_PX = (640, 480), 420.0
TARGETS = np.array([(-1.5, 3, 1.2), (1.5, 5, 2.5), (1.5, 10, 1.0), (-1.5, 12, 2.2), (-1.5, 7.5, 1.5)])


def filmed(scene, path, eyes):
    """The phone looks ahead, and swings to each wall in turn."""
    angles = np.outer(np.sin(np.arange(len(eyes)) / 2.5), [25, 2, 0])
    frames = (scene.photo(*pose, SIZE, FOCAL_PX) for pose in zip(eyes, angles, strict=True))
    return Walked(write_video(path, frames), eyes, angles)


def marks(walk):
    for number, target in enumerate(TARGETS):
        rays = np.einsum("nji,nj->ni", rotation_from(walk.angles), target - walk.eyes)
        pixels = FOCAL_PX * rays[:, :2] / rays[:, 2:] + np.subtract(SIZE, 1) / 2
        lat, lon, height = ORIGIN.geodetic(target)
        for frame in np.flatnonzero((rays[:, 2] > 0) & ((pixels > 0) & (pixels < SIZE)).all(1))[::-2][:3]:
            column, row = pixels[frame]
            yield f"{lon:.9f} {lat:.9f} {height:.3f} {column:.1f} {row:.1f} {walk.path.name}@{frame / 2} p{number}"


@pytest.fixture(scope="module")
def phone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phone")
    return SimpleNamespace(
        folder=folder, walk=filmed(Scene.alley(), folder / "a.mp4", route((0, -1), (0, 10), step_m=0.5))
    )


def test_control_points_place_a_flat_video_and_its_lens_is_found(phone):
    result = place(
        phone.folder / "map", phone.walk, gcp=control_file(phone.folder / "gcp.txt", list(marks(phone.walk)))
    )
    assert len(result.frames) == len(phone.walk.eyes) and len(result.placement.model.points) > 500
    assert result.errors_m.max() < 0.2 and (result.errors_m < result.frames["radius_m"]).all()
    assert result.frames["focal_diagonals"] == pytest.approx(FOCAL_PX / np.hypot(*SIZE), rel=0.03)


def test_a_barrel_lens_is_found_without_lengthening_its_focal_length():
    rng, true, guess = np.random.default_rng(0), Camera(0.6, 0, 0, 1, 0.2, 0), Camera.pinhole(0.65)
    eyes, turns = route((0, 0), (0, 5), step_m=0.5), rotation_from(np.outer(np.sin(np.arange(11)), [25, 4, 0]))
    points = rng.uniform([-2, 2, 0], [2, 9, 4], (600, 3))
    pixels = np.array([true.project((points - eye) @ turn) for eye, turn in zip(eyes, turns, strict=True)])
    cameras, numbers = np.nonzero((abs(pixels) < [0.3, 0.4]).all(2))
    seen = np.zeros(len(cameras), OBSERVATION)
    seen["camera"], seen["point"], seen["ray"] = cameras, numbers, guess.rays(pixels[cameras, numbers])
    found = _adjusted(Model(np.arange(11), turns, eyes, points, seen).keeping(np.ones(len(seen), bool), 3), guess)
    assert found.focal_diagonals == pytest.approx(0.6, rel=0.004) and found.k1 + found.k2 == pytest.approx(
        0.2, abs=0.01
    )


def test_gps_of_a_stated_accuracy_gives_a_radius_to_match_despite_a_wild_fix(phone):
    fixes_m = phone.walk.eyes + np.random.default_rng(0).normal(0, 0.1, phone.walk.eyes.shape)
    fixes_m[9, 0] += 2.5
    track = track_file(phone.folder / "walk.gpx", fixes_m, step_s=0.5)
    result = place(phone.folder / "map", phone.walk, gpx=track, gps_accuracy_m=0.1)
    assert result.errors_m.max() < 0.2 and (result.errors_m < result.frames["radius_m"]).all()
    assert result.frames["radius_m"].max() < 1


def test_a_phone_walk_updates_a_map_of_panoramas_and_removes_none(site, tmp_path):
    walk = filmed(site.scene, tmp_path / "night.mp4", route((0.3, 0), (0.3, 5), step_m=0.5))
    old = copy_map(site.map, tmp_path / "map")
    alleyfix("build", walk.path, "--update", "--out", tmp_path / "map")
    new = MapFolder(tmp_path / "map").open()
    assert new.frames[: len(old.frames)].tobytes() == old.frames.tobytes()
    added_m = ORIGIN.local(new.origin.geodetic(new.frames["position_m"][len(old.frames) :]))
    assert added_m[:, :2] == pytest.approx(walk.eyes[:, :2], abs=0.2)


def test_marks_tie_two_videos_that_are_placed_apart_and_a_stray_does_not():
    eyes, point = np.array([(0, north, 2.0) for north in (0, 1, 2, 0.5, 1.5, 2.5)]), np.array([1.5, 3, 1])
    rays = unit(point - eyes) + np.outer(np.arange(6) == 5, [0, 0, 0.3])
    marked = [MarkedRay(0, shot, ray, f"line {shot}") for shot, ray in enumerate(unit(rays))]
    controls, options = Controls(["p"], point[None], 0.5, marked, np.empty((6, 3))), SfmOptions()
    parts = [
        Model(shots, np.tile(np.eye(3), (3, 1, 1)), eyes[shots] + 0.4 * (shots[0] > 0))
        for shots in np.arange(6).reshape(2, 3)
    ]
    tied = triangulate_marks(Model.union(parts), vetted(parts, controls, options=options), options=options)
    assert [mark.shot for mark in tied.stray_marks] == [5] and len(tied.model.observations) == 5
