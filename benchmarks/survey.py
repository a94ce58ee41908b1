"""Place a survey from its control points alone, and compare it with the truth, with no alignment afterwards.

python benchmarks/survey.py SOURCE GCP_LIST TRUTH.csv MAP

MAP keeps the stages, so `alleyfix build` can carry on from there. Time a run only into a new MAP.
"""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np

from alleyfix.earth.geodesy import turn_deg
from alleyfix.files import InputFile
from alleyfix.formats.poses import read_poses
from alleyfix.maps.store import MapFolder
from alleyfix.media.sources import list_files
from alleyfix_cli.console import ConsoleReporter
from alleyfix_ingest.georeference.given_poses import poses_from_rows
from alleyfix_ingest.job import BuildJob
from alleyfix_ingest.pipeline import placed


def main(source: Path, gcp: Path, truth: Path, out: Path) -> None:
    job, start_s = BuildJob(list_files([source]), gcp=InputFile.at(gcp)), time.monotonic()
    with ConsoleReporter() as reporter, placed(job, MapFolder(out), reporter) as (work, placement):
        seconds = time.monotonic() - start_s
        true = poses_from_rows(work.survey, read_poses(InputFile.at(truth)))
    frames, expected = placement.frames, [true[shot] for shot in placement.shots]
    errors_m = np.linalg.norm(
        (placement.origin.local([pose.geodetic for pose in expected]) - frames["position_m"])[:, :2], axis=1
    )
    figures = {
        "frames": len(true),
        "placed": len(frames),
        "median_m": np.median(errors_m),
        "worst_m": errors_m.max(),
        "radius_m": np.median(frames["radius_m"]),
        "covered": np.mean(errors_m <= frames["radius_m"]),
        "heading_deg": np.median(abs(turn_deg([pose.heading_deg for pose in expected], frames["angles_deg"][:, 0]))),
        "loop_pairs": placement.findings.loop_pairs,
        "seconds_per_panorama": seconds / len(true),
        "cpu_seconds_per_panorama": time.process_time() / len(true),
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }
    print(json.dumps({name: round(float(value), 3) for name, value in figures.items()}))


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
