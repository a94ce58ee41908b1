"""The pictures that get encoded: a flat photo whole, or the paper's eight level views of a panorama."""

import numpy as np

from alleyfix.arrays import Floats, Pixels
from alleyfix.geometry.panoramas import cut_view, focal_for
from alleyfix.geometry.rotations import rotation_from
from alleyfix.media.photos import shrink

YAWS_DEG = tuple(range(0, 360, 45))
FOV_DEG = 60.0
PITCH_DEG = 5.0


def pano_from_level(angles_deg: Floats, yaw_deg: float, pitch_deg: float = 0.0, roll_deg: float = 0.0) -> Floats:
    """The rotation to a view that looks `yaw_deg` to the right of the panorama's heading, whatever its tilt."""
    heading_deg = np.nan_to_num(angles_deg[0]) + yaw_deg
    return rotation_from(angles_deg).T @ rotation_from([heading_deg, pitch_deg, roll_deg])


def panorama_px_for(side_px: int) -> int:
    """The width at which a panorama is as fine as a view is halfway to its edge."""
    return 2 * round(1.1 * np.pi * focal_for(side_px, FOV_DEG))


def cut_views(panorama: Pixels, angles_deg: Floats, yaws_deg: Floats, side_px: int) -> list[Pixels]:
    focal_px = focal_for(side_px, FOV_DEG)
    reduced = shrink(panorama, panorama_px_for(side_px))
    return [
        cut_view(reduced, pano_from_level(angles_deg, yaw, PITCH_DEG), (side_px, side_px), focal_px) for yaw in yaws_deg
    ]
