"""A photo with its inliers, beside the map's view of the same points."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from alleyfix.arrays import Bools, Floats, Pixels, unit
from alleyfix.fixes import State
from alleyfix.geometry.camera import Camera, in_pixels
from alleyfix.geometry.lens import LensOptions
from alleyfix.geometry.panoramas import cut_view
from alleyfix.geometry.rotations import rotation_from
from alleyfix.localisation.outcome import Outcome
from alleyfix.localisation.query import Query
from alleyfix.localisation.verification import Hypothesis
from alleyfix.maps.version import MapVersion
from alleyfix_cli.explanation.reasons import poses_of

SIDE_PX, LINE_CHARACTERS = 800, 135
PROVING, IDLE, UNFIT = "#00e0ff", "#ffb000", "#ff2d8a"


def _map_view(version: MapVersion, best: Hypothesis, size: tuple[int, int]) -> tuple[Pixels, Floats]:
    """From the surveyed frame that gave most inliers, and where all of them lie in it."""
    row = int(np.bincount(best.frames).argmax())
    frame, pixels = version.frames[row], version.imagery(row).pixels(int(version.frames["id"][row]))
    offsets_m, world_from_view = best.inliers.positions_m - frame["position_m"], rotation_from(frame["angles_deg"])
    focal = float(np.nan_to_num(frame["focal_diagonals"], nan=LensOptions().usual_focal_diagonals))
    if frame["panoramic"]:
        east, north, up = unit(unit(offsets_m).mean(0))
        facing = rotation_from(np.degrees([np.arctan2(east, north), np.arcsin(up), 0]))
        focal = min(0.85 * best.solution.pose.camera.focal_diagonals, 0.6)
        pixels, world_from_view = cut_view(pixels, world_from_view.T @ facing, size, focal * np.hypot(*size)), facing
    return pixels, in_pixels(Camera.pinhole(focal).project(offsets_m @ world_from_view), pixels.shape[1::-1])


def _show(axes: Axes, title: str, pixels: Pixels) -> None:
    axes.imshow(pixels)
    axes.set(title=title, autoscale_on=False)


def _mark(axes: Axes, places: Floats, proving: Bools) -> None:
    area = 22 if len(places) < 400 else 7
    for chosen, colour, marker, label in (
        (~proving, IDLE, "s", "Fits, but has a look-alike elsewhere or is too far to tell"),
        (proving, PROVING, "o", "Fits, and counts as proof"),
    ):
        axes.scatter(
            places[chosen, 0], places[chosen, 1], area, c=colour, marker=marker, edgecolors="black", lw=0.4, label=label
        )


def draw(version: MapVersion, query: Query, outcome: Outcome, reasons: list[str]) -> Figure:
    lines = [line for reason in reasons[1:] for line in textwrap.wrap(reason, LINE_CHARACTERS)]
    heights = [0.3 + 5.7 * min(max(query.size[1] / query.size[0], 0.6), 1.2), 0.5 + 0.24 * len(lines)]
    figure = Figure((12, sum(heights) + 0.8), dpi=120, layout="constrained")
    axes = figure.subplot_mosaic([["photo", "map"], ["words", "words"]], height_ratios=heights)
    for each in axes.values():
        each.set_axis_off()
    colour = "#1b6e3a" if outcome.verdict.state == State.FIXED else "#b3261e"
    figure.suptitle(reasons[0], color=colour, weight="bold", size=15)
    axes["words"].text(0.01, 0.95, "\n".join(lines), va="top", size=11, linespacing=1.5)
    _show(axes["photo"], "The photo", query.pixels)
    if best := next(iter(poses_of(outcome)), None):
        proving, (view, places) = best.support.distinctive & best.support.firm, _map_view(version, best, query.size)
        unfit = best.matches.pixels[~np.isin(best.matches.pixels, best.support.pixels).all(1)]
        columns, rows = in_pixels(unfit, query.size).T
        axes["photo"].scatter(columns, rows, 9, c=UNFIT, marker="x", lw=0.6, label="Matched, but does not fit")
        _mark(axes["photo"], in_pixels(best.support.pixels, query.size), proving)
        _show(axes["map"], "The same points, in the survey", view)
        _mark(axes["map"], places, proving)
        handles, labels = axes["photo"].get_legend_handles_labels()
        figure.legend(handles[::-1], labels[::-1], loc="outside lower center", ncols=3, frameon=False, markerscale=2)
    elif (match := outcome.view_match) and match.inliers:
        view = version.view_pixels(match.view, SIDE_PX)
        _show(axes["map"], "The same points, in the survey", view)
        for name, pixels, size in (("photo", match.pixels, query.size), ("map", match.view_pixels, view.shape[1::-1])):
            _mark(axes[name], in_pixels(pixels, size), np.ones(match.inliers, bool))
    elif outcome.neighbours:
        view = version.view_pixels(int(outcome.neighbours.views[0]), SIDE_PX)
        _show(axes["map"], "The survey's view that is most like it", view)
    return figure
