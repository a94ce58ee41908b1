"""Clocks, tracks, tags and typing that would put a map in the wrong place. A walker goes east at 1.2 m/s."""

import struct
from datetime import UTC, datetime, timedelta

import av
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from alleyfix.earth.crs import System
from alleyfix.earth.geodesy import LatLon
from alleyfix.errors import InputError
from alleyfix.files import InputFile
from alleyfix.formats.control_points import parse_control_points
from alleyfix.maps.store import MapFolder
from alleyfix.media.sources import list_files
from alleyfix.progress import Reporter
from alleyfix_ingest.capture.gopro import gps_samples
from alleyfix_ingest.capture.telemetry import camm_samples
from alleyfix_ingest.georeference import hemisphere
from alleyfix_ingest.indexing.alleys import AlleyOptions, alley_edges
from alleyfix_ingest.job import BuildJob
from alleyfix_ingest.pipeline import placed
from scenes import ORIGIN, paint

START = datetime(2026, 3, 1, 2, tzinfo=UTC)
PICTURE = paint(0)[:48, :64]


def where(time_s):
    return ORIGIN.geodetic(np.array([1.2 * time_s, 0, 0]))[:2].tolist()


def gpx(folder, first_s, last_s, odd=None, head=""):
    """`odd` replaces the attributes of the points at some seconds."""
    points = "".join(
        f"<trkpt {(odd or {}).get(at) or 'lat={!r} lon={!r}'.format(*map(str, where(at)))}>"
        f"<time>{START + timedelta(seconds=at):%Y-%m-%dT%H:%M:%SZ}</time></trkpt>"
        for at in range(first_s, last_s + 1)
    )
    (folder / "walk.gpx").write_text(f"<gpx>{head}<trk><trkseg>{points}</trkseg></trk></gpx>")
    return InputFile.at(folder / "walk.gpx")


def video(path, length_s, stamp_s=0, rate=1):
    with av.open(str(path), "w") as file:
        file.metadata["creation_time"] = (START + timedelta(seconds=stamp_s)).isoformat()
        stream = file.add_stream("libx264", rate, {"preset": "ultrafast"})
        stream.width, stream.height = 64, 48
        for _ in range(length_s * rate):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(PICTURE), "rgb24")))
        file.mux(stream.encode())
    return path


def photo(path, clock_s=None, fix_s=None, stamp_s=None, place=None, heading=None):
    exif = Image.Exif()
    if clock_s is not None:
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"{START + timedelta(seconds=clock_s):%Y:%m:%d %H:%M:%S}"
    if place := place or (fix_s is not None and where(fix_s)):
        lat, lon = ((int(each), 0, 3600 * (each % 1)) for each in place)
        tags = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: lat, GPS.GPSLongitudeRef: "E", GPS.GPSLongitude: lon}
        if stamp_s is not None:
            tags |= {GPS.GPSDateStamp: "2026:03:01", GPS.GPSTimeStamp: (2, *divmod(stamp_s, 60))}
        exif.get_ifd(IFD.GPSInfo).update(tags | ({} if heading is None else {GPS.GPSImgDirection: heading}))
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(PICTURE).save(path, exif=exif)
    return path


class Notes(Reporter, list):
    def note(self, text):
        self.append(text)


def build(folder, *sources, notes=None, **options):
    """The frames, with the second at which the walker was where each is placed."""
    job = BuildJob(list_files(sources), features="sift", **options)
    with placed(job, MapFolder(folder / "map"), Notes() if notes is None else notes) as (work, result):
        east_m, north_m, _ = ORIGIN.local(result.origin.geodetic(result.frames["position_m"])).T
        assert abs(north_m).max() < 0.5
        return result.frames, east_m / 1.2, alley_edges(work.survey, result, options=AlleyOptions())


@pytest.mark.parametrize("name", ["260301_020000.mp4", "VID_20260301_100000.mp4"])
def test_a_video_that_is_stamped_with_its_end_goes_by_its_name(tmp_path, name):
    frames, times_s, _ = build(tmp_path, video(tmp_path / name, 40, stamp_s=41), gpx=gpx(tmp_path, -30, 120))
    assert times_s == pytest.approx(frames["time_s"], abs=1.1)


