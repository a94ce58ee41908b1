"""Small painted alleys with exact geometry, drawn without OpenGL."""

from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
from PIL import Image

from alleyfix.earth.geodesy import LocalFrame
from alleyfix.geometry.panoramas import cut_view, panorama_pixels, panorama_rays
from alleyfix.geometry.rotations import rotation_from

ORIGIN = LocalFrame(23.13, 113.35, 10.0)
PX_PER_M, WALL_M, PAINT_M = 80, 5, 200


@cache
def paint(seed):
    """One long strip, from which each wall takes a stretch."""
    rng = np.random.default_rng(seed)
    size = PAINT_M * PX_PER_M, WALL_M * PX_PER_M
    strip = cv2.resize(rng.integers(60, 200, (3, PAINT_M // 2, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)
    for radius_px, count in ((60, 400), (22, 2500), (8, 12000)):
        for _ in range(count):
            corners = rng.uniform((0, 0), size) + rng.uniform(-radius_px, radius_px, (4, 2))
            cv2.fillPoly(strip, [corners.astype(np.int32)], rng.integers(0, 256, 3).tolist())
    return cv2.GaussianBlur(strip, (0, 0), 0.8)


class Scene:
    """Walls are ((east, north), (east, north), where on the strip the wall's paint starts), in metres."""

    def __init__(self, walls, seed=0):
        self.starts, self.ends, self.offsets = (np.array(column, float) for column in zip(*walls, strict=True))
        self.paint = paint(seed)

    @classmethod
    def of_outlines(cls, *outlines, seed=0):
        walls, offset = [], 0.0
        for outline in outlines:
            for start, end in zip(outline, [*outline[1:], outline[0]], strict=True):
                walls.append((start, end, offset))
                offset += np.hypot(*np.subtract(end, start))
        return cls(walls, seed)

    @classmethod
    def alley(cls, length_m=20, seed=0, sign=None):
        """It runs north from the origin. A sign is its text, and how far north it hangs on the east wall."""
        scene = cls.of_outlines([(-1.5, -4), (1.5, -4), (1.5, length_m + 4), (-1.5, length_m + 4)], seed=seed)
        if sign:
            scene.hang(sign[0], 7 + sign[1], mirrored=True)
        return scene

    def hang(self, text, on_strip_m, mirrored=False):
        """Paint runs along a wall from its start, which is right to left if the outline is anticlockwise."""
        board = cv2.putText(
            np.full((36, 120, 3), 250, np.uint8), text, (8, 26), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0), 2
        )
        middle, self.paint = round(on_strip_m * PX_PER_M), self.paint.copy()
        self.paint[200:236, middle - 60 : middle + 60] = board[:, ::-1] if mirrored else board

    def hits(self, eye, directions):
        """The distance to the first wall along each direction in plan, and the place on the strip."""
        along, to_start = self.ends - self.starts, self.starts - np.asarray(eye)[:2]

        def cross(a, b):
            return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]

        skew = cross(directions[:, None], along) + 1e-12
        reach, share = cross(to_start, along) / skew, cross(to_start, directions[:, None]) / skew
        reach = np.where((reach > 0) & (share >= 0) & (share <= 1), reach, 1e4)
        wall, ray = reach.argmin(1), np.arange(len(directions))
        return reach[ray, wall], self.offsets[wall] + share[ray, wall] * np.linalg.norm(along, axis=1)[wall]

    def panorama(self, eye, angles_deg=(0, 0, 0), width=1024):
        level = self._level(eye, 2 * width, angles_deg[0])
        level = cv2.resize(level, (width, width // 2), interpolation=cv2.INTER_AREA)
        if not any(angles_deg[1:]):
            return level
        rays = panorama_rays(np.stack(np.meshgrid(np.arange(width), np.arange(width // 2)), -1), width)
        level_from_cam = rotation_from((angles_deg[0], 0, 0)).T @ rotation_from(angles_deg)
        lookup = panorama_pixels(rays @ level_from_cam.T, width).astype(np.float32)
        return cv2.remap(level, lookup, None, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)

    def photo(self, eye, angles_deg, size=(480, 640), focal_px=480.0):
        return cut_view(
            self._level(eye, 3072, 0), rotation_from((0, 0, 0)).T @ rotation_from(angles_deg), size, focal_px
        )

    def _level(self, eye, width, heading_deg):
        around = (np.arange(width) + 0.5) * 2 * np.pi / width - np.pi + np.radians(heading_deg)
        slope = np.tan(np.pi / 2 - (np.arange(width // 2) + 0.5) * 2 * np.pi / width).astype(np.float32)
        reach, along = self.hits(eye, np.column_stack([np.sin(around), np.cos(around)]))
        height = np.float32(eye[2]) + slope[:, None] * reach.astype(np.float32)
        columns = np.broadcast_to((along * PX_PER_M).astype(np.float32), height.shape).copy()
        pixels = cv2.remap(self.paint, columns, (WALL_M - height.clip(0, WALL_M)) * PX_PER_M, cv2.INTER_LINEAR)
        pixels[height > WALL_M] = 235
        pixels[height < 0] = 105
        return pixels


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **{"quality": 92, **options})
    return path


def write_video(path, frames, times_s=None, rotation_deg=0, options=None, pixel_aspect=1):
    frames = list(frames)
    with av.open(str(path), "w", options=options or {}) as video:
        stream = video.add_stream("libx264", 30, {"crf": "17", "preset": "ultrafast"})
        stream.height, stream.width = frames[0].shape[:2]
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        if rotation_deg:
            stream.set_display_rotation(rotation_deg)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts = round(30 * (number / 2 if times_s is None else times_s[number]))
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def write_poses(path, keys, eyes, angles_deg):
    """`keys` are photo names, or seconds."""
    lines = [f"{'image' if isinstance(keys[0], str) else 'time_s'},lat,lon,height_m,heading_deg,pitch_deg,roll_deg"]
    for key, eye, angles in zip(keys, eyes, angles_deg, strict=True):
        lines.append(",".join([str(key), *(f"{value:.9f}" for value in (*ORIGIN.geodetic(eye), *angles))]))
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def plan_error_m(lat, lon, eye):
    return float(np.linalg.norm((ORIGIN.local([float(lat), float(lon), np.nan]) - eye)[:2]))
