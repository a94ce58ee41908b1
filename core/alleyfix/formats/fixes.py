"""The fixes file."""

from collections.abc import Iterable
from pathlib import Path

from alleyfix.fixes import Fix
from alleyfix.formats.tables import write_table

COLUMNS = ("time_s", "image", "state", "lat", "lon", "heading_deg", "radius_m", "guess_lat", "guess_lon")


def write_fixes(path: Path, fixes: Iterable[Fix], converted: bool = False) -> None:
    write_table(path, (*COLUMNS, "crs", "x", "y") if converted else COLUMNS, (fix.row() for fix in fixes))
