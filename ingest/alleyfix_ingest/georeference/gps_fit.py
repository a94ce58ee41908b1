"""Placing a model by GPS alone: first as a rigid whole, and then bent as far as GPS shows that it has drifted."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Bools, Floats, Records
from alleyfix.geometry.rotations import angles_of
from alleyfix_ingest.georeference.control import RADIUS_SIGMAS, levelling
from alleyfix_ingest.georeference.gps_priors import Fixes
from alleyfix_ingest.sfm.adjust import Anchors, adjust
from alleyfix_ingest.sfm.model import Model, Similarity
from alleyfix_ingest.sfm.options import SfmOptions

MOST_CORRELATED = 500  # Fixes. Of more, a sample stands for all.


@dataclass(frozen=True)
class GpsFit:
    model: Model
    radii_m: Floats
    heading_sigma_deg: float
    offsets_m: Floats  # (cameras, 3): each fix's, from where the best rigid fit of all puts it.


def fit_to_gps(
    model: Model, fixes: Fixes, ups: Floats, is_video: bool, bearings_deg: Floats, *, options: SfmOptions
) -> GpsFit | None:
    """Tagged bearings are NaN where there are none. None if too few cameras have a fix."""
    if not (fit := _rigid_fit(model, fixes, ups, is_video, bearings_deg, options=options)):
        return None
    for _ in range(2):
        anchors = Anchors(ups=ups[model.shots], fixes=fixes.priors(fit.model, fit.offsets_m, options=options))
        bent = adjust(fit.model, anchors, options=options)
        fit = _rigid_fit(bent, fixes, ups, is_video, bearings_deg, is_level=True, options=options) or fit
    return fit


def _fitted_shares(plan: Records, known: Bools, times_s: Floats, correlation_s: float) -> Floats:
    """How much of the fixes' deviation a similarity fit passes on to each camera. `plan` is complex.

    Their errors wander: over a short walk they shift it whole, and over a longer one they turn it too.
    """
    rows = np.flatnonzero(known)[:: 1 + known.sum() // MOST_CORRELATED]
    terms = np.column_stack([np.ones(len(plan)), plan])
    correlations = np.exp(-2 * abs(np.subtract.outer(times_s[rows], times_s[rows])) / correlation_s)
    fit = np.linalg.pinv(terms[rows])
    return np.asarray(np.einsum("ni,ij,nj->n", terms, fit @ correlations @ fit.conj().T, terms.conj()).real ** 0.5)


def _rigid_fit(
    model: Model,
    fixes: Fixes,
    ups: Floats,
    is_video: bool,
    bearings_deg: Floats,
    is_level: bool = False,
    *,
    options: SfmOptions,
) -> GpsFit | None:
    fixes_m, times_s = fixes.positions_m[model.shots], fixes.times_s[model.shots]
    known = np.isfinite(fixes_m[:, 0])
    level = np.eye(3) if is_level else levelling(model, ups)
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
        sigma_m = fixes.deviation_m(model, misses, options=options)
        weights = 1 / (1 + (misses / (3 * sigma_m)) ** 2)
    steps_s = np.abs(np.diff(times_s[known])).clip(0, options.gps.correlation_s)
    independent = 1 + steps_s.sum() / options.gps.correlation_s
    is_stated = fixes.are_stated(model)
    # The fit soaks up much of the error of a short walk, and so hides it.
    shown_m = float(np.median(misses)) / 1.18 if is_stated else sigma_m
    sigma_m = max(sigma_m, shown_m * np.sqrt(1 + 2 / independent))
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
    drift_m = np.minimum(options.gps.drift_share * scale * away, sigma_m / 2)  # More than that, GPS has taken out.
    if is_stated:
        sigmas_m = sigma_m * _fitted_shares(plan - middle, known, times_s, options.gps.correlation_s)
    else:
        sigmas_m = np.sqrt(shift_sigma_m**2 + (turn_sigma * away) ** 2 + options.gps.bias_sigma_m**2)
    placed = model.moved(Similarity(float(scale), rotation, np.array([shift.real, shift.imag, rise])))
    # The pace and the compass have had their say on the whole, so only what bends the walk is left for the priors.
    left = (fixes_m[:, 0] + 1j * fixes_m[:, 1] - turn * (plan - middle) - target_middle) * np.exp(
        1j * (angle - np.angle(turn))
    )
    offsets_m = np.column_stack([left.real, left.imag, rises - rise])
    return GpsFit(placed, RADIUS_SIGMAS * np.hypot(sigmas_m, drift_m), float(np.degrees(angle_sigma)), offsets_m)
