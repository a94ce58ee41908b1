"""A camera's pose and lens from pixels matched with 3D points, and how well the two are known."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import pycolmap
from scipy.special import softmax

from alleyfix.arrays import Bools, Floats, Ints
from alleyfix.geometry.camera import FOCAL_RANGE, Camera
from alleyfix.geometry.lens import Lens, LensOptions
from alleyfix.geometry.rotations import angles_of

CENTRE, PLAN, LENS = slice(3, 6), slice(3, 5), slice(6, 12)  # Of the parameters. The first three are a small turn.


@dataclass(frozen=True)
class PoseOptions:
    min_inliers: int = 8  # Twice what a pose and a focal length need.
    # So few may fit by chance, and pull the pose this far. The pull falls by e with each so many more.
    chance_pull: tuple[float, float] = (0.8, 4.0)
    inlier_sigmas: float = 3.0  # Of a match's own deviation.
    most_widening: float = 2.0  # Of that deviation, by its point's own.
    ransac_error: tuple[float, float] = (0.008, 0.016)  # In diagonals: for a lens that is known, and one that is not.
    # RANSAC is given only the most alike matches, of which more are right, and tries enough for a sixth of those to be.
    ransac_matches: int = 140
    ransac_trials: int = 1000
    # The robust loss narrows through these multiples of a match's deviation. A wrong lens still fits a part of the
    # picture, and a wide loss lets the fit spread from there.
    near_slack: tuple[float, ...] = (2, 1.5, 1, 1)
    far_slack: tuple[float, ...] = (8, 6, 5, 4, 3, 2, 1.5, 1, 1, 1)
    # From the widest kind of lens to another. The first steps jolt the pose, as the prior takes hold.
    narrowing_slack: tuple[float, ...] = (16, 16, 8, 4, 2, 1.5, 1, 1)
    # Nor are other matches independent. However many there are, they weigh no more than this many that are.
    independent_matches: float = 200.0
    cells_a_diagonal: float = 6.0  # The matches in one cell of the picture share a part of their error.
    # A bent map can mimic a crop. So a kind of lens that is rarer than this must beat the usual ones by more than the
    # bend that is left in the best fit could give it, if that bend took so many independent patterns.
    rare: float = 0.1
    shared_patterns: float = 5.0
    negligible: float = 1e-3  # A kind of lens that is less likely than this is dropped.
    lens: LensOptions = LensOptions()


@dataclass(frozen=True)
class Matches:
    """The likeliest first."""

    pixels: Floats  # (n, 2) from the picture's centre, in diagonals.
    sigmas: Floats  # Of each coordinate, in diagonals.
    points_m: Floats  # (n, 3)
    covariances_m2: Floats  # (n, 3, 3) of the points.
    # The error that neighbouring matches share, from stitching and the survey's poses. No number of them removes it.
    shared_sigma: float = 0.0

    @cached_property
    def by_axis(self) -> tuple[Floats, ...]:
        """The pixels, the points and their covariances, with the matches along the last axis."""
        return tuple(np.moveaxis(each, 0, -1).copy() for each in (self.pixels, self.points_m, self.covariances_m2))

    def __getitem__(self, kept: slice | Ints) -> "Matches":
        pixels, sigmas, points_m = self.pixels[kept], self.sigmas[kept], self.points_m[kept]
        return Matches(pixels, sigmas, points_m, self.covariances_m2[kept], self.shared_sigma)

    def __add__(self, other: "Matches") -> "Matches":
        return Matches(
            np.concatenate([self.pixels, other.pixels]),
            np.concatenate([self.sigmas, other.sigmas]),
            np.concatenate([self.points_m, other.points_m]),
            np.concatenate([self.covariances_m2, other.covariances_m2]),
            (self.shared_sigma + other.shared_sigma) / 2,
        )


@dataclass(frozen=True)
class Pose:
    world_from_cam: Floats
    centre_m: Floats
    lens: Floats  # Camera.parameters

    @cached_property
    def camera(self) -> Camera:
        return Camera.of(self.lens)

    @cached_property
    def angles_deg(self) -> Floats:
        """Heading, pitch and roll."""
        return angles_of(self.world_from_cam)

    def project(self, points_m: Floats) -> Floats:
        """Pixels (n, 2). Points that are behind the camera land far outside the picture."""
        return self.camera.project((points_m - self.centre_m) @ self.world_from_cam)

    def linearise(self, points_m: Floats) -> tuple[Floats, Floats]:
        """The pixels (2, n) of points (3, n), and their derivatives (2, 12, n) by the step that `moved` takes."""
        x, y, z = local = self.world_from_cam.T @ (points_m - self.centre_m[:, None])
        slopes = np.empty((2, 12, len(x)))
        pixels, by_local, slopes[:, LENS] = self.camera.linearise(local)
        by_x, by_y, by_z = by_local.swapaxes(0, 1)
        slopes[:, 0], slopes[:, 1], slopes[:, 2] = by_y * z - by_z * y, by_z * x - by_x * z, by_x * y - by_y * x
        slopes[:, CENTRE] = -self.world_from_cam @ by_local
        return pixels, slopes

    def moved(self, step: Floats) -> "Pose":
        turned = self.world_from_cam @ cv2.Rodrigues(step[:3])[0]
        return Pose(turned, self.centre_m + step[CENTRE], self.lens + step[LENS])


@dataclass(frozen=True)
class Fit:
    """A pose under one kind of lens."""

    pose: Pose
    covariance: Floats  # (12, 12)
    residuals: Floats  # (n, 2) in each match's own deviations.
    squared: Floats  # Each match's squared residual, in its own deviations.
    focal_pull: float  # How many of their own deviations the matches alone would move the focal length.
    prior_log: float  # The log of the share of the lens's prior that the fit leaves standing.


@dataclass(frozen=True)
class Solution:
    """The likeliest pose. Its doubt includes what the other kinds of lens would make of the same matches."""

    pose: Pose
    inliers: Bools
    sigma_m: float  # In plan, along the worse axis.
    lens: Lens
    focal_pull: float


def _whiteners(matches: Matches, slopes: Floats) -> Floats:
    """(3, n): the lower triangles of the matrices that give each residual unit variance.

    A point's own error counts as it is seen from here.
    """
    by_centre, variances = slopes[:, CENTRE], matches.sigmas**2
    spread = np.einsum("ain,ijn->ajn", by_centre, matches.by_axis[2])
    (across, mixed), (_, down) = np.einsum("ajn,bjn->abn", spread, by_centre)
    across = across + variances
    last = 1 / np.sqrt(np.maximum(down + variances - mixed**2 / across, variances))
    return np.array([1 / np.sqrt(across), -last * mixed / across, last])


def _whitened(whiteners: Floats, values: Floats) -> Floats:
    """Values (2, ..., n) in each match's own deviations."""
    return np.array([whiteners[0] * values[0], whiteners[1] * values[0] + whiteners[2] * values[1]])


