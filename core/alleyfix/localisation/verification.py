"""Checking a candidate against the map's 3D points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from alleyfix.arrays import Bools, Floats, Ints
from alleyfix.earth.geodesy import turn_deg
from alleyfix.features.matching import as_vectors, match
from alleyfix.geometry.pose import Focal, Matches, Solution, solve
from alleyfix.geometry.rotations import angles_of
from alleyfix.localisation.proof import proof_of, tell_apart
from alleyfix.localisation.query import Query
from alleyfix.maps.site import Site
from alleyfix.timing import timed

FRAMES_A_CANDIDATE = 4
RATIO = 0.9
AMPLE_INLIERS, LEAST_DISTINCTIVE = 40, (3, 8)  # The latter for a blurred frame, and for a sharp one.
CELLS_A_DIAGONAL, WALL_DEPTH_M = 12, 0.4
# From proving nothing to counting in full: the share of the picture that fits, or the inliers off the main wall.
COVERAGE_RAMP, BEYOND_WALL_RAMP = (0.3, 0.5), (3, 7)
SAME_POSE_M = 1.5
# No phone in a hand is this far from the survey's path, its height or the upright.
MAX_SIDEWAYS_M, MAX_HEIGHT_GAP_M, MAX_TILT_DEG = 8.0, 2.5, 60.0


@dataclass(frozen=True)
class Candidate:
    position_m: Floats
    heading_deg: float
    spread_deg: float  # How far to either side the picture may reach.


@dataclass(frozen=True)
class Hypothesis:
    """A pose that the map's points bear out."""

    pose: Solution
    place: int
    heading_deg: float
    features: Ints  # The query's inlying features.
    points: Ints
    distinctive: Bools  # Whether each one's point has no twin on the map that would match as well.
    trust: float  # From 0 to 1: how far the fit goes beyond what one look-alike wall could give.

    @property
    def proof(self) -> float:
        return proof_of(self.distinctive, self.trust)

    @property
    def position_m(self) -> Floats:
        return self.pose.centre_m[:2]

    @property
    def sigma_m(self) -> float:
        return float(np.sqrt(np.linalg.eigvalsh(self.pose.covariance[3:5, 3:5]).max()))


def _in_view(site: Site, candidate: Candidate) -> tuple[Ints, Floats]:
    """The points, once for each nearby frame that sees them, and their descriptors there."""
    places, _ = site.around(site.nearest(candidate.position_m)[0])
    places = places[
        np.argsort(np.linalg.norm(site.places_m[places] - candidate.position_m, axis=1))[:FRAMES_A_CANDIDATE]
    ]
    seen = np.concatenate([site.version.observations(place) for place in places])
    east, north = (site.version.points_m[seen["point"], :2] - candidate.position_m).T
    ahead: Bools = ~(abs(turn_deg(candidate.heading_deg, np.degrees(np.arctan2(east, north)))) > candidate.spread_deg)
    return seen["point"][ahead], as_vectors(seen["descriptor"][ahead])


def verify(site: Site, query: Query, candidate: Candidate, focal: Focal, twins: bool = True) -> Hypothesis | None:
    features, (in_view, vectors) = query.features, _in_view(site, candidate)
    with timed("matching"):
        pairs, similarities = match(features.vectors, vectors, RATIO, in_view)
    own, points = pairs[:, 0], in_view[pairs[:, 1]]
    # SIFT describes some spots twice, at two orientations. They are one piece of evidence.
    once = np.unique(features.pixels[own] @ np.array([1, 1j]), return_index=True)[1]
    own, points, similarities = own[once], points[once], similarities[once]
    with timed("pose"):
        pose = solve(
            Matches(features.pixels[own], features.sigmas[own], site.version.points_m[points].astype(np.float64)), focal
        )
    if pose is None:
        return None
    place, sideways_m = site.nearest(pose.centre_m)
    heading_deg, pitch_deg, _ = angles_of(pose.world_from_cam)
    height_gap_m = abs(pose.centre_m[2] - site.version.frames["position_m"][place, 2])
    if sideways_m > MAX_SIDEWAYS_M or height_gap_m > MAX_HEIGHT_GAP_M or abs(pitch_deg) > MAX_TILT_DEG:
        return None
    own, points, similarities = own[pose.inliers], points[pose.inliers], similarities[pose.inliers]
    if not twins:
        return Hypothesis(pose, place, float(heading_deg), own, points, np.ones(len(own), bool), 1.0)
    distinctive = tell_apart(similarities, site.twins[points])
    # Tiles and shutters fit almost anywhere. Taken as a hypothesis, such a fit would keep a wrong track alive.
    if len(own) < AMPLE_INLIERS and distinctive.sum() < np.interp(query.sharpness, (0.4, 1), LEAST_DISTINCTIVE):
        return None
    # A twin that is not on the map seems distinctive. But it fits one wall only, and only in patches.
    expected = _cells(pose.project(site.version.points_m[in_view].astype(np.float64))[0]) & _cells(features.pixels)
    coverage = len(_cells(features.pixels[own])) / max(len(expected), 1)
    beyond = _beyond_one_wall(site.version.points_m[points, :2])
    trust = float(max(np.interp(coverage, COVERAGE_RAMP, (0, 1)), np.interp(beyond, BEYOND_WALL_RAMP, (0, 1))))
    return Hypothesis(pose, place, float(heading_deg), own, points, distinctive, trust)


def _beyond_one_wall(points_m: Floats) -> int:
    """How many of the points (n, 2) lie off the line in plan that holds most."""
    places = points_m @ np.array([1, 1j])
    starts, ends = places[np.random.default_rng(0).integers(len(places), size=(2, 48, 1))]
    across_m = abs(((places - starts) * np.exp(-1j * np.angle(ends - starts))).imag)
    return int((across_m > WALL_DEPTH_M).sum(1).min())


def _cells(pixels: Floats) -> set[complex]:
    return set(np.unique(np.floor(pixels * CELLS_A_DIAGONAL) @ np.array([1, 1j])).tolist())


def without_shared_proof(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """A feature that fits two places proves neither."""
    result = []
    for hypothesis in hypotheses:
        rivals = [
            each
            for each in hypotheses
            if np.linalg.norm(each.position_m - hypothesis.position_m) > SAME_POSE_M + 2 * each.sigma_m
        ]
        shared = np.isin(hypothesis.features, [feature for rival in rivals for feature in rival.features])
        result.append(replace(hypothesis, distinctive=hypothesis.distinctive & ~shared))
    return result
