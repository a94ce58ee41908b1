"""The report's figures."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm

from alleyfix.arrays import Floats
from alleyfix.client import Plan
from alleyfix.earth.geodesy import LatLon
from alleyfix.pages import new_plan, new_plot, plot_url
from alleyfix_cli.evaluation.run import Run
from alleyfix_cli.evaluation.scoring import NO_ANSWER_M, RECALL_RADII_M, figures

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c564b", "#7f7f7f", "#bcbd22")
SMALLEST_M = 0.01


def colour_of(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def error_curve(runs: Sequence[Run]) -> str:
    axes = new_plot(8, 3.4)
    for number, run in enumerate(runs):
        errors_m = np.sort([max(query.error_m, SMALLEST_M) for query in run.queries if query.on_map])
        axes.stairs(errors_m, np.linspace(0, 100, len(errors_m) + 1), baseline=None, color=colour_of(number), lw=2)
    for limit_m in RECALL_RADII_M:
        axes.axhline(limit_m, color="0.6", lw=0.8, ls=":")
    axes.set(xlabel="Queries, best first, %", ylabel="Error, m", yscale="log", xlim=(0, 100))
    axes.yaxis.set_major_formatter("{x:g}")
    return plot_url(axes)


def error_plan(run: Run, plan: Plan) -> str:
    def local(places: Sequence[LatLon]) -> Floats:
        return plan.origin.local(np.array([(place.lat, place.lon, np.nan) for place in places]).reshape(-1, 3))[:, :2]

    axes = new_plan(6.4, 5.6)
    axes.scatter(plan.surveyed_m[:, 0], plan.surveyed_m[:, 1], s=40, color="0.85", lw=0, label="Survey")
    given = [(query.truth, query.answer) for query in run.queries if query.given and query.answer]
    axes.add_collection(LineCollection([local(ends) for ends in given], colors="0.45", lw=0.5, label="To the answer"))
    truths, shown = local([query.truth for query in run.queries]), np.array([query.given for query in run.queries])
    errors_m = np.array([query.error_m for query in run.queries]).clip(SMALLEST_M)
    scale = LogNorm(0.1, NO_ANSWER_M)
    dots = axes.scatter(
        truths[shown, 0],
        truths[shown, 1],
        c=errors_m[shown],
        s=22,
        cmap="viridis_r",
        norm=scale,
        zorder=3,
        label="Truth",
    )
    if not shown.all():
        axes.scatter(
            truths[~shown, 0], truths[~shown, 1], marker="x", s=18, lw=1, color="#b3261e", zorder=3, label="No position"
        )
    axes.figure.colorbar(dots, label="Error, m", format="{x:g}", shrink=0.8)
    axes.figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return plot_url(axes)


def error_bars(runs: Sequence[Run]) -> str:
    """Numbered as in the table, with the mean in full colour and the median pale."""
    axes, scores = new_plot(8, 3), [figures(run.queries) for run in runs]
    numbers, colours = np.arange(1, len(runs) + 1), [colour_of(number) for number in range(len(runs))]
    for name, label, shift, alpha in (("aed_m", "AED", -0.2, 1.0), ("med_m", "MED", 0.2, 0.45)):
        bars = axes.bar(numbers + shift, [each[name] or 0 for each in scores], 0.38, color=colours, alpha=alpha)
        axes.bar_label(bars, fmt=f"{label}\n{{:.2f}}", fontsize=8)
    axes.set(xticks=numbers, xlabel="Encoder", ylabel="Error, m")
    axes.margins(y=0.2)
    return plot_url(axes)
