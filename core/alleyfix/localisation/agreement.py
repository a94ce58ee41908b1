"""Whether a frame agrees, patch by patch, with what the map predicts from its pose.

Shake smears the keypoints on a wall's stains, but the stains still show in a patch. A twin wall has other stains.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from alleyfix.arrays import Bools, Floats, Ints
from alleyfix.features.deblur import smeared
from alleyfix.features.sift import log_brightness
from alleyfix.geometry.camera import in_diagonals
from alleyfix.geometry.pose import Pose
from alleyfix.localisation.query import Query
from alleyfix.localisation.synthesis import synthesised
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.version import MapVersion


@dataclass(frozen=True)
class AgreementOptions:
    """These were chosen on the synthetic villages. Lengths are in pixels of a picture with this diagonal:"""

    diagonal_px: int = 400
    # The two blurs whose difference is compared: for the whole picture, and for its faint parts.
    band_px: tuple[float, float] = (1.0, 3.0)
    faint_band_px: tuple[float, float] = (1.2, 5.0)
    noise: float = 0.005  # Of log brightness, in the first band.
    edge: float = 0.055  # A steeper slope of it is a door's or a window's, which twins share.
    patch_px: int = 24
    least_faint: float = 0.8  # Of a patch. One with more edges may be an air conditioner's, and those are all alike.
    near_px: float = 5.0  # A patch may be this far from where it is predicted,
    reach_px: int = 10  # and must fit better there than elsewhere within this, which tiles and slats do not.
    # A patch's least correlation, and its lead over elsewhere: to agree, and to be a mark that a twin would lack.
    agreeing: tuple[float, float] = (0.3, 0.1)
    marking: tuple[float, float] = (0.7, 0.25)
    chance_patches: int = 18  # So many agree with a look-alike. With no more, no marks are sought.
    # The joints of large tiles are faint too. So a mark has this lead over everything within a longer reach, and its
    # brightnesses are not skewed, as they are by thin dark lines.
    unique: tuple[float, int] = (0.15, 48)
    most_skew: float = 0.5
    most_range_m: float = 10.0  # A mark that is farther off looks much the same from elsewhere.


@dataclass(frozen=True)
class Agreement:
    patches: int = 0  # That agree, beyond what a look-alike gives.
    pixels: Floats = field(default_factory=lambda: np.empty((0, 2)))  # Of the marks, in diagonals,
    points_m: Floats = field(default_factory=lambda: np.empty((0, 3)))  # and where they are.
    common: int = 0  # Faint patches that fit as well as marks do, but are like others.


def _detail(logs: Floats, options: AgreementOptions) -> Floats:
    """With its contrast evened out, so that no one edge decides a patch."""
    fine, coarse = (cv2.GaussianBlur(logs, (0, 0), each) for each in options.band_px)
    power = cv2.GaussianBlur((fine - coarse) ** 2, (0, 0), options.band_px[1])
    return np.asarray((fine - coarse) / np.sqrt(power + options.noise**2), np.float32)


def _faint_detail(logs: Floats, options: AgreementOptions) -> Floats:
    """It is zero round edges, which are also kept out of the blur that is taken away."""
    fine = cv2.GaussianBlur(logs, (0, 0), options.faint_band_px[0])
    slopes = cv2.magnitude(cv2.Sobel(fine, -1, 1, 0, scale=1 / 8), cv2.Sobel(fine, -1, 0, 1, scale=1 / 8))
    is_faint = (cv2.dilate(slopes, np.ones((5, 5))) < options.edge).astype(np.float32)
    total, share = (cv2.GaussianBlur(each, (0, 0), options.faint_band_px[1]) for each in (logs * is_faint, is_faint))
    return np.asarray((fine - total / (share + 1e-3)) * is_faint * (share > 0.3), np.float32)


def _patches(detail: Floats, options: AgreementOptions) -> Ints:
    """The top left corners (n, 2) of those that have few zeros."""
    side = options.patch_px
    tops, lefts = (range(length % side // 2, length - side + 1, side) for length in detail.shape)
    least = options.least_faint * side**2
    corners = [(x, y) for y in tops for x in lefts if np.count_nonzero(detail[y : y + side, x : x + side]) > least]
    return np.array(corners, int).reshape(-1, 2)


def _scores(ours: Floats, theirs: Floats, corners: Ints, reach: int, options: AgreementOptions) -> Floats:
    """(n, 2): each patch's best correlation near its own place, and its lead over the others within reach."""
    side, padded = options.patch_px, np.pad(theirs, reach)
    span, scores = side + 2 * reach, np.empty((len(corners), (2 * reach + 1) ** 2), np.float32)
    for row, (x, y) in zip(scores, corners.tolist(), strict=True):
        patch = ours[y : y + side, x : x + side]
        row[:] = cv2.matchTemplate(padded[y : y + span, x : x + span], patch, cv2.TM_CCORR_NORMED).ravel()
    steps = np.arange(-reach, reach + 1, dtype=np.float32)
    shifts = np.add.outer(1j * steps, steps).ravel()
    near = np.where(abs(shifts) <= options.near_px, scores, -1)
    elsewhere = np.where(abs(shifts - shifts[near.argmax(1), None]) > options.near_px, scores, -1)
    return np.column_stack([near.max(1), near.max(1) - elsewhere.max(1)])


