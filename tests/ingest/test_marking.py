"""The marking page, in a real browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from alleyfix.files import InputFile
from alleyfix.formats.control_points import read_control_points
from alleyfix.media.video import frame_at, sample_video
from running import serving
from scenes import Scene, write_video

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


def test_the_page_shows_the_frames_that_a_build_samples(tmp_path):
    times_s = np.arange(0, 120, 4) / 30
    frames = [np.full((32, 32, 3), 8 * number, np.uint8) for number in range(30)]
    video = InputFile.at(write_video(tmp_path / "v.mp4", frames, times_s))
    for tick, (_, pixels) in enumerate(sample_video(video)):
        assert np.array_equal(frame_at(video, tick / 2), pixels)


def test_click_type_save_and_carry_on(tmp_path):
    video = write_video(tmp_path / "一巷 a.mp4", [Scene.alley().panorama((0, north, 2)) for north in range(5)])
    listed = tmp_path / "gcp_list.txt"
    with serving(video, "--gcp", listed, command="mark") as address, sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://{address}")

        def click(frame, column, row):
            page.get_by_role("slider").fill(str(frame))
            expect(page.locator("#picture:not(.loading)")).to_have_attribute("src", f"frames/{frame}")
            box = page.locator("#picture").bounding_box()
            page.mouse.click(
                box["x"] + (column + 0.5) * box["width"] / 1024, box["y"] + (row + 0.5) * box["height"] / 512
            )

        page.get_by_label("Coordinate system").fill("EPSG:4547")
        page.get_by_role("button", name="Add a point").click()
        page.get_by_label("Name").fill("<b>井</b>")
        click(1, 700, 250)
        page.get_by_label("Zoom in").click()
        click(4, 600, 240)
        page.get_by_label("x: easting").fill("2559082.768")
        page.get_by_label("y: northing").fill("433423.345")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("status")).to_contain_text("look swapped")
        assert not listed.exists()

        page.get_by_label("x: easting").fill("433423.345")
        page.get_by_label("y: northing").fill("2559082.768")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("status")).to_contain_text("Saved")
        (point,) = read_control_points(InputFile.at(listed)).points
        assert (point.name, point.place.lat) == ("<b>井</b>", pytest.approx(23.13))
        assert [(mark.file, mark.time_s) for mark in point.marks] == [("一巷 a.mp4", 0.5), ("一巷 a.mp4", 2)]
        assert np.array([mark.pixel for mark in point.marks]) == pytest.approx(
            np.array([(700, 250), (600, 240)]), abs=1.2
        )

        page.reload()
        page.get_by_role("button", name="一巷 a.mp4@2.0").click()
        expect(page.locator(".pin")).to_have_text("<b>井</b>")
        assert page.request.get(f"http://{address.partition('/')[0]}/frames/0").status == 404
