"""Walk a tenth of a small village again on a later day, and update its map with no control points.

python benchmarks/update.py VILLAGE SEED MAP
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from alleyfix.files import InputFile
from alleyfix.formats.poses import read_poses
from alleyfix.maps.store import MapFolder

sys.path.append(str(Path(__file__).parent / "village"))
import make_village as maker


def film_again(folder: Path, seed: int) -> None:
    """From the middle of the survey's route, with the walker's sway drawn afresh."""
    village, rng = maker.Village(seed, *maker.SIZES["small"]), np.random.default_rng([21, seed])
    whole = maker.follow(village, maker.survey_route(village), rng, handheld=False)
    count = len(read_poses(InputFile.at(folder / "survey.csv")))
    part = slice(4 * count // 10, 5 * count // 10 + 1)
    track = maker.Track(*(values[part] for values in vars(whole).values()))
    maker.write_truth(folder / "again.csv", track, whole)
    frames = maker.panoramas(maker.Renderer(village, later=True, night=False), track, rng)
    maker.write_video(folder / "again.mp4", (maker.PANO_WIDTH, maker.PANO_WIDTH // 2), frames)


def main(folder: Path, seed: int, site: Path) -> None:
    if not (folder / "again.mp4").exists():
        film_again(folder, seed)
    old, started_s = MapFolder(site).open(), time.monotonic()
    subprocess.run(
        [sys.executable, "-m", "alleyfix_cli", "build", folder / "again.mp4", "--update", "--out", site], check=True
    )
    seconds, new = time.monotonic() - started_s, MapFolder(site).open()
    _, before, after = np.intersect1d(old.frames["id"], new.frames["id"], return_indices=True)
    added = np.delete(new.frames, after)
    truth = {row.time_s: row.pose.geodetic for row in read_poses(InputFile.at(folder / "again.csv"))}
    true_m = new.origin.local([truth[time_s] for time_s in added["time_s"]])
    errors_m = np.linalg.norm((true_m - added["position_m"])[:, :2], axis=1)
    figures = {
        "seconds": seconds,
        "walked": len(truth),
        "added": len(added),
        "replaced": len(old.frames) - len(before),
        "others_moved_m": np.abs(old.frames["position_m"][before] - new.frames["position_m"][after]).max(),
        "median_m": np.median(errors_m),
        "worst_m": errors_m.max(),
        "covered": np.mean(errors_m <= added["radius_m"]),
    }
    print(json.dumps({name: round(float(value), 3) for name, value in figures.items()}))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
