"""How much of a pose's support a look-alike wall would not give."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from alleyfix.arrays import Bools, Floats


@dataclass(frozen=True)
class ProofOptions:
    """These were chosen on the synthetic villages, Paris and Castle."""

    # The survey misses some twins. So each inlier that has one casts doubt on one that has none.
    twin_leak: float = 0.2
    # A far point whose depth is vague fits a camera anywhere on the line to it, with a longer or a shorter lens. So it
    # proves nothing unless its depth is known to this share of its distance.
    firm_share: float = 0.025
    sharpness_ramp: tuple[float, float] = (0.4, 1.0)  # From a blurred frame to a sharp one.
    ample_inliers: int = 40  # A fit with fewer must have some distinctive ones:
    least_distinctive: tuple[int, int] = (3, 8)  # for a blurred frame, and for a sharp one.
    # A pose with few inliers and no proof continues a track only if it is known this well: if blurred, and if sharp.
    carrying_sigma_m: tuple[float, float] = (0.8, 0.12)
    least_carrying: int = 13  # With fewer inliers than this, it never does.
    # From proving nothing to counting in full: the share of the picture that fits, or the inliers off the main wall.
    coverage_ramp: tuple[float, float] = (0.3, 0.5)
    beyond_wall_ramp: tuple[int, int] = (3, 7)
    cells_a_diagonal: int = 12  # In which coverage is counted.
    wall_depth_m: float = 0.4  # Sills and signs stand out this far.
    # A side of the picture is unexplained if this share of the frame's features, and of the map's points, lie farther
    # out than the inliers do by this many diagonals. This share of the inliers are passed over as strays.
    unexplained: float = 0.04
    frame_width: float = 0.02
    strays: float = 0.02
    most_framed: float = 0.4  # A fit that spans more of the picture is not taken for a poster.
    # Nor is one that spans this share of the map's points in view, with this share of the usual focal length: a survey
    # that looked only ahead has its points in the middle. A poster of all of them would be shrunk.
    whole_view: float = 0.75
    full_size: float = 0.85
    poster_excess: float = 2.0  # A fit is part of a poster that fits the same place with this many times the inliers.
    # The promise of an inlier that cannot tell twins apart, against a distinctive one that can; and the share of
    # it that is left on a single wall, where most false poses lie.
    promise_an_inlier: float = 0.2
    flat_promise: float = 0.3
    # Where the frame is compared with the survey's picture: the patches beyond chance for the whole of it to agree;
    # the marks that a look-alike gives; and the proof of each further one. One surface may be a print of a hoarding,
    # or paving from a mould, so only so many of its marks count.
    whole_patches: int = 30
    chance_marks: float = 1.5
    proof_a_mark: float = 2.5
    marks_a_surface: int = 5
    # In dim light, shake and noise make a twin's tiles look distinctive now and then, and that adds up along a walk. So
    # a pose that has no marks needs this many more inliers, unless it continues a proven track.
    unmarked: float = 5.0
    same_feature: float = 0.003  # In diagonals: one spot, found at two resolutions.


@dataclass(frozen=True)
class Support:
    """A pose's inliers, as evidence for its place."""

    pixels: Floats  # (n, 2) in diagonals.
    distinctive: Bools  # Whether each one's point has no twin on the map that would match as well.
    firm: Bools  # Whether its depth is known well enough to say where the camera is.
    trust: float  # From 0 to 1: how far the fit goes beyond what one look-alike wall could give.
    depth: float  # From 0 to 1: the same, by its being on more than one wall alone.
    chance: float  # How many distinctive inliers a look-alike wall gives by chance, in a picture as sharp.
    patches: float = 0.0  # Of the picture that agree with the survey's, beyond what a look-alike would give.
    marks: float = 0.0  # The same, for those that no twin would have.

    def proof(self, options: ProofOptions) -> float:
        """How many of the inliers a twin wall would not explain."""
        leaked = self.chance + options.twin_leak * float((self.firm & ~self.distinctive).sum())
        by_inliers = max(0.0, self.trust * float((self.firm & self.distinctive).sum()) - leaked)
        return by_inliers + self.trust * options.proof_a_mark * self.marks

    @property
    def is_flat(self) -> bool:
        return self.depth < 0.5

    def promise(self, tells_twins: bool, options: ProofOptions) -> float:
        """How likely the pose is to be right, short of proof. It ranks guesses, and never gives a position."""
        count = self.distinctive.sum() if tells_twins else options.promise_an_inlier * len(self.pixels)
        return float(count * np.interp(self.depth, (0, 1), (options.flat_promise, 1)) + self.patches)

    def is_generic(self, sharpness: float, options: ProofOptions) -> bool:
        """Tiles and shutters fit almost anywhere. Such a fit would keep a wrong track alive."""
        wanted = np.interp(sharpness, options.sharpness_ramp, options.least_distinctive)
        return bool(len(self.pixels) < options.ample_inliers and self.distinctive.sum() < wanted and not self.marks)

    def may_carry(self, sigma_m: float, sharpness: float, options: ProofOptions) -> bool:
        """Whether it fits as well as a surveyed place would. Past the map's end, a few far windows still fit."""
        most_m = np.interp(sharpness, options.sharpness_ramp, options.carrying_sigma_m)
        return bool(
            len(self.pixels) >= options.ample_inliers
            or (len(self.pixels) >= options.least_carrying and sigma_m <= most_m)
        )

    def is_inside(self, rival: "Support", options: ProofOptions) -> bool:
        """Whether the rival's inliers lie round these, as a wall lies round its poster."""
        sides = _beyond(rival.pixels, self.pixels, options)
        return bool(sides.any(1).mean() > 0.7 and sides.any(0).sum() >= 2)

    def without(self, rival: "Support", options: ProofOptions) -> "Support":
        """A feature that fits two places proves neither."""
        gaps, _ = KDTree(rival.pixels).query(self.pixels)
        return replace(self, distinctive=self.distinctive & (gaps > options.same_feature))


