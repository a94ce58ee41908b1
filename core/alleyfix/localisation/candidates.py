"""Where to look: from the site's landmarks, and from the places that retrieval and the sequence favour."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from alleyfix.arrays import Floats, Ints
from alleyfix.earth.geodesy import turn_deg
from alleyfix.localisation.retrieval import Neighbours
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.site import Site


@dataclass(frozen=True)
class CandidateOptions:
    spread_deg: float = 65.0  # Half a wide picture, and the doubt about a voted or retrieved heading.
    heading_bins: int = 12  # Each landmark votes for the two nearest.
    # A vote weighs e times more for each deviation by which its match is closer than the frame's others, and closer
    # than its landmark's twin would be; within this range.
    vote_range: tuple[float, float] = (-3, 2)
    most_choices: int = 400  # Of place and heading. Most of the best are each other's neighbours.
    min_votes: float = 8.0  # One stray match is no reason to look.
    same_m: float = 3.0  # Candidates this near, and facing the same way, see the same points.
    same_deg: float = 45.0


@dataclass(frozen=True)
class Candidate:
    position_m: Floats
    level_m: float  # The survey's height there.
    heading_deg: float
    spread_deg: float  # How far to either side the picture may reach.


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - np.median(values)) / (values.std() + 1e-6))


def by_landmarks(
    site: Site, cloud: Cloud, rays: Floats, rows: Ints, similarities: Floats, options: CandidateOptions
) -> Iterator[Candidate]:
    """Best first. Each feature's nearest landmark votes for the frames that see it, and for a heading there."""
    landmarks, bins = cloud.landmarks(rows), options.heading_bins
    frames = landmarks["frames"].astype(np.int64)
    east, north = np.moveaxis(landmarks["place_m"][:, None] - site.places_m[frames], -1, 0)
    headings = np.arctan2(east, north) - np.arctan2(rays[:, :1], rays[:, 2:])
    lower_bins = np.floor(headings / (2 * np.pi) * bins).astype(int)
    features = np.arange(len(rows))[:, None, None] * bins + (lower_bins[..., None] + [0, 1]) % bins
    ballots = sparse.csr_array(
        (np.ones(features.size), (features.ravel(), frames.repeat(2))), (len(rows) * bins, len(site.places_m))
    )
    # A landmark names only three of the frames that see it, so its vote goes to their neighbours too, once each.
    features, places = (ballots @ site.neighbourhoods).tocoo().coords
    margins = similarities - cloud.twins[landmarks["point"]]
    weights = np.exp(((_standardised(similarities) + _standardised(margins)) / 2).clip(*options.vote_range))
    choices, owners = np.unique(places * bins + features % bins, return_inverse=True)
    votes = np.bincount(owners, (weights * (similarities > 0))[features // bins])
    for choice in choices[np.argsort(-votes)[: min(options.most_choices, (votes >= options.min_votes).sum())]]:
        frame, heading_bin = divmod(choice, bins)
        yield Candidate(site.places_m[frame], site.level_m(frame), 360 / bins * heading_bin, options.spread_deg)


def heading_at(site: Site, place: int, neighbours: Neighbours) -> float | None:
    """That of the best view near a place, if any was retrieved."""
    near = neighbours.views[np.isin(site.version.views["frame"][neighbours.views], site.around(place)[0])]
    return float(site.version.view_headings_deg[near[0]]) if len(near) else None


def at_place(
    site: Site, place: int, neighbours: Neighbours, compass_deg: float | None, options: CandidateOptions
) -> Candidate:
    heading_deg, spread_deg = heading_at(site, place, neighbours), options.spread_deg
    if heading_deg is None:
        heading_deg, spread_deg = compass_deg or 0, 180 if compass_deg is None else 1.5 * options.spread_deg
    return Candidate(site.places_m[place], site.level_m(place), heading_deg, spread_deg)


def distinct(candidates: Iterable[Candidate], tried: list[Candidate], options: CandidateOptions) -> Iterator[Candidate]:
    """Those that are not in `tried`, which gains them."""
    for candidate in candidates:
        if not any(
            np.linalg.norm([*candidate.position_m - other.position_m, candidate.level_m - other.level_m])
            < options.same_m
            and abs(turn_deg(candidate.heading_deg, other.heading_deg)) < options.same_deg
            for other in tried
        ):
            tried.append(candidate)
            yield candidate
