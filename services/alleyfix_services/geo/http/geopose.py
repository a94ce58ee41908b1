"""Open AR Cloud's GeoPose protocol, version 2."""

import base64
import math
import re
from typing import Annotated

import numpy as np
from flask import Blueprint, abort, request
from pydantic import BaseModel, Field
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Pixels
from alleyfix.earth.geodesy import LatLon
from alleyfix.errors import InputError, NotFoundError
from alleyfix.fixes import Hints, MapRef
from alleyfix.geometry.rotations import rotation_from
from alleyfix.localisation.verdicts import RADIUS_SIGMAS
from alleyfix.media.photos import shrink
from alleyfix.media.sources import WalkFrame
from alleyfix.rpc.http import json_body
from alleyfix_services.geo.hub import WORKING_SIDE_PX, Hub, frame_pixels
from alleyfix_services.geo.walks.walk import Walk

RAW_CHANNELS = {"RGBA32": 4, "GRAY8": 1}
CAM_FROM_BODY = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])  # A GeoPose's axes are forward, left and up.
ORIENTATION_ACCURACY_DEG = 1.0


Side = Annotated[int, Field(ge=0, le=65_535)]


class Orientation(BaseModel):
    mirrored: bool = False
    rotation: float = Field(default=0, allow_inf_nan=False)


class CameraParams(BaseModel):
    modelParams: list[float] | None = None


class CameraReading(BaseModel):
    imageFormat: str
    size: tuple[Side, Side]
    imageBytes: str
    imageOrientation: Orientation | None = None
    params: CameraParams | None = None


class GeolocationReading(BaseModel):
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)


class SensorReadings(BaseModel):
    cameraReadings: list[CameraReading] = Field(min_length=1)
    geolocationReadings: list[GeolocationReading] | None = None


class GeoPoseRequest(BaseModel):
    id: str
    timestamp: float = Field(allow_inf_nan=False)
    sensorReadings: SensorReadings


def _upright(reading: CameraReading) -> Pixels:
    try:
        data = base64.b64decode(reading.imageBytes)
    except ValueError:
        raise InputError("imageBytes is not base64") from None
    (width, height), channels = reading.size, RAW_CHANNELS.get(reading.imageFormat.upper(), 0)
    if min(width, height) > 0 and data and len(data) == width * height * channels:
        raw = np.frombuffer(data, np.uint8).reshape(height, width, channels)
        pixels = shrink(np.ascontiguousarray(np.broadcast_to(raw[..., :3], (height, width, 3))), WORKING_SIDE_PX)
    else:  # The protocol's own client labels a JPEG as RGBA32.
        pixels = frame_pixels(data)
    orientation = reading.imageOrientation or Orientation()
    if orientation.rotation % 90 != 0:
        raise InputError("imageOrientation.rotation must be a multiple of 90")
    return np.ascontiguousarray(
        np.rot90(pixels[:, ::-1] if orientation.mirrored else pixels, -round(orientation.rotation / 90))
    )


def geopose_endpoint(hub: Hub) -> Blueprint:
    endpoint = Blueprint("geopose", __name__)

    @endpoint.get("/geopose")
    def status() -> dict[str, str]:
        return {"status": "running"}

    @endpoint.post("/geopose")
    def locate() -> dict[str, object]:
        if (version := re.search(r"version=(\d+)", request.headers.get("Accept", ""))) and version[1] != "2":
            abort(406, "this server speaks version 2 of the GeoPose protocol")
        asked = json_body(GeoPoseRequest)
        camera, gps = asked.sensorReadings.cameraReadings[0], asked.sensorReadings.geolocationReadings
        focal = (
            camera.params.modelParams[0] / max(1, math.hypot(*camera.size))
            if camera.params and camera.params.modelParams
            else None
        )
        walk = Walk(hub, MapRef(request.args.get("site", "")))
        hints = Hints(LatLon(gps[0].latitude, gps[0].longitude) if gps else None)
        fix = hub.in_turn(lambda: walk.step(WalkFrame(_upright(camera), focal_diagonals=focal, hints=hints)))
        if fix.position is None:
            raise NotFoundError(f"no position: {fix.state}; {fix.advice}")
        if fix.attitude is None or fix.heading_deg is None:
            raise NotFoundError("no pose: this map has no 3D points, or does not know north")
        world_from_body = (
            rotation_from([fix.heading_deg, fix.attitude.pitch_deg, fix.attitude.roll_deg]) @ CAM_FROM_BODY
        )
        north_deg = hub.site(fix.map).version.manifest.heading_sigma_deg
        return {
            "type": "geopose",
            "id": asked.id,
            "timestamp": asked.timestamp,
            "accuracy": {
                "position": (fix.radius_m or 0) / RADIUS_SIGMAS,
                "orientation": math.hypot(ORIENTATION_ACCURACY_DEG, north_deg),
            },
            "geopose": {
                "position": {"lat": fix.position.lat, "lon": fix.position.lon, "h": fix.attitude.height_m},
                "quaternion": dict(zip("xyzw", Rotation.from_matrix(world_from_body).as_quat().tolist(), strict=True)),
            },
        }

    return endpoint
