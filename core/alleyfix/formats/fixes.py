"""The fixes file."""

import json
from collections.abc import Iterable
from pathlib import Path

from alleyfix.files import write_text
from alleyfix.fixes import Fix
from alleyfix.formats.tables import write_table

COLUMNS = ("time_s", "image", "state", "lat", "lon", "heading_deg", "radius_m", "guess_lat", "guess_lon")


def write_fixes(path: Path, fixes: Iterable[Fix], converted: bool = False) -> None:
    """GeoJSON if the name ends in .geojson or .json, and otherwise CSV."""
    columns, rows = (*COLUMNS, "crs", "x", "y") if converted else COLUMNS, (fix.row() for fix in fixes)
    if path.suffix.lower() not in (".geojson", ".json"):
        return write_table(path, columns, rows)
    features = [
        {
            "type": "Feature",
            "geometry": None if row["lat"] is None else {"type": "Point", "coordinates": [row["lon"], row["lat"]]},
            "properties": {name: row[name] for name in columns},
        }
        for row in rows
    ]
    write_text(path, json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False))
