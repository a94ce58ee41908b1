"""Placing a model by GPS alone. The walk's shape is far better than GPS, so GPS only moves, turns and scales it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Floats
from alleyfix.geometry.rotations import angles_of
from alleyfix_ingest.georeference.control import RADIUS_SIGMAS, levelling
from alleyfix_ingest.sfm.model import Model, Similarity
from alleyfix_ingest.sfm.options import SfmOptions


@dataclass(frozen=True)
class GpsFit:
    model: Model
    radii_m: Floats
    heading_sigma_deg: float


def fit_to_gps(
    model: Model,
    fixes_m: Floats,
    times_s: Floats,
    ups: Floats,
    is_video: bool,
    bearings_deg: Floats,
    *,
    options: SfmOptions,
) -> GpsFit | None:
    """`fixes_m` (cameras, 3) and tagged bearings are NaN where there are none. None if too few cameras have one."""
    known = np.isfinite(fixes_m[:, 0])
    level = levelling(model, ups)
    centres = model.centres @ level.T
    plan, target = centres[:, 0] + 1j * centres[:, 1], fixes_m[known, 0] + 1j * fixes_m[known, 1]
    if len(np.unique(target)) < options.gps.min_fixes:
        return None
    weights = np.ones(len(target))
    for _ in range(10):
        middle, target_middle = np.average(plan[known], weights=weights), np.average(target, weights=weights)
        spread = np.average(abs(plan[known] - middle) ** 2, weights=weights)
        turn = np.average((target - target_middle) * np.conj(plan[known] - middle), weights=weights) / spread
        misses = abs(turn * (plan[known] - middle) + target_middle - target)
        sigma_m = max(options.gps.min_sigma_m, float(np.median(misses)) / 1.18)
        weights = 1 / (1 + (misses / (3 * sigma_m)) ** 2)
    steps_s = np.abs(np.diff(times_s[known])).clip(0, options.gps.correlation_s)
    independent = 1 + steps_s.sum() / options.gps.correlation_s
    # The fit soaks up much of the error of a short walk, and so hides it.
    sigma_m *= np.sqrt(1 + 2 / independent)
    shift_sigma_m = sigma_m / np.sqrt(independent)
    turn_sigma = shift_sigma_m / np.sqrt(spread)
    scale = abs(turn)
    if is_video:  # On a short walk, a walker's pace says more about the scale than GPS does.
        by_pace = options.gps.walking_m_s / np.median(abs(np.diff(plan)) / np.abs(np.diff(times_s)).clip(0.01))
        scale = np.average([scale, by_pace], weights=[turn_sigma**-2, (options.gps.walking_spread * by_pace) ** -2])

    angle, angle_sigma = np.angle(turn), min(np.pi, turn_sigma / scale)
    # Cameras with no compass write a constant, so bearings count only if they turn as the cameras do.
    by_compass = np.exp(1j * np.radians(angles_of(level @ model.world_from_cam)[:, 0] - bearings_deg))
    if np.nan_to_num(bearings_deg).any() and abs(agreed := np.nanmean(by_compass)) > np.cos(
        options.gps.compass_sigma_rad
    ):
        angle = np.angle(np.exp(1j * angle) / angle_sigma**2 + agreed / options.gps.compass_sigma_rad**2)
        angle_sigma = (angle_sigma**-2 + options.gps.compass_sigma_rad**-2) ** -0.5

    rotation = Rotation.from_rotvec([0, 0, angle]).as_matrix() @ level
    shift = target_middle - scale * np.exp(1j * angle) * middle
    rises = fixes_m[:, 2] - scale * centres[:, 2]
    rise = np.nanmedian(rises) if np.isfinite(rises).any() else -scale * centres[:, 2].mean()
    away = abs(plan - middle)
    sigmas_m = np.sqrt(
        options.gps.bias_sigma_m**2
        + shift_sigma_m**2
        + (turn_sigma * away) ** 2
        + (options.gps.drift_share * scale * away) ** 2
    )
    placed = model.moved(Similarity(float(scale), rotation, np.array([shift.real, shift.imag, rise])))
    return GpsFit(placed, RADIUS_SIGMAS * sigmas_m, float(np.degrees(angle_sigma)))
