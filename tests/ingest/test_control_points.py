import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alleyfix.errors import InputError
from alleyfix.files import InputFile
from alleyfix.formats.control_points import parse_control_points, read_control_points
from running import shared


def parse(text):
    return parse_control_points(text, "gcp.txt")


@pytest.mark.parametrize(
    "text",
    [
        "EPSG:4547\n433423.345 2559082.768 5 10 20 a.jpg",
        "epsg:4526\n38433423.345 2559082.768 5 10 20 a.jpg",
        "WGS84\n113.35 23.13 5 10 20 a.jpg",
        "+proj=tmerc +lon_0=114 +x_0=500000 +ellps=GRS80\n433423,345 2559082,768 5 10 20 a.jpg",
    ],
)
def test_x_is_the_easting_whatever_the_system_declares(text):
    (point,) = parse(text).points
    assert (point.place.lon, point.place.lat, point.height_m) == pytest.approx((113.35, 23.13, 5), abs=1e-7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("EPSG:4547\n2559082.768 433423.345 5 10 20 a.jpg", "line 2.*area of use.*swapped"),
        ("EPSG:4526\n2559082.768 38433423.345 5 10 20 a.jpg", "line 2.*area of use.*swapped"),
        ("EPSG:4326\n23.13 113.35 5 10 20 a.jpg", "line 2.*area of use.*swapped: the longitude comes first"),
        ("+proj=utm +zone=49 +datum=WGS84\n2560004 739671 5 10 20 a.jpg", "swapped"),
        ("EPSG:4326\n\n113.35 23.13 10 20 a.jpg", "line 3: too few"),
        ("EPSG:4326\n113.35 23.13 10 20 a.jpg gcp1", "line 2: 'a.jpg' stands where the row"),
        ("113.35 23.13 5 10 20 a.jpg", "line 1.*not a known coordinate system"),
        ("EPSG:4326\n1 2 3 4 5 a.jpg p\n1 2.1 3 4 5 b.jpg p", "line 3: p has other coordinates on line 2"),
        ("EPSG:4326\n1 2 3 4 5 v.mp4@soon", "time in seconds"),
        ("EPSG:4326\n# nothing", "no control points"),
    ],
)
def test_a_faulty_list_is_refused_with_its_line(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


@settings(derandomize=True, deadline=None, database=None)
@given(
    lon=st.floats(-180, 180),
    lat=st.floats(-90, 90),
    height=st.sampled_from(["12.5", "NaN", "nan"]),
    gap=st.sampled_from([" ", "\t", "  ", " \t", "\u3000"]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n", " \n# a remark\n"]),
    start=st.sampled_from(["", "\ufeff", "# Shipai\n"]),
    name=st.sampled_from(["walk.mp4", "WALK.MP4", "石牌村 一巷.mp4"]),
    extra=st.sampled_from(["", " 0.02 rtk", " # by the well"]),
)
def test_a_list_as_people_save_it_reads_like_a_clean_one(
    tmp_path_factory, lon, lat, height, gap, newline, start, name, extra
):
    rows = [
        gap.join([f"{lon:.8f}", f"{lat:.8f}", height, "10.5", "20", f"{name}@{time}", "well"]) + extra
        for time in (1.5, 2)
    ]
    path = tmp_path_factory.getbasetemp() / "gcp.txt"
    path.write_bytes((start + newline.join(["EPSG:4326", *rows, ""])).encode())
    (point,) = read_control_points(InputFile.at(path)).points
    assert (point.name, point.place.lon, point.place.lat) == (
        "well",
        pytest.approx(lon, abs=1e-8),
        pytest.approx(lat, abs=1e-8),
    )
    assert point.height_m == pytest.approx(float(height), nan_ok=True)
    assert [(mark.file, mark.time_s, mark.pixel) for mark in point.marks] == [
        (name, time, (10.5, 20)) for time in (1.5, 2)
    ]


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.lists(
            st.sampled_from(["1", "-2.5", "1e999", "nan", "a.jpg", "v.mp4@", "v.mp4@1", "x"]), min_size=1, max_size=8
        ),
        max_size=3,
    )
)
def test_no_row_is_dropped_in_silence(rows):
    try:
        listed = parse("\n".join(["EPSG:4326", *map(" ".join, rows)]))
    except InputError as error:
        assert "gcp.txt" in str(error)
    else:
        assert len(listed.marks) == len(rows)
        assert all(math.isfinite(sum(mark.pixel)) for mark in listed.marks)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("odm_copr", (34.4083, -119.8800, 0)),
        ("odm_test_extras", (44.7015, -85.6125, 171.663)),
        ("odm_test_michigan_feet_valid", (44.7015, -85.6125, 171.663)),
        ("odm_test_latlon_south", (-5.2327, 105.0351, 20)),
        ("opensfm_berlin_2016", (52.5191, 13.4007, 12.079)),
    ],
)
def test_real_lists(name, expected):
    point = read_control_points(InputFile.at(shared(f"data/formats/gcp/{name}.txt"))).points[0]
    assert (point.place.lat, point.place.lon, point.height_m) == pytest.approx(expected, abs=1e-3)
