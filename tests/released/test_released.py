"""What users stored with 0.1.0, and the programs that they wrote for it.

0.1.0.zip was written by that release (commit 51ec2b7), and is never made again. It holds a format 1 map of the first
4 m of Scene.alley, with a listed place and a closure; a recording; and its own `export --poses` and `track` of them.
"""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pycolmap
import pytest

from alleyfix.client import Client
from alleyfix.files import sha256_of
from alleyfix.maps.store import MapFolder
from alleyfix.media.sources import Walk, WalkFrame
from running import ROOT, alleyfix, read_rows, serving
from scenes import Scene, plan_error_m
from surveys import film, route

WALKED = [(0.2, 0.5 + 0.6 * step, 1.6) for step in range(4)]


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(ROOT / "tests/released/0.1.0.zip", tmp_path)
    return tmp_path


def test_a_format_1_map_opens_whole_and_is_left_as_it_was(stored):
    folder, version = stored / "map", MapFolder(stored / "map").open()
    before = {path: sha256_of(path) for path in folder.rglob("*") if path.is_file()}
    assert version.manifest.format_version == 1 and [cloud.model.name for cloud in version.clouds] == ["sift"]
    assert "is whole" in alleyfix("doctor", folder).stdout
    said = alleyfix("export", folder, "--poses", stored / "poses.csv", "--colmap", stored / "colmap").stdout
    assert "format 1 kept no pixels" in said
    assert read_rows(stored / "poses.csv") == read_rows(stored / "exported.csv")
    assert pycolmap.Reconstruction(stored / "colmap").num_points3D() == len(version.array("points.npy"))
    with serving(folder) as address, Client(address) as client:
        (sign,), (listed,) = client.find("hotel"), client.find("消火栓 7")
        assert plan_error_m(sign.place.lat, sign.place.lon, (1.5, 2, 0)) < 0.3
        assert plan_error_m(listed.place.lat, listed.place.lon, (1, 3, 0)) < 0.01
    way = json.loads(alleyfix("route", folder, "--from", "23.13,113.35", "--to", "消火栓 7", "--json").stdout)
    assert way["properties"]["enters_closed"]
    assert {path: sha256_of(path) for path in before} == before


def test_a_format_1_recording_gives_the_answers_that_it_gave(stored):
    frames = list(Walk([stored / "walk.afwalk"]).frames(1024))
    assert [(each.time_s, each.hints.steps, each.hints.compass_deg) for each in frames] == [
        (step / 2, step, 50) for step in range(4)
    ]
    assert {each.stated_camera.focal_diagonals for each in frames} == {0.6}
    alleyfix("track", stored / "map", stored / "walk.afwalk", "--out", stored / "now.csv")
    for now, then, eye in zip(read_rows(stored / "now.csv"), read_rows(stored / "fixes.csv"), WALKED, strict=True):
        assert (list(now), now["time_s"], now["state"]) == (list(then), then["time_s"], "fixed")
        assert plan_error_m(now["lat"], now["lon"], eye) < 0.05


def test_an_update_turns_a_format_1_map_into_format_2_and_keeps_its_points(stored):
    scene, old = Scene.alley(sign=("HOTEL 15", 2)), MapFolder(stored / "map").open()
    walk = film(scene, stored / "more.mp4", route((0.3, 2), (0.3, 8), step_m=0.75))
    alleyfix("build", walk.path, "--update", "--out", stored / "map", env={"ALLEYFIX_FEATURES": ""})
    new = MapFolder(stored / "map").open()
    assert new.manifest.format_version == 2 and [cloud.model.name for cloud in new.clouds] == ["sift"]
    kept, former = new.clouds[0].observations(0), old.clouds[0].observations(0)
    assert np.array_equal(kept.positions_m, former.positions_m) and np.array_equal(kept.descriptors, former.descriptors)
    with serving(stored / "map") as address, Client(address) as client:
        for eye in ((0, 0.3, 1.6), (0, 7.5, 1.6)):
            fix = client.locate(WalkFrame(scene.photo(eye, (120, 0, 0))))
            assert plan_error_m(fix.position.lat, fix.position.lon, eye) < 0.2
        assert client.find("消火栓 7")


# As docs/serving.md had it in that release.
EXAMPLE = """from alleyfix.client import Client

with Client("127.0.0.1:50051") as client:
    fix = client.locate("photo.jpg")
    if fix.position:
        print(fix.position.lat, fix.position.lon, fix.radius_m, fix.heading_deg)
    for fix in client.track("walk.mp4"):
        print(fix.time_s, fix.state, fix.advice)
"""


def test_the_python_clients_example_runs_unchanged(site, server, tmp_path):
    assert re.findall(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text("utf-8"), re.DOTALL)[0] == EXAMPLE
    shutil.copy(site.photos[0], tmp_path / "photo.jpg")
    shutil.copy(site.walk, tmp_path / "walk.mp4")
    program = [sys.executable, "-c", EXAMPLE.replace("127.0.0.1:50051", server)]
    located, *tracked = subprocess.check_output(program, cwd=tmp_path, text=True).splitlines()
    lat, lon, radius_m, heading_deg = map(float, located.split())
    assert plan_error_m(lat, lon, site.walked[0]) < radius_m and heading_deg == pytest.approx(70, abs=1)
    assert tracked == [f"{step / 2} fixed None" for step in range(6)]
