"""Each frame's GPS position, from a GPX track, a GoPro's telemetry or the photo's own tags."""

from alleyfix.errors import InputError
from alleyfix.formats.gpx import MAX_GAP_S, GpsTrack
from alleyfix.formats.poses import Pose, interpolate
from alleyfix.media.tags import read_tags
from alleyfix.media.video import began_at
from alleyfix.progress import Reporter
from alleyfix_ingest.capture.gopro import telemetry_track
from alleyfix_ingest.capture.survey import Survey


def gps_fixes(survey: Survey, track: GpsTrack | None, reporter: Reporter) -> dict[int, Pose]:
    """Only the shots that have one."""
    fixes = {number: shot.tagged for number, shot in enumerate(survey.shots) if shot.tagged}
    for capture, files in enumerate(survey.captures):
        times_s = {number: shot.time_s for number, shot in enumerate(survey.shots) if shot.capture == capture}
        video = survey.video(capture)
        if track:
            began = began_at(video) if video else read_tags(files[0]).taken
            if began is None and len(survey.captures) > 1:
                raise InputError(f"{files[0].label}: it has no recording time, so its part of {track.label} is unknown")
            if began is None:
                reporter.note(f"{files[0].name} has no recording time; it is taken to start with {track.label}")
            fixes |= interpolate(track.during(files[0].label, began, max(times_s.values())), times_s, MAX_GAP_S)
        elif video:
            fixes |= interpolate(telemetry_track(video), times_s, MAX_GAP_S)
    return fixes
