"""View synthesis: what a camera would see from a pose, drawn from one of the survey's pictures and its 3D points."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from alleyfix.arrays import Floats
from alleyfix.geometry.camera import Camera, in_diagonals, in_pixels
from alleyfix.geometry.panoramas import panorama_pixels
from alleyfix.geometry.pose import Pose
from alleyfix.geometry.rotations import rotation_from
from alleyfix.maps.version import MapVersion

CELL_PX = 8  # Depth is worked out for cells this wide,
NEAREST_POINTS = 5  # as the median of so many points.
NEAREST_M = 0.3


@dataclass(frozen=True)
class Synthesis:
    grey: Floats  # (height, width)
    points_m: Floats  # (rows, columns, 3): what each cell shows.


def synthesised(version: MapVersion, frame: int, pose: Pose, size: tuple[int, int]) -> Synthesis | None:
    """A picture of (width, height). None if the surveyed frame has too few points ahead of the pose."""
    seen_m = np.vstack([cloud.observations(frame).positions_m for cloud in version.clouds])
    local = (seen_m - pose.centre_m) @ pose.world_from_cam
    if len(local := local[local[:, 2] > NEAREST_M]) < NEAREST_POINTS:
        return None
    columns, rows = (max(1, side // CELL_PX) for side in size)
    cells = np.stack(np.meshgrid(range(columns), range(rows)), -1).reshape(-1, 2)
    rays = pose.camera.rays(in_diagonals((cells + 0.5) * size / (columns, rows) - 0.5, size))
    rays /= rays[:, 2:]
    _, nearest = KDTree(local[:, :2] / local[:, 2:], balanced_tree=False).query(rays[:, :2], NEAREST_POINTS)
    nearness = cv2.GaussianBlur(np.median(1 / local[nearest, 2], axis=1).reshape(rows, columns), (0, 0), 1)[..., None]
    points_m = pose.centre_m + (rays @ pose.world_from_cam.T).reshape(rows, columns, 3) / nearness
    record = version.frames[frame]
    directions = (nearness * (points_m - record["position_m"]) @ rotation_from(record["angles_deg"])).astype(np.float32)
    focal_px = pose.camera.focal_diagonals * np.hypot(*size)
    side_px = 5 * focal_px if record["panoramic"] else focal_px / record["focal_diagonals"]
    picture = version.imagery(frame).grey(int(record["id"]), round(side_px))
    if record["panoramic"]:  # Directions are enlarged, and not pixels, which jump at the panorama's seam.
        lookup, border = panorama_pixels(cv2.resize(directions, size), picture.shape[1]), cv2.BORDER_WRAP
    else:
        flat = Camera.pinhole(float(record["focal_diagonals"])).project(directions.reshape(-1, 3))
        coarse = in_pixels(flat, (picture.shape[1], len(picture))).reshape(rows, columns, 2)
        lookup = np.asarray(cv2.resize(coarse, size))
        border = cv2.BORDER_CONSTANT
    lookup = lookup.astype(np.float32)
    grey = cv2.remap(picture, lookup[..., 0], lookup[..., 1], cv2.INTER_LINEAR, None, border)
    return Synthesis(grey.astype(np.float32), points_m)