def test_an_end_stamp_with_no_name_to_go_by_is_refused_with_both_readings(tmp_path):
    clip, track = video(tmp_path / "R0010001.mp4", 40, stamp_s=40), gpx(tmp_path, -5, 50)
    with pytest.raises(InputError, match=r"its start or its end.*--gpx-offset 40"):
        build(tmp_path, clip, gpx=track)
    frames, times_s, _ = build(tmp_path, clip, gpx=track, gpx_offset_s=40)
    assert times_s == pytest.approx(frames["time_s"], abs=0.01)


def test_the_offset_that_is_advised_is_a_whole_time_zone(tmp_path):
    with pytest.raises(InputError, match=r"--gpx-offset 28800$"):
        build(tmp_path, video(tmp_path / "a.mp4", 20, stamp_s=8 * 3600), gpx=gpx(tmp_path, -1200, 900))


def test_chapters_with_one_stamp_follow_each_other(tmp_path):
    chapters = [video(tmp_path / f"GX0{number}0001.mp4", 20) for number in (1, 2)]
    _, times_s, _ = build(tmp_path, *chapters, gpx=gpx(tmp_path, -5, 50))
    assert times_s == pytest.approx(np.arange(40), abs=0.01)


def test_a_time_lapse_is_refused_until_its_speed_is_given(tmp_path):
    clip, track = video(tmp_path / "a.mp4", 4, rate=10), gpx(tmp_path, 0, 60)
    with pytest.raises(InputError, match=r"time-lapse.*15 times.*--time-lapse"):
        build(tmp_path, clip, gpx=track)
    assert build(tmp_path, clip, gpx=track, time_lapse=15)[1] == pytest.approx(1.5 * np.arange(40), abs=0.01)
    assert build(tmp_path, clip, gpx=track, time_lapse=1)[1].max() < 4


@pytest.mark.parametrize("fault", ['lat="0" lon="0"', 'lat="" lon=""', 'lat="23.18" lon="113.35"', 'lat="95" lon="1"'])
def test_a_receivers_faults_are_passed_over(tmp_path, fault):
    head = '<wpt lat="23" lon="113"><fix>float</fix></wpt>'
    track = gpx(tmp_path, -3, 20, dict.fromkeys([-3, -2, -1, 7, 8], fault), head)
    frames, times_s, _ = build(tmp_path, video(tmp_path / "a.mp4", 20), gpx=track)
    assert len(frames) == 20 and times_s == pytest.approx(frames["time_s"], abs=0.01)


def test_a_local_clock_takes_its_zone_from_the_photos_gps_time(tmp_path):
    for at in range(0, 30, 5):
        photo(tmp_path / f"p/{at}.jpg", 3600 + at, at, at)
    assert build(tmp_path, tmp_path / "p", gpx=gpx(tmp_path, -60, 4000))[1] == pytest.approx(range(0, 30, 5), abs=0.01)


def test_a_track_that_disagrees_with_the_photos_own_gps_is_refused(tmp_path):
    for at in range(0, 30, 5):
        photo(tmp_path / f"p/{at}.jpg", 3600 + at, at)
    with pytest.raises(InputError, match=r"walk\.gpx is 43\d\d m from the GPS"):
        build(tmp_path, tmp_path / "p", gpx=gpx(tmp_path, -60, 4000))


@pytest.mark.parametrize("bare", [0, 6])
def test_one_photo_with_no_clock_is_named_and_the_rest_keep_their_times(tmp_path, bare):
    for at in range(10):
        photo(tmp_path / f"p/{at}.jpg", None if at == bare else 20 * at)
    _, times_s, _ = build(tmp_path, tmp_path / "p", gpx=gpx(tmp_path, -5, 200), notes=(notes := Notes()))
    assert times_s == pytest.approx([20 * at for at in range(10) if at != bare], abs=0.01)
    assert any(f"{bare}.jpg has no capture time" in note for note in notes)


def test_a_stale_fix_is_refused(tmp_path):
    for at in range(10):
        photo(tmp_path / f"p/{at}.jpg", 10 * at, min(10 * at, 20), min(10 * at, 20))
    with pytest.raises(InputError, match=r"2\.jpg \(and 7 more\): the GPS fix is stale"):
        build(tmp_path, tmp_path / "p")


