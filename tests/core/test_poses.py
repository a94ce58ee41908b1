import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alleyfix.errors import InputError
from alleyfix.files import InputFile
from alleyfix.fixes import Fix, State
from alleyfix.formats.fixes import write_fixes
from alleyfix.formats.names import NameIndex
from alleyfix.formats.poses import pose_from_name, read_poses
from running import read_rows


def read(folder, content):
    (folder / "poses.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_poses(InputFile.at(folder / "poses.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "time_s,lat,lon,height_m\n1.5,23.13,113.35,1234.5\n",
        "\ufefftime_s,lat,lon,height_m\r\n1.5,23.13,113.35,1234.5\r\n,,,\r\n",
        "Time (s);Latitude;Longitude;Height (m)\n1,5;23,13;113,35;1.234,5\n",
        "sep=;\ntime_s;LAT;LON;height_m\n1,5;23,13;113,35;1234,5",
        'time_s,lat,lon,height_m\n"1,5","23,13","113,35","1234,5"\n',
        "石牌村 测量\n\n时间\t纬度\t经度\t高程\t备注\n\n１．５\t23.13°\t113.35°\t1,234.5\t好\n",
        "lon, lat, note, height_m, time_s\n113.35, 23.13, x, 1.2345E+3, 1.5\n",
    ],
)
def test_a_spreadsheets_file_reads_like_a_clean_one(tmp_path, text):
    (row,) = read(tmp_path, text)
    assert (row.time_s, *row.pose.geodetic) == (1.5, 23.13, 113.35, 1234.5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("time_s,x,y\n0,1,2\n", "columns lat and lon"),
        (b"time_s,lat,lon\n0,23\xb0,113\xff\n", "not UTF-8, UTF-16 or GBK"),
        ("time_s,lat,lon\n", "no rows"),
        ("time_s,lat,lon\n0,113.35,23.13\n", "line 2.*swapped"),
        ("time_s,lat,lon\n\n0,23.13,\n", "line 3.*missing"),
        ("time_s,lat,lon\n0,23,13,113,35\n", "line 2.*5 values"),
        ("time_s,lat,lon\nsoon,23.13,113.35\n", "line 2.*'soon'"),
        ("time_s;lat;lon\n1.234;23,13;113,35\n", "decimal or a thousands"),
        ("time_s,lat,latitude,lon\n0,1,2,3\n", "two columns"),
        ("lat,lon\n23.13,113.35\n", "time_s.*image"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


@settings(derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(st.floats(0, 1e4), st.floats(-90, 90), st.floats(-180, 180)), min_size=1, max_size=5),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    title=st.sampled_from(["", "\ufeff", "Survey, day 2; east\n"]),
)
def test_any_dialect_gives_the_same_numbers(tmp_path_factory, rows, dialect, newline, title):
    cells = [["time_s", "lat", "lon"], *([f"{value:.8f}".replace(".", dialect[1]) for value in row] for row in rows)]
    found = read(tmp_path_factory.getbasetemp(), title + newline.join(map(dialect[0].join, cells)))
    assert [(row.time_s, row.pose.lat, row.pose.lon) for row in found] == [pytest.approx(row, abs=1e-8) for row in rows]


@settings(derandomize=True, deadline=None, database=None)
@given(st.text('0123456789.,;-e"\n\t\0 nainf°', max_size=40))
def test_any_text_is_read_to_real_places_or_refused(tmp_path_factory, body):
    try:
        rows = read(tmp_path_factory.getbasetemp(), "time_s,lat,lon\n" + body)
    except InputError as error:
        assert "poses.csv" in str(error)
    else:
        assert all(abs(row.pose.lat) <= 90 and abs(row.pose.lon) <= 180 and math.isfinite(row.time_s) for row in rows)


def test_names_of_public_sets_give_positions():
    from_utm = pose_from_name("@0584825.96@4476945.61@17@T@@@000000@00@45@@@@@pitch1_yaw1@.jpg")
    assert (from_utm.lat, from_utm.lon, from_utm.heading_deg) == pytest.approx((40.4389, -79.9998, 45), abs=1e-3)
    assert pose_from_name("@500000@7000000@56@J@@@.jpg").lat < 0
    assert pose_from_name("@1@2@@@-27.5@153.1@.jpg").geodetic[:2] == (-27.5, 153.1)
    assert pose_from_name("me@home.jpg") is None
    with pytest.raises(InputError, match="UTM zone"):
        pose_from_name("@584825@4476945@.jpg")


def test_rows_find_files_whatever_the_case_and_folder():
    names = NameIndex(["a/IMG_1.JPG", "a/2.jpg", "b/2.jpg"])
    assert [names.find(name, "") for name in ("C:\\x\\img_1.jpg", "b/2.jpg", "3.jpg")] == [0, 2, None]
    with pytest.raises(InputError, match="write its folder"):
        names.find("2.jpg", "line 2")


def test_a_name_never_becomes_a_formula(tmp_path):
    write_fixes(tmp_path / "fixes.csv", [Fix(State.LOST, image="=1+1.jpg")])
    assert read_rows(tmp_path / "fixes.csv")[0]["image"] == "'=1+1.jpg"
    assert read(tmp_path, "image,lat,lon\n'=1+1.jpg,1,2\n")[0].image == "=1+1.jpg"
