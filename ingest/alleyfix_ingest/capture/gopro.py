"""GPS from a GoPro's telemetry track (GPMF): nested records of key, type, size and repeat, padded to 4 bytes."""

import struct
from collections.abc import Iterator

from alleyfix.earth.tracks import MAX_DILUTION
from alleyfix.formats.poses import Pose

SAMPLE_LAYOUTS = {b"GPS5": ">5i", b"GPS9": ">7i2H"}


def _records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at + 8 <= len(data):
        key, _, size, repeat = struct.unpack_from(">4sBBH", data, at)
        yield key, data[at + 8 : at + 8 + size * repeat]
        at += 8 + (size * repeat + 3) // 4 * 4


def gps_samples(payload: bytes) -> list[Pose | None]:
    """A payload's evenly spaced samples; None where the receiver had no fix."""
    devices = (body for key, body in _records(payload) if key == b"DEVC")
    streams = [dict(_records(body)) for device in devices for key, body in _records(device) if key == b"STRM"]
    kind = b"GPS9" if any(b"GPS9" in stream for stream in streams) else b"GPS5"
    samples: list[Pose | None] = []
    for stream in (stream for stream in streams if kind in stream):
        scales = struct.unpack_from(">3i", stream[b"SCAL"])
        for values in struct.iter_unpack(SAMPLE_LAYOUTS[kind], stream[kind]):
            fix = values[8] if kind == b"GPS9" else int.from_bytes(stream.get(b"GPSF", b""))
            dilution = (values[7] if kind == b"GPS9" else int.from_bytes(stream.get(b"GPSP", b""))) / 100
            lat, lon, height_m = (value / scale for value, scale in zip(values, scales, strict=False))
            samples.append(Pose(lat, lon, height_m) if fix >= 2 and dilution <= MAX_DILUTION else None)
    return samples
