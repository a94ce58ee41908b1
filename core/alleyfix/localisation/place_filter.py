"""The sequence filter: a belief over the surveyed places, carried along the alleys and weighed by retrieval.

Only live hypotheses are kept, so a frame's work does not depend on the map's size.
"""

from dataclasses import dataclass, field

import numpy as np

from alleyfix.arrays import Floats, Ints
from alleyfix.maps.site import Site

LIVE_HYPOTHESES = 400
# Chances for each frame: to stop, turn back or dash; to be carried elsewhere; to leave the map; to come onto it.
SWERVE, JUMP, LEAVE, ENTER = 0.1, 0.01, 0.02, 0.1
# A new place must outdo the best of all wrong matches. One that is held need only outdo a wrong match next door.
HELD_LOG = 1.2
PLACES_A_VIEW = 5.0  # About so many places share what one frame shows.
STEADY_M_S, SWERVE_M_S = 0.3, 2.0
VELOCITY_GAIN, PACE_STEP_M_S = 0.2, 0.4
STANDING_GLANCE = 0.25
FORGET_S = 10.0


@dataclass(frozen=True)
class Belief:
    places: Ints = field(default_factory=lambda: np.empty(0, int))
    chances: Floats = field(default_factory=lambda: np.empty(0))  # What they leave of 1 is off the map, or unknown.
    velocities: Floats = field(default_factory=lambda: np.empty((0, 2)))  # In m/s.


@dataclass(frozen=True)
class Peak:
    place: int
    chance: float  # With its neighbours'.
    position_m: Floats
    sigma_m: float
    speed_m_s: float


def _merged(places: Ints, chances: Floats, velocities: Floats) -> Belief:
    """One hypothesis for each place and pace. Averaging unlike paces would lose the walker's momentum."""
    paces = (velocities / PACE_STEP_M_S).round().clip(-31, 31).astype(np.int64) + 32
    _, firsts, owners = np.unique(places * 4096 + paces @ np.array([64, 1]), return_index=True, return_inverse=True)
    totals = np.bincount(owners, chances) + 1e-300
    return Belief(
        places[firsts], totals, np.column_stack([np.bincount(owners, chances * axis) / totals for axis in velocities.T])
    )


def _normal(distances_m: Floats, sigma_m: float) -> Floats:
    """Chances along the last axis."""
    weights = np.exp(-0.5 * (distances_m**2 - (distances_m**2).min(-1, keepdims=True)) / sigma_m**2)
    return np.asarray(weights / weights.sum(-1, keepdims=True))


@dataclass(frozen=True)
class Motion:
    elapsed_s: float
    change: float = 1.0  # From 0, for the same picture again, to 1 for a new one.
    walked_m: float | None = None  # By a step counter.


def predict(belief: Belief, site: Site, motion: Motion) -> Belief:
    """Where the walker may be now."""
    if len(belief.places) == 0:
        return belief
    elapsed_s, parts = max(motion.elapsed_s, 0.05), []
    steady_m = np.hypot(STEADY_M_S * elapsed_s, 0.45 * site.spacing_m)
    swerve_m = np.hypot(SWERVE_M_S * elapsed_s, 2 * site.spacing_m)
    for place in np.unique(belief.places).tolist():
        chances, velocities = belief.chances[belief.places == place], belief.velocities[belief.places == place]
        reached, walks_m = site.around(place)
        moves_m = site.places_m[reached] - site.places_m[place]
        # A picture that has not changed was taken from the same spot, and one that has, less likely so.
        stayed = walks_m < site.spacing_m / 2
        fits = np.where(stayed, 1 - (1 - STANDING_GLANCE) * motion.change, max(motion.change, 0.03))
        if motion.walked_m is not None:
            fits *= 0.2 + np.exp(-0.5 * ((walks_m - motion.walked_m) / (site.spacing_m + 0.3 * motion.walked_m)) ** 2)
        surprises_m = moves_m - velocities[:, None] * elapsed_s
        steady = (1 - SWERVE) * chances[:, None] * _normal(np.linalg.norm(surprises_m, axis=-1), steady_m) * fits
        steered = velocities[:, None] + VELOCITY_GAIN * surprises_m / max(elapsed_s, 0.25)
        swerved = SWERVE * chances.sum() * _normal(walks_m, swerve_m) * fits
        # The same picture again favours no place. Unscaled, it would favour dead ends, which have fewer ways out.
        scale = (chances.sum() / (steady.sum() + swerved.sum() + 1e-300)) ** (1 - motion.change)
        parts.append((np.tile(reached, len(chances)), scale * steady.ravel(), steered.reshape(-1, 2)))
        parts.append((reached, scale * swerved, moves_m / max(elapsed_s, 0.25)))
    places, chances, velocities = map(np.concatenate, zip(*parts, strict=True))
    # The same picture again brings no evidence to make up for what is forgotten, so little may be.
    remembered = np.exp(-max(motion.change, 0.1) * (elapsed_s / FORGET_S) ** 2)
    kept = (1 - JUMP * motion.change) * remembered * belief.chances.sum()
    return _merged(places, chances * kept / (chances.sum() + 1e-300), velocities)


