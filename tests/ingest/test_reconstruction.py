"""From video to poses, on painted scenes whose geometry is exact."""

from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from alleyfix.earth.geodesy import turn_deg
from alleyfix.errors import InputError
from alleyfix.files import InputFile
from alleyfix.formats.poses import read_poses
from alleyfix.geometry.panoramas import panorama_pixels
from alleyfix_ingest.report.page import summary, survey_report
from alleyfix_ingest.report.verdict import Verdict
from running import shared
from scenes import ORIGIN, Scene, paint, write_poses
from surveys import Stagelog, Walked, control_file, control_rows, film, place, route, track_file

TARGETS = [(-1.5, 1, 1.2), (1.5, 3, 2.5), (1.5, 8, 1.0), (-1.5, 10, 2.2), (-1.5, 5.5, 1.5)]
JACKET = np.s_[270:, 150:290]


@pytest.fixture(scope="module")
def alley(tmp_path_factory):
    """One alley, with the surveyor in every frame and a stop of a minute in the middle."""
    folder, eyes = tmp_path_factory.mktemp("alley"), route((0, 0), (0, 11))
    swaying = eyes[8] + np.random.default_rng(0).normal(0, 0.004, (120, 3))

    def with_surveyor(number, pixels):
        pixels[JACKET] = paint(5)[:242, :140]
        return pixels

    walk = film(Scene.alley(), folder / "survey.mp4", np.vstack([eyes[:9], swaying, eyes[9:]]), with_surveyor)

    def placing(rows):
        return place(folder / "map", walk, gcp=control_file(folder / "gcp.txt", rows))

    moving = Walked(walk.path, walk.eyes.copy(), walk.angles)
    moving.eyes[9:129] = 1000  # So that no mark falls in the stop.
    rows = control_rows(moving, TARGETS)
    return SimpleNamespace(folder=folder, walk=walk, moving=moving, rows=rows, placing=placing, result=placing(rows))


def test_a_walk_is_placed_with_true_bearings_and_no_pile_where_it_stopped(alley):
    result = alley.result
    assert (len(result.frames), result.findings.still_frames) == (16, 120)
    assert result.errors_m.max() < 0.04
    assert (result.errors_m < result.frames["radius_m"]).all() and result.frames["radius_m"].max() < 0.3
    assert abs(turn_deg(result.frames["angles_deg"], alley.walk.angles[result.placement.shots])).max() < 0.5
    assert all(check.used and check.plan_error_m < 0.08 for check in result.findings.controls)
    assert {(row, row + 1) for row in range(15)} <= set(map(tuple, result.edges.tolist()))


def test_the_surveyor_has_no_features_and_is_blurred_out_of_the_views(alley):
    work, on_jacket = alley.result.work, np.zeros((512, 1024), bool)
    on_jacket[JACKET] = True
    for shot in (0, 7, 135):
        columns, rows = panorama_pixels(work.features.rays(work.features.ids(shot)), 1024).astype(int).T
        assert len(rows) > 1000 and not on_jacket[rows, columns].any()
        sharp = np.tile(paint(5)[:256, :256], (2, 4, 1))
        smeared = work.masks.smeared(shot, sharp).astype(float)
        assert (
            np.abs(np.diff(smeared[JACKET], axis=1)).mean()
            < 0.1 * np.abs(np.diff(sharp[JACKET].astype(float), axis=1)).mean()
        )
        assert work.masks.carried(shot)[:90].mean() < 0.1


@pytest.mark.parametrize("shift", [(10, 0, 0), (0, -10, 0), (0, 0, 10), (0, 9000, 0)])
@pytest.mark.parametrize("count", [4, 5])
def test_a_mistyped_point_is_named_and_does_not_bend_the_map(alley, shift, count):
    result = alley.placing(control_rows(alley.moving, TARGETS[:count], {3: shift}))
    assert result.errors_m.max() < 0.06
    assert [check.name for check in result.findings.controls if not check.used] == ["gcp3"]
    assert any("gcp3" in line and "mistyped" in line for line in summary(result.placement))
    assert str(Verdict.of(result.frames, True, result.findings)).startswith(
        "Control points that disagree with the walk: 1."
    )
    assert not result.stages & {"Finding features", "Matching neighbours", "Reconstructing"}


