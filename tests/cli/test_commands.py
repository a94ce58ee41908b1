import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pycolmap
import pytest

from alleyfix.downloads import cache_folder
from alleyfix.formats.fixes import COLUMNS
from alleyfix.maps.store import MapFolder
from running import ROOT, alleyfix, closed_port, read_rows, refusal
from scenes import plan_error_m


def test_a_folder_and_a_server_give_the_same_answer(site, server):
    local, remote = (json.loads(alleyfix("locate", at, site.photos[1], "--json").stdout) for at in (site.map, server))
    assert local == remote
    assert set(COLUMNS) <= set(local)
    assert plan_error_m(local["lat"], local["lon"], site.walked[1]) < 0.1


def test_evaluate_agrees_with_the_scorer_and_compares_runs(site, server, tmp_path):
    rows = site.truth.read_text().splitlines()
    truth = tmp_path / "truth.csv"
    off_map = [f"{row},{3 * (number == 2)}" for number, row in enumerate(rows[1:])]
    truth.write_text("\n".join([rows[0] + ",off_map_m", *off_map, "99,23.13,113.35,0,0,0,0,0"]))
    alleyfix("track", server, site.walk, "--out", tmp_path / "fixes.csv")
    scorer = [sys.executable, ROOT / "benchmarks/village/score.py", truth, tmp_path / "fixes.csv"]
    expected = json.loads(subprocess.check_output(scorer))

    alleyfix("evaluate", server, site.walk, "--truth", truth, "--report", tmp_path / "a", "--label", "<img onerror=x>")
    report = json.loads((tmp_path / "a/report.json").read_text())
    assert {name: report[name] for name in expected} == pytest.approx(expected, abs=0.006)
    assert read_rows(tmp_path / "a/fixes.csv") == read_rows(tmp_path / "fixes.csv")

    second = "--report", tmp_path / "b", "--compare", tmp_path / "a", "--method", "retrieval"
    assert "AED" in alleyfix("evaluate", site.map, site.walk, "--truth", truth, *second).stdout
    page = (tmp_path / "b/report.html").read_text()
    assert "&lt;img onerror=x&gt;" in page and "<img onerror" not in page
    assert page.count("data:image/png") == 3 and page.count("data:image/jpeg") == 6 * 6
    assert page.count('src="') == page.count('src="data:')


def test_exports_hold_the_maps_poses(site, tmp_path):
    alleyfix(
        "export", site.map, "--poses", tmp_path / "p.csv", "--geojson", tmp_path / "p.json", "--colmap", tmp_path / "c"
    )
    rows = read_rows(tmp_path / "p.csv")
    assert max(plan_error_m(row["lat"], row["lon"], eye) for row, eye in zip(rows, site.eyes, strict=True)) < 0.002
    assert [float(row["pitch_deg"]) for row in rows] == pytest.approx(site.angles[:, 1], abs=0.01)
    lon, lat = json.loads((tmp_path / "p.json").read_text())["features"][3]["geometry"]["coordinates"]
    assert plan_error_m(lat, lon, site.eyes[3]) < 0.002
    model = pycolmap.Reconstruction(tmp_path / "c")
    centres = np.array([model.images[number + 1].projection_center() for number in range(9)])
    assert centres - centres[0] == pytest.approx(site.eyes - site.eyes[0], abs=0.002)
    model.update_point_3d_errors()
    errors_px = [point.error for point in model.points3D.values()]
    # Observations that were made up from the points would fit them exactly.
    assert len(errors_px) > 1000 and 0.02 < np.median(errors_px) < 0.5 and np.percentile(errors_px, 99) < 3
    assert min(point.track.length() for point in model.points3D.values()) >= 2