def trust_in(inliers: Floats, found: Floats, predicted: Floats, options: ProofOptions) -> float:
    """From 0 to 1, by how much of the picture fits. A twin that is not on the map fits only in patches.

    The pixels are those of the inliers, of all the frame's features, and of the map's points under the pose.
    """

    def cells(pixels: Floats) -> set[complex]:
        return set(np.unique(np.floor(pixels * options.cells_a_diagonal) @ np.array([1, 1j])).tolist())

    coverage = len(cells(inliers)) / max(len(cells(predicted) & cells(found)), 1)
    return float(np.interp(coverage, options.coverage_ramp, (0, 1)))


def _box(inliers: Floats, options: ProofOptions) -> Floats:
    return np.asarray(np.quantile(inliers, [options.strays, 1 - options.strays], axis=0))


def _beyond(pixels: Floats, inliers: Floats, options: ProofOptions) -> Bools:
    """(n, 4): whether each pixel lies to the left of the inliers, above them, to their right, and below."""
    low, high = _box(inliers, options)
    return np.hstack([pixels < low - options.frame_width, pixels > high + options.frame_width])


def is_framed(inliers: Floats, found: Floats, predicted: Floats, scale: float, options: ProofOptions) -> bool:
    """Whether the fit stops short, as a poster's does: on every side, or on three where frame and map have plenty.

    `scale` is the fit's focal length over the one that was expected.
    """
    predicted = predicted[((predicted > found.min(0)) & (predicted < found.max(0))).all(1)]
    spanned = (~_beyond(predicted, inliers, options).any(1)).sum()
    if scale >= options.full_size and spanned > options.whole_view * len(predicted):
        return False
    shares = [_beyond(each, inliers, options).sum(0) / max(len(each), 1) for each in (found, predicted)]
    is_beyond = np.array(shares) > options.unexplained
    is_small = np.ptp(_box(inliers, options), axis=0).prod() < options.most_framed * np.ptp(found, axis=0).prod()
    return bool(is_small and (is_beyond.all(0).sum() >= 3 or is_beyond.any(0).all()))


def spans_picture(inliers: Floats, marks: Floats, area: float, options: ProofOptions) -> bool:
    """Whether the two reach over more of a picture's area than a poster would. The outermost mark may be chance's."""
    corners = np.vstack([_box(inliers, options), np.sort(marks, axis=0)[[1, -2]]])
    return bool(np.ptp(corners, axis=0).prod() >= options.most_framed * area)


def _off_one_wall(points_m: Floats, options: ProofOptions) -> int:
    """How many of the points (n, 2) lie off the line in plan that holds most."""
    places = points_m @ np.array([1, 1j])
    starts, ends = places[np.random.default_rng(0).integers(len(places), size=(2, 48, 1))]
    across_m = abs(((places - starts) * np.exp(-1j * np.angle(ends - starts))).imag)
    return int((across_m > options.wall_depth_m).sum(1).min())


def off_one_surface(points_m: Floats, options: ProofOptions) -> int:
    """How many of the points (n, 3) lie off the wall or the ground that holds most."""
    off_level = (abs(points_m[:, 2] - np.median(points_m[:, 2])) > options.wall_depth_m).sum()
    return min(int(off_level), _off_one_wall(points_m[:, :2], options))


def beyond_one_wall(points_m: Floats, options: ProofOptions) -> float:
    """From 0 to 1, by how many of the points (n, 2) lie off the main wall. A twin is one wall."""
    return float(np.interp(_off_one_wall(points_m, options), options.beyond_wall_ramp, (0, 1)))