def refine(
    pose: Pose, matches: Matches, mean: Floats, covariance: Floats, slack: tuple[float, ...], options: PoseOptions
) -> Fit:
    """Gauss-Newton steps under a Cauchy loss, with a normal prior on the lens."""
    prior, (wanted, points_m, _) = np.linalg.inv(covariance), matches.by_axis
    held_by_priors = 1e-3 * np.eye(12)
    held_by_priors[LENS, LENS] += prior
    for scale in slack:
        pixels, slopes = pose.linearise(points_m)
        whiteners, misses = _whiteners(matches, slopes), pixels - wanted
        residuals = _whitened(whiteners, misses)
        squared = _squared(matches, misses, residuals, options)
        kept = np.flatnonzero(squared < (scale * options.inlier_sigmas) ** 2)
        slopes, squared = _whitened(whiteners.take(kept, 1), slopes.take(kept, 2)), squared[kept]
        weighted = slopes * (_weight(squared, options) / (1 + squared / (2 * scale) ** 2))
        gradient = np.einsum("ain,an->i", weighted, residuals.take(kept, 1))
        gradient[LENS] += prior @ (pose.lens - mean)
        posterior = np.linalg.inv((weighted @ slopes.mT).sum(0) + held_by_priors)
        step = -posterior @ gradient
        pose = pose.moved(step / max(1.0, float(abs(step[LENS]).max()) / 0.25))
    misses = pose.project(matches.points_m).T - wanted
    residuals, (first, mixed, last) = _whitened(whiteners, misses), whiteners.take(kept, 1)
    # How far the solution would move if all the matches of one cell did.
    by_shift = np.vstack([first * weighted[0] + mixed * weighted[1], last * weighted[1]]).T
    pulls = matches.shared_sigma * (_cells(matches.pixels[kept], options) @ by_shift).reshape(-1, 12) @ posterior
    # The prior holds the focal length against this pull. Without it, the matches would leave this much doubt.
    held = 1 / covariance[0, 0]
    pull = abs(pose.lens[0] - mean[0]) * held / max(held * (1 - held * posterior[6, 6]), 1e-9) ** 0.5
    narrowing = np.linalg.slogdet(posterior[LENS, LENS] @ prior)[1]
    prior_log = float(narrowing - (pose.lens - mean) @ prior @ (pose.lens - mean)) / 2
    return Fit(
        pose,
        posterior + pulls.T @ pulls,
        residuals.T,
        _squared(matches, misses, residuals, options),
        float(pull),
        prior_log,
    )


