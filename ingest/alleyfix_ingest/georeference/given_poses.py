"""Giving a survey's frames the poses in a user's file."""

import math
from collections import defaultdict
from dataclasses import astuple, replace

import numpy as np

from alleyfix.errors import InputError
from alleyfix.formats.names import NameIndex
from alleyfix.formats.poses import Pose, PoseRow, interpolate
from alleyfix_ingest.capture.gps import refuse_isolated
from alleyfix_ingest.capture.survey import Survey


def poses_from_rows(survey: Survey, rows: list[PoseRow]) -> dict[int, Pose]:
    """Every photo needs a row. A video's frames are interpolated, and left out where the rows do not reach."""
    photos = [number for number, shot in enumerate(survey.shots) if not survey.video(shot.capture)]
    videos = [video for capture in range(len(survey.captures)) if (video := survey.video(capture))]
    photo_names = NameIndex([survey.labels[number] for number in photos])
    video_names = NameIndex([video.label for video in videos])
    by_photo: dict[int, PoseRow] = {}
    by_video: dict[int, dict[float, PoseRow]] = defaultdict(dict)
    for row in rows:
        if row.image and (photo := photo_names.find(row.image, row.where)) is not None:
            _agree(by_photo.setdefault(photos[photo], row), row)
        elif videos and not math.isnan(row.time_s) and not (row.image and photos):
            if len(videos) > 1 and not row.video:
                raise InputError(f"{row.where}: with several videos, each row needs a video column that names its own")
            if (capture := video_names.find(row.video, row.where) if row.video else 0) is not None:
                _agree(by_video[capture].setdefault(row.time_s, row), row)
    if missing := [survey.labels[number] for number in photos if number not in by_photo]:
        raise no_position(missing, "the poses file has no row for it")

    used = [*by_photo.values(), *(row for own in by_video.values() for row in own.values())]
    refuse_isolated([row.pose.place for row in used], [row.where for row in used])
    poses = {}
    for number, row in by_photo.items():
        tagged = survey.shots[number].angles_deg
        heading, pitch, roll = np.where(np.isnan(row.pose.angles_deg), tagged, row.pose.angles_deg).tolist()
        poses[number] = replace(row.pose, heading_deg=heading, pitch_deg=pitch, roll_deg=roll)
    for capture, video in enumerate(videos):
        times_s = {number: shot.time_s for number, shot in enumerate(survey.shots) if shot.capture == capture}
        placed = interpolate({time_s: row.pose for time_s, row in by_video[capture].items()}, times_s)
        if not placed:
            raise InputError(
                f"{video.label}: no position: no time_s in the poses lies in its 0 to {max(times_s.values()):g} s"
            )
        poses |= placed
    return poses


def no_position(labels: list[str], cause: str) -> InputError:
    others = len(set(labels)) - 1
    return InputError(f"{labels[0]}{f' (and {others} more)' if others else ''}: no position: {cause}")


def _agree(first: PoseRow, second: PoseRow) -> None:
    if not np.array_equal(astuple(first.pose), astuple(second.pose), equal_nan=True):
        raise InputError(f"{second.where}: the same frame has another pose on {first.where.rpartition(', ')[2]}")
