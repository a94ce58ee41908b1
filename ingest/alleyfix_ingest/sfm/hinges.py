"""Carrying the scale through a turn on the spot.

A flat camera that turns without moving sees no point from both legs of the walk, so the pictures leave the second leg's
scale open. But it is held at one height throughout, and the ground under each leg shows that height.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from alleyfix.arrays import Bools, Floats, Ints, unit
from alleyfix_ingest.sfm.model import OBSERVATION, Model
from alleyfix_ingest.sfm.options import HingeOptions
from alleyfix_ingest.sfm.tracks import parallax_deg


def vertical(world_from_cam: Floats, centres: Floats) -> Floats:
    """Of a flat camera's walk. A phone looks up and down, but is seldom rolled, and the walk is mostly level."""
    level = np.vstack([world_from_cam[:, :, 0], 0.5 * unit(np.diff(centres, axis=0))])
    # Where the walk leaves the vertical open, as sideways along one wall, the cameras' own is taken.
    usual = unit(-world_from_cam[:, :, 1].mean(0))
    return unit(np.linalg.solve(level.T @ level / len(centres) + 0.01 * np.eye(3), usual))


def _hinges(model: Model, options: HingeOptions) -> list[Ints]:
    """Runs of cameras that have too few points with parallax both before and after them."""
    order = np.argsort(model.observations, order=["point", "camera"])
    seen, rays = model.observations[order], unit(model.offsets()[order])
    firsts, ends = (np.searchsorted(seen["point"], seen["point"], side) for side in ("left", "right"))
    is_spanning = np.maximum((rays * rays[firsts]).sum(1), (rays * rays[ends - 1]).sum(1)) < np.cos(
        np.radians(options.parallax_deg)
    )
    weak = np.flatnonzero(np.bincount(seen["camera"][is_spanning], minlength=len(model.shots)) < options.least_points)
    runs = np.split(weak, np.flatnonzero(np.diff(weak) > options.least_leg) + 1)
    return [
        run
        for run in runs
        if len(run) and run[0] >= options.least_leg and run[-1] < len(model.shots) - options.least_leg
    ]


def _height(model: Model, leg: slice, is_firm: Bools, options: HingeOptions) -> float:
    """Of a leg's cameras, above the ground that they pass over. 0 if too little of that shows."""
    seen, centres = model.observations, model.centres[leg]
    own = np.unique(seen["point"][(seen["camera"] >= leg.start) & (seen["camera"] < leg.stop)])
    points, up = model.points[own[is_firm[own]]], vertical(model.world_from_cam[leg], centres)
    in_plan = np.eye(3) - np.outer(up, up)
    gaps, nearest = KDTree(centres @ in_plan).query(points @ in_plan)
    drops = (centres[nearest] - points) @ up
    underfoot = drops[gaps < options.underfoot * drops]
    return float(np.median(underfoot)) if len(underfoot) >= options.least_underfoot else 0.0


def _units(model: Model, legs: list[slice], options: HingeOptions) -> Floats:
    """Each leg's usual step, in its own scale. A leg whose ground does not show goes by its pace."""
    is_firm = parallax_deg(model) > options.parallax_deg
    heights = [_height(model, leg, is_firm, options) for leg in legs]
    steps = np.linalg.norm(np.diff(model.centres, axis=0), axis=1)
    paces = [np.percentile(steps[leg.start : leg.stop - 1], options.pace_percentile) for leg in legs]
    ratios = np.array(heights) / paces
    usual = np.median(ratios[ratios > 0]) if (ratios > 0).any() else np.nan
    is_shown = (ratios > usual / options.pace_factor) & (ratios < usual * options.pace_factor)
    return np.where(is_shown, np.array(heights) / usual, paces)


def at_one_scale(model: Model, options: HingeOptions) -> Model | None:
    """The cameras alone, with the legs between hinges brought to one scale. None if they have one already."""
    if not (hinges := _hinges(model, options)):
        return None
    starts, ends = [0, *(run[-1] for run in hinges)], [*(run[0] for run in hinges), len(model.shots) - 1]
    units = _units(model, [slice(start, end + 1) for start, end in zip(starts, ends, strict=True)], options)
    if units.max() < options.same_scale * units.min():
        return None
    steps = np.diff(model.centres, axis=0)
    scales = units.repeat(np.diff([*starts, len(steps)]))
    for run, *sides in zip(hinges, units, units[1:], strict=False):
        # The scale may change anywhere in a hinge, whose steps are short.
        own = slice(run[0], run[-1])
        scales[own] = np.clip(np.linalg.norm(steps[own], axis=1) / options.hinge_step, *sorted(sides))
    return Model(model.shots, model.world_from_cam, np.vstack([np.zeros(3), (steps / scales[:, None]).cumsum(0)]))


def braced(model: Model, is_linked: Bools, options: HingeOptions) -> Model:
    """With made-up points that hold the legs on either side of each hinge at the scales that they have.

    An adjustment would otherwise follow the hinge's own pictures, which a rolling shutter has skewed. `is_linked` is
    whether the walk leads from each camera to the next.
    """
    for run in _hinges(model, options):
        cameras = np.array([run[0] - options.least_leg, run[0], run[-1], run[-1] + options.least_leg])
        if is_linked[cameras[0] : cameras[-1]].all():
            centres, own = model.centres[cameras], model.observations.copy()
            own["sigma_rad"][np.isin(own["camera"], run[1:-1])] *= options.skew
            points = centres.mean(0) + np.ptp(centres, axis=0).max() * np.vstack([np.eye(3), -np.eye(3)])
            seen = np.zeros((len(cameras), len(points)), OBSERVATION)
            seen["camera"], seen["point"], seen["feature"] = cameras[:, None], np.arange(len(points)), -1
            seen["ray"] = unit(points - centres[:, None]) @ model.world_from_cam[cameras]
            seen["sigma_rad"] = options.brace_sigma_rad
            model = replace(model, observations=own).with_points(points, seen.ravel())
    return model
