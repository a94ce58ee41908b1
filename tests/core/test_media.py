import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from alleyfix.errors import InputError
from alleyfix.files import InputFile
from alleyfix.media.photos import decode
from alleyfix.media.projection import Projection, projection_of
from alleyfix.media.sources import Walk, list_files
from alleyfix.media.tags import read_tags
from alleyfix.media.video import sample_video
from running import shared
from scenes import Scene, save, write_video


@pytest.fixture(scope="module")
def view():
    return Scene.alley().photo((0, 2, 1.6), (30, 0, 0), (240, 320), 240.0)


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).mean()


def test_a_video_is_sampled_by_timestamp_when_its_rate_changes(tmp_path):
    times_s = [*np.arange(0, 2, 1 / 30), *np.arange(2, 4, 1 / 10), *np.arange(4, 6, 1 / 30)]
    frames = [np.full((32, 32, 3), round(40 * time_s), np.uint8) for time_s in times_s]
    video = InputFile.at(write_video(tmp_path / "v.mp4", frames, times_s))
    sampled = list(sample_video(video))
    assert [time_s for time_s, _ in sampled] == pytest.approx(np.arange(12) / 2)
    assert [pixels.mean() / 40 for _, pixels in sampled] == pytest.approx(np.arange(12) / 2, abs=0.06)
    assert [time_s for time_s, _ in sample_video(video, [0.5, 0.71])][:4] == pytest.approx([0, 0.5, 0.7, 1])


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_display_rotation_is_applied_once(tmp_path, view, turns):
    video = write_video(tmp_path / "v.mp4", [np.rot90(view, -turns)], rotation_deg=90 * turns)
    assert difference(next(sample_video(InputFile.at(video)))[1], view) < 6


@pytest.mark.parametrize("options", [{}, {"movflags": "faststart"}])
def test_a_video_cut_short_is_named(tmp_path, view, options):
    video = write_video(tmp_path / "cut.mp4", [np.roll(view, 40 * step, 0) for step in range(20)], options=options)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cut\.mp4.*cut short"):
        list(sample_video(InputFile.at(video)))


def test_a_playlist_is_not_followed_to_other_files(tmp_path, view):
    write_video(tmp_path / "private.mp4", [view])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(InputError, match="corrupt"):
        list(sample_video(InputFile.at(tmp_path / "list.mp4")))


def test_sixteen_bit_grey_keeps_its_shades(tmp_path, view):
    Image.fromarray(view[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert difference(decode(tmp_path / "deep.png", "")[..., 0], view[..., 0]) == 0


def test_a_gigapixel_is_refused_from_its_header():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", 32000, 32000, 8, 2, 0, 0, 0)) + chunk(b"IDAT")
    )
    with pytest.raises(InputError, match="megapixels"):
        decode(header, "bomb.png")


def test_a_folder_gives_its_photos_in_name_order_without_litter(tmp_path, view):
    for name in ("10.jpg", "9.JPG"):
        save(tmp_path / name, view)
    for name in ("Thumbs.db", "._9.jpg", ".DS_Store", "notes.txt"):
        (tmp_path / name).write_text("litter")
    assert [(frame.image, frame.time_s) for frame in Walk([tmp_path]).frames(999)] == [("9.JPG", 0), ("10.jpg", 1)]
    (tmp_path / "11.jpg").touch()
    with pytest.raises(InputError, match=r"11\.jpg: the file is empty"):
        list_files([tmp_path])


def test_a_two_to_one_shape_proves_nothing():
    scene = Scene.alley()
    assert projection_of(scene.panorama((0, 3, 2), (40, 5, 5))) == Projection.EQUIRECTANGULAR
    for heading in (0, 45, 90):
        assert projection_of(scene.photo((0, 3, 2), (heading, 0, 0), (800, 400))) == Projection.FLAT
    circles = np.zeros((400, 800, 1), np.uint8)
    for x in (200, 600):
        cv2.circle(circles, (x, 200), 198, (1,), -1)
    assert projection_of(scene.photo((0, 3, 2), (90, 0, 0), (800, 400)) * circles) == Projection.DUAL_FISHEYE


def test_real_panoramas_and_flat_photos_are_told_apart():
    for path in [*shared("data/forest-360").glob("*.jpg"), *shared("data/formats/gpano").iterdir()]:
        assert projection_of(decode(path, "", 1024)) == Projection.EQUIRECTANGULAR, path
    for path in shared("data/lund").glob("*.jpg"):
        assert projection_of(decode(path, "")[128:640]) == Projection.FLAT, path
    for path in shared("data/gardens-point").glob("*/*.jpg"):  # At 16:9, and some with dark sides.
        assert projection_of(decode(path, "")) == Projection.FLAT, path


def test_real_photo_formats():
    formats = shared("data/formats")
    upright, *turned = (decode(path, "", 300) for path in sorted((formats / "exif-orientation").iterdir()))
    assert all(difference(upright, other) < 6 for other in turned)
    iphone = read_tags(InputFile.at(formats / "heic/IMG_5195.HEIC"))
    assert iphone.pose.geodetic == pytest.approx((39.051344, -94.288772, 260.5606), abs=1e-4)
    assert decode(formats / "heic/IMG_5195.HEIC", "").shape == (3313, 2566, 3)
    assert read_tags(InputFile.at(formats / "gpano/gopro_GSAG2002.JPG")).equirectangular
    assert np.isnan(read_tags(InputFile.at(formats / "gpano/gopro_GS__2098.JPG")).angles_deg).all()


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("phone-video/dolbyVision-hdr.MOV", (1280, 720)),
        ("phone-video/sample_portrait.mp4", (1080, 720)),
        ("gopro/max-heromode.mp4", (480, 848)),
    ],
)
def test_real_videos_come_out_upright(name, shape):
    assert {pixels.shape[:2] for _, pixels in sample_video(InputFile.at(shared("data/formats") / name))} == {shape}