def _cells(pixels: Floats, options: PoseOptions) -> Bools:
    """(cells, n): which of the pixels lie in each cell that has any."""
    cells = (pixels * options.cells_a_diagonal + 8).astype(int) @ np.array([16, 1])
    return np.asarray(cells == np.unique(cells)[:, None])


def _squared(matches: Matches, misses: Floats, residuals: Floats, options: PoseOptions) -> Floats:
    """A point that is known so poorly that it would fit anywhere must still come near to count."""
    return np.asarray(
        np.maximum((residuals**2).sum(0), (misses**2).sum(0) / (options.most_widening * matches.sigmas) ** 2)
    )


def _weight(squared: Floats, options: PoseOptions) -> float:
    """What one inlier counts for: less where there are many, and more where they fit better than their deviations."""
    # A few inliers fit too well to show their noise, so it starts from the deviations as stated.
    variance = (squared.sum() + 2 * options.min_inliers) / (2 * max(len(squared) - 4, 0) + 2 * options.min_inliers)
    return float(1 / (1 + len(squared) / options.independent_matches) / variance)


def _ransac(matches: Matches, camera: Camera, error: float, free_focal: bool, options: PoseOptions) -> Pose | None:
    rays, focal = camera.rays(matches.pixels), camera.focal_diagonals
    pinhole = pycolmap.Camera(model="SIMPLE_PINHOLE", width=1, height=1, params=[focal, 0, 0])
    ransac = pycolmap.RANSACOptions(
        max_error=error,
        min_num_trials=30,
        max_num_trials=options.ransac_trials,
        confidence=0.99,
        dyn_num_trials_multiplier=1.5,
        min_inlier_ratio=0.05,
        random_seed=0,
    )
    settings = pycolmap.AbsolutePoseEstimationOptions(ransac=ransac, estimate_focal_length=free_focal)
    found = pycolmap.estimate_absolute_pose(focal * rays[:, :2] / rays[:, 2:], matches.points_m, pinhole, settings)
    if found is None or found["num_inliers"] < options.min_inliers - 1:
        return None
    world_from_cam = found["cam_from_world"].inverse().matrix()
    lens = replace(camera, focal_diagonals=float(np.clip(pinhole.focal_length, *FOCAL_RANGE))).parameters
    return Pose(world_from_cam[:, :3], world_from_cam[:, 3], lens)


def _cost(fit: Fit, options: PoseOptions) -> float:
    """Minus the log-likelihood of the matches. An outlier costs as much as the worst inlier."""
    return float(2 * np.log1p(np.minimum(fit.squared, options.inlier_sigmas**2) / 4).sum())


