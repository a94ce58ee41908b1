"""What a walk learns of the handset's motion sensors. None is used until verified poses have borne it out."""

from dataclasses import dataclass, replace

import numpy as np

from alleyfix.arrays import Floats, unit
from alleyfix.earth.geodesy import turn_deg
from alleyfix.fixes import Hints
from alleyfix.geometry.pose import Pose


@dataclass(frozen=True)
class OdometerOptions:
    agreements: int = 3  # The poses running that must agree with the gyroscope, or with gravity,
    agreeing_deg: float = 10.0  # to within this.
    heading_sigma_deg: float = 3.0  # Of a reading,
    drift_deg_s: float = 0.4  # and its growth since the last pose.
    frozen_s: float = 2.0  # No hand holds a phone so still that its heading stays the very same for this long.
    tilt_deg: float = 55.0  # A phone that is farther from upright is not pointing the way.
    least_steps: float = 6.0  # Counted between poses, before the stride is known.
    remembered_steps: float = 40.0
    stride_m: tuple[float, float] = (0.35, 1.1)  # Outside this, the counter is not counting this walk's steps.
    most_steps_a_second: float = 3.0  # Faster is a run, with another stride, or a fault.
    steady_s: float = 0.6  # A counter that pauses for longer may be late, as Android's can be by 10 s.
    straight_s: float = 2.4  # Between poses that are farther apart, the way may not have been straight.
    zoom_error: float = 1.15  # A stated zoom that misses the focal length by this factor is never used again.


@dataclass(frozen=True)
class Odometer:
    """NaN is a sensor that is absent."""

    # This frame's readings.
    steps: float = np.nan
    sensed_deg: float = np.nan  # The heading, from wherever the sensor counts it.
    zoom: float = np.nan
    # What changed since the frame before.
    stepped: float = np.nan
    zoomed: float = 1.0
    unstepped_s: float = 0.0  # Since the count last rose,
    unturned_s: float = 0.0  # and since the heading last changed.
    is_upright: bool = True
    # What the poses have shown.
    unchecked_s: float = np.inf  # Since the last.
    north_deg: float = np.nan  # The true heading less the sensed one.
    heading_agreements: int = 0
    gravity_agreements: int = 0
    trusts_zoom: bool = True
    east_m: float = np.nan  # The last pose, and the count there.
    north_m: float = np.nan
    steps_there: float = np.nan
    walked_m: float = 0.0  # From pose to pose lately, in so many steps.
    counted: float = 0.0

    def heading_deg(self, options: OdometerOptions) -> float:
        """From true north; NaN unless the sensor is trusted."""
        is_live = self.unturned_s < options.frozen_s and self.is_upright
        is_trusted = is_live and self.heading_agreements >= options.agreements
        return (self.sensed_deg + self.north_deg) % 360 if is_trusted else np.nan

    def heading_sigma_deg(self, options: OdometerOptions) -> float:
        return options.heading_sigma_deg + options.drift_deg_s * self.unchecked_s

    def stride_m(self, options: OdometerOptions) -> float:
        """NaN unless the counter is trusted."""
        stride_m, (least_m, most_m) = self.walked_m / max(self.counted, 1), options.stride_m
        return stride_m if self.counted >= options.least_steps and least_m < stride_m < most_m else np.nan

    def doubts(self, pose: Pose, hints: Hints, options: OdometerOptions) -> bool:
        """Whether a trusted sensor says that the camera is not turned as this pose is."""
        most_deg = options.agreeing_deg + 3 * self.heading_sigma_deg(options)
        is_tilted = self.gravity_agreements >= options.agreements and _tilt_deg(pose, hints) > 2 * options.agreeing_deg
        return bool(is_tilted or abs(turn_deg(self.heading_deg(options), pose.angles_deg[0])) > most_deg)


def _down(hints: Hints) -> Floats:
    return unit(np.array(hints.gravity or np.full(3, np.nan), float))


def _tilt_deg(pose: Pose, hints: Hints) -> float:
    return float(np.degrees(np.arccos(np.clip(-pose.world_from_cam[2] @ _down(hints), -1, 1))))


def predict(before: Odometer, hints: Hints, elapsed_s: float, options: OdometerOptions) -> Odometer:
    """With this frame's readings. A compass stands in for a gyroscope, if it can earn the same trust."""
    heading_deg = hints.compass_deg if hints.relative_heading_deg is None else hints.relative_heading_deg
    steps, sensed_deg, zoom = np.array([hints.steps, heading_deg, hints.zoom], float).tolist()
    stepped, zoomed = steps - before.steps, zoom / before.zoom
    # A late counter catches up all at once.
    is_walked = 0 <= stepped <= 1 + options.most_steps_a_second * (before.unstepped_s + elapsed_s)
    return replace(
        before,
        steps=steps,
        sensed_deg=sensed_deg,
        zoom=zoom,
        stepped=stepped if is_walked else np.nan,
        zoomed=zoomed if before.trusts_zoom and zoomed > 0 else 1.0,
        unstepped_s=before.unstepped_s + elapsed_s if stepped == 0 else 0.0,
        unturned_s=before.unturned_s + elapsed_s if sensed_deg == before.sensed_deg else 0.0,
        is_upright=not _down(hints)[1] < np.cos(np.radians(options.tilt_deg)),
        unchecked_s=before.unchecked_s + elapsed_s,
        counted=before.counted if is_walked else 0.0,
        walked_m=before.walked_m if is_walked else 0.0,
        steps_there=before.steps_there if is_walked else np.nan,
    )


def update(odometer: Odometer, pose: Pose, hints: Hints, options: OdometerOptions) -> Odometer:
    """After a pose that is beyond doubt."""
    north_deg = float(pose.angles_deg[0]) - odometer.sensed_deg
    agrees = abs(surprise_deg := float(turn_deg(odometer.north_deg, north_deg))) < options.agreeing_deg
    east_m, north_m, _ = pose.centre_m.tolist()
    stepped = odometer.steps - odometer.steps_there
    walked_m, counted = odometer.walked_m, odometer.counted
    if stepped >= 0 and odometer.unchecked_s <= options.straight_s:
        moved_m = float(np.hypot(east_m - odometer.east_m, north_m - odometer.north_m))
        kept = np.exp(-max(stepped, moved_m) / options.remembered_steps)
        walked_m, counted = kept * walked_m + moved_m, kept * counted + stepped
    return replace(
        odometer,
        unchecked_s=0.0,
        north_deg=odometer.north_deg + surprise_deg / 2 if agrees else north_deg,
        heading_agreements=odometer.heading_agreements + 1 if agrees else 0,
        gravity_agreements=odometer.gravity_agreements + 1 if _tilt_deg(pose, hints) < options.agreeing_deg else 0,
        east_m=east_m,
        north_m=north_m,
        steps_there=odometer.steps,
        walked_m=walked_m,
        counted=counted,
    )
