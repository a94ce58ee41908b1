import numpy as np
import pytest

from alleyfix.earth.crs import answer_system
from alleyfix.earth.geodesy import LatLon, distance_m
from alleyfix.errors import InputError


@pytest.mark.parametrize(
    ("name", "expected"), [("GCJ-02", (116.4102445, 39.9164043)), ("BD-09", (116.4166272, 39.9226996))]
)
def test_the_chinese_systems_match_their_commonly_published_point(name, expected):
    assert answer_system(name).from_wgs84(LatLon(39.915, 116.404)) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("name", ["GCJ-02", "BD-09", "EPSG:4490"])
def test_round_trips_stay_within_a_centimetre(name):
    system = answer_system(name)
    for lat, lon in np.random.default_rng(0).uniform((20, 80), (50, 130), (100, 2)):
        assert distance_m(system.to_wgs84(*system.from_wgs84(LatLon(lat, lon))), LatLon(lat, lon)) < 0.01


def test_an_offset_system_is_refused_outside_china():
    with pytest.raises(InputError, match="outside China"):
        answer_system("GCJ-02").from_wgs84(LatLon(55.7, 13.2))
