"""GPS fixes as priors in the adjustment."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.earth.geodesy import LocalFrame
from alleyfix.formats.poses import Pose
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import SfmOptions

STATED_SIGMAS = 2.0  # A fix's radius is so many times the deviation that its file states.
UNCONSTRAINED_M = 1e6


@dataclass(frozen=True)
class Fixes:
    """For each of a survey's shots. NaN is not known."""

    positions_m: Floats
    sigmas_m: Floats  # As stated.
    times_s: Floats  # In life, whatever the speed of the video.

    @classmethod
    def of(
        cls, survey: Survey, poses: Mapping[int, Pose], origin: LocalFrame, sigma_m: float | None, time_lapse: float
    ) -> "Fixes":
        """`sigma_m` is for the fixes that state no accuracy of their own."""
        rows = np.full((len(survey.shots), 4), np.nan)
        for shot, pose in poses.items():
            rows[shot] = *pose.geodetic, pose.radius_m / STATED_SIGMAS if pose.radius_m > 0 else sigma_m or np.nan
        is_known = np.isfinite(rows[:, :3])
        filled = np.where(is_known, rows[:, :3], [origin.lat, origin.lon, origin.height_m])
        positions_m = np.where(is_known, origin.local(filled), np.nan)
        times_s = [
            1e5 * shot.capture + shot.time_s * (time_lapse if survey.video(shot.capture) else 1)
            for shot in survey.shots
        ]
        return cls(positions_m, rows[:, 3], np.array(times_s))

    def are_stated(self, model: Model) -> bool:
        return bool(np.isfinite(self.sigmas_m[model.shots]).mean() > 0.5)

    def deviation_m(self, model: Model, misses_m: Floats, *, options: SfmOptions) -> float:
        """What is stated, unless the fixes scatter more about the walk than that."""
        stated_m = self.sigmas_m[model.shots][np.isfinite(self.sigmas_m[model.shots])]
        return max(
            float(np.median(stated_m)) if len(stated_m) else options.gps.min_sigma_m,
            float(np.nanmedian(misses_m)) / 1.18,
        )

    def priors(self, model: Model, offsets_m: Floats, *, options: SfmOptions) -> tuple[Floats, Floats]:
        """For the adjuster, from where each fix lies relative to its camera.

        GPS errs the same way for a while, so the fixes of one such while together count as one. One that is far from
        where the others put it hardly counts.
        """
        misses_m, times_s = np.linalg.norm(offsets_m[:, :2], axis=1), self.times_s[model.shots]
        sigma_m, known_s = self.deviation_m(model, misses_m, options=options), np.sort(times_s[np.isfinite(misses_m)])
        reach_s = options.gps.correlation_s / 2
        sharing = np.searchsorted(known_s, times_s + reach_s) - np.searchsorted(known_s, times_s - reach_s)
        own_m = (
            np.fmax(sigma_m, self.sigmas_m[model.shots])
            * np.sqrt(sharing.clip(1))
            * (1 + (misses_m / (3 * sigma_m)) ** 2)
        )
        # The adjuster takes the pictures to be stiffer than they are.
        sigmas_m = np.outer(own_m / options.adjustment.drift_factor, [1, 1, options.gps.height_factor])
        return model.centres + np.nan_to_num(offsets_m), np.where(
            np.isnan(offsets_m + sigmas_m), UNCONSTRAINED_M, sigmas_m
        )

    def beside_controls(self, model: Model, *, options: SfmOptions) -> tuple[Floats, Floats] | None:
        """Priors for each shot, given a model that control points have placed. None if the fixes are of another walk.

        Heights may have another datum, and fixes of no stated accuracy a bias, so those only bend the model.
        """
        offsets_m = self.positions_m[model.shots] - model.centres
        if not np.nanmedian(np.linalg.norm(offsets_m[:, :2], axis=1)) < options.gps.lone_radius_m:
            return None
        shared_m = np.array([np.nanmedian(axis) if np.isfinite(axis).any() else 0 for axis in offsets_m.T])
        priors = np.zeros((2, *self.positions_m.shape))
        priors[:, model.shots] = self.priors(
            model, offsets_m - shared_m * [*[not self.are_stated(model)] * 2, 1], options=options
        )
        return priors[0], priors[1]
