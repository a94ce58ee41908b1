"""places, route and phone."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from alleyfix.errors import InputError, UnavailableError
from alleyfix_cli.options import MapArgument, SiteOption
from alleyfix_services.roles import DEFAULT_ADDRESSES, Role

if TYPE_CHECKING:
    from alleyfix.client import Client
    from alleyfix.earth.geodesy import LatLon

WHOLE_MATCH, PART_MATCH = 0.999, 0.8


def places(
    target: MapArgument,
    text: Annotated[
        str, typer.Argument(help="Sign text, a door number or a name to look for.", show_default=False)
    ] = "",
    load: Annotated[Path | None, typer.Option(metavar="FILE", help="Replace your own list: CSV or GeoJSON.")] = None,
    crs: Annotated[str, typer.Option(metavar="NAME", help="The list's, such as GCJ-02.", show_default=False)] = "",
    site: SiteOption = "",
) -> None:
    """Look for a place, or load your own list of places into a map."""
    from alleyfix.files import InputFile
    from alleyfix.maps.site import Site
    from alleyfix.maps.store import MapFolder
    from alleyfix.navigation.on_site import refuse_off_site
    from alleyfix.navigation.operations import Operations, read_places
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
        Operations(folder).set_places(listed)
        print(f"Loaded {len(listed)} places")
    if text:
        with navigator_for(target, site) as client:
            lines = [
                f"{each.place.lat:.7f},{each.place.lon:.7f} (WGS 84)  {each.name}  [{each.source}]"
                for each in client.find(text)
            ]
        print("\n".join(lines) or "No such place")


def _one_place(client: "Client", text: str) -> "LatLon":
    """Never a pick among namesakes, nor a near miss: either could be the wrong door."""
    found = client.find(text)
    fitting = [each for each in found if each.score >= WHOLE_MATCH] or [
        each for each in found if each.score >= PART_MATCH
    ]
    if len(fitting) == 1:
        return fitting[0].place
    choices = "; ".join(f"{each.name} at {each.place.lat:.6f},{each.place.lon:.6f}" for each in (fitting or found)[:5])
    if fitting:
        raise InputError(f"{text} could be {len(fitting)} places; give one's coordinates: {choices}")
    raise InputError(f"there is no place called {text}" + (f"; the nearest names are {choices}" if found else ""))


def route(
    target: MapArgument,
    start: Annotated[str, typer.Option("--from", metavar="PLACE", help="LAT,LON or text.")],
    end: Annotated[str, typer.Option("--to", metavar="PLACE", help="LAT,LON or text.")],
    as_json: Annotated[bool, typer.Option("--json", help="A GeoJSON LineString feature.")] = False,
    site: SiteOption = "",
) -> None:
    """Find the way along surveyed, open alleys."""
    from alleyfix_cli.targets import navigator_for

    with navigator_for(target, site) as client:
        found = client.route(_one_place(client, start), _one_place(client, end))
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
        from alleyfix_cli.replay import replayed
        from alleyfix_edge.launch import launch
        from alleyfix_edge.sources import Replay, Webcam

        source = Replay(replayed(replay)) if replay else Webcam(camera)
        launch(source, server=known.link if known.token else server, site=site, language=language or "")
    except ModuleNotFoundError as error:
        raise UnavailableError(f"the app needs {error.name}; install Alleyfix with its [phone] extra") from None
