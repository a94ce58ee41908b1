"""Where to look: from the site's landmarks, and from the places that retrieval and the sequence favour."""

from collections.abc import Iterable, Iterator

import numpy as np

from alleyfix.arrays import Floats, Ints
from alleyfix.earth.geodesy import turn_deg
from alleyfix.geometry.pose import Focal
from alleyfix.localisation.query import LocalFeatures
from alleyfix.localisation.retrieval import Neighbours
from alleyfix.localisation.verification import Candidate
from alleyfix.maps.site import Site

SPREAD_DEG, HEADING_BINS = 65.0, 12
DOUBTFUL_VOTE, MIN_VOTES = 0.25, 2.0
SAME_CANDIDATE_M = 2.0


def by_landmarks(
    site: Site, features: LocalFeatures, focal: Focal, rows: Ints, similarities: Floats
) -> Iterator[Candidate]:
    """Best first. Each feature's nearest landmark votes for the frames that see it, and for a heading there."""
    landmarks = site.landmarks[rows]
    frames, points = landmarks["frames"].astype(np.int64), landmarks["point"]
    east, north = np.moveaxis(site.version.points_m[points, None, :2] - site.places_m[frames], -1, 0)
    headings = np.arctan2(east, north) - np.arctan(features.pixels[:, :1] / np.exp(focal.log_mean))
    lower_bins = np.floor(headings / (2 * np.pi) * HEADING_BINS).astype(int)
    ballots = frames[..., None] * HEADING_BINS + (lower_bins[..., None] + [0, 1]) % HEADING_BINS
    weights = np.where(similarities > site.twins[points], 1, DOUBTFUL_VOTE) * (similarities > 0)
    choices, owners = np.unique(ballots.ravel(), return_inverse=True)
    votes = np.bincount(owners, weights.repeat(ballots[0].size))
    for choice in choices[np.argsort(-votes)[: min(60, (votes >= MIN_VOTES).sum())]]:
        frame, heading_bin = divmod(choice, HEADING_BINS)
        yield Candidate(site.places_m[frame], 360 / HEADING_BINS * heading_bin, SPREAD_DEG)


def heading_at(site: Site, place: int, neighbours: Neighbours) -> float | None:
    """That of the best view near a place, if any was retrieved."""
    near = neighbours.views[np.isin(site.version.views["frame"][neighbours.views], site.around(place)[0])]
    return float(site.version.view_headings_deg[near[0]]) if len(near) else None


def at_place(site: Site, place: int, neighbours: Neighbours, compass_deg: float | None) -> Candidate:
    if (heading_deg := heading_at(site, place, neighbours)) is not None:
        return Candidate(site.places_m[place], heading_deg, SPREAD_DEG)
    return Candidate(site.places_m[place], compass_deg or 0, 180 if compass_deg is None else 1.5 * SPREAD_DEG)


def distinct(guesses: Iterable[Candidate], tried: list[Candidate]) -> Iterator[Candidate]:
    """Those that are not in `tried`, which gains them."""
    for candidate in guesses:
        if not any(
            np.linalg.norm(candidate.position_m - other.position_m) < SAME_CANDIDATE_M
            and abs(turn_deg(candidate.heading_deg, other.heading_deg)) < 45
            for other in tried
        ):
            tried.append(candidate)
            yield candidate
