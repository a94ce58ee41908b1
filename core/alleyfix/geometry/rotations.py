"""Heading, pitch and roll. A camera is x right, y down, z forward; the world is east, north, up."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Floats

WORLD_FROM_NORTH_FACING = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


def rotation_from(angles_deg: ArrayLike) -> Floats:
    """world_from_cam (..., 3, 3) from heading, pitch and roll (..., 3). An unknown (NaN) angle counts as 0."""
    turned = Rotation.from_euler("YXZ", np.nan_to_num(np.array(angles_deg, np.float64)), degrees=True)
    return cast(Floats, WORLD_FROM_NORTH_FACING @ turned.as_matrix())


def angles_of(world_from_cam: Floats) -> Floats:
    """Heading in [0, 360), pitch and roll, (..., 3) in degrees."""
    angles: Floats = Rotation.from_matrix(WORLD_FROM_NORTH_FACING.T @ world_from_cam).as_euler("YXZ", degrees=True)
    angles[..., 0] %= 360
    return angles