def test_unusable_control_points_are_named(alley):
    in_line = [(-1.5, north, 1.5) for north in (1, 5, 10)]
    mirrored = {number: (-2 * east, 0, 0) for number, (east, _, _) in enumerate(TARGETS, 1)}
    for rows, cause in (
        (alley.rows[:6], "three control points.*gcp1 and gcp2"),
        (control_rows(alley.moving, in_line), "gcp1, gcp2, gcp3 lie on one line"),
        (control_rows(alley.moving, TARGETS[:3], {2: (10, 0, 0)}), "gcp1, gcp2, gcp3 do not fit"),
        (control_rows(alley.moving, TARGETS, mirrored), "swapped"),
        ([*alley.rows, alley.rows[0].replace("survey", "other")], r"line 17: other\.mp4 is not among"),
        ([*alley.rows, alley.rows[0].replace("@", "@99")], "line 17.*no frame at"),
    ):
        with pytest.raises(InputError, match=cause):
            alley.placing(rows)


@pytest.mark.parametrize("unmeasured", [3, 15])
def test_a_point_with_no_height_holds_the_plan_position(alley, unmeasured):
    rows = [row.split() for row in alley.rows[:9]]
    for row in rows[:unmeasured]:
        row[2], row[5] = "NaN", row[5].upper()
    assert alley.placing(map(" ".join, rows)).errors_m.max() < 0.08


def test_a_stray_mark_is_reported_and_a_mark_in_the_stop_is_used(alley):
    rows = [row.split() for row in alley.rows]
    rows[0][4] = str(float(rows[0][4]) + 40)
    stopped = Walked(alley.walk.path, alley.moving.eyes.copy(), alley.walk.angles)
    stopped.eyes[8], stopped.eyes[60] = 1000, alley.walk.eyes[60]
    in_stop = control_rows(stopped, TARGETS[4:], first=5)
    assert "@30.0" in in_stop[0]
    result = alley.placing([*map(" ".join, rows[:12]), *in_stop[:2]])
    assert len(result.findings.warnings) == 1 and "line 2: this mark of gcp1" in result.findings.warnings[0]
    assert all(check.used for check in result.findings.controls)
    assert len(result.frames) == 16 and result.errors_m.max() < 0.05


def test_the_report_keeps_names_as_text(alley):
    result = alley.placing(row.replace("gcp1", "<b>x") for row in alley.rows)
    page = survey_report(result.placement, result.edges, "<i>")
    assert "&lt;b&gt;" in page and "<b>x" not in page and "<i>" not in page
    assert "16 of 16 moving frames" in page


def test_gps_alone_places_the_walk_with_a_radius_to_match(alley):
    drift = np.random.default_rng(1).normal(0, 0.1, (68, 3)).cumsum(0)
    track = track_file(alley.folder / "walk.gpx", alley.walk.eyes[::2] + drift + [4, -3, 0])
    result = place(alley.folder / "map", alley.walk, gpx=track)
    assert len(result.frames) == 16 and len(result.placement.model.points) > 1000
    assert result.errors_m.max() < 8 and (result.errors_m < result.frames["radius_m"]).all()
    assert result.frames["radius_m"].min() > 7


def test_good_gps_corrects_rough_control_points_and_another_walks_gps_is_left_out(alley):
    rough = control_file(
        alley.folder / "gcp.txt", control_rows(alley.moving, TARGETS, dict.fromkeys(range(1, 6), (0.4, 0, 0)))
    )

    def placed_with(shift_m):
        track = track_file(alley.folder / "walk.gpx", alley.walk.eyes[::2] + np.array([shift_m, 0, 0]))
        return place(alley.folder / "map", alley.walk, gcp=rough, gcp_accuracy_m=1, gpx=track, gps_accuracy_m=0.05)

    helped, alone = placed_with(0), placed_with(45)
    assert helped.errors_m.max() < 0.1 and (helped.errors_m < helped.frames["radius_m"]).all()
    assert (
        alone.errors_m == pytest.approx(0.4, abs=0.05)
        and (helped.frames["radius_m"] < 0.7 * alone.frames["radius_m"]).all()
    )
    assert not helped.findings.warnings and "GPS was not used" in alone.findings.warnings[0]


