"""Ground truth for a phone that rode on the survey camera's pole: the survey's own path, shifted in time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from alleyfix.arrays import Floats
from alleyfix.earth.geodesy import turn_deg
from alleyfix.errors import InputError
from alleyfix.fixes import Fix, State
from alleyfix.formats.poses import Pose, interpolate
from alleyfix.maps.version import MapVersion

SAME_POLE_M, MIN_SHARE, MIN_FIXES = 0.5, 0.7, 5
SEARCH_STEP_S, SEARCHED_FIXES = 0.25, 200
MAX_MOUNT_SPREAD_DEG = 10.0


@dataclass(frozen=True)
class RigSync:
    video: str
    offset_s: float  # To add to the phone's time to get the survey's.
    misfit_m: float  # The median gap between the phone's own fixes and the survey's path at that offset.
    truth: dict[float, Pose]  # By the phone's time, where the survey covers it.


def _gaps_m(frames: np.ndarray, times_s: Floats, places_m: Floats) -> Floats:
    """NaN outside the survey's time."""
    path_m = [np.interp(times_s, frames["time_s"], axis, np.nan, np.nan) for axis in frames["position_m"].T[:2]]
    return np.asarray(np.linalg.norm(np.column_stack(path_m) - places_m, axis=1))


def _offset(frames: np.ndarray, times_s: Floats, places_m: Floats) -> tuple[float, float]:
    """The cost and the offset that fit best."""

    def cost(offset_s: float, step: int = 1) -> float:
        gaps_m = _gaps_m(frames, times_s[::step] + offset_s, places_m[::step])
        return float(np.mean(np.fmin(gaps_m, 2 * SAME_POLE_M) ** 2))

    tried = np.arange(-times_s.max(), frames["time_s"].max(), SEARCH_STEP_S)
    rough_s = min(tried, key=lambda offset_s: cost(offset_s, 1 + len(times_s) // SEARCHED_FIXES))
    fit = minimize_scalar(cost, bounds=(rough_s - 2 * SEARCH_STEP_S, rough_s + 2 * SEARCH_STEP_S), method="bounded")
    return float(fit.fun), float(fit.x)


def synchronise(version: MapVersion, fixes: Sequence[Fix]) -> RigSync:
    """From the phone video's own fixes on the map. They set two numbers only: the offset and the mount's heading."""
    videos = {number: capture.video for number, capture in enumerate(version.manifest.captures) if capture.video}
    walks = {
        number: frames for number in videos if len(frames := version.frames[version.frames["capture"] == number]) > 1
    }
    if not (walks and version.has_points):
        raise InputError("a rig needs a map that was built from a 360° video and has 3D points")
    fixed = [(fix, fix.position) for fix in fixes if fix.state == State.FIXED and fix.position]
    if len(fixed) < MIN_FIXES:
        raise InputError(f"only {len(fixed)} of the phone's frames could be located; was it on this survey's pole?")
    times_s = np.array([fix.time_s for fix, _ in fixed])
    places_m = version.origin.local([(place.lat, place.lon, np.nan) for _, place in fixed])[:, :2]
    (_, offset_s), capture = min((_offset(frames, times_s, places_m), number) for number, frames in walks.items())
    frames = walks[capture]
    gaps_m = _gaps_m(frames, times_s + offset_s, places_m)
    if (gaps_m < SAME_POLE_M).sum() < max(MIN_FIXES, MIN_SHARE * np.isfinite(gaps_m).sum(), len(fixed) / 3):
        raise InputError("the phone's path keeps pace with the survey's at no time offset; was it on the same pole?")

    rows = np.column_stack([version.origin.geodetic(frames["position_m"]), frames["angles_deg"][:, 0]])
    known = {float(time_s): Pose(*row) for time_s, row in zip(frames["time_s"], rows.tolist(), strict=True)}
    poses = interpolate(known, {number: fix.time_s + offset_s for number, fix in enumerate(fixes)})
    mounts_deg = np.array(
        [
            fix.heading_deg - poses[at].heading_deg
            for at, fix in enumerate(fixes)
            if at in poses and fix.heading_deg is not None
        ]
    )
    mount_deg = float(np.degrees(np.angle(np.exp(1j * np.radians(mounts_deg)).sum())))
    # Under direction lock the panorama does not turn with the pole, and so cannot say where the phone faces.
    if len(mounts_deg) == 0 or np.percentile(abs(turn_deg(mount_deg, mounts_deg)), 80) > MAX_MOUNT_SPREAD_DEG:
        mount_deg = np.nan
    truth = {
        fixes[at].time_s: replace(pose, heading_deg=(pose.heading_deg + mount_deg) % 360) for at, pose in poses.items()
    }
    return RigSync(videos[capture], offset_s, float(np.nanmedian(gaps_m)), truth)
