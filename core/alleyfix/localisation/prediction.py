"""A walk's state as it is expected to be at the next frame, before that is looked at.

The sequence filter's belief is left as it was: most frames are fixed without it.
"""

from dataclasses import replace

import numpy as np

from alleyfix.earth.geodesy import turn_deg
from alleyfix.geometry.lens import Lens
from alleyfix.localisation import odometer, reckoning, runs, tracker
from alleyfix.localisation.options import LocaliserOptions
from alleyfix.localisation.place_filter import Motion
from alleyfix.localisation.query import Query
from alleyfix.localisation.reckoning import Reckoning, Stride
from alleyfix.localisation.tracker import Track
from alleyfix.localisation.walk_state import Timers, WalkState
from alleyfix.maps.site import Site


def _elapsed_s(timers: Timers, query: Query, options: LocaliserOptions) -> tuple[float, float]:
    """And how far the frames' clock now lags the server's. It may run ahead, as when a video is replayed."""
    # Photos often share a timestamp, and a clock may stick or step back. Time has passed all the same.
    claimed_s = min(abs(query.time_s - timers.time_s), 1e6)
    if not claimed_s >= options.clock.least_gap_s:
        return max(options.tracker.usual_gap_s, query.waited_s), 0.0
    lag_s = max(0.0, timers.lag_s + query.waited_s - claimed_s)
    return claimed_s + max(0.0, lag_s - options.clock.most_lag_s), min(lag_s, options.clock.most_lag_s)


def _lens(before: WalkState, query: Query, zoomed: float, options: LocaliserOptions) -> tuple[Lens | None, bool]:
    """And whether the camera is the same."""
    is_same = abs(query.shape / before.shape - 1) < 0.015
    if not (is_same and np.allclose(query.camera.parameters, before.stated, 0, 0.02, True)):
        return None, False
    return before.lens and before.lens.magnified(zoomed, options.verification.pose.lens), True


def _moved(
    before: WalkState, sensors: odometer.Odometer, elapsed_s: float, site: Site, options: LocaliserOptions
) -> tuple[list[Track], Reckoning]:
    """The tracks. The best is carried by the handset's sensors, for as long as they all hold good."""
    own, heading_deg = options.odometer, sensors.heading_deg(options.odometer)
    tracks = tracker.predict(before.tracks, elapsed_s, options.tracker, heading_deg, sensors.heading_sigma_deg(own))
    turned_deg = float(turn_deg(before.odometer.heading_deg(own), heading_deg))
    stride = Stride(
        sensors.stepped * sensors.stride_m(own),
        heading_deg,
        turned_deg,
        elapsed_s,
        max(0.0, sensors.unstepped_s - own.steady_s),
    )
    moved, last = None, next(iter(before.tracks), None)
    if last and last.proof >= options.tracker.proven and np.isfinite(stride.walked_m + stride.turned_deg):
        particles = reckoning.start(last, site, options.reckoning) if last.age_s == 0 else before.reckoning
        if len(particles.particles) and elapsed_s <= options.clock.longest_stride_s:
            moved = reckoning.advance(particles, tracks[0], stride, site, options.reckoning)
    if moved and moved[1].age_s > options.tracker.usual_gap_s:  # Until then, the velocity says more than the steps.
        tracks[0] = moved[1]
    if moved:
        tracks[0] = replace(tracks[0], is_reckoned=True)
    return tracker.alive(tracks, options.tracker), moved[0] if moved else Reckoning()


def predict(before: WalkState, query: Query, site: Site, options: LocaliserOptions) -> tuple[WalkState, Motion]:
    elapsed_s, lag_s = _elapsed_s(before.timers, query, options)
    sensors = odometer.predict(before.odometer, query.hints, elapsed_s, options.odometer)
    walked_m = options.search.stride_m * sensors.stepped if sensors.stepped >= 0 else None
    motion = Motion(elapsed_s, query.change_from(before.digest), walked_m)
    lens, is_same_camera = _lens(before, query, sensors.zoomed, options)
    tracks, particles = _moved(before, sensors, elapsed_s, site, options)
    timers = before.timers.later(elapsed_s)
    kept = min(np.exp(-elapsed_s / options.search.dim_memory_s), before.timers.unbegun_s / timers.unbegun_s)
    sharpness = np.nan_to_num(kept * before.sharpness + (1 - kept) * query.sharpness, nan=query.sharpness)
    predicted = replace(
        before,
        timers=replace(timers, time_s=query.time_s, lag_s=lag_s),
        shape=query.shape,
        stated=before.stated if is_same_camera else query.camera.parameters,
        lens=lens,
        odometer=sensors,
        tracks=tuple(tracks),
        reckoning=particles,
        run=runs.predict(before.run, elapsed_s, options.run),
        sharpness=before.sharpness if query.is_blank else float(sharpness),
        digest=query.digest,
    )
    return predicted, motion
