"""Compare local features by how often a picture has more epipolar inliers with its own place than with any other.

VILLAGE is a small synthetic village. The extractors are their authors' own, as the peer's learned.py loads them.
"""

import argparse
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from alleyfix.earth.geodesy import distance_m
from alleyfix.features.matching import match
from alleyfix.files import InputFile
from alleyfix.geometry.panoramas import cut_view
from alleyfix.geometry.rotations import rotation_from
from alleyfix.media.photos import decode, shrink
from alleyfix.media.video import sample_video
from real import BESIDE, rows_of
from walks import recorded

SIDE_PX, KEYPOINTS, PAIRS, ELSEWHERE_M = 560, 1200, 28, 5.0


def facing(panorama, row, heading_deg, pitch_deg=0.0):
    turn = rotation_from(row.pose.angles_deg).T @ rotation_from([heading_deg, pitch_deg, 0])
    return cut_view(shrink(panorama, 2600), turn, (420, SIDE_PX), 400.0)


def nearest(rows, row):
    return int(np.argmin([distance_m(each.pose.place, row.pose.place) for each in rows]))


def gardens(data: Path):
    night, day = (data / "gardens-point" / name for name in ("night_right", "day_left"))
    for row in rows_of(night.with_suffix(".csv"))[::4]:
        yield decode(night / row.image, ""), decode(day / row.image, ""), row


def paris(data: Path):
    """Facing the wall, to the left of the way that the survey went."""
    survey = rows_of(data / "paris/survey.csv")
    for row in (each for each in rows_of(data / "paris/left.csv") if each.off_map_m <= 3):
        stop = survey[nearest(survey, row)]
        view = facing(decode(data / "paris/survey" / stop.image, ""), stop, stop.pose.heading_deg - 90, 10)
        yield decode(data / "paris/left-straight" / row.image, ""), view, row


def village(folder: Path, walk: str):
    frames, survey = list(recorded(folder / f"{walk}.mp4", folder / f"{walk}.csv")), rows_of(folder / "survey.csv")
    wanted = {nearest(survey, row): (frame, row) for frame, row in frames[:: len(frames) // PAIRS]}
    for number, (_, panorama) in enumerate(sample_video(InputFile.at(folder / "survey.mp4"))):
        if number in wanted:
            frame, row = wanted[number]
            yield frame.pixels, facing(panorama, survey[number], row.pose.heading_deg, row.pose.pitch_deg), row


def inliers(first, second) -> int:
    own, others = match(first[1], second[1], 0.9)[0].T
    if len(own) < 15:
        return 0
    fitting = cv2.findFundamentalMat(first[0][own], second[0][others], cv2.USAC_DEFAULT, 2.0, 0.99, 1000)[1]
    return 0 if fitting is None else int(fitting.sum())


def scored(extract, pairs) -> tuple[int, float]:
    """How many pictures pick their own place, and the CPU time that one takes to extract."""
    started_s = time.process_time()
    found = [[extract(shrink(each, SIDE_PX)[..., ::-1].copy(), KEYPOINTS) for each in pair[:2]] for pair in pairs]
    cpu_s, right = (time.process_time() - started_s) / (2 * len(pairs)), 0
    for (query, own), (*_, row) in zip(found, pairs, strict=True):
        away = [distance_m(row.pose.place, other.pose.place) > ELSEWHERE_M for *_, other in pairs]
        rivals = [inliers(query, view) for (_, view), is_away in zip(found, away, strict=True) if is_away]
        right += inliers(query, own) > max(rivals)
    return right, cpu_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("village", type=Path)
    parser.add_argument("--data", type=Path, default=BESIDE / "data")
    parser.add_argument("--peer", type=Path, default=BESIDE / "peer/peer.py")
    parser.add_argument("--features", nargs="+", default=["sift", "S64", "E64", "aliked-t16"])
    options = parser.parse_args()
    sys.path.append(str(options.peer.parent))
    from learned import extractor

    sets = {"Paris, facing the wall": paris(options.data), "Gardens Point, night": gardens(options.data)}
    sets |= {"Village, day": village(options.village, "day-1"), "Village, night": village(options.village, "night")}
    sets = {name: list(pairs) for name, pairs in sets.items()}
    print("| |", " | ".join(f"{name}, of {len(pairs)}" for name, pairs in sets.items()), "| CPU, ms |")
    for name in options.features:
        rights, cpu_s = zip(*(scored(extractor(name), pairs) for pairs in sets.values()), strict=True)
        print(f"| {name} |", " | ".join(map(str, rights)), f"| {1000 * np.mean(cpu_s):.0f} |", flush=True)


if __name__ == "__main__":
    main()
