"""The proof that a run of two-view matches gives of a place, as a track's poses do where there are 3D points."""

from dataclasses import dataclass, field, replace

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.localisation.place_filter import Peak


@dataclass(frozen=True)
class RunOptions:
    """Proof is in logarithms of a frame's inliers over its best rival's. Chosen on Gardens Point and the tower."""

    least_over_chance: float = 1.25  # A frame with fewer inliers than this many times chance's verifies nothing.
    proven: float = 2.0
    most_proof: float = 4.5
    # Where a frame has look-alikes on the map, it may have better ones off it. So to start a run, its rival counts
    # twice, and it pays this. Looking alike makes up for that: so much for each calibrated spread, up to so many.
    starting_cost: float = 0.7
    a_spread: float = 0.25
    most_spreads: float = 6.0
    # Nobody walks from a place into its twin, so a proven run goes on with much less.
    holding_cost: float = 0.3
    outdone_spreads: float = 2.5  # But not on a frame that looks this much more like another place, and fits weakly.
    fading: float = 0.4  # For each second with no match.
    reach_spacings: float = 3.0  # How far a run may move between frames: so many of the map's steps,
    reach_m_s: float = 2.5  # and at this speed, or half as fast again as the filter's.
    # A walker who leaves the map still sees its last place, less and less well. So while a run stays within so many
    # steps, its frames must keep this share of the most inliers that it had there.
    stalled_spacings: float = 1.5
    stalled_share: float = 0.5


@dataclass(frozen=True)
class Run:
    position_m: Floats = field(default_factory=lambda: np.zeros(2))  # At its last match.
    stalled_m: Floats = field(default_factory=lambda: np.zeros(2))  # Where it has lately stayed,
    most_inliers: float = 0.0  # and its best match there.
    age_s: float = np.inf  # Since its last match.
    proof: float = 0.0
    is_doubted: bool = False  # Whether this frame suggests that the walker has gone elsewhere.


@dataclass(frozen=True)
class Resemblance:
    """What one frame shows of the likeliest place."""

    inliers: int
    rival_inliers: int
    chance_inliers: float
    spreads: float  # How alike the two look, in calibrated spreads above the map's usual wrong match.
    best_spreads: float  # The same, of the view that looks most like it.


def predict(run: Run, elapsed_s: float, options: RunOptions) -> Run:
    """Proof fades once a frame has failed to match, or has not come."""
    unmatched_s = min(elapsed_s, max(0.0, run.age_s + elapsed_s - 1))
    proof = max(0.0, run.proof - options.fading * unmatched_s)
    return replace(run, age_s=run.age_s + elapsed_s, proof=proof, is_doubted=False)


def update(run: Run, peak: Peak, seen: Resemblance, change: float, spacing_m: float, options: RunOptions) -> Run:
    """Its age is 0 if this frame continues it, or starts it afresh."""
    rivalry = float(np.log(max(seen.rival_inliers / seen.chance_inliers, 1)))
    margin = float(np.log(max(seen.inliers, 1) / seen.chance_inliers)) - rivalry
    looks_elsewhere = seen.best_spreads - seen.spreads > options.outdone_spreads
    fits_elsewhere = seen.rival_inliers > 2 * max(seen.inliers, seen.chance_inliers)
    if margin < options.starting_cost and (looks_elsewhere or fits_elsewhere):
        return replace(run, is_doubted=True)
    if seen.inliers < options.least_over_chance * seen.chance_inliers or margin < 0:
        return run
    reach_m = options.reach_spacings * spacing_m + max(options.reach_m_s, 1.5 * peak.speed_m_s) * run.age_s
    if np.linalg.norm(peak.position_m - run.position_m) > reach_m or not run.proof:
        run = Run(stalled_m=peak.position_m)
    is_stalled = np.linalg.norm(peak.position_m - run.stalled_m) < options.stalled_spacings * spacing_m
    if is_stalled and seen.inliers < options.stalled_share * run.most_inliers:
        return replace(run, is_doubted=run.age_s > 1)
    likeness = min(options.a_spread * min(seen.spreads, options.most_spreads), margin)  # It never outweighs geometry.
    own = margin - rivalry + likeness - options.starting_cost
    news = change * min(1.0, run.age_s)
    if run.proof >= options.proven:
        proof = run.proof + news * (margin - options.holding_cost)
    else:  # A stranger's street can resemble one place frame after frame, so only a run that moves adds them up.
        proof = run.proof + news * (min(own, 0) if is_stalled else own)
    proof = float(np.clip(max(proof, own), 0, options.most_proof))
    if is_stalled:
        return Run(peak.position_m, run.stalled_m, max(run.most_inliers, seen.inliers), 0.0, proof)
    return Run(peak.position_m, peak.position_m, seen.inliers, 0.0, proof)
