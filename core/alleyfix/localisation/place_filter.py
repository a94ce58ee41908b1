"""The sequence filter: a belief over the surveyed places, carried along the alleys and weighed by retrieval.

Only live hypotheses are kept, so a frame's work does not depend on the map's size.
"""

from dataclasses import dataclass, field

import numpy as np

from alleyfix.arrays import Floats, Ints
from alleyfix.maps.site import Site


@dataclass(frozen=True)
class FilterOptions:
    """These were chosen on Gardens Point."""

    live_hypotheses: int = 400  # Bounds a frame's work and a walk's state.
    swerve: float = 0.1  # The chance at each frame of a stop, a U-turn or a dash,
    jump: float = 0.01  # and of being carried elsewhere.
    places_a_view: float = 5.0  # About so many places share what one frame shows.
    steady_m_s: float = 0.3  # The deviation of a steady walker's velocity,
    swerve_m_s: float = 2.0  # and of one who swerves.
    velocity_gain: float = 0.2  # The share of a surprise that goes into the velocity.
    pace_step_m_s: float = 0.4  # Hypotheses whose velocities are nearer are merged.
    standing_glance: float = 0.25  # The chance that a new picture is taken from the same spot.
    forget_s: float = 10.0  # After a gap this long, little of the belief is left.


@dataclass(frozen=True)
class Belief:
    places: Ints = field(default_factory=lambda: np.empty(0, int))
    chances: Floats = field(default_factory=lambda: np.empty(0))  # What they leave of 1 is unknown.
    velocities: Floats = field(default_factory=lambda: np.empty((0, 2)))  # In m/s.


@dataclass(frozen=True)
class Peak:
    place: int
    chance: float  # With its neighbours'.
    position_m: Floats
    sigma_m: float
    speed_m_s: float


def _merged(places: Ints, chances: Floats, velocities: Floats, *, options: FilterOptions) -> Belief:
    """One hypothesis for each place and pace. Averaging unlike paces would lose the walker's momentum."""
    paces = (velocities / options.pace_step_m_s).round().clip(-31, 31).astype(np.int64) + 32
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


def predict(belief: Belief, site: Site, motion: Motion, *, options: FilterOptions) -> Belief:
    """Where the walker may be now."""
    if len(belief.places) == 0:
        return belief
    elapsed_s, parts = max(motion.elapsed_s, 0.05), []
    steady_m = np.hypot(options.steady_m_s * elapsed_s, 0.45 * site.spacing_m)
    swerve_m = np.hypot(options.swerve_m_s * elapsed_s, 2 * site.spacing_m)
    for place in np.unique(belief.places).tolist():
        chances, velocities = belief.chances[belief.places == place], belief.velocities[belief.places == place]
        reached, walks_m = site.around(place)
        moves_m = site.places_m[reached] - site.places_m[place]
        # A picture that has not changed was taken from the same spot, and one that has, less likely so.
        stayed = walks_m < site.spacing_m / 2
        fits = np.where(stayed, 1 - (1 - options.standing_glance) * motion.change, max(motion.change, 0.03))
        if motion.walked_m is not None:
            fits *= 0.2 + np.exp(-0.5 * ((walks_m - motion.walked_m) / (site.spacing_m + 0.3 * motion.walked_m)) ** 2)
        surprises_m = moves_m - velocities[:, None] * elapsed_s
        steady = (
            (1 - options.swerve) * chances[:, None] * _normal(np.linalg.norm(surprises_m, axis=-1), steady_m) * fits
        )
        steered = velocities[:, None] + options.velocity_gain * surprises_m / max(elapsed_s, 0.25)
        swerved = options.swerve * chances.sum() * _normal(walks_m, swerve_m) * fits
        # The same picture again favours no place. Unscaled, it would favour dead ends, which have fewer ways out.
        scale = (chances.sum() / (steady.sum() + swerved.sum() + 1e-300)) ** (1 - motion.change)
        parts.append((np.tile(reached, len(chances)), scale * steady.ravel(), steered.reshape(-1, 2)))
        parts.append((reached, scale * swerved, moves_m / max(elapsed_s, 0.25)))
    places, chances, velocities = map(np.concatenate, zip(*parts, strict=True))
    # Forget slowly while the picture is unchanged, as it brings no new evidence to rebuild the belief.
    remembered = np.exp(-max(motion.change, 0.1) * (elapsed_s / options.forget_s) ** 2)
    kept = (1 - options.jump * motion.change) * remembered * belief.chances.sum()
    return _merged(places, chances * kept / (chances.sum() + 1e-300), velocities, options=options)


@dataclass(frozen=True)
class Evidence:
    """Log-likelihoods of a frame at each place."""

    places: Ints  # Ascending.
    logs: Floats
    elsewhere: float

    def at(self, places: Ints) -> Floats:
        found = np.searchsorted(self.places, places).clip(0, len(self.places) - 1)
        return np.where(self.places[found] == places, self.logs[found], self.elsewhere)

    def __add__(self, other: "Evidence") -> "Evidence":
        places = np.union1d(self.places, other.places)
        return Evidence(places, self.at(places) + other.at(places), self.elsewhere + other.elsewhere)


def update(belief: Belief, evidence: Evidence, *, options: FilterOptions) -> Belief:
    """It takes it that the walker is on the map. Geometry says whether they are."""
    arriving = max(0.0, 1 - float(belief.chances.sum())) / len(evidence.places) ** 0.5 / options.places_a_view
    places = np.concatenate([belief.places, evidence.places])
    logs = evidence.at(places)
    chances = np.concatenate([belief.chances, np.full(len(evidence.places), arriving)]) * np.exp(logs - logs.max())
    velocities = np.vstack([belief.velocities, np.zeros((len(evidence.places), 2))])
    return pruned(Belief(places, chances / chances.sum(), velocities), options=options)


def pruned(belief: Belief, *, options: FilterOptions) -> Belief:
    """The likeliest hypotheses. Carrying a belief multiplies them."""
    live = np.sort(np.argsort(-belief.chances)[: options.live_hypotheses])
    live = live[belief.chances[live] > 1e-6 * belief.chances.max(initial=0)]
    return Belief(belief.places[live], belief.chances[live], belief.velocities[live])


def pinned(site: Site, place: int, position_m: Floats, velocity: Floats) -> Belief:
    """The belief of a walker who has been seen at a position."""
    places, _ = site.around(place)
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
