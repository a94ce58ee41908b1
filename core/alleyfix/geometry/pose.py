"""A camera's pose and focal length from pixels matched with 3D points."""

from dataclasses import dataclass

import numpy as np
import pycolmap
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Bools, Floats

MIN_INLIERS = 8
FOCAL_RANGE = (0.2, 3.0)  # In diagonals: from an ultra-wide lens to a 5× zoom.
INLIER_SIGMAS = 3.0


@dataclass(frozen=True)
class Focal:
    """A belief about the focal length over the picture's diagonal, as a normal distribution of its logarithm."""

    log_mean: float = float(np.log(0.65))  # A phone's main camera.
    log_sigma: float = 0.35  # Wide enough for its ultra-wide one, and for a cropped video.

    @property
    def is_settled(self) -> bool:
        return self.log_sigma < 0.06

    def loosened(self) -> "Focal":
        """After a frame with no fix: the user may have zoomed."""
        return Focal(self.log_mean, min(1.15 * self.log_sigma, Focal().log_sigma))


@dataclass(frozen=True)
class Matches:
    pixels: Floats  # (n, 2) from the picture's centre, in diagonals.
    sigmas: Floats  # In diagonals.
    points_m: Floats  # (n, 3)


@dataclass(frozen=True)
class Solution:
    world_from_cam: Floats
    centre_m: Floats
    log_focal: float
    covariance: Floats  # (7, 7) of a small turn in the camera's frame, the centre and the focal length's logarithm.
    inliers: Bools

    @property
    def focal(self) -> Focal:
        """What to expect of the next frame. Focusing moves it a little."""
        return Focal(self.log_focal, float(np.hypot(1.2 * np.sqrt(self.covariance[6, 6]), 0.004)))

    def project(self, points_m: Floats) -> tuple[Floats, Floats]:
        """Pixels (n, 2), and the points in the camera's frame. Points behind it land far outside the picture."""
        local = (points_m - self.centre_m) @ self.world_from_cam
        behind = local[:, 2] < 0.1
        local[behind] = 100, 100, 0.1
        return np.exp(self.log_focal) * local[:, :2] / local[:, 2:], local


def refine(start: Solution, matches: Matches, focal: Focal, slack: tuple[float, ...]) -> Solution:
    """Gauss-Newton steps under a robust loss whose scale shrinks through `slack`."""
    pose = start
    for scale in slack:
        pixels, local = pose.project(matches.points_m)
        residuals = (pixels - matches.pixels) / matches.sigmas[:, None]
        squared = (residuals**2).sum(1)
        inliers = squared < (scale * INLIER_SIGMAS) ** 2
        by_local = np.zeros((len(local), 2, 3))
        by_local[:, 0, 0] = by_local[:, 1, 1] = np.exp(pose.log_focal)
        by_local[:, :, 2] = -pixels
        by_local /= local[:, 2, None, None]
        by_turn, by_centre = np.cross(by_local, local[:, None]), -by_local @ pose.world_from_cam.T
        slopes = (np.concatenate([by_turn, by_centre, pixels[..., None]], 2) / matches.sigmas[:, None, None]).reshape(
            -1, 7
        )
        weighted = slopes * (inliers / (1 + squared / (2 * scale) ** 2)).repeat(2)[:, None]
        information, gradient = weighted.T @ slopes + 1e-3 * np.eye(7), weighted.T @ residuals.ravel()
        information[6, 6] += focal.log_sigma**-2
        gradient[6] += (pose.log_focal - focal.log_mean) / focal.log_sigma**2
        covariance = np.linalg.inv(information)
        step = -covariance @ gradient
        rotation = pose.world_from_cam @ Rotation.from_rotvec(step[:3]).as_matrix()
        pose = Solution(
            rotation, pose.centre_m + step[3:6], pose.log_focal + float(step[6].clip(-0.5, 0.5)), covariance, inliers
        )
    return pose


def solve(matches: Matches, focal: Focal) -> Solution | None:
    """A wrong focal length still fits a part of the picture, from which refinement finds the right one."""
    if len(matches.pixels) < MIN_INLIERS:
        return None
    camera = pycolmap.Camera(model="SIMPLE_PINHOLE", width=1, height=1, params=[np.exp(focal.log_mean), 0, 0])
    ransac = pycolmap.RANSACOptions(
        max_error=0.008 if focal.is_settled else 0.016,
        min_num_trials=30,
        max_num_trials=2500,
        confidence=0.99,
        dyn_num_trials_multiplier=1.5,
        min_inlier_ratio=0.05,
        random_seed=0,
    )
    options = pycolmap.AbsolutePoseEstimationOptions(ransac=ransac)
    found = pycolmap.estimate_absolute_pose(matches.pixels, matches.points_m, camera, options)
    if found is None or found["num_inliers"] < MIN_INLIERS - 1:
        return None
    world_from_cam = found["cam_from_world"].inverse().matrix()
    start = Solution(world_from_cam[:, :3], world_from_cam[:, 3], focal.log_mean, np.eye(7), found["inlier_mask"])
    pose = refine(start, matches, focal, (2, 1.5, 1, 1, 1) if focal.is_settled else (5, 4, 4, 3, 3, 2, 2, 1.5, 1, 1, 1))
    return (
        pose if pose.inliers.sum() >= MIN_INLIERS and FOCAL_RANGE[0] < np.exp(pose.log_focal) < FOCAL_RANGE[1] else None
    )