def test_given_poses_give_points_on_the_walls_only_if_they_are_right(alley):
    times_s, walk = np.arange(136) / 2, alley.walk

    def points(angles):
        poses = InputFile.at(write_poses(alley.folder / "poses.csv", times_s, walk.eyes, angles))
        return place(alley.folder / "map", walk, poses=poses).placement

    exact = points(walk.angles)
    east_m = ORIGIN.local(exact.origin.geodetic(exact.model.points))[:, 0]
    assert len(exact.frames) == 16 and len(east_m) > 1000
    assert np.median(abs(abs(east_m) - 1.5)) < 0.02
    assert points(walk.angles + np.random.default_rng(0).normal(0, 5, (136, 3))).model is None


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Two alleys 8 m apart with the same paint on both walls, in a ring. Two videos cover it, and overlap."""
    folder = tmp_path_factory.mktemp("twins")
    walls = [
        ((east, 1.5), (east, 8.5), paint_m) for left in (-1.5, 6.5) for east, paint_m in ((left, 0), (left + 3, 10))
    ]
    walls += [((1.5, 1.5), (6.5, 1.5), 20), ((1.5, 8.5), (6.5, 8.5), 30)]
    walls += [((-1.5, -1.5), (9.5, -1.5), 40), ((-1.5, 11.5), (9.5, 11.5), 60)]
    stubs = [(east, north) for east in (-1.5, 9.5) for north in (-1.5, 8.5)]
    walls += [((east, north), (east, north + 3), 80 + 5 * number) for number, (east, north) in enumerate(stubs)]
    scene = Scene(walls)
    first = film(scene, folder / "a.mp4", route((3, 0), (0, 0), (0, 10), (6, 10), step_m=0.8))
    second = film(
        scene, folder / "b.mp4", route((2, 10.3), (8, 10.3), (8, -0.3), (1, -0.3), step_m=0.8), heading_deg=200
    )
    rows = control_rows(first, [(-1.5, 0.5, 1.2), (1.5, 6, 2.4), (3, 11.5, 1.5)])
    return SimpleNamespace(
        scene=scene, result=place(folder / "map", first, second, gcp=control_file(folder / "g.txt", rows))
    )


def test_two_videos_join_into_one_map_and_twin_alleys_stay_apart(twins):
    result = twins.result
    assert len(result.frames) == result.findings.frames
    assert result.errors_m.max() < 0.12
    assert result.findings.loop_pairs >= 4


def test_the_alley_graph_closes_the_ring_and_crosses_no_wall(twins):
    result = twins.result
    for start, end in result.positions[result.edges][..., :2]:
        assert twins.scene.hits(start, (end - start)[None])[0][0] > 1
    captures = result.frames["capture"][result.edges]
    crossings = result.positions[result.edges[captures[:, 0] != captures[:, 1], 0], 1]
    assert crossings.min() < 2 and crossings.max() > 8


@pytest.fixture(scope="module")
def blackout(tmp_path_factory):
    """Ten dark frames in mid-walk, and control points before them only."""
    folder = tmp_path_factory.mktemp("blackout")
    walk = film(
        Scene.alley(), folder / "v.mp4", route((0, 0), (0, 17)), lambda number, pixels: pixels * (not 9 <= number < 19)
    )
    gcp = control_file(folder / "g.txt", control_rows(walk, [(-1.5, 1, 1.2), (1.5, 2, 2.5), (-1.5, 3.6, 1.6)]))
    return SimpleNamespace(walk=walk, gcp=gcp, result=place(folder / "map", walk, gcp=gcp))


def test_a_part_with_no_anchor_is_listed_and_not_published(blackout):
    assert [(each.first, each.frames, each.published, each.remark) for each in blackout.result.findings.stretches] == [
        ("v.mp4@0.0", 9, True, ""),
        ("v.mp4@4.5", 10, False, "too dark or blank"),
        ("v.mp4@9.5", 6, False, "too few control points to anchor it"),
    ]
    assert len(blackout.result.frames) == 9 and blackout.result.errors_m.max() < 0.05


def test_a_build_stopped_in_every_stage_resumes_to_the_same_poses(blackout, tmp_path):
    class Interrupter(Stagelog):
        def step(self, stage, done, total):
            if stage not in self.stages and (done or not total):
                self.stages.add(stage)
                raise KeyboardInterrupt

    interrupter, result = Interrupter(), None
    while result is None:
        with suppress(KeyboardInterrupt):
            result = place(tmp_path, blackout.walk, gcp=blackout.gcp, reporter=interrupter)
    assert len(interrupter.stages) >= 8
    assert result.positions == pytest.approx(blackout.result.positions, abs=0.005)


def test_the_real_forest_is_placed_within_ten_centimetres(tmp_path):
    truth = read_poses(InputFile.at(shared("data/forest-360.csv")))
    here = Walked(shared("data/forest-360"), ORIGIN.local([row.pose.geodetic for row in truth]), None)
    result = place(tmp_path, here, gcp=InputFile.at(shared("data/forest-360-gcp_list.txt")))
    assert len(result.frames) == 29
    assert np.linalg.norm(result.positions - here.eyes, axis=1).max() < 0.10