def test_a_build_without_the_defaults_weights_says_so_and_uses_sift(site, tmp_path):
    build = "build", site.survey, "--poses", site.poses, "--encoder", "dinov2-small", "--out", tmp_path / "map"
    (cache := tmp_path / "cache" / "onnx").mkdir(parents=True)
    for exported in (cache_folder() / "onnx").glob("dinov2-small-*/"):
        (cache / exported.name).symlink_to(exported)
    with closed_port() as address:
        offline = {"ALLEYFIX_CACHE": str(cache.parent), "ALLEYFIX_MODEL_MIRROR": f"http://{address}"}
        offline |= {"ALLEYFIX_MODELS": "", "ALLEYFIX_FEATURES": ""}
        assert "cannot download edgepoint2" in refusal(*build, "--features", "edgepoint2", status=1, env=offline)
        said = alleyfix(*build, env=offline)
    assert len([line for line in (said.stdout + said.stderr).splitlines() if "SIFT" in line]) == 1
    version = MapFolder(tmp_path / "map").open()
    assert [each.name for each in version.manifest.features] == ["sift"]
    assert "Using SIFT" in version.path("survey.html").read_text("utf-8")


def test_a_map_carries_its_network_and_each_stage_its_options(site):
    version = MapFolder(site.map).open()
    names = [each.name for each in version.manifest.features]
    assert names == (["sift"] if os.environ["ALLEYFIX_FEATURES"] else ["edgepoint2", "sift"])
    assert all(each.network in version.manifest.files for each in version.manifest.features[:-1])
    stored = json.loads(next((site.map / "work").glob("points-*/options.json")).read_text())
    assert stored["PointOptions"] == version.manifest.options["algorithms"]["sfm"]["points"]


def test_bad_files_get_one_line_and_leave_the_map_whole(site, snapshots, tmp_path):
    target = shutil.copytree(site.map, tmp_path / "map")
    before = MapFolder(target).current_version()
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "junk.mp4").write_bytes(b"junk" * 99)
    (tmp_path / "raw.insv").write_bytes(b"junk")
    (tmp_path / "cut.jpg").write_bytes(site.photos[0].read_bytes()[:9000])
    for source, cause in (
        ("gone.mp4", "gone.mp4: no such file"),
        ("empty.mp4", "empty.mp4: the file is empty"),
        ("junk.mp4", "junk.mp4: the video is corrupt"),
        ("raw.insv", "raw.insv: this is unstitched"),
        ("cut.jpg", "cut.jpg: the picture is corrupt or cut short"),
        ("photos", "0.jpg (and 2 more): no position"),
    ):
        assert cause in refusal("build", tmp_path / source, "--out", target)
    assert "junk.mp4: the video is corrupt" in refusal(
        "track", target, tmp_path / "junk.mp4", "--out", tmp_path / "f.csv"
    )
    assert "cut short" in refusal("locate", target, tmp_path / "cut.jpg")
    assert "no such map" in refusal("locate", tmp_path / "nowhere", site.photos[0])
    assert f"version {before} is whole" in alleyfix("doctor", target).stdout


def test_an_unreachable_peer_gets_one_line(site, snapshots, tmp_path):
    build = "build", snapshots.folder, "--poses", snapshots.poses, "--out", tmp_path / "map"
    with closed_port() as address:
        for command in (
            ("locate", address, site.photos[0]),
            ("track", address, site.walk, "--out", tmp_path / "f.csv"),
            (*build, "--server", address),
        ):
            assert f"cannot reach the server at {address}" in refusal(*command, status=1)
        assert "cannot reach Redis" in refusal(
            "serve", site.map, "--listen", "127.0.0.1:0", "--redis", f"redis://{address}", status=1
        )
        offline = {"ALLEYFIX_CACHE": str(tmp_path / "cache"), "ALLEYFIX_MODEL_MIRROR": f"http://{address}"}
        assert "cannot download salad" in refusal(*build, "--encoder", "salad", status=1, env=offline)
    assert not MapFolder(tmp_path / "map").is_published


def test_a_map_is_not_served_with_another_encoder(site):
    line = refusal("serve", site.map, "--listen", "127.0.0.1:0", "--encoder", "salad")
    assert "dinov2-small" in line and "salad" in line


def test_models_lists_sources_and_licences():
    listed = alleyfix("models").stdout
    assert all(
        word in listed for word in ("dinov2-small", "Apache-2.0", "salad", "GPL-3.0", "dino_salad.ckpt", "E64.pth")
    )
