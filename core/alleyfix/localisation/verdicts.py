"""From what is believed to what is said. In doubt, no position is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.fixes import State
from alleyfix.localisation.place_filter import Peak
from alleyfix.localisation.runs import Run, RunOptions
from alleyfix.localisation.tracker import Track, TrackerOptions
from alleyfix.maps.site import Site

RADIUS_SIGMAS = 2.45  # 95% of a circular normal distribution.


@dataclass(frozen=True)
class VerdictOptions:
    """When to give a position, and with what radius."""

    pose_factor: float = 1.5  # A pose's covariance is a linear estimate, and real errors have longer tails.
    pose_floor_m: float = 0.03  # For the error that the map's points share.
    local_map_m: float = 0.15  # How well a reconstruction knows a door from the points around it.
    max_pose_radius_m: float = 4.0  # Any wider, and it could reach into the next alley.
    max_coasting_radius_m: float = 4.8  # A coasting walker's doubt lies mostly along the alley.
    # A pose that is known less well than this is far enough from linear to be many deviations out. The first is for
    # one that is barely proven, and the second for one with `ample_proofs` times the proof that it needs.
    max_sigma_m: tuple[float, float] = (0.5, 0.8)
    ample_proofs: float = 3.0
    rival_share: float = 0.5  # Of the best track's proof, for another to make the answer ambiguous.
    coasting_rival: float = 2.0  # The proof that does so while the best track has no pose.
    fitting_inliers: int = 20  # With this many the picture fits, be it only as well as at a twin.
    coast_s: float = 2.0  # The longest that a position is carried by its velocity alone.
    max_heading_sigma_deg: float = 60.0  # A heading that is known less well is not given.
    same_picture: float = 0.02  # The change, from 0 to 1, below which a picture is not a new one.
    coast_m_s: float = 1.2  # With no 3D points: the radius grows at a walking pace meanwhile.
    sure: float = 0.9  # The belief that a position needs,
    plausible: float = 0.15  # and that a rival needs.
    spacings_in_radius: float = 2.0  # Retrieval cannot tell nearer photos apart.


@dataclass(frozen=True)
class Verdict:
    state: State
    candidates_m: Sequence[Floats]  # Best first. In the states that have a position, the first is that position.
    heading_deg: float | None = None
    radius_m: float | None = None
    shared_m: float = 0.0  # The part of the radius that moves the walls and doors around it too.

    @property
    def local_radius_m(self) -> float | None:
        return self.radius_m and (self.radius_m**2 - self.shared_m**2) ** 0.5

    @property
    def has_position(self) -> bool:
        return self.state in (State.FIXED, State.COASTING)


def _others(first: Sequence[Floats], peaks: Sequence[Peak]) -> list[Floats]:
    unlike = [peak.position_m for peak in peaks if all(np.linalg.norm(peak.position_m - each) > 3 for each in first)]
    return [*first, *unlike][:3]


def _guess_m(track: Track, peaks: Sequence[Peak], tracking: TrackerOptions, options: VerdictOptions) -> Floats:
    """A velocity soon leads through a wall, where the filter's peaks keep to the alleys."""
    if track.guessed_s <= options.coast_s:
        return track.expected_m
    reach_m = track.reach_m(tracking)
    near = (peak.position_m for peak in peaks if np.linalg.norm(peak.position_m - track.expected_m) < reach_m / 2)
    return next(near, track.candidate.position_m)


def by_geometry(
    site: Site,
    tracks: Sequence[Track],
    peaks: Sequence[Peak],
    may_coast: bool,
    tracking: TrackerOptions,
    *,
    options: VerdictOptions,
) -> Verdict:
    """`tracks` are best first. `may_coast` is whether this frame's failure to verify is the picture's fault."""
    seen, proven = [track for track in tracks if track.age_s == 0], tracking.proven
    if tracks and (best := tracks[0]).proof >= proven:
        rivalling = options.coasting_rival if best.age_s else options.rival_share * best.proof
        rivals = [track for track in seen if track is not best and track.proof > rivalling]
        variance_m2 = (
            best.expected_covariance(tracking)[0, 0]
            + (not best.reckoned_s) * (options.pose_factor**2 - 1) * best.sigma_m**2
        )
        own_m = options.pose_floor_m + RADIUS_SIGMAS * variance_m2**0.5
        slip_m = best.slip_m * float(np.interp(best.slip_m, tracking.harmful_slip_m, (0, 1)))
        own_m = float(own_m + slip_m if best.age_s else np.hypot(own_m, slip_m))  # A slip misleads the velocity too.
        if rivals:
            ranked = sorted([best, *rivals], key=lambda track: track.age_s)
            return Verdict(State.AMBIGUOUS, [track.expected_m for track in ranked])
        max_sigma_m = np.interp(best.proof / proven, (1, options.ample_proofs), options.max_sigma_m)
        is_sharp = (best.reckoned_s or best.sigma_m <= max_sigma_m) and own_m <= (
            options.max_coasting_radius_m if best.age_s else options.max_pose_radius_m
        )
        if is_sharp and (best.age_s == 0 or (may_coast and best.guessed_s <= options.coast_s)):
            map_m = site.radius_m(site.nearest(best.position_m, best.level_m)[0])
            radius_m, state = float(np.hypot(own_m, map_m)), State.COASTING if best.age_s else State.FIXED
            shared_m = max(0.0, map_m**2 - options.local_map_m**2) ** 0.5
            heading_deg = best.heading_deg if best.heading_sigma_deg <= options.max_heading_sigma_deg else None
            return Verdict(state, [best.expected_m], heading_deg, radius_m, shared_m)
        near = (
            each
            for each in tracks
            if np.linalg.norm(each.expected_m - best.expected_m) <= best.reach_m(tracking) + tracking.corner_m
        )
        likeliest = max(near, key=lambda track: track.promise)
        return Verdict(State.LOST, _others([_guess_m(likeliest, peaks, tracking, options)], peaks))
    fitting = [track for track in seen if track.inliers >= options.fitting_inliers]
    guesses_m = [_guess_m(track, peaks, tracking, options) for track in tracks[:1]]
    if len(fitting) >= 2:
        return Verdict(State.AMBIGUOUS, guesses_m + [each.position_m for each in fitting if each is not tracks[0]])
    return Verdict(State.LOST, _others(guesses_m, peaks))


def by_views(
    site: Site,
    peaks: Sequence[Peak],
    run: Run,
    heading_deg: float | None,
    running: RunOptions,
    *,
    options: VerdictOptions,
) -> Verdict:
    """Where there are no 3D points, the filter says where, and the run whether that is proven."""
    best = peaks[0]
    reach_m = running.reach_spacings * site.spacing_m + running.reach_m_s * run.age_s
    is_held = run.age_s <= options.coast_s and np.linalg.norm(best.position_m - run.position_m) <= reach_m
    if best.chance >= options.sure and run.proof >= running.proven and is_held and not run.is_doubted:
        parts_m = [RADIUS_SIGMAS * best.sigma_m, options.spacings_in_radius * site.spacing_m, site.radius_m(best.place)]
        radius_m = float(np.linalg.norm(parts_m)) + options.coast_m_s * run.age_s
        return Verdict(State.COASTING if run.age_s else State.FIXED, [best.position_m], heading_deg, radius_m)
    torn = sum(peak.chance >= options.plausible for peak in peaks) >= 2
    return Verdict(State.AMBIGUOUS if torn else State.LOST, [peak.position_m for peak in peaks[:3]])
