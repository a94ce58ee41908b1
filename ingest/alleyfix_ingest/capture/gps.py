"""Each frame's GPS position, from a GPX track, a video's telemetry or the photo's own tags. These must agree."""

from collections.abc import Mapping
from itertools import groupby

import numpy as np

from alleyfix.earth.geodesy import LatLon, distance_m
from alleyfix.earth.tracks import isolated
from alleyfix.errors import InputError
from alleyfix.formats.gpx import MAX_GAP_S, GpsTrack
from alleyfix.formats.poses import Pose, interpolate
from alleyfix.media.tags import read_tags
from alleyfix.progress import Reporter
from alleyfix_ingest.capture.clocks import start_times
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.capture.telemetry import telemetry_track

AGREEING_M = 60.0  # Two receivers between the same walls usually differ by less.
STALE_S, STALE_PHOTOS = 30.0, 3


def _refuse_stale(survey: Survey, fixes: Mapping[int, Pose]) -> None:
    """A camera that has lost the sky goes on writing its last fix."""
    for _, same in groupby(sorted(fixes), lambda number: fixes[number].place):
        shots = list(same)
        span_s = np.ptp([survey.shots[number].time_s for number in shots])
        if len(shots) >= STALE_PHOTOS and span_s > STALE_S and survey.shots[shots[0]].taken:
            files = {file.label: file for file in survey.captures[-1]}
            stamps = {read_tags(files[survey.labels[number]]).gps_time for number in shots}
            if len(shots) == len(fixes) or (len(stamps) == 1 and None not in stamps):
                raise InputError(
                    f"{survey.labels[shots[0]]} (and {len(shots) - 1} more): the GPS fix is stale, the same for"
                    f" {span_s:.0f} s; pass --gpx, --poses or --gcp, or leave these photos out"
                )


def _own_fixes(survey: Survey, times_s: Mapping[int, float], capture: int) -> dict[int, Pose]:
    if video := survey.video(capture):
        return interpolate(telemetry_track(video), dict(times_s), MAX_GAP_S)
    return {number: tagged for number in times_s if (tagged := survey.shots[number].tagged)}


def _times_s(survey: Survey, capture: int) -> dict[int, float]:
    return {number: shot.time_s for number, shot in enumerate(survey.shots) if shot.capture == capture}


def any_fix(survey: Survey, track: GpsTrack | None) -> LatLon | None:
    sources = (_own_fixes(survey, _times_s(survey, at), at) for at in range(len(survey.captures)))
    poses = track.poses.values() if track else (pose for own in sources for pose in own.values())
    return next((pose.place for pose in poses), None)


def gps_fixes(
    survey: Survey, track: GpsTrack | None, reporter: Reporter, time_lapse: float | None = None
) -> dict[int, Pose]:
    """Only the shots that have one."""
    fixes: dict[int, Pose] = {}
    starts = start_times(survey, track, time_lapse, reporter) if track else []
    for capture, files in enumerate(survey.captures):
        own = _own_fixes(survey, times_s := _times_s(survey, capture), capture)
        if not track:
            if not survey.video(capture) and not any(file.name.startswith("@") for file in files):
                _refuse_stale(survey, own)
                refuse_isolated([pose.place for pose in own.values()], [survey.labels[number] for number in own])
            fixes |= own
            continue
        speed = (time_lapse or 1) if survey.video(capture) else 1
        real_s = {number: speed * time_s for number, time_s in times_s.items() if not survey.is_untimed(number)}
        logged = interpolate(track.during(files[0].label, starts[capture], max(real_s.values())), real_s, MAX_GAP_S)
        gaps_m = [distance_m(own[number].place, logged[number].place) for number in own.keys() & logged.keys()]
        if len({pose.place for pose in own.values()}) > 1 and gaps_m and (gap_m := np.median(gaps_m)) > AGREEING_M:
            raise InputError(
                f"{track.label} is {gap_m:.0f} m from the GPS in {files[0].label}; if a clock was off, pass"
                " --gpx-offset, or leave the track out"
            )
        fixes |= own | logged
        for number in sorted(times_s.keys() - real_s.keys() - fixes.keys()):
            reporter.note(f"{survey.labels[number]} has no capture time, so {track.label} cannot place it")
    return fixes


def spare_fixes(
    survey: Survey, track: GpsTrack | None, reporter: Reporter, time_lapse: float | None
) -> dict[int, Pose]:
    """For a survey that can do without: a fault in them is only told."""
    try:
        return gps_fixes(survey, track, reporter, time_lapse)
    except InputError as error:
        reporter.note(f"GPS is not used: {error}")
        return {}


def refuse_isolated(places: list[LatLon], wheres: list[str]) -> None:
    if stray := isolated(places):
        place, far = places[stray[0]], f"{stray[1] / 1000:.0f} km" if stray[1] > 5000 else f"{stray[1]:.0f} m"
        raise InputError(
            f"{wheres[stray[0]]}: {place.lat:.6f}, {place.lon:.6f} is {far} from the rest of the survey;"
            " correct it, or leave it out"
        )
