"""What an operator adds to a site: named places and closed alleys. They outlive the map's versions."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from alleyfix.earth.crs import answer_system
from alleyfix.earth.geodesy import LatLon
from alleyfix.errors import InputError, UnavailableError, valid_text
from alleyfix.files import InputFile, write_text
from alleyfix.formats.poses import HEADINGS, place_in
from alleyfix.formats.tables import read_table

NAME_HEADINGS = ("text", "place", "label", "title", "address", "名称", "地名", "地址", "门牌")
MAX_PLACES, MAX_NAME_CHARS = 200_000, 200


@dataclass(frozen=True)
class NamedPlace:
    name: str
    place: LatLon


@dataclass(frozen=True)
class Closure:
    id: str
    points: tuple[LatLon, ...]  # The surveyed positions in the alley.


PLACES, CLOSURES = TypeAdapter(list[NamedPlace]), TypeAdapter(list[Closure])


class Operations:
    def __init__(self, map_folder: Path) -> None:
        self._folder = map_folder / "operations"

    def _stored(self, name: str) -> bytes:
        path = self._folder / name
        return path.read_bytes() if path.exists() else b"[]"

    def places(self) -> list[NamedPlace]:
        try:
            return PLACES.validate_json(self._stored("places.json"))
        except ValidationError:
            raise InputError(f"{self._folder / 'places.json'} is corrupt; load the list again") from None

    def places_revision(self) -> tuple[int, ...]:
        """It changes whenever the list is replaced."""
        path = self._folder / "places.json"
        return ((found := path.stat()).st_ino, found.st_mtime_ns, found.st_size) if path.exists() else ()

    def set_places(self, places: list[NamedPlace]) -> None:
        write_text(self._folder / "places.json", PLACES.dump_json(places).decode())

    def closures(self) -> list[Closure]:
        try:
            return CLOSURES.validate_json(self._stored("closures.json"))
        except ValidationError:
            raise InputError(
                f"{self._folder / 'closures.json'} is corrupt, so it is not known what is closed"
            ) from None

    def closures_revision(self) -> str:
        return hashlib.sha256(self._stored("closures.json")).hexdigest()[:12]

    def _change_closures(self, change: Callable[[list[Closure]], list[Closure]]) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
            with FileLock(self._folder / ".lock"):
                write_text(self._folder / "closures.json", CLOSURES.dump_json(change(self.closures())).decode())
        except OSError as error:
            raise UnavailableError(f"the closures cannot be stored in the map's folder: {error.strerror}") from None

    def close(self, points: Sequence[LatLon]) -> None:
        closure = Closure(hashlib.sha256(repr(points).encode()).hexdigest()[:12], tuple(points))
        self._change_closures(lambda closures: [*(each for each in closures if each.id != closure.id), closure])

    def reopen(self, closure_id: str) -> None:
        self._change_closures(lambda closures: [each for each in closures if each.id != closure_id])


def read_places(file: InputFile, crs: str = "") -> list[NamedPlace]:
    """An operator's own list, from CSV or GeoJSON, in WGS 84 or the system named."""
    places, system = [], answer_system(crs) if crs else None
    for where, name, place in (_features if file.suffix in (".geojson", ".json") else _rows)(file):
        name = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", valid_text(name, f"{where}: the name")).strip()
        if not 0 < len(name) <= MAX_NAME_CHARS:
            raise InputError(f"{where}: a place needs a name of 1 to {MAX_NAME_CHARS} characters")
        places.append(NamedPlace(name, system.to_wgs84(place.lon, place.lat) if system else place))
        if len(places) > MAX_PLACES:
            raise InputError(f"{file.label}: there are more than the {MAX_PLACES} places allowed")
    if not places:
        raise InputError(f"{file.label}: there are no places in it")
    return places


def _rows(file: InputFile) -> Iterator[tuple[str, str, LatLon]]:
    headings = {"name": NAME_HEADINGS, "lat": HEADINGS["lat"], "lon": HEADINGS["lon"]}
    yield from ((row.where, row.text("name"), place_in(row)) for row in read_table(file, headings, list(headings)))


def _features(file: InputFile) -> Iterator[tuple[str, str, LatLon]]:
    try:
        document = json.loads(file.text())
        features = list(document.get("features", [document]))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{file.label}: not a readable GeoJSON file ({error})") from None
    for number, feature in enumerate(features, 1):
        where = f"{file.label}, feature {number}"
        try:
            named = {key.casefold(): value for key, value in feature["properties"].items() if value is not None}
            name = next((str(named[key]).strip() for key in ("name", *NAME_HEADINGS) if key in named), "")
            lon, lat = map(float, feature["geometry"]["coordinates"][:2])
        except (KeyError, TypeError, ValueError, AttributeError):
            raise InputError(f"{where}: it must be a Point with a name") from None
        if not (math.isfinite(lat + lon) and abs(lat) <= 90 and abs(lon) <= 180):
            raise InputError(f"{where}: its coordinates must be WGS 84 degrees, the longitude first")
        yield where, name, LatLon(lat, lon)