def _fits(matches: Matches, lens: Lens, options: PoseOptions, worthwhile: float) -> list[Fit]:
    """One for each kind of lens, or for the first alone; none if no pose fits."""
    kinds, settled = list(zip(lens.means, lens.covariances, strict=True)), lens.is_settled(options.lens)
    best = matches[: options.ransac_matches]
    if not (start := _ransac(best, lens.camera, options.ransac_error[not settled], False, options)):
        return []
    if settled:
        return [refine(start, matches, *kind, options.near_slack, options) for kind in kinds]
    starts = filter(None, [start, _ransac(best, lens.camera, options.ransac_error[0], True, options)])
    tried = [refine(each, matches, *kinds[0], options.far_slack, options) for each in starts]
    fits = [min(tried, key=lambda fit: _cost(fit, options) - fit.prior_log)]
    if len(kinds) > 1 and (fits[0].squared < options.inlier_sigmas**2).sum() >= worthwhile:
        widest = refine(fits[0].pose, matches, *kinds[-1], options.far_slack, options)
        fits += [refine(widest.pose, matches, *kind, options.narrowing_slack, options) for kind in kinds[1:-1]]
        fits.append(widest)
        if likeliest := int(lens.weights.argmax()):  # The widest kind may have strayed, and led this one with it.
            direct = refine(fits[0].pose, matches, *kinds[likeliest], options.far_slack, options)
            fits[likeliest] = min(fits[likeliest], direct, key=lambda fit: _cost(fit, options) - fit.prior_log)
    return fits


def _bend(pixels: Floats, residuals: Floats, options: PoseOptions) -> float:
    """The variance that one smooth pattern of error has, judged by how far a fit's residuals agree within cells."""
    cells = _cells(pixels, options)
    counts = cells.sum(1, keepdims=True)
    between = ((cells @ residuals) ** 2 / counts).sum()
    noise = ((residuals**2).sum() - between) / max(2 * (len(pixels) - len(cells)), 1)
    return float(max(0.0, between - noise * max(2 * len(cells) - 9, 0)) / options.shared_patterns)


def _chances(matches: Matches, fits: list[Fit], lens: Lens, options: PoseOptions) -> Floats:
    """Of each kind of lens, by Laplace's approximation."""
    costs = np.array([_cost(fit, options) for fit in fits])
    kept = (best := fits[costs.argmin()]).squared < options.inlier_sigmas**2
    weight, is_usual = _weight(best.squared[kept], options), lens.weights > options.rare
    shared = _bend(matches.pixels[kept], best.residuals[kept], options)
    gains = costs[is_usual].min() - costs
    logs = np.log(lens.weights) + [fit.prior_log for fit in fits]
    return np.asarray(softmax(logs + gains * np.where(is_usual | (gains < 0), weight, 1 / (1 / weight + shared))))


def solve(matches: Matches, lens: Lens, options: PoseOptions, worthwhile: float = 0) -> Solution | None:
    """The rarer kinds of lens are tried only if the plainest gives a `worthwhile` number of inliers."""
    if len(matches.pixels) < options.min_inliers or not (fits := _fits(matches, lens, options, worthwhile)):
        return None
    lens = lens.first(len(fits))
    by_kind = _chances(matches, fits, lens, options)
    order = [at for at in np.argsort(-by_kind).tolist() if by_kind[at] > options.negligible]
    fits, chances = [fits[at] for at in order], by_kind[order] / by_kind[order].sum()
    best, inliers = fits[0].pose, fits[0].squared < options.inlier_sigmas**2
    if inliers.sum() < options.min_inliers or np.isnan(best.camera.parameters).any():
        return None
    gaps = np.array(
        [np.hstack([np.zeros(3), fit.pose.centre_m - best.centre_m, fit.pose.lens - best.lens]) for fit in fits]
    )
    spread = np.tensordot(chances, [fit.covariance for fit in fits] + gaps[:, :, None] * gaps[:, None], 1)
    pull_m = options.chance_pull[0] * np.exp((options.min_inliers - inliers.sum()) / options.chance_pull[1])
    sigma_m = float(np.sqrt(np.linalg.eigvalsh(spread[PLAN, PLAN]).max() + pull_m**2))
    return Solution(best, inliers, sigma_m, lens.updated(by_kind, best.lens, spread[LENS, LENS]), fits[0].focal_pull)
