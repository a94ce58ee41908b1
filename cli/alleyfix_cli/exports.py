"""A map's geometry in other tools' formats."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pycolmap

from alleyfix.arrays import Floats
from alleyfix.errors import InputError
from alleyfix.files import write_text
from alleyfix.formats.tables import write_table
from alleyfix.geometry.lens import LensOptions
from alleyfix.geometry.rotations import rotation_from
from alleyfix.maps.pieces import Observations
from alleyfix.maps.version import MapVersion

COLUMNS = ("time_s", "image", "video", "lat", "lon", "height_m", "heading_deg", "pitch_deg", "roll_deg", "radius_m")


def _rows(version: MapVersion) -> Iterator[dict[str, str | float | None]]:
    def known(value: float, digits: int) -> float | None:
        return None if math.isnan(value) else round(float(value), digits)

    places = version.origin.geodetic(version.frames["position_m"])
    for frame, name, (lat, lon, height_m) in zip(version.frames, version.frame_names, places, strict=True):
        video = version.manifest.captures[frame["capture"]].video
        values = (
            *(known(frame["time_s"], 4), "" if video else name, video),
            *(known(lat, 9), known(lon, 9), known(height_m, 3) if frame["has_height"] else None),
            *(known(angle, 3) for angle in frame["angles_deg"]),
            known(frame["radius_m"], 3),
        )
        yield dict(zip(COLUMNS, values, strict=True))


def write_poses(version: MapVersion, path: Path) -> None:
    write_table(path, COLUMNS, _rows(version))


def write_geojson(version: MapVersion, path: Path) -> None:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [row.pop("lon"), row.pop("lat")]},
            "properties": row,
        }
        for row in _rows(version)
    ]
    write_text(path, json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False))


def write_colmap(version: MapVersion, folder: Path) -> None:
    """A text model in the map's east-north-up frame, with the stored imagery and the origin beside it."""
    if folder.exists() and any(folder.iterdir()) and not (folder / "origin.json").exists():
        raise InputError(f"{folder}: it already holds other files; choose a new or empty folder")
    (folder / "images").mkdir(parents=True, exist_ok=True)
    origin = {"crs": "WGS 84", "axes": "east, north, up in metres", **asdict(version.origin)}
    write_text(folder / "origin.json", json.dumps(origin))
    model, tracks, positions_m = (
        pycolmap.Reconstruction(),
        defaultdict[int, pycolmap.Track](pycolmap.Track),
        dict[int, Floats](),
    )
    for row, frame in enumerate(version.frames):
        imagery, name = version.imagery(row), f"{frame['id']}.jpg"
        (folder / "images" / name).write_bytes(imagery.jpeg(frame["id"]))
        width, height = imagery.size(frame["id"])
        kind = "EQUIRECTANGULAR" if frame["panoramic"] else "SIMPLE_PINHOLE"
        focal = np.nan_to_num(frame["focal_diagonals"], nan=LensOptions().usual_focal_diagonals)
        camera = pycolmap.Camera.create_from_model_name(row + 1, kind, focal * math.hypot(width, height), width, height)
        model.add_camera_with_trivial_rig(camera)
        cam_from_world = rotation_from(frame["angles_deg"]).T
        pose = pycolmap.Rigid3d(np.column_stack([cam_from_world, -cam_from_world @ frame["position_m"]]))
        parts = [cloud.observations(row) for cloud in version.clouds] or [Observations.none(0)]
        seen = Observations.joined([replace(part, descriptors=part.descriptors[:, :0]) for part in parts])
        positions_m |= dict(zip(seen.points["id"].tolist(), seen.positions_m, strict=True))
        seen = seen[np.flatnonzero(np.isfinite(seen.pixels[:, 0]))]
        for number, point in enumerate(seen.points["id"].tolist()):
            tracks[point].add_element(row + 1, number)
        keypoints = seen.pixels.astype(np.float64) + 0.5  # COLMAP has the top-left pixel's centre at (0.5, 0.5).
        model.add_image_with_trivial_frame(pycolmap.Image(name, keypoints, row + 1, row + 1), pose)
    for point, position_m in positions_m.items():
        model.add_point3D(position_m, tracks[point])
    model.update_point_3d_errors()
    model.write_text(folder)
    if unseen := sum(track.length() == 0 for track in tracks.values()):
        print(f"{unseen} points have no observations, as map format 1 kept no pixels; build the map again to get them")
