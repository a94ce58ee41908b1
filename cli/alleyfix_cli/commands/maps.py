"""build, export and versions."""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from alleyfix.errors import InputError
from alleyfix_cli.options import DeviceOption, ExactOption, GpxOffsetOption, GpxOption, WeightsOption


def _stopped(number: int, _: object) -> None:
    """Every stage is safe against a kill, so there is nothing to wait for."""
    os.write(2, b"alleyfix: stopped; run the same command to go on from here\n")
    os._exit(128 + number)


def build(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Videos, photos or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="MAP", help="The map's folder; with --server, the site's name.")],
    poses: Annotated[Path | None, typer.Option(metavar="CSV", help="Where each frame was taken.")] = None,
    gcp: Annotated[Path | None, typer.Option(metavar="FILE", help="Control points, as in alleyfix mark.")] = None,
    gcp_accuracy: Annotated[
        float | None, typer.Option(metavar="METRES", help="Their standard deviation; by default the list's, or 0.03.")
    ] = None,
    gps_accuracy: Annotated[
        float | None, typer.Option(metavar="METRES", help="The GPS fixes' standard deviation, where they state none.")
    ] = None,
    gpx: GpxOption = None,
    gpx_offset: GpxOffsetOption = 0.0,
    time_lapse: Annotated[
        float | None, typer.Option(metavar="FACTOR", help="How much faster than life the videos play.")
    ] = None,
    geoid_height: Annotated[
        float | None, typer.Option(metavar="METRES", help="Add this to the survey's heights for the ellipsoid's.")
    ] = None,
    encoder: Annotated[str, typer.Option(metavar="NAME", help="See alleyfix models.", show_default=False)] = "",
    features: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            envvar="ALLEYFIX_FEATURES",
            help="Local features: edgepoint2 (the default) or sift.",
            show_default=False,
        ),
    ] = "",
    weights: WeightsOption = None,
    device: DeviceOption = "auto",
    exact: ExactOption = False,
    update: Annotated[
        bool, typer.Option("--update", help="Add to the map, replacing the alleys walked again.")
    ] = False,
    all_views: Annotated[bool, typer.Option("--all-views", help="Encode all eight views of every panorama.")] = False,
    server: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Or a join link. Upload, and build there.", show_default=False)
    ] = "",
    scheduler: Annotated[
        str, typer.Option(metavar="ADDRESS", help="A Dask cluster that shares the map's folder.", show_default=False)
    ] = "",
) -> None:
    """Build a map from a survey, and publish it as a new version."""
    from platformdirs import user_cache_path

    from alleyfix.access.links import Server
    from alleyfix.files import InputFile, write_text
    from alleyfix.maps.store import MapFolder
    from alleyfix.media.sources import list_files
    from alleyfix_cli.console import ConsoleReporter
    from alleyfix_ingest.job import BuildJob
    from alleyfix_ingest.pipeline import build_map
    from alleyfix_ingest.service.remote import build_remotely
    from alleyfix_services.encoder.engine import EncoderOptions
    from alleyfix_services.own_encoder import OwnEncoder

    if server and scheduler:
        raise InputError("give --server or --scheduler, not both")
    poses_file, gcp_file, gpx_file = (InputFile.at(path) if path else None for path in (poses, gcp, gpx))
    model = EncoderOptions.of(encoder, weights, device, exact)
    job = BuildJob(
        list_files(sources),
        poses_file,
        gcp_file,
        gpx_file,
        model.name,
        gcp_accuracy,
        gpx_offset,
        update,
        all_views,
        features,
        model.device,
        time_lapse=time_lapse,
        gps_accuracy_m=gps_accuracy,
        geoid_height_m=geoid_height,
        scheduler=scheduler,
    )
    signal.signal(signal.SIGTERM, _stopped)  # After the imports: COLMAP's own handler prints a stack trace.
    with ConsoleReporter() as reporter:
        if server:
            if model.weights:
                raise InputError("--weights belongs to the server: pass it to alleyfix serve")
            result = build_remotely(job, Server.of(server), out.name, reporter)
            where, version, frames, views = (
                f"{out.name} on {Server.of(server)}",
                result.map.version,
                result.frames,
                result.views,
            )
            report = user_cache_path("alleyfix") / "reports" / f"{out.name}.html"
            write_text(report, result.survey_report_html)
        else:
            with OwnEncoder(model, reporter) as own:
                built = build_map(job, MapFolder(out), own, reporter)
            where, version, frames, views = str(out), built.version, len(built.frames), len(built.views)
            report = built.path("survey.html")
    print(f"Survey report: {report}")
    print(f"Published {where}, version {version}: {frames} frames, {views} views")


def export(
    map_folder: Annotated[Path, typer.Argument(metavar="MAP", help="A map folder.")],
    poses: Annotated[Path | None, typer.Option(metavar="CSV", help="A poses file, which build reads back.")] = None,
    geojson: Annotated[Path | None, typer.Option(metavar="FILE", help="The frames as WGS 84 points.")] = None,
    colmap: Annotated[Path | None, typer.Option(metavar="DIR", help="A COLMAP text model, in metres.")] = None,
    gpkg: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A GeoPackage of alleys, places and frames.")
    ] = None,
) -> None:
    """Write a map for other tools."""
    from alleyfix.maps.store import MapFolder
    from alleyfix_cli import exports
    from alleyfix_cli.geopackage import write_geopackage

    if not (poses or geojson or colmap or gpkg):
        raise InputError("say what to export: --poses, --geojson, --gpkg or --colmap")
    version = MapFolder(map_folder).open()
    writers = exports.write_poses, exports.write_geojson, exports.write_colmap, write_geopackage
    for path, write in zip((poses, geojson, colmap, gpkg), writers, strict=True):
        if path:
            write(version, path)
            print(f"Wrote {path}")


def versions(
    map_folder: Annotated[Path, typer.Argument(metavar="MAP", help="A map folder.")],
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Go back to the version before the current one.")
    ] = False,
    use: Annotated[str, typer.Option(metavar="VERSION", help="Make this one current.", show_default=False)] = "",
) -> None:
    """List a map's versions, or change the current one. Running servers follow."""
    from alleyfix.maps.store import MapFolder

    folder = MapFolder(map_folder)
    if not folder.history():
        folder.current_version()
    if rollback and (use or len(folder.newest_first()) < 2):
        raise InputError("give --rollback or --use, not both" if use else f"{map_folder} has no earlier version")
    if rollback or use:
        folder.switch_to(use or folder.newest_first()[1])
    for name in folder.history():
        try:
            version = folder.open(name)
            facts = f"{len(version.frames)} frames, {version.manifest.encoder.name}"
        except InputError as error:
            facts = str(error)
        print(f"{'*' if name == folder.newest_first()[0] else ' '} {name}  {facts}")
