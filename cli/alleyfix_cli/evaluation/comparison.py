"""Several encoders on one survey and the same walks."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from alleyfix.client import Client, Plan
from alleyfix.errors import AlleyfixError, InputError
from alleyfix.files import InputFile, write_text
from alleyfix.fixes import Method
from alleyfix.formats.tables import write_table
from alleyfix.maps.catalog import Catalog
from alleyfix.maps.manifest import PLAIN
from alleyfix.maps.store import MapFolder
from alleyfix.pages import render
from alleyfix.progress import Reporter
from alleyfix.rpc.encoding import EncoderClient
from alleyfix_cli.evaluation.plots import colour_of, error_bars, error_curve, error_plan
from alleyfix_cli.evaluation.report import write_report
from alleyfix_cli.evaluation.run import Run, Trial
from alleyfix_cli.evaluation.scoring import figures
from alleyfix_ingest.indexing.reencoding import reencode
from alleyfix_services.encoder.engine import EncoderOptions
from alleyfix_services.encoder.models import IN_THE_PAPER, find_model
from alleyfix_services.roles import Role
from alleyfix_services.stack import StackOptions, running

FIGURES = ("aed_m", "med_m", "recall_1m", "recall_5m", "recall_25m", "available", "wrong")
COLUMNS = ("encoder", "dimensions", "precision", *FIGURES, "ms_a_frame", "failure")


def entrants(texts: Sequence[str], device: str, exact: bool) -> dict[str, EncoderOptions]:
    """By label, from NAME, NAME=FILE or FILE.onnx."""
    found: dict[str, EncoderOptions] = {}
    for text in texts or IN_THE_PAPER:
        name, _, file = text.partition("=")
        options = EncoderOptions.of(name, Path(file) if file else None, device, exact)
        find_model(options.name)
        label = f"{options.name} ({InputFile.at(options.weights).name})" if options.weights else options.name
        if found.setdefault(label, options) != options:
            raise InputError(f"two encoders would both be called {label}; rename one's file")
    return found


@dataclass(frozen=True)
class Result:
    label: str
    row: Mapping[str, str | float | None]
    run: Run | None = None
    plan: Plan | None = None
    pages: Sequence[str] = ()
    failure: str = ""


class Comparison:
    def __init__(
        self, folder: MapFolder, trials: Mapping[str, Trial], method: str, out: Path, reporter: Reporter
    ) -> None:
        self._folder, self._base, self._trials = folder, folder.open(), trials
        self._method, self._out, self._reporter = method, out, reporter
        out.mkdir(parents=True, exist_ok=True)

    def enter(self, label: str, options: EncoderOptions) -> Result:
        """An encoder that cannot be had is listed with the cause, and costs the others nothing."""
        self._reporter.note(f"Encoder: {label}")
        try:
            return self._measure(label, options)
        except AlleyfixError as error:
            cause = str(error).replace("with --weights", f"as --encoder {options.name}=FILE")
            self._reporter.note(f"  {cause}")
            return Result(label, dict.fromkeys(COLUMNS) | {"encoder": label, "failure": cause}, failure=cause)

    def _measure(self, label: str, options: EncoderOptions) -> Result:
        name = "".join(letter if letter.isalnum() else "-" for letter in label).strip("-")
        derived = MapFolder(self._folder.work / "compared" / name / self._folder.path.resolve().name)
        with running(StackOptions({Role.ENCODER}, encoder=options), self._reporter) as started:
            encoder = EncoderClient(started.grpc)
            version = reencode(self._base, options.name, derived, encoder, self._reporter)
            precision = encoder.load(version.manifest.encoder).precision
            stack = StackOptions({Role.GEO, Role.INDEX}, Catalog([derived.path]), options, encoder_at=started.grpc)
            with running(stack, self._reporter) as geo, Client(geo.grpc, method=Method(self._method)) as client:
                began_s = time.monotonic()
                outcomes = [
                    trial.run(client, f"{label}, {walk}", self._method, self._reporter)
                    for walk, trial in self._trials.items()
                ]
                spent_s = time.monotonic() - began_s
        pages = [
            write_report(self._out / name / f"walk-{number}", outcome, [], version).relative_to(self._out).as_posix()
            for number, outcome in enumerate(outcomes, 1)
        ]
        run = replace(outcomes[0].run, label=label, queries=[query for each in outcomes for query in each.run.queries])
        scores = figures(run.queries)
        row = {
            "encoder": label,
            "dimensions": version.descriptors(PLAIN).shape[1],
            "precision": precision,
            **{figure: scores[figure] for figure in FIGURES},
            "ms_a_frame": round(1000 * spent_s / np.sum([len(each.fixes) for each in outcomes])),
            "failure": "",
        }
        return Result(label, row, run, outcomes[0].plan, pages)

    def write(self, results: Sequence[Result]) -> str:
        """Returns the table as text."""
        write_table(self._out / "table.csv", COLUMNS, [dict(result.row) for result in results])
        runs = [result.run for result in results if result.run]
        shown = [(result, result.run, result.plan) for result in results if result.run and result.plan]
        page = render(
            "alleyfix_cli",
            "comparison.html",
            site=self._folder.path.resolve().name,
            method=self._method,
            walks=list(self._trials),
            rows=[
                {"result": result, "colour": colour_of(number), "plan": error_plan(run, plan)}
                for number, (result, run, plan) in enumerate(shown)
            ],
            failed=[result for result in results if result.failure],
            bars=error_bars(runs) if runs else "",
            curve=error_curve(runs),
        )
        write_text(self._out / "comparison.html", page)
        width = max(7, *(len(result.label) for result in results))
        lines = [f"{'Encoder':<{width}}  Dimensions    AED, m    MED, m"]
        for result in results:
            cells = "{dimensions:>10}{aed_m!s:>10}{med_m!s:>10}".format_map(result.row) if result.run else "not run"
            lines.append(f"{result.label:<{width}}  {cells}")
        return "\n".join([*lines, f"Report: {self._out / 'comparison.html'}"])