def _are_unique(ours: Floats, theirs: Floats, corners: Ints, options: AgreementOptions) -> Bools:
    side, (lead, reach) = options.patch_px, options.unique
    values = sliding_window_view(theirs, (side, side))[corners[:, 1], corners[:, 0]].reshape(-1, side**2)
    values = values - values.mean(1, keepdims=True)
    is_unique = abs((values**3).mean(1)) < options.most_skew * values.std(1) ** 3
    is_unique[is_unique] = _scores(ours, theirs, corners[is_unique], reach, options)[:, 1] > lead
    return np.asarray(is_unique)


def _have_twins(pixels: Floats, reach: float, cloud: Cloud, frame: int, pose: Pose) -> Bools:
    """Whether most of the map's points round each pixel have a twin elsewhere on the site."""
    seen = cloud.observations(frame)
    is_near = (
        abs(np.subtract.outer(pixels @ np.array([1, 1j]), pose.project(seen.positions_m) @ np.array([1, 1j]))) < reach
    )
    return np.asarray(is_near @ np.where(cloud.twins[seen.numbers] > cloud.model.chance_likeness, 1, -1) > 0)


def agreement_of(query: Query, version: MapVersion, frame: int, pose: Pose, options: AgreementOptions) -> Agreement:
    """With the picture of one surveyed frame, as it would look from the pose and through the query's shake."""
    ours = log_brightness(query.small(options.diagonal_px))
    if not (drawn := synthesised(version, frame, pose, size := (ours.shape[1], len(ours)))):
        return Agreement()
    theirs = log_brightness(smeared(drawn.grey, query.streak * options.diagonal_px))
    whole, drawn_whole = _detail(ours, options), _detail(theirs, options)
    scores = _scores(whole, drawn_whole, _patches(whole, options), options.reach_px, options)
    if (patches := int((scores > options.agreeing).all(1).sum()) - options.chance_patches) <= 0:
        return Agreement()
    ours, theirs = _faint_detail(ours, options), _faint_detail(theirs, options)
    corners = _patches(ours, options)
    corners = corners[(_scores(ours, theirs, corners, options.reach_px, options) > options.marking).all(1)]
    middles = corners + (options.patch_px - 1) / 2
    columns, rows = (middles / size * drawn.points_m.shape[1::-1]).astype(int).T
    pixels, points_m = in_diagonals(middles, size), drawn.points_m[rows, columns]
    is_kept = _are_unique(ours, theirs, corners, options)
    for cloud in (each for each in version.clouds if each.model.tells_twins):
        is_kept &= ~_have_twins(pixels, options.patch_px / options.diagonal_px, cloud, frame, pose)
    common = int((~is_kept).sum())
    is_kept &= np.linalg.norm(points_m - pose.centre_m, axis=1) < options.most_range_m
    return Agreement(patches, pixels[is_kept], points_m[is_kept], common)
