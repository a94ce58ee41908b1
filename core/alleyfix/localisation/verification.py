"""Checking a candidate against the map's 3D points."""

from dataclasses import dataclass

import numpy as np

from alleyfix.arrays import Floats, Ints, Records
from alleyfix.features.keypoints import as_vectors
from alleyfix.features.matching import best_of_each, match_points
from alleyfix.geometry.lens import Lens
from alleyfix.geometry.pose import Matches, PoseOptions, Solution, solve
from alleyfix.localisation.agreement import Agreement, AgreementOptions
from alleyfix.localisation.candidates import Candidate
from alleyfix.localisation.proof import (
    ProofOptions,
    Support,
    beyond_one_wall,
    is_framed,
    trust_in,
)
from alleyfix.localisation.query import QueryFeatures
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.pieces import Observations
from alleyfix.maps.site import Site
from alleyfix.timing import timed

POSTER = "only the picture's middle fits, as a poster or a screen would"


@dataclass(frozen=True)
class VerificationOptions:
    frames: int = 4  # The surveyed frames nearest to a candidate, whose points are matched.
    # Lowe's ratio is taken against the best point that lies elsewhere:
    same_point_m: float = 0.15  # this far off,
    same_point_share: float = 0.04  # and this share of its distance, as a far point's depth is vague.
    most_matches: int | None = None  # The most alike are kept.
    noise: float = 2.5  # A match errs this many times more than a keypoint does within one survey.
    # The map's own observations miss their points by this share of a keypoint's deviation through noise alone. The
    # rest of their misfit, or `least_bent` of it, is a bend in the map, which neighbouring matches share.
    noise_misfit: float = 0.5
    least_bent: float = 0.35
    shared_bends: float = 3.0  # Triangulation hides the larger part of a bend.
    # No phone in a hand is this far from the survey's path, its height or the upright.
    max_sideways_m: float = 8.0
    max_sideways_spacings: float = 1.5  # Or this far, where the survey's photos are far apart.
    max_height_gap_m: float = 2.5
    max_tilt_deg: float = 60.0
    worthwhile: float = 0.7  # A pose with under this share of another's inliers is tried with the plain lens only.
    same_agreement_m: float = 0.08  # Poses this near each other agree with the survey's picture alike.
    pose: PoseOptions = PoseOptions()
    proof: ProofOptions = ProofOptions()
    agreement: AgreementOptions = AgreementOptions()


@dataclass(frozen=True)
class Hypothesis:
    """A pose that the map's points bear out, unless it has a `fault`."""

    cloud: Cloud
    matches: Matches  # Inliers or not.
    solution: Solution
    place: int
    inliers: Observations  # In the order of the support's pixels.
    frames: Ints  # The surveyed frame that each comes from.
    support: Support
    fault: str = ""
    is_framed: bool = False  # Whether the fit stops short of the picture's sides.
    agreement: Agreement | None = None  # If it was compared with the survey's picture.

    @property
    def position_m(self) -> Floats:
        return self.solution.pose.centre_m[:2]

    @property
    def heading_deg(self) -> float:
        return float(self.solution.pose.angles_deg[0])


def _in_view(site: Site, cloud: Cloud, candidate: Candidate, options: VerificationOptions) -> dict[int, Observations]:
    """By surveyed frame, what the camera might see."""
    places, _ = site.around(site.nearest(candidate.position_m, candidate.level_m)[0])
    places = places[np.argsort(np.linalg.norm(site.places_m[places] - candidate.position_m, axis=1))[: options.frames]]
    ahead = np.array([np.sin(heading := np.radians(candidate.heading_deg)), np.cos(heading)])

    def rows_ahead(points: Records) -> Ints:
        east_m, north_m = (points["position_m"][:, axis] - candidate.position_m[axis] for axis in (0, 1))
        least = np.cos(np.radians(min(candidate.spread_deg, 180))) * np.hypot(east_m, north_m)
        return np.flatnonzero(~(east_m * ahead[0] + north_m * ahead[1] < least))

    return {place: cloud.observations(place, rows_ahead) for place in places.tolist()}


def _matched(
    features: QueryFeatures, seen: Observations, candidate: Candidate, ratio: float, options: VerificationOptions
) -> tuple[Ints, Ints, Floats]:
    """Features, their rows among the observations, and the similarities, best first. No spot or point repeats."""
    firsts = np.unique(seen.points["id"], return_index=True)[1]
    points_m = seen.points["position_m"][firsts]
    same_m = np.maximum(
        options.same_point_m, options.same_point_share * np.hypot(*(points_m[:, :2] - candidate.position_m).T)
    )
    vectors = as_vectors(seen.descriptors.take(firsts, 0))
    pairs, similarities = match_points(features.vectors, vectors, points_m, same_m, ratio)
    # SIFT describes some spots twice, at two orientations. They are one piece of evidence.
    kept = best_of_each(features.pixels[pairs[:, 0]] @ np.array([1, 1j]), similarities)
    kept = kept[best_of_each(pairs[kept, 1], similarities[kept])]
    kept = kept[np.argsort(-similarities[kept], kind="stable")][: options.most_matches]
    return pairs[kept, 0], firsts[pairs[kept, 1]], similarities[kept]


