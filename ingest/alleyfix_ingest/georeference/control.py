"""Tying a model to control points: place it, weed out mistyped points, then let the rest take out its drift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Floats, Ints
from alleyfix.errors import InputError
from alleyfix_ingest.georeference.marks import MarkedRay
from alleyfix_ingest.sfm.adjust import Anchors, Linearised, adjust
from alleyfix_ingest.sfm.model import OBSERVATION, Model, Similarity
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.tracks import intersect_rays, parallax_deg

MIN_CONTROLS = 3
FREE_M = 30.0  # The deviation of a coordinate that is not constrained.
RADIUS_SIGMAS = 2.45  # 95% of a circular normal distribution.
SAMPLED_CAMERAS = 400


@dataclass(frozen=True)
class Controls:
    names: Sequence[str]
    positions_m: Floats  # (n, 3) in the map's frame; a height may be NaN.
    sigma_m: float
    rays: Sequence[MarkedRay]
    ups: Floats  # (shots, 3): the vertical in each camera's frame, as far as it is known beforehand.
    fixes: tuple[Floats, Floats] | None = None  # (shots, 3) each: where GPS puts the cameras, and the deviations.


@dataclass(frozen=True)
class MarkedPoints:
    """The control points that a model's cameras can triangulate."""

    numbers: Ints
    model: Model  # The same cameras, with only those points.
    stray_marks: list[MarkedRay]


def triangulate_marks(
    model: Model, controls: Controls, numbers: Sequence[int] | None = None, *, options: SfmOptions
) -> MarkedPoints:
    found, result, strays = [], Model(model.shots, model.world_from_cam, model.centres), []
    bare = result
    for number in range(len(controls.names)) if numbers is None else numbers:
        marks = [mark for mark in controls.rays if mark.point == number and model.cameras_of([mark.shot])[0] >= 0]
        if len(marks) < 2:
            continue
        rows = [(model.cameras_of([mark.shot])[0], 0, -1, mark.ray, options.control.mark_sigma_rad) for mark in marks]
        every = bare.with_points(np.zeros((1, 3)), np.array(rows, OBSERVATION))
        subsets = [np.isin(np.arange(len(marks)), pair) for pair in combinations(range(min(len(marks), 8)), 2)]
        guesses = [replace(every, points=intersect_rays(every.keeping(subset), 1.0).points) for subset in subsets]
        errors = min(
            (guess.errors_rad() for guess in guesses),
            key=lambda errors: errors.clip(0, options.control.mark_limit_rad).sum(),
        )
        good = (errors < options.control.mark_limit_rad) | [mark.is_vetted for mark in marks]
        strays += [mark for mark, fits in zip(marks, good, strict=True) if not fits]
        if (
            good.sum() >= 2
            and parallax_deg(point := intersect_rays(every.keeping(good), options.control.mark_limit_rad))[0]
            > options.control.min_parallax_deg
        ):
            found.append(number)
            result = result.with_points(point.points, point.observations)
    return MarkedPoints(np.array(found, int), result, strays)


def vetted(parts: Sequence[Model], controls: Controls, *, options: SfmOptions) -> Controls:
    """Parts that are placed apart miss each other by the points' own error. Marks in both then tie them together."""
    sound: set[str] = set()
    for part in parts if len(parts) > 1 else ():
        marked = triangulate_marks(part, controls, options=options)
        own = {ray.where for ray in controls.rays if ray.point in marked.numbers and ray.shot in part.shots}
        sound |= own - {ray.where for ray in marked.stray_marks}
    return replace(controls, rays=[replace(ray, is_vetted=ray.where in sound) for ray in controls.rays])


def levelling(model: Model, ups: Floats) -> Floats:
    """The rotation that stands the model's cameras upright, on average."""
    mean_up = np.einsum("nij,nj->i", model.world_from_cam, ups[model.shots])
    return np.asarray(Rotation.align_vectors([0, 0, 1], mean_up)[0].as_matrix())


def _place(marked: MarkedPoints, targets: Floats, ups: Floats) -> tuple[Similarity, float]:
    """A similarity that one wrong point cannot sway, and its cost."""
    level = levelling(marked.model, ups)
    points = marked.model.points @ level.T
    source, target = (each[:, 0] + 1j * each[:, 1] for each in (points, targets))
    slack_m = 0.1 + 0.01 * np.median(abs(target - np.median(target.real) - 1j * np.median(target.imag)))
    starts = []
    for first, second in combinations(range(min(len(points), 20)), 2):
        if (turn := (target[second] - target[first]) / (source[second] - source[first] + 1e-12)) != 0:
            shift = target[first] - turn * source[first]
            starts.append((np.log1p(abs(turn * source + shift - target) / slack_m).sum(), turn, shift))
    _, turn, shift = min(starts, key=lambda start: start[0])
    rises = targets[:, 2] - abs(turn) * points[:, 2]
    rise = np.nanmedian(rises) if np.isfinite(rises).any() else -abs(turn) * np.mean(points[:, 2])
    yawed = Rotation.from_rotvec([0, 0, np.angle(turn)]).as_matrix() @ level

    def similarity(values: Floats) -> Similarity:
        return Similarity(
            abs(turn) * np.exp(values[6]), Rotation.from_rotvec(values[:3]).as_matrix() @ yawed, values[3:6]
        )

    def misfit(values: Floats) -> Floats:
        gaps = np.nan_to_num(similarity(values)(marked.model.points) - targets) / slack_m
        return np.append(gaps, values[:2] / np.radians(10))

    fit = least_squares(misfit, np.array([0, 0, 0, shift.real, shift.imag, rise, 0]), loss="cauchy")
    return similarity(fit.x), float(fit.cost)


