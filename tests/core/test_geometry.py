import numpy as np
import pytest

from alleyfix.earth.geodesy import LatLon, LocalFrame, distance_m
from alleyfix.geometry.panoramas import panorama_pixels, panorama_rays
from alleyfix.geometry.rotations import angles_of, rotation_from
from alleyfix.maps.views import YAWS_DEG, cut_views
from scenes import Scene


def test_a_map_may_cross_a_utm_zone_edge():
    places = np.array([[22.55, 113.9999, 0], [22.55, 114.0001, 0]])
    west, east = LocalFrame.around(places).local(places)
    assert np.linalg.norm(east - west) == pytest.approx(20.57, abs=0.01)
    assert distance_m(LatLon(22.55, 113.9999), LatLon(22.55, 114.0001)) == pytest.approx(20.57, abs=0.01)


def test_a_map_may_cross_the_date_line():
    places = np.array([[-16.8, 179.9999, np.nan], [-16.8, -179.9999, np.nan]])
    assert np.abs(LocalFrame.around(places).local(places)).max() < 11


def test_local_coordinates_round_trip():
    frame, points = LocalFrame(-27.4, 153.0, 30), np.random.default_rng(0).uniform(-900, 900, (20, 3))
    assert frame.local(frame.geodetic(points)) == pytest.approx(points, abs=1e-4)


def test_angles_follow_the_documented_signs():
    assert rotation_from([90, 0, 0])[:, 2] == pytest.approx([1, 0, 0], abs=1e-9)
    assert rotation_from([0, 30, 0])[2, 2] == pytest.approx(0.5)
    assert rotation_from([0, 0, 30])[2, 0] == pytest.approx(-0.5)
    assert angles_of(rotation_from([250, -24, 9])) == pytest.approx([250, -24, 9])


def test_a_panorama_faces_its_centre():
    assert panorama_pixels(np.array([0.0, 0, 1]), 1000) == pytest.approx([499.5, 249.5])
    pixels = np.random.default_rng(0).uniform(0, 499, (50, 2))
    assert panorama_pixels(panorama_rays(pixels, 1000), 1000) == pytest.approx(pixels)


def test_views_of_a_tilted_panorama_are_level_with_true_bearings():
    scene, eye, angles = Scene.alley(), (0, 3, 2), np.array([90.0, -24, 9])
    views = cut_views(scene.panorama(eye, angles, 2048), angles, np.array(YAWS_DEG), 322)
    for yaw, view in zip(YAWS_DEG, views, strict=True):
        expected = scene.photo(eye, (90 + yaw, 5, 0), (322, 322), 161 / np.tan(np.radians(30)))
        assert np.corrcoef(view.ravel(), expected.ravel())[0, 1] > 0.95
