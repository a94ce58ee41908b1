"""From what is believed to what is said. In doubt, no position is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.fixes import Attitude, State
from alleyfix.localisation.place_filter import Peak
from alleyfix.localisation.tracker import Track
from alleyfix.maps.site import Site

RADIUS_SIGMAS = 2.45  # 95% of a circular normal distribution.
POSE_FACTOR, POSE_FLOOR_M = 2.0, 0.05  # A pose's covariance knows nothing of the error in the map's points.
MAX_POSE_RADIUS_M = 4.0  # Any wider, and it could reach into the next alley.
RIVAL_SHARE = 0.5
COAST_S, COAST_M_S = 2.0, 1.2
SURE, PLAUSIBLE = 0.9, 0.15
CONVINCING_LOG, HELD_S = 2.5, 20.0
SLOW_M_S = 0.6  # Half a usual walking pace.
SPACINGS_IN_RADIUS = 2.0


@dataclass(frozen=True)
class Verdict:
    state: State
    candidates_m: Sequence[Floats]  # Best first. In the states that have a position, the first is that position.
    heading_deg: float | None = None
    radius_m: float | None = None
    attitude: Attitude | None = None


def _others(first: Sequence[Floats], peaks: Sequence[Peak]) -> list[Floats]:
    unlike = [peak.position_m for peak in peaks if all(np.linalg.norm(peak.position_m - each) > 3 for each in first)]
    return [*first, *unlike][:3]


def by_geometry(site: Site, tracks: Sequence[Track], peaks: Sequence[Peak], may_coast: bool) -> Verdict:
    """`tracks` are best first. `may_coast` is whether this frame's failure to verify is the picture's fault."""
    seen = [track for track in tracks if track.age_s == 0]
    if tracks and (best := tracks[0]).is_proven:
        rivals = [track for track in seen if track is not best and track.proof > RIVAL_SHARE * best.proof]
        own_m = (
            POSE_FLOOR_M + RADIUS_SIGMAS * POSE_FACTOR * best.sigma_m + COAST_M_S * best.age_s * (1 + best.age_s / 4)
        )
        if np.isnan(best.velocity).any():
            own_m += best.age_s
        if rivals:
            return Verdict(State.AMBIGUOUS, [track.expected_m for track in (best, *rivals)])
        if own_m <= MAX_POSE_RADIUS_M and (best.age_s == 0 or (may_coast and best.age_s <= COAST_S)):
            radius_m = float(np.hypot(own_m, site.radius_m(site.nearest(best.position_m)[0])))
            return Verdict(State.COASTING if best.age_s else State.FIXED, [best.expected_m], best.heading_deg, radius_m)
        return Verdict(State.LOST, _others([best.expected_m], peaks))
    fitting = [track.position_m for track in seen if track.fits_well]
    if len(fitting) >= 2:
        return Verdict(State.AMBIGUOUS, fitting)
    return Verdict(
        State.LOST, _others([track.position_m for track in seen[:1] if track.proof > 0 or track.fits_well], peaks)
    )


def by_sequence(
    site: Site, peaks: Sequence[Peak], fit_log: float, change: float, unfixed_s: float, heading_deg: float | None
) -> Verdict:
    """On a map with no 3D points. `fit_log` is this frame's evidence for the best peak, weighed by its `change`."""
    # A stranger's street can resemble one surveyed place mildly, frame after frame. So only a plain likeness starts
    # a run, or keeps one going whose pictures move on while its place does not.
    best = peaks[0]
    stall = change * max(0.0, 1 - best.speed_m_s / SLOW_M_S)
    supported = fit_log > CONVINCING_LOG * (stall * change if unfixed_s <= HELD_S else 1)
    if best.chance >= SURE and (supported or unfixed_s <= COAST_S):
        parts_m = [RADIUS_SIGMAS * best.sigma_m, SPACINGS_IN_RADIUS * site.spacing_m, site.radius_m(best.place)]
        radius_m = float(np.linalg.norm(parts_m)) + (0 if supported else COAST_M_S * unfixed_s)
        return Verdict(State.FIXED if supported else State.COASTING, [best.position_m], heading_deg, radius_m)
    torn = sum(peak.chance >= PLAUSIBLE for peak in peaks) >= 2
    return Verdict(State.AMBIGUOUS if torn else State.LOST, [peak.position_m for peak in peaks[:3]])
