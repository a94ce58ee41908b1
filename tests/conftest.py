import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from alleyfix.features.models import DEFAULT_FEATURES
from running import ROOT, build_once, serving
from scenes import Scene, save, write_poses, write_video
from surveys import route

# The tests never download the learned features' weights: where there is no copy, their maps have SIFT alone.
os.environ["ALLEYFIX_MODELS"] = os.environ.get("ALLEYFIX_MODELS") or str(ROOT.parent / "shared/models")
os.environ["ALLEYFIX_FEATURES"] = "" if Path(os.environ["ALLEYFIX_MODELS"], DEFAULT_FEATURES.file).exists() else "sift"


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A map of a short alley from a tilted 360° video with poses, and a phone's walk along it."""
    folder = tmp_path_factory.mktemp("site") / "石牌村 一巷"
    folder.mkdir()
    scene, rng = Scene.alley(sign=("HOTEL 15", 4)), np.random.default_rng(0)
    eyes = np.array([(0.1 * (-1) ** step, 1.0 * step, 2.0) for step in range(9)])
    angles = np.column_stack([rng.uniform(0, 360, 9), rng.uniform(-12, 12, (9, 2))])
    survey = write_video(
        folder / "survey.mp4", [scene.panorama(*pose, 2048) for pose in zip(eyes, angles, strict=True)]
    )
    poses = write_poses(folder / "survey.csv", np.arange(9) / 2, eyes, angles)
    build_once(tmp_path_factory, folder / "一巷", survey, "--poses", poses)

    walked = np.array([(0.2, 2.1 + 0.8 * step, 1.6) for step in range(6)])
    facing = np.array([(heading, 4, 0) for heading in (70, 80, 100, 280, 265, 290)])
    frames = [scene.photo(*pose) for pose in zip(walked, facing, strict=True)]
    return SimpleNamespace(
        scene=scene,
        map=folder / "一巷",
        survey=survey,
        poses=poses,
        eyes=eyes,
        angles=angles,
        walk=write_video(folder / "walk.mp4", frames),
        truth=write_poses(folder / "walk.csv", np.arange(6) / 2, walked, facing),
        photos=[save(folder / "photos" / f"{number}.jpg", frame) for number, frame in enumerate(frames)],
        frames=frames,
        walked=walked,
        facing=facing,
    )


@pytest.fixture(scope="session")
def server(site):
    with serving(site.map) as address:
        yield address


@pytest.fixture
def snapshots(tmp_path):
    """Three flat photos 6 m apart, and their poses."""
    eyes, angles = [(0, 6 * step, 1.6) for step in range(3)], [(90, 0, 0)] * 3
    names = [f"{step}.jpg" for step in range(3)]
    for name, eye, facing in zip(names, eyes, angles, strict=True):
        save(tmp_path / "photos" / name, Scene.alley().photo(eye, facing))
    poses = write_poses(tmp_path / "poses.csv", names, eyes, angles)
    return SimpleNamespace(folder=tmp_path / "photos", poses=poses, eyes=eyes)


@pytest.fixture(scope="session")
def corner(tmp_path_factory):
    """A map of an alley that runs north, then turns right to a hotel; and a walk there from its start."""
    folder = tmp_path_factory.mktemp("corner")
    scene = Scene.of_outlines([(-1.5, -4), (-1.5, 7.5), (10, 7.5), (10, 4.5), (1.5, 4.5), (1.5, -4)])
    scene.hang("HOTEL 15", 11.5 + 1.5 + 5)
    scene.hang("BAKERY", 4 + 5)
    eyes = route((0, 0), (0, 6), (6, 6), step_m=1.0)
    names = [save(folder / "survey" / f"{at}.jpg", scene.panorama(eye, width=1536)).name for at, eye in enumerate(eyes)]
    poses = write_poses(folder / "poses.csv", names, eyes, np.zeros((len(eyes), 3)))
    build_once(tmp_path_factory, folder / "corner", folder / "survey", "--poses", poses)
    walked = route((0, 0), (0, 6), (5.2, 6), step_m=0.6) - [0, 0, 0.4]
    headings = np.degrees(np.arctan2(*np.gradient(walked, axis=0).T[:2])) - 15
    frames = [scene.photo(eye, (heading, 0, 0)) for eye, heading in zip(walked, headings, strict=True)]
    return SimpleNamespace(map=folder / "corner", walked=walked, headings=headings, frames=frames)
