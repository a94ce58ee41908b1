"""GPS that a camera wrote into its video: GoPro's GPMF, or the CAMM track of Insta360 Pro, Labpano and others."""

import struct

from alleyfix.earth.tracks import without_strays
from alleyfix.errors import InputError
from alleyfix.files import InputFile
from alleyfix.formats.poses import Pose
from alleyfix.media.video import opened_video
from alleyfix_ingest.capture.gopro import gps_samples

CAMM_POSITION, CAMM_GPS = struct.Struct("<HHddd"), struct.Struct("<HHdiddfffffff")


def camm_samples(packet: bytes) -> list[Pose | None]:
    """A packet is two reserved bytes, its type and its fields. Types 5 and 6 hold a fix."""
    if len(packet) == CAMM_POSITION.size and packet.startswith(b"\0\0\5\0"):
        return [Pose(*CAMM_POSITION.unpack(packet)[2:])]
    if len(packet) == CAMM_GPS.size and packet.startswith(b"\0\0\6\0"):
        fix, lat, lon, height_m = CAMM_GPS.unpack(packet)[3:7]
        return [Pose(lat, lon, height_m) if fix >= 2 else None]
    return []


def telemetry_track(file: InputFile) -> dict[float, Pose]:
    """By seconds into the video; empty where it has no telemetry, or no fix."""
    track = {}
    with opened_video(file) as container:
        for packet in container.demux(container.streams.data) if container.streams.data else ():
            if packet.pts is None or not packet.time_base:
                continue
            is_gopro = "GoPro MET" in packet.stream.metadata.get("handler_name", "")
            try:
                samples = (gps_samples if is_gopro else camm_samples)(bytes(packet))
            except (struct.error, KeyError, ZeroDivisionError):
                raise InputError(f"{file.label}: its GoPro telemetry is corrupt") from None
            for number, pose in enumerate(samples):
                if pose:
                    ticks = packet.pts + (packet.duration or 0) * number / len(samples)
                    track[float(ticks * packet.time_base)] = pose
    return without_strays(track)
