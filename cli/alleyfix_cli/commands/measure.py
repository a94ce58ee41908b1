"""compare and loadtest."""

from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import typer

from alleyfix.errors import InputError
from alleyfix_cli.options import DeviceOption, ExactOption, MethodOption, SiteOption

TruthOption = Annotated[list[Path] | None, typer.Option(metavar="CSV", help="One for each walk, in the same order.")]


def _paired(walks: list[Path], truths: list[Path] | None) -> list[tuple[Path, Path | None]]:
    if truths and len(truths) != len(walks):
        raise InputError(f"there are {len(walks)} walks and {len(truths)} truths; give --truth once for each walk")
    return list(zip_longest(walks, truths or []))


def compare(
    map_folder: Annotated[Path, typer.Argument(metavar="MAP", help="Its poses and imagery are reused.")],
    walks: Annotated[list[Path], typer.Argument(metavar="WALK...", help="Videos, recordings or folders of photos.")],
    report: Annotated[Path, typer.Option(metavar="DIR", help="Gets comparison.html, table.csv and each run's report.")],
    truth: TruthOption = None,
    encoder: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=FILE]", help="Or FILE.onnx. Repeat it; by default, the paper's eight."),
    ] = None,
    method: MethodOption = "retrieval",
    device: DeviceOption = "auto",
    exact: ExactOption = False,
) -> None:
    """Compare encoders on your own site, as in the paper's Table 1."""
    from alleyfix.maps.store import MapFolder
    from alleyfix.media.sources import Walk
    from alleyfix_cli.console import ConsoleReporter
    from alleyfix_cli.evaluation.comparison import Comparison, entrants
    from alleyfix_cli.evaluation.run import Trial

    trials = {str(walk): Trial(Walk([walk]), file) for walk, file in _paired(walks, truth)}
    with ConsoleReporter() as reporter:
        comparison = Comparison(MapFolder(map_folder), trials, method, report, reporter)
        results = [comparison.enter(*each) for each in entrants(encoder or [], device, exact).items()]
    print(comparison.write(results))
    raise typer.Exit(int(any(result.failure for result in results)))


def loadtest(
    target: Annotated[str, typer.Argument(metavar="HOST:PORT", help="Or a join link, or a .link file.")],
    recordings: Annotated[list[Path], typer.Argument(metavar="RECORDING...", help="Or videos, or folders of photos.")],
    phones: Annotated[int, typer.Option(min=1, max=10_000, help="With --find, the most to try.")],
    find: Annotated[bool, typer.Option("--find", help="Search for the most phones that meet the target.")] = False,
    target_ms: Annotated[float, typer.Option(min=1, help="For 95% of all frames, dropped ones included.")] = 1000,
    rate: Annotated[float, typer.Option(min=0.01, max=30, help="Frames a second from each phone.")] = 2,
    duration: Annotated[float, typer.Option(min=1, metavar="SECONDS", help="Measured, after the ramp.")] = 30,
    ramp: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Over which the phones join.")] = 5,
    truth: TruthOption = None,
    responder: Annotated[
        str, typer.Option(metavar="LINK", help="Add one phone with this link.", show_default=False)
    ] = "",
    photos: Annotated[bool, typer.Option("--photos", help="Send single photos, not walks.")] = False,
    cache: Annotated[bool, typer.Option("--cache", help="With --photos, allow cached answers.")] = False,
    site: SiteOption = "",
    report: Annotated[Path, typer.Option(metavar="DIR", help="Gets loadtest.html and loadtest.json.")] = Path(
        "loadtest"
    ),
) -> None:
    """Replay walks as many phones, on a schedule that does not wait for replies."""
    from alleyfix.access.links import Server
    from alleyfix.client import Client
    from alleyfix_cli.console import ConsoleReporter
    from alleyfix_cli.load.phones import Options, run_load
    from alleyfix_cli.load.report import SHARE_IN_TIME, Level, line, most_phones, search, summarise, write_report
    from alleyfix_cli.load.scripts import read_script

    if cache and not photos:
        raise InputError("walks are never cached; --cache needs --photos")
    options = Options(rate, duration, ramp, target_ms, site, photos, cache)
    server, urgent = Server.of(target), Server.of(responder) if responder else None
    with Client(server, site) as client:
        client.plan() if site else client.sites()
    report.mkdir(parents=True, exist_ok=True)
    with ConsoleReporter() as reporter:
        scripts = [read_script(walk, file, reporter) for walk, file in _paired(recordings, truth)]

        def measure(count: int) -> Level:
            level = summarise(count, run_load(server, urgent, scripts, count, options, reporter), options)
            reporter.note(line(level))
            return level

        levels = search(measure, phones) if find else [measure(phones)]
    page = write_report(report, str(server), recordings, options, levels, find)
    if find:
        print(f"Most phones that meet {target_ms:g} ms: {most_phones(levels)}")
    else:
        verdict = "met" if levels[0].meets_target else "missed"
        print(f"Target {verdict}: {levels[0].in_time:.1%} within {target_ms:g} ms, and it takes {SHARE_IN_TIME:.0%}")
    print(f"Report: {page}")
    raise typer.Exit(0 if most_phones(levels) else 1)
