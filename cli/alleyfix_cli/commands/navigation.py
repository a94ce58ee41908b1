"""places, route and phone."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from alleyfix.errors import InputError, UnavailableError
from alleyfix_cli.options import MapArgument, SiteOption
from alleyfix_services.roles import DEFAULT_ADDRESSES, Role


def places(
    target: MapArgument,
    text: Annotated[
        str, typer.Argument(help="Sign text, a door number or a name to look for.", show_default=False)
    ] = "",
    load: Annotated[Path | None, typer.Option(metavar="FILE", help="Replace your own list: CSV or GeoJSON.")] = None,
    crs: Annotated[str, typer.Option(metavar="NAME", help="The list's, such as GCJ-02.", show_default=False)] = "",
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line, best first.")] = False,
    site: SiteOption = "",
) -> None:
    """Look for a place, or load your own list of places into a map."""
    from alleyfix.files import InputFile
    from alleyfix.formats.places import read_places
    from alleyfix.maps.site import Site
    from alleyfix.maps.store import MapFolder
    from alleyfix.navigation.on_site import refuse_off_site
    from alleyfix.navigation.operations import Operations
    from alleyfix_cli.targets import map_folder, navigator_for

    if not (text or load):
        raise InputError("give a text to look for, or a list to --load")
    if crs and not load:
        raise InputError("--crs names the system of a list to --load")
    if load:
        if (folder := map_folder(target)) is None:
            raise InputError("--load needs the map's folder; a running server sees the change at once")
        surveyed, listed = Site(MapFolder(folder).open()), read_places(InputFile.at(load), crs)
        refuse_off_site(surveyed, listed, str(load))
        Operations(folder).places.write(listed)
        print(f"Loaded {len(listed)} places", file=sys.stderr if as_json else sys.stdout)
    if text:
        with navigator_for(target, site) as client:
            found = client.find(text)
        for each in found:
            line = f"{each.place.lat:.7f},{each.place.lon:.7f} (WGS 84)  {each.name}  [{each.source}]"
            print(
                json.dumps(each.fields(), ensure_ascii=False)
                if as_json
                else line + "  near match" * (not each.is_exact)
            )
        if not (found or as_json):
            print("No such place")


def route(
    target: MapArgument,
    start: Annotated[str, typer.Option("--from", metavar="PLACE", help="LAT,LON or text.")],
    end: Annotated[str, typer.Option("--to", metavar="PLACE", help="LAT,LON or text.")],
    as_json: Annotated[bool, typer.Option("--json", help="A GeoJSON LineString feature.")] = False,
    site: SiteOption = "",
) -> None:
    """Find the way along surveyed, open alleys."""
    from alleyfix.navigation.directory import one_place
    from alleyfix_cli.targets import navigator_for

    with navigator_for(target, site) as client:
        found = client.route(one_place(client.find(start), start), one_place(client.find(end), end))
    if as_json:
        print(json.dumps(found.geojson(), ensure_ascii=False))
        return
    print(f"{found.length_m:.0f} m" + (", starting or ending in a closed alley" if found.enters_closed else ""))
    for before, turn in zip([0, *(turn.along_m for turn in found.turns)], found.turns, strict=False):
        print(f"  after {turn.along_m - before:3.0f} m: {turn.instruction}")


def phone(
    server: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Or a join link, or a .link file.")
    ] = DEFAULT_ADDRESSES[Role.GEO],
    replay: Annotated[
        Path | None, typer.Option(metavar="WALK", help="A recording, video or folder, not the webcam.")
    ] = None,
    camera: Annotated[
        str, typer.Option(metavar="DEVICE", help="The webcam, as FFmpeg names it.", show_default=False)
    ] = "",
    site: SiteOption = "",
    language: Annotated[Literal["en", "zh"] | None, typer.Option(help="By default, the system's.")] = None,
) -> None:
    """Run the phone app on this computer."""
    from alleyfix.access.links import Server

    known = Server.of(server)
    try:
        from alleyfix_cli.replay import replayed, with_last_word
        from alleyfix_edge.launch import launch
        from alleyfix_edge.sources import Replay, Webcam

        source = Replay(with_last_word(replayed(replay))) if replay else Webcam(camera)
        launch(source, server=known.link if known.token else server, site=site, language=language or "")
    except ModuleNotFoundError as error:
        raise UnavailableError(f"the app needs {error.name}; install Alleyfix with its [phone] extra") from None
