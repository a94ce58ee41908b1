"""Dead reckoning: particles that follow the handset's steps and heading from the last pose, and keep to the alleys."""

from dataclasses import dataclass, field, replace

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.earth.geodesy import turn_deg
from alleyfix.localisation.tracker import Track
from alleyfix.maps.site import Site


@dataclass(frozen=True)
class ReckoningOptions:
    particles: int = 200
    step_sigma_m: float = 0.3  # A count says nothing of the step that is under way.
    stride_share: float = 0.08  # The deviation of the stride from what it lately was.
    # A walker does not go just where the camera points: the deviation of the angle between, and how long it lasts.
    glance_deg: float = 22.0
    glance_s: float = 2.0
    # A greater turn between two frames may be the phone's alone, or the sensor's slip. This share of particles go on.
    sudden_deg: float = 60.0
    unturned: float = 0.25
    # Up to here from the survey's path, or as far as the walker was, is in the alley. Beyond, each metre that is
    # walked costs as a normal distribution of this deviation does.
    alley_m: float = 0.5
    wall_sigma_m: float = 0.7
    least_log: float = -4.0  # Once the alleys have cost this much, the walker has left them or a sensor is wrong.
    late_m_s: float = 0.7  # While the count stands still, the deviation grows by this: the counter may be late.


@dataclass(frozen=True)
class Reckoning:
    # (n, 5): east and north; the course less the sensed heading in degrees, as a glance that passes and as a slip that
    # stays; and the share of the usual stride.
    particles: Floats = field(default_factory=lambda: np.empty((0, 5)))
    alley_m: float = 0.0
    fit_log: float = 0.0


@dataclass(frozen=True)
class Stride:
    """One frame's motion, as the sensors give it."""

    walked_m: float
    heading_deg: float  # The camera's, at the end,
    turned_deg: float  # and its turn to the right since the start.
    elapsed_s: float
    overdue_s: float  # How long the next step has been overdue.


def _ahead(headings_deg: Floats) -> Floats:
    return np.stack([np.sin(np.radians(headings_deg)), np.cos(np.radians(headings_deg))], -1)


def start(track: Track, site: Site, options: ReckoningOptions) -> Reckoning:
    """A walker who was going sideways or backwards may go on so."""
    noise = np.random.default_rng(0).standard_normal((options.particles, 5))
    course_deg = np.degrees(np.arctan2(*track.velocity)) if np.linalg.norm(track.velocity) > 0.5 else track.heading_deg
    places_m = (
        track.position_m
        + track.sigma_m * noise[:, :2]
        + options.step_sigma_m * noise[:, 2:3] * _ahead(np.array(course_deg))
    )
    glances_deg = turn_deg(track.heading_deg, course_deg) + options.glance_deg / 2 * noise[:, 3]
    particles = np.column_stack([places_m, glances_deg, np.zeros(len(noise)), 1 + options.stride_share * noise[:, 4]])
    return Reckoning(particles, max(options.alley_m, site.nearest(track.position_m, track.level_m)[1]))


def advance(
    before: Reckoning, track: Track, stride: Stride, site: Site, options: ReckoningOptions
) -> tuple[Reckoning, Track] | None:
    """The track is moved to where the particles are. None if they do not fit the alleys."""
    rng, count = np.random.default_rng(round(1000 * track.age_s)), len(before.particles)
    places_m, (glances_deg, slips_deg, shares) = before.particles[:, :2], before.particles[:, 2:].T
    kept = np.exp(-stride.elapsed_s / options.glance_s)
    glances_deg = kept * glances_deg + options.glance_deg * (1 - kept**2) ** 0.5 * rng.standard_normal(count)
    slipped_deg = (
        stride.turned_deg * (abs(stride.turned_deg) > options.sudden_deg) * (rng.random(count) < options.unturned)
    )
    courses_deg = stride.heading_deg + glances_deg + slips_deg - (stride.turned_deg + slipped_deg) / 2
    slips_deg, moves_m = slips_deg - slipped_deg, stride.walked_m * shares[:, None] * _ahead(courses_deg)
    places_m = places_m + moves_m
    place = site.nearest(track.position_m, track.level_m)[0]
    outside_m = (site.gaps_from_path_m(places_m, place) - before.alley_m).clip(0)
    weights = np.exp(-0.5 * stride.walked_m * (outside_m / options.wall_sigma_m) ** 2) + 1e-30
    if (fit_log := before.fit_log + float(np.log(weights.mean()))) < options.least_log:
        return None
    drawn = np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) * weights.mean())
    particles = np.column_stack([places_m, glances_deg, slips_deg, shares])[drawn]
    middle_m, spread_m2 = particles[:, :2].mean(0), np.linalg.eigvalsh(np.cov(particles[:, :2].T)).max()
    variance_m2 = spread_m2 + (options.late_m_s * stride.overdue_s) ** 2
    moved = replace(
        track,
        position_m=middle_m,
        velocity=(track.velocity + moves_m[drawn].mean(0) / stride.elapsed_s) / 2,
        covariance=np.diag([max(variance_m2, track.covariance[0, 0]), options.late_m_s**2]),
        level_m=site.level_m(site.nearest(middle_m, track.level_m)[0]),
        reckoned_s=track.age_s,
    )
    return Reckoning(particles, before.alley_m, fit_log), moved
