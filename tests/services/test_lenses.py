"""Pictures that are distorted, cropped, squeezed, zoomed or of a poster, and say nothing about it."""

from fractions import Fraction

import cv2
import numpy as np
import pytest

from alleyfix.client import Client
from alleyfix.geometry.camera import Camera
from alleyfix.media.sources import Walk, WalkFrame
from lenses import CHANGES, with_poster, zoomed
from scenes import Scene, plan_error_m, write_video

EYES = [(0.2, 0.5 + 0.5 * step, 1.5) for step in range(8)]


@pytest.fixture(scope="module")
def client(server):
    with Client(server) as connected:
        yield connected


@pytest.fixture(scope="module")
def pictures(site):
    """Along the alley. One flat wall alone cannot show a crop: a camera that stands elsewhere sees it the same."""
    return [site.scene.photo(eye, (9 + step, 3, 0)) for step, eye in enumerate(EYES)]


def assert_placed(fixes, eyes):
    errors_m = [plan_error_m(fix.position.lat, fix.position.lon, eye) for fix, eye in zip(fixes, eyes, strict=True)]
    assert np.median(errors_m) <= 0.08
    assert all(error_m < fix.radius_m < 5 for error_m, fix in zip(errors_m, fixes, strict=True))


@pytest.mark.parametrize("change", CHANGES)
def test_a_walk_and_its_photos_are_placed_within_their_radius(client, pictures, change):
    frames = [WalkFrame(CHANGES[change](pixels), step / 2) for step, pixels in enumerate(pictures)]
    assert_placed(list(client.track(frames)), EYES)
    assert_placed(list(map(client.locate, frames[1::3])), EYES[1::3])


@pytest.mark.parametrize("factor", [1.3, 2])
def test_a_zoom_in_mid_walk_is_noticed_at_once(client, pictures, factor):
    frames = [WalkFrame(zoomed(pixels, factor if 3 <= at < 6 else 1), at / 2) for at, pixels in enumerate(pictures)]
    assert_placed(list(client.track(frames)), EYES)


def test_a_poster_of_a_place_is_not_the_place(site, client, pictures):
    shown = site.scene.photo((0, 8, 1.5), (160, 0, 0))
    unmapped = with_poster(Scene.alley(seed=1).photo(EYES[0], (20, 0, 0)), shown)
    assert client.locate(WalkFrame(shown)).position and not client.locate(WalkFrame(unmapped)).position
    frames = [
        WalkFrame(with_poster(pixels, shown) if 2 <= at < 6 else pixels, at / 2) for at, pixels in enumerate(pictures)
    ]
    assert_placed(list(client.track(frames)), EYES)


def test_a_crop_that_keeps_its_lens_focal_length_is_placed(client, pictures):
    frames = [WalkFrame(pixels[:400, 130:].copy(), focal_diagonals=0.6) for pixels in pictures[::3]]
    assert_placed(list(map(client.locate, frames)), EYES[::3])


def test_a_videos_pixel_aspect_is_honoured(client, pictures, tmp_path):
    narrow = [cv2.resize(pixels, (320, 640), interpolation=cv2.INTER_AREA) for pixels in pictures]
    video = write_video(tmp_path / "anamorphic.mp4", narrow, pixel_aspect=Fraction(3, 2))
    height, width, _ = next(Walk([video]).frames(1024)).pixels.shape
    assert width / height == pytest.approx(3 / 4, abs=0.005)
    assert_placed(list(client.track(video)), EYES)


def test_the_radius_grows_with_what_is_unknown_of_the_lens(site, client):
    wall = site.scene.photo((-1, 4, 2), (88, 0, 0))
    unknown, stated = (client.locate(WalkFrame(wall, camera=each)) for each in (Camera(), Camera.pinhole(0.6)))
    assert plan_error_m(stated.position.lat, stated.position.lon, (-1, 4, 2)) < stated.radius_m
    assert unknown.position is None or unknown.radius_m > stated.radius_m
