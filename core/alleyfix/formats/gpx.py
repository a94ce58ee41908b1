"""A GPS track, on a recording's clock."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import gpxpy

from alleyfix.errors import InputError
from alleyfix.files import InputFile
from alleyfix.formats.poses import Pose

MAX_GAP_S = 30.0  # The longest silence of a receiver that is bridged.


def _as_utc(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@dataclass(frozen=True)
class GpsTrack:
    label: str
    start: datetime
    poses: dict[float, Pose]  # By seconds from the start.
    offset_s: float = 0.0  # To add to the track's times to get the camera's.

    def during(self, label: str, began: datetime | None, duration_s: float) -> dict[float, Pose]:
        """By seconds into a recording. One with no clock of its own starts at the track's first point."""
        lead_s = (_as_utc(began) - self.start).total_seconds() - self.offset_s if began else -self.offset_s
        if lead_s > max(self.poses) or lead_s + duration_s < 0:
            gap = f"{abs(lead_s) / 3600:.2f} hours" if abs(lead_s) >= 1800 else f"{abs(lead_s):.0f} s"
            guess_s = round(lead_s / 1800) * 1800 or round(lead_s)
            raise InputError(
                f"{self.label} does not overlap {label}: it starts {gap} {'earlier' if lead_s > 0 else 'later'};"
                f" if a clock was off, pass --gpx-offset {guess_s + self.offset_s:.0f}"
            )
        return {time_s - lead_s: pose for time_s, pose in self.poses.items()}


def read_gpx(file: InputFile, offset_s: float = 0.0) -> GpsTrack:
    try:
        points = list(gpxpy.parse(file.text().lstrip()).walk(only_points=True))
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise InputError(f"{file.label}: not a readable GPX file ({error})") from None
    if not points:
        raise InputError(f"{file.label}: there is no track in it, only waypoints or routes at most")
    timed = {
        _as_utc(point.time): Pose(
            point.latitude, point.longitude, math.nan if point.elevation is None else point.elevation
        )
        for point in points
        if point.time
    }
    if 2 * sum(bool(point.time) for point in points) <= len(points):
        raise InputError(f"{file.label}: most of its track points have no times, so they cannot be matched with frames")
    if not math.isfinite(offset_s) or not all(abs(pose.lat) <= 90 and abs(pose.lon) <= 180 for pose in timed.values()):
        raise InputError(f"{file.label}: a latitude, a longitude or the time offset is out of range")
    start = min(timed)
    return GpsTrack(file.label, start, {(time - start).total_seconds(): pose for time, pose in timed.items()}, offset_s)