def _place(site: Site, centre_m: Floats, candidate: Candidate, options: VerificationOptions) -> int:
    """On the candidate's level, unless the pose is clearly above or below it."""
    is_level = abs(centre_m[2] - candidate.level_m) <= options.max_height_gap_m
    return site.nearest(centre_m, candidate.level_m if is_level else centre_m[2])[0]


def fault_of(site: Site, place: int, solution: Solution, options: VerificationOptions) -> str:
    sideways_m = np.linalg.norm(solution.pose.centre_m[:2] - site.places_m[place])
    height_gap_m = abs(solution.pose.centre_m[2] - site.level_m(place))
    if sideways_m > max(options.max_sideways_m, options.max_sideways_spacings * site.spacing_m):
        return f"it is {sideways_m:.0f} m from the survey's path"
    if height_gap_m > options.max_height_gap_m:
        return f"its height is {height_gap_m:.1f} m from the survey's"
    if abs(pitch_deg := solution.pose.angles_deg[1]) > options.max_tilt_deg:
        return f"it is tilted by {pitch_deg:.0f}°"
    return ""


def _shared_rad(seen: Observations, options: VerificationOptions) -> float:
    misfit_rad, noise_rad = (
        np.median(seen.points["misfit_rad"].astype(float)),
        options.noise_misfit * np.median(seen.sigmas_rad),
    )
    bend_rad = max(misfit_rad**2 - noise_rad**2, (options.least_bent * misfit_rad) ** 2) ** 0.5
    return options.shared_bends * float(bend_rad)


def verify(
    site: Site,
    cloud: Cloud,
    features: QueryFeatures,
    candidate: Candidate,
    lens: Lens,
    options: VerificationOptions,
    best_inliers: int = 0,
) -> Hypothesis | None:
    """None where no pose fits. `best_inliers` are the most that another pose has."""
    with timed("matching"):
        by_frame = _in_view(site, cloud, candidate, options)
        in_view = Observations.joined(list(by_frame.values()))
        own, rows, similarities = _matched(features, in_view, candidate, cloud.model.ratio, options)
    seen, pixels = in_view[rows], features.pixels[own]
    if len(seen) == 0:
        return None
    misfits_rad, focal = seen.points["misfit_rad"].astype(float), lens.camera.focal_diagonals
    covariances_m2 = seen.covariances_m2 * ((misfits_rad / seen.sigmas_rad) ** 2)[:, None, None]
    shared = focal * _shared_rad(seen, options)
    sigmas = np.hypot(options.noise * features.sigmas[own], focal * np.median(misfits_rad))
    matches = Matches(pixels, sigmas, seen.positions_m, options.noise**2 * covariances_m2, shared)
    with timed("pose"):
        solution = solve(matches, lens, options.pose, options.worthwhile * best_inliers)
    if solution is None:
        return None
    fits, frames = solution.inliers, np.repeat(list(by_frame), list(map(len, by_frame.values())))[rows]
    likeness = np.maximum(similarities[fits], cloud.model.chance_likeness)
    predicted = solution.pose.project(in_view.positions_m[:: 1 + len(in_view) // 2000])
    beyond = beyond_one_wall(seen.positions_m[fits, :2], options.proof)
    trust = max(beyond, trust_in(pixels[fits], features.pixels, predicted, options.proof))
    scale = solution.pose.camera.focal_diagonals / max(focal, options.pose.lens.usual_focal_diagonals)
    trust *= not (framed := is_framed(pixels[fits], features.pixels, predicted, scale, options.proof))
    ranges_m = np.linalg.norm(seen.positions_m[fits] - solution.pose.centre_m, axis=1)
    firm = np.trace(covariances_m2[fits], axis1=1, axis2=2) < (options.proof.firm_share * ranges_m) ** 2
    chance = float(np.interp(features.sharpness, options.proof.sharpness_ramp, cloud.model.chance_proof))
    # One wall that matches only roughly may be the next house, which gives twice as many by chance.
    chance *= 1 + (1 - beyond) * float(np.interp(np.median(similarities[fits]), cloud.model.wall_likeness, (1, 0)))
    support = Support(pixels[fits], likeness > cloud.twins[seen.numbers[fits]], firm, trust, beyond, chance)
    place = _place(site, solution.pose.centre_m, candidate, options)
    is_poster = framed and fits.sum() >= options.proof.ample_inliers  # Fewer may lie in the middle by chance.
    fault = POSTER if is_poster else fault_of(site, place, solution, options)
    return Hypothesis(cloud, matches, solution, place, seen[np.flatnonzero(fits)], frames[fits], support, fault, framed)