@pytest.mark.parametrize("shift_deg", [9, 0.001])
def test_one_position_far_from_the_rest_is_refused_where_it_stands(tmp_path, shift_deg):
    places = [np.add(where(2 * at), (shift_deg * (at == 1), 0)).tolist() for at in range(6)]
    for at, place in enumerate(places):
        photo(tmp_path / f"p/{at}.jpg", place=place)
    with pytest.raises(InputError, match=r"1\.jpg: .* from the rest of the survey"):
        build(tmp_path, tmp_path / "p")
    (tmp_path / "poses.csv").write_text(
        "image,lat,lon\n" + "".join(f"{at}.jpg,{a},{b}\n" for at, (a, b) in enumerate(places))
    )
    with pytest.raises(InputError, match=r"poses\.csv, line 3: .* from the rest of the survey"):
        build(tmp_path, tmp_path / "p", poses=InputFile.at(tmp_path / "poses.csv"))


def test_a_yaw_column_is_read_and_a_heading_of_zero_on_every_photo_is_none(tmp_path):
    for at in range(3):
        photo(tmp_path / f"p/{at}.jpg", fix_s=5 * at, heading=0)
    assert np.isnan(build(tmp_path, tmp_path / "p")[0]["angles_deg"][:, 0]).all()
    rows = "".join("{}.jpg,{},{},{}\n".format(at, *where(5 * at), 40 + at) for at in range(3))
    (tmp_path / "poses.csv").write_text(f"image,lat,lon,yaw\n{rows}")
    frames = build(tmp_path, tmp_path / "p", poses=InputFile.at(tmp_path / "poses.csv"))[0]
    assert frames["angles_deg"][:, 0].tolist() == [40, 41, 42]


def test_photos_placed_by_gps_are_linked_only_as_they_were_walked(tmp_path):
    for at, fix_s in enumerate([0, 4, 8, 12, 8.2, 4.2]):
        photo(tmp_path / f"p/{at}.jpg", fix_s=fix_s)
    assert set(np.diff(build(tmp_path, tmp_path / "p")[2]).ravel()) == {1}


def test_telemetry_without_a_real_fix_is_passed_over():
    def record(key, body):
        return struct.pack(">4sBBH", key, 0, 1, len(body)) + body + bytes(-len(body) % 4)

    def payload(dilution):
        fields = [(b"GPSF", struct.pack(">I", 3)), (b"GPSP", struct.pack(">H", dilution))]
        fields += [(b"SCAL", struct.pack(">5i", 10, 10, 1, 1, 1)), (b"GPS5", struct.pack(">5i", 231, 1133, 7, 0, 0))]
        return record(b"DEVC", record(b"STRM", b"".join(record(*each) for each in fields)))

    assert gps_samples(payload(9999)) == [None] and gps_samples(payload(150))[0].geodetic == (23.1, 113.3, 7)
    assert camm_samples(struct.pack("<HHddd", 0, 5, 23.1, 113.3, 7))[0].geodetic == (23.1, 113.3, 7)
    fixed, lost = (camm_samples(struct.pack("<HHdiddf", 0, 6, 0, fix, 23.1, 113.3, 7) + bytes(24)) for fix in (3, 0))
    assert fixed[0].geodetic == (23.1, 113.3, 7) and lost == [None]


@pytest.mark.parametrize("name", ["WGS84 UTM 49Q", "WGS84 UTM49N", "UTM 49N", "WGS 84 / UTM zone 49N"])
def test_utm_as_surveyors_spell_it(name):
    assert tuple(vars(System(name).to_wgs84(739671, 2560004)).values()) == pytest.approx((23.13153, 113.3405), abs=1e-5)


def test_a_datum_with_no_published_shift_is_refused_and_cgcs2000_is_not():
    for name in ("EPSG:2435", "EPSG:2383"):
        with pytest.raises(InputError, match=r"\+towgs84"):
            System(name).to_wgs84(432450, 2559200)
    assert System("EPSG:4547").to_wgs84(432450, 2559200).lat == pytest.approx(23.13, abs=0.01)
    assert System("+proj=tmerc +lon_0=114 +x_0=500000 +ellps=krass +towgs84=15,-154,-82").to_wgs84(432450, 2559200)


def test_band_s_is_settled_by_the_surveys_gps_or_else_named():
    listed, notes = parse_control_points("WGS84 UTM 50S\n448000 4418000 40 1 1 a.jpg", "gcp.txt"), Notes()
    assert hemisphere.is_ambiguous(listed)
    assert hemisphere.settled(listed, LatLon(39.9, 116.4), notes).points[0].place.lat == pytest.approx(39.9, abs=0.1)
    assert hemisphere.settled(listed, LatLon(-50.4, 116.3), notes) == listed and not notes
    assert hemisphere.settled(listed, None, notes) == listed and "southern hemisphere" in notes[0]
