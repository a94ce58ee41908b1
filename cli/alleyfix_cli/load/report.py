"""A load test's figures, its search for the most phones, and its files."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from alleyfix.files import write_text
from alleyfix.pages import new_plot, plot_url, render
from alleyfix_cli.evaluation.scoring import compare, figures
from alleyfix_cli.load.phones import ANSWERED, Options, Sample

SHARE_IN_TIME = 0.95
Percentiles = dict[str, float | None]


@dataclass(frozen=True)
class Level:
    """One run. A latency is in milliseconds from the frame's planned start."""

    phones: int
    frames: int
    answered: int
    in_time: float  # The share of all frames.
    meets_target: bool
    useful_fps: float  # Answers in time, a second.
    positions_fps: float  # Those that also have a position.
    latency_ms: Percentiles  # Of the answers.
    refusal_ms: Percentiles
    dropped: dict[str, int]
    errors: dict[str, int]
    from_cache: int
    send_lag_ms: Percentiles
    accuracy: dict[str, float | None] | None
    responder: dict[str, float | None] | None
    samples: Sequence[Sample] = field(repr=False, default=())


def _percentiles(values_s: Sequence[float]) -> Percentiles:
    return {f"p{at}": round(1000 * float(np.percentile(values_s, at)), 1) if values_s else None for at in (50, 95, 99)}


def _latencies(samples: Sequence[Sample], *outcomes: str) -> list[float]:
    return [sample.latency_s for sample in samples if sample.outcome in outcomes]


def summarise(phones: int, everything: Sequence[Sample], options: Options) -> Level:
    samples = [each for each in everything if each.planned_s >= 0 and each.phone >= 0]
    urgent = [each for each in everything if each.planned_s >= 0 and each.phone < 0]
    timely = [each for each in samples if each.outcome == ANSWERED and 1000 * each.latency_s <= options.target_ms]
    outcomes = Counter(each.outcome for each in samples)
    answered, share = outcomes.pop(ANSWERED, 0), len(timely) / max(1, len(samples))
    scored = [compare(each.truth, each.fix) for each in samples if each.truth and each.fix]
    urgent_s = _latencies(urgent, ANSWERED)
    return Level(
        phones=phones,
        frames=len(samples),
        answered=answered,
        in_time=round(share, 4),
        meets_target=share >= SHARE_IN_TIME,
        useful_fps=round(len(timely) / options.duration_s, 2),
        positions_fps=round(sum(bool(each.fix and each.fix.position) for each in timely) / options.duration_s, 2),
        latency_ms=_percentiles(_latencies(samples, ANSWERED)),
        refusal_ms=_percentiles(_latencies(samples, "busy", "RESOURCE_EXHAUSTED")),
        dropped={cause: count for cause, count in outcomes.items() if cause.islower()},
        errors={status: count for status, count in outcomes.items() if status.isupper()},
        from_cache=sum(each.from_cache for each in samples),
        send_lag_ms=_percentiles([each.lag_s for each in samples]),
        accuracy=figures(scored) if scored else None,
        responder={"frames": len(urgent), "answered": len(urgent_s), **_percentiles(urgent_s)} if urgent else None,
        samples=everything,
    )


def search(measure: Callable[[int], Level], most: int) -> list[Level]:
    """Doubles the phones until the target is missed, then halves the gap to within a tenth."""
    levels, met, missed = list[Level](), 0, most + 1
    while missed - met > max(1, met // 10):
        levels.append(measure(min(most, max(1, 2 * met)) if missed > most else (met + missed) // 2))
        met, missed = (levels[-1].phones, missed) if levels[-1].meets_target else (met, levels[-1].phones)
        if met == most:
            break
    return sorted(levels, key=lambda level: level.phones)


def most_phones(levels: Sequence[Level]) -> int:
    return max((level.phones for level in levels if level.meets_target), default=0)


def line(level: Level) -> str:
    latency = ", ".join(f"{name} {value:.0f}" for name, value in level.latency_ms.items() if value is not None)
    lost = "".join(f"; {count} {cause}" for cause, count in (level.dropped | level.errors).items())
    urgent = f"; responder p95 {level.responder['p95']} ms" if level.responder else ""
    answers = f"{latency} ms" if latency else "no answers"
    return f"{level.phones} phones: {level.in_time:.1%} of {level.frames} frames in time; {answers}{lost}{urgent}"


def _timeline(level: Level, options: Options) -> str:
    axes = new_plot(8, 3.2)
    kinds: list[tuple[str, str, str, Callable[[Sample], bool]]] = [
        ("Answered", "#0072b2", ".", lambda each: each.outcome == ANSWERED and each.phone >= 0),
        ("Responder", "#009e73", ".", lambda each: each.outcome == ANSWERED and each.phone < 0),
        ("Dropped", "#e69f00", "x", lambda each: each.outcome.islower() and each.outcome != ANSWERED),
        ("Error", "#b3261e", "x", lambda each: each.outcome.isupper() and np.isfinite(each.latency_s)),
    ]
    for label, colour, marker, belongs in kinds:
        if own := list(filter(belongs, level.samples)):
            times = [each.planned_s for each in own], [1000 * each.latency_s for each in own]
            axes.plot(*times, marker, color=colour, ms=4, label=label)
    axes.axhline(options.target_ms, color="0.3", ls=":", label="Target")
    axes.axvspan(-options.ramp_s, 0, color="0.94", zorder=0, label="Ramp")
    axes.set(xlabel="Planned start, s", ylabel="Time to the reply, ms", ylim=(0, None))
    axes.figure.legend(loc="outside upper center", ncols=6, frameon=False)
    return plot_url(axes)


def _throughput(levels: Sequence[Level], options: Options) -> str:
    axes, phones = new_plot(8, 3), [level.phones for level in levels]
    axes.plot(phones, np.multiply(phones, options.rate_hz), ":", color="0.3", label="Sent")
    axes.plot(phones, [level.useful_fps for level in levels], "o-", color="#0072b2", label="Answered in time")
    axes.set(xlabel="Phones", ylabel="Frames a second", ylim=(0, None), xticks=phones)
    axes.figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return plot_url(axes)


def write_report(
    folder: Path, server: str, walks: Sequence[Path], options: Options, levels: Sequence[Level], searched: bool
) -> Path:
    most = most_phones(levels) if searched else None
    rows = [{name: value for name, value in vars(level).items() if name != "samples"} for level in levels]
    fields = {
        "server": server,
        "walks": list(map(str, walks)),
        "options": asdict(options),
        "most_phones": most,
        "levels": rows,
    }
    write_text(folder / "loadtest.json", json.dumps(fields, indent=1, ensure_ascii=False))
    page = render(
        "alleyfix_cli",
        "loadtest.html",
        **fields,
        timelines=[_timeline(level, options) for level in levels],
        throughput=_throughput(levels, options) if len(levels) > 1 else "",
    )
    write_text(folder / "loadtest.html", page)
    return folder / "loadtest.html"