def _anchors(model: Model, marked: MarkedPoints, controls: Controls, sigma_m: float) -> tuple[Model, Anchors]:
    targets = controls.positions_m[marked.numbers]
    anchors = Anchors(
        np.where(np.isnan(targets), marked.model.points, targets),
        np.where(np.isnan(targets), FREE_M, sigma_m),
        controls.ups[model.shots],
        controls.fixes and (controls.fixes[0][model.shots], controls.fixes[1][model.shots]),
    )
    return model.with_points(marked.model.points, marked.model.observations), anchors


@dataclass(frozen=True)
class Checks:
    """For each control point, how far the rest of the survey puts it from its typed position."""

    errors_m: Floats  # (n, 3)
    sigmas: Floats  # The same, in units of what is to be expected there.


def leave_one_out(model: Model, marked: MarkedPoints, controls: Controls, *, options: SfmOptions) -> Checks:
    """From the adjustment's normal equations, so that it costs one solve and not one adjustment a point."""
    loose, anchors = _anchors(model, marked, replace(controls, fixes=None), FREE_M * options.adjustment.drift_factor)
    free = Linearised(loose, replace(anchors, positions=marked.model.points), np.empty(0, int), options=options)
    gaps = (controls.positions_m[marked.numbers] - free.step().points[len(model.points) :]).ravel()
    noise = np.diag(np.where(np.isnan(gaps), 1e8, controls.sigma_m**2))
    information = np.linalg.inv(options.adjustment.drift_factor**2 * free.control_covariance() + noise)
    pulls = (information @ np.nan_to_num(gaps)).reshape(-1, 3)
    blocks = np.array([information[at : at + 3, at : at + 3] for at in range(0, len(gaps), 3)])
    errors_m = np.linalg.solve(blocks, pulls[..., None])[..., 0]
    sigmas = np.sqrt(np.abs((errors_m * pulls).sum(1)))
    return Checks(np.where(np.isnan(gaps.reshape(-1, 3)), np.nan, errors_m), sigmas)


def _in_line(targets: Floats) -> bool:
    spread = np.linalg.svd(targets[:, :2] - targets[:, :2].mean(0), compute_uv=False) / np.sqrt(len(targets))
    usual_m = np.median(np.linalg.norm(targets[:, :2] - np.median(targets[:, :2], axis=0), axis=1))
    return bool(spread[1] < max(0.1, 0.002 * usual_m))


def place_and_screen(model: Model, controls: Controls, *, options: SfmOptions) -> tuple[Model, dict[int, Floats]]:
    """The model in the map's frame, unbent, and the errors of the control points that must not be used."""
    marked = every = triangulate_marks(model, controls, options=options)
    names, typed = ", ".join(controls.names[number] for number in every.numbers), controls.positions_m[every.numbers]
    if _in_line(typed):
        raise InputError(f"the control points {names} lie on one line; add one that is off it")
    rejected: dict[int, Floats] = {}
    while len(marked.numbers) >= max(MIN_CONTROLS, len(rejected) + 2):
        targets = controls.positions_m[marked.numbers]
        if _in_line(targets):
            break
        placed = model.moved(_place(marked, targets, controls.ups)[0])
        checks = leave_one_out(
            placed,
            triangulate_marks(placed, controls, marked.numbers.tolist(), options=options),
            controls,
            options=options,
        )
        worst = int(checks.sigmas.argmax())
        if (
            checks.sigmas[worst] < options.control.outlier_sigmas
            or np.linalg.norm(np.nan_to_num(checks.errors_m[worst])) < options.control.outlier_m
        ):
            return placed, rejected
        rejected[int(marked.numbers[worst])] = checks.errors_m[worst]
        marked = triangulate_marks(model, controls, np.delete(marked.numbers, worst).tolist(), options=options)
    mirrored, direct = (_place(every, each, controls.ups)[1] for each in (typed[:, [1, 0, 2]], typed))
    cause = (
        "they fit its mirror image: are x and y swapped?"
        if mirrored < direct / 2
        else "check their coordinates and marks"
    )
    raise InputError(f"the control points {names} do not fit the walk; {cause}")


def constrain(model: Model, controls: Controls, numbers: Sequence[int], *, options: SfmOptions) -> Model:
    """Adjust a placed model with these control points."""
    tied, anchors = _anchors(
        model, triangulate_marks(model, controls, numbers, options=options), controls, controls.sigma_m
    )
    tied = adjust(tied, anchors, np.arange(len(model.observations), len(tied.observations)), options=options)
    return tied.keeping(tied.observations["point"] < len(model.points))


def plan_radii_m(
    model: Model, marked: MarkedPoints, controls: Controls, checks: Checks, *, options: SfmOptions
) -> Floats:
    """Each camera's 95% radius, widened where the control points disagree by more than was expected."""
    system = Linearised(
        *_anchors(model, marked, controls, controls.sigma_m / options.adjustment.drift_factor),
        np.empty(0, int),
        options=options,
    )
    cameras = np.unique(np.linspace(0, len(model.shots) - 1, SAMPLED_CAMERAS).astype(int))
    surprise = max(1.0, float(np.sqrt(np.mean(checks.sigmas**2) / 3)))
    sigmas_m = np.interp(np.arange(len(model.shots)), cameras, system.plan_sigmas(cameras))
    return np.asarray(RADIUS_SIGMAS * options.adjustment.drift_factor * surprise * sigmas_m)