@dataclass(frozen=True)
class Evidence:
    """Log-likelihoods of a frame at each place, against its being off the map."""

    places: Ints  # Ascending.
    logs: Floats
    elsewhere: float

    def at(self, places: Ints) -> Floats:
        found = np.searchsorted(self.places, places).clip(0, len(self.places) - 1)
        return np.where(self.places[found] == places, self.logs[found], self.elsewhere)


def update(belief: Belief, evidence: Evidence, change: float, judges_off_map: bool) -> Belief:
    """Where geometry will say whether the walker is on the map, the belief takes it that they are."""
    unknown = max(0.0, 1 - float(belief.chances.sum()))
    arriving = (
        change * (ENTER * unknown + JUMP) if judges_off_map else unknown / len(evidence.places) ** 0.5
    ) / PLACES_A_VIEW
    prior = Belief(
        np.concatenate([belief.places, evidence.places]),
        np.concatenate([belief.chances, np.full(len(evidence.places), arriving)]),
        np.vstack([belief.velocities, np.zeros((len(evidence.places), 2))]),
    )
    logs = evidence.at(prior.places)
    if judges_off_map:
        logs[: len(belief.places)] += HELD_LOG * change * (1 - unknown) ** 2
    top = max(logs.max(), 0.0 if judges_off_map else -np.inf)
    chances = prior.chances * np.exp(logs - top)
    chances /= chances.sum() + ((unknown + change * LEAVE) * np.exp(-top) if judges_off_map else 0)
    return pruned(Belief(prior.places, chances, prior.velocities))


def pruned(belief: Belief) -> Belief:
    """The likeliest hypotheses. Carrying a belief multiplies them."""
    live = np.sort(np.argsort(-belief.chances)[:LIVE_HYPOTHESES])
    live = live[belief.chances[live] > 1e-6 * belief.chances.max(initial=0)]
    return Belief(belief.places[live], belief.chances[live], belief.velocities[live])


def pinned(site: Site, position_m: Floats, velocity: Floats) -> Belief:
    """The belief of a walker who has been seen at a position."""
    places, _ = site.around(site.nearest(position_m)[0])
    chances = _normal(np.linalg.norm(site.places_m[places] - position_m[:2], axis=1), site.spacing_m / 2)
    live = np.flatnonzero(chances > 1e-4)
    return Belief(places[live], chances[live], np.tile(velocity, (len(live), 1)))


def peaks(belief: Belief, site: Site, count: int, width_m: float) -> list[Peak]:
    """The likeliest stretches, best first."""
    positions_m, left, found = site.places_m[belief.places], belief.chances.copy(), list[Peak]()
    gaps_m = np.linalg.norm(positions_m[:, None] - positions_m, axis=-1)
    closeness = np.exp(-2 * (gaps_m / width_m) ** 2)
    while len(found) < count and left.any():
        best = np.where(left > 0, closeness @ left, 0).argmax()
        own = left * (gaps_m[best] <= width_m)
        middle_m = np.average(positions_m, axis=0, weights=own)
        sigma_m = np.sqrt(np.average(((positions_m - middle_m) ** 2).sum(1), weights=own))
        speed_m_s = np.linalg.norm(np.average(belief.velocities, axis=0, weights=own))
        found.append(Peak(int(belief.places[best]), float(own.sum()), middle_m, float(sigma_m), float(speed_m_s)))
        left -= own
    return sorted(found, key=lambda peak: -peak.chance)
