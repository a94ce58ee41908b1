import math

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD

from alleyfix.errors import InputError
from alleyfix.files import InputFile
from alleyfix.formats.poses import Pose, interpolate, read_poses
from alleyfix.media.sources import list_files
from alleyfix.progress import Reporter
from alleyfix_ingest.capture.gps import gps_fixes
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.georeference.given_poses import poses_from_rows
from alleyfix_ingest.stages import Stages
from scenes import Scene, save, write_video


def survey_of(folder, *paths):
    return Survey(list_files(paths), Stages(folder), Reporter())


def gps(lat, lon):
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "NS"[lat < 0],
        GPS.GPSLatitude: (abs(lat), 0.0, 0.0),
        GPS.GPSLongitudeRef: "EW"[lon < 0],
        GPS.GPSLongitude: (abs(lon), 0.0, 0.0),
    }
    return exif


def gpano(**tags):
    fields = " ".join(
        f'GPano:{name}="{value}"' for name, value in {"ProjectionType": "equirectangular", **tags}.items()
    )
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" {fields}/></rdf:RDF></x:xmpmeta>'
    ).encode()


def test_interpolation_turns_the_short_way_and_spans_no_long_gap():
    known = {0.0: Pose(1, 2, 0, 350), 1.0: Pose(2, 4, 2, 10), 60.0: Pose(9, 9)}
    found = interpolate(known, {"before": -1, "half": 0.5, "gap": 30, "at": 60.01, "after": 61})
    assert set(found) == {"half", "at"}
    assert (*found["half"].geodetic, found["half"].heading_deg % 360) == pytest.approx((1.5, 3, 1, 0))


def test_tags_give_a_panoramas_pose_and_no_heading_is_made_up(tmp_path):
    panorama = Scene.alley().panorama((0, 0, 2))
    tags = gpano(PoseHeadingDegrees=90, PosePitchDegrees=-24, PoseRollDegrees=9)
    tagged = save(tmp_path / "a.jpg", panorama, exif=gps(-27.5, -70.25), xmp=tags)
    bare = save(tmp_path / "b.jpg", panorama, exif=gps(1.0, 2.0))
    with survey_of(tmp_path, tagged, bare) as survey:
        poses = gps_fixes(survey, None, Reporter())
        assert all(shot.panoramic for shot in survey.shots)
    assert (poses[0].lat, poses[0].lon, *poses[0].angles_deg) == (-27.5, -70.25, 90, -24, 9)
    assert math.isnan(poses[1].heading_deg)


def test_a_partial_sphere_is_put_where_its_tags_say(tmp_path):
    whole = Scene.alley().panorama((0, 0, 2))
    area = {"Left": 200, "Top": 100, "ImageWidth": 600, "ImageHeight": 300}
    tags = gpano(FullPanoWidthPixels=1024, **{f"CroppedArea{name}Pixels": value for name, value in area.items()})
    with survey_of(tmp_path, save(tmp_path / "a.jpg", whole[100:400, 200:800], xmp=tags)) as survey:
        assert np.abs(survey.pixels(0).astype(float) - whole)[100:400, 200:800].mean() < 6


def test_a_camera_with_no_fix_gives_no_position(tmp_path):
    photo = save(tmp_path / "a.jpg", Scene.alley().photo((0, 0, 2), (0, 0, 0)), exif=gps(0.0, 0.0))
    with survey_of(tmp_path, photo) as survey:
        assert gps_fixes(survey, None, Reporter()) == {}


def test_rows_must_say_which_of_several_videos_they_mean(tmp_path):
    videos = [write_video(tmp_path / name, [Scene.alley().panorama((0, 0, 2))] * 2) for name in ("a.mp4", "b.mp4")]

    def place(text):
        (tmp_path / "poses.csv").write_text(text)
        with survey_of(tmp_path, *videos) as survey:
            return poses_from_rows(survey, read_poses(InputFile.at(tmp_path / "poses.csv")))

    found = place("video,time_s,lat,lon\nB.MP4,0.5,3,4\na.mp4,0,1,2\n")
    assert {shot: pose.lat for shot, pose in found.items()} == {0: 1, 3: 3}
    with pytest.raises(InputError, match=r"line 2.*video column"):
        place("time_s,lat,lon\n0,1,2\n")
    with pytest.raises(InputError, match=r"line 3.*another pose on line 2"):
        place("video,time_s,lat,lon\na.mp4,0,1,2\na.mp4,0,1,3\n")
