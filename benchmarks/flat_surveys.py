"""Surveys from real photos and GPS alone, through the commands.

Usage: flat_surveys.py DATA FOLDER [lund] [strecha] [paris]. DATA is the folder of real sets.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pycolmap
from PIL import ExifTags, Image

from alleyfix.files import InputFile
from alleyfix.formats.poses import read_poses
from alleyfix.maps.store import MapFolder

GPS_SIGMA_M = 3.0


def alleyfix(*arguments) -> str:
    return subprocess.check_output([sys.executable, "-m", "alleyfix_cli", *map(str, arguments)], text=True)


def built(folder: Path, *arguments):
    alleyfix("build", *arguments, "--out", folder)
    version = MapFolder(folder).open()
    seen = (
        [len(version.clouds[0].observations(row)) > 0 for row in range(len(version.frames))] if version.clouds else []
    )
    return version, sum(seen)


def located(folder: Path, version, photos) -> dict:
    """By name: the position in the map's frame, and its radius."""
    fixes = map(json.loads, alleyfix("locate", folder, *photos, "--json").splitlines())
    return {
        each["image"]: (version.origin.local([each["lat"], each["lon"], np.nan]), each["radius_m"])
        for each in fixes
        if each["lat"]
    }


def in_plan(source_m, target_m):
    """The similarity that takes the one to the other, on complex numbers."""
    turn, shift = np.linalg.lstsq(
        np.column_stack([source_m[:, :2] @ [1, 1j], np.ones(len(source_m))]), target_m[:, :2] @ [1, 1j]
    )[0]
    return lambda point_m: turn * (point_m[..., :2] @ [1, 1j]) + shift


def lund(data: Path, folder: Path) -> None:
    photos = sorted((data / "lund").glob("*.jpg"))
    whole, joined = built(folder / "lund", *photos)
    parts = len(list(folder.glob("lund/work/parts-*/part-*.npz")))
    print(
        f"Lund: {joined} of {len(photos)} joined in {parts} piece; radius {np.median(whole.frames['radius_m']):.1f} m"
    )
    true_m = dict(zip(whole.frame_names, whole.frames["position_m"], strict=True))
    fewer, _ = built(folder / "lund-fewer", *(each for each in photos if each not in photos[2::5]))
    moved = in_plan(fewer.frames["position_m"], np.array([true_m[name] for name in fewer.frame_names]))
    found = located(folder / "lund-fewer", fewer, photos[2::5])
    errors_m = [abs(moved(point_m) - true_m[name][:2] @ [1, 1j]) for name, (point_m, _) in found.items()]
    print(f"  Every fifth left out: {len(found)} of {len(photos[2::5])} located, median {np.median(errors_m):.2f} m")
    print(f"  The even ones alone: {built(folder / 'lund-even', *photos[::2])[1]} of {len(photos[::2])} have 3D points")


def strecha(data: Path, folder: Path) -> None:
    for name in ("castle", "fountain"):
        rng, rows = np.random.default_rng(0), {}
        (photos := folder / f"{name}-photos").mkdir(parents=True, exist_ok=True)
        for part in ("survey", "queries"):
            for row in read_poses(InputFile.at(data / name / f"{part}.csv")):
                rows[row.image], image = row.pose, Image.open(data / name / part / row.image)
                lat, lon = np.array(row.pose.geodetic[:2]) + rng.normal(0, GPS_SIGMA_M / 111_000, 2) / [
                    1,
                    np.cos(np.radians(row.pose.lat)),
                ]
                exif = image.getexif()
                exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: (lat, 0, 0), 3: "E", 4: (lon, 0, 0)})
                image.save(photos / row.image, exif=exif, quality="keep")
        version, joined = built(folder / name, photos)
        own_m, true_m = (
            np.array(version.frames["position_m"]),
            version.origin.local([rows[each].geodetic for each in version.frame_names]),
        )
        errors_m = np.linalg.norm(pycolmap.estimate_sim3d(own_m, true_m) * own_m - true_m, axis=1)
        covered = (np.linalg.norm((own_m - true_m)[:, :2], axis=1) < version.frames["radius_m"]).mean()
        print(
            f"{name}: {joined} of {len(rows)} joined; fitted median {np.median(errors_m):.3f} m; {covered:.0%} covered"
        )


def paris(data: Path, folder: Path) -> None:
    version, _ = built(folder / "paris", data / "paris/survey", "--gps-accuracy", "0.2")
    results = []
    for camera in ("front", "front-straight", "left", "left-straight"):
        rows = [
            row
            for row in read_poses(InputFile.at(data / f"paris/{camera.partition('-')[0]}.csv"))
            if row.off_map_m <= 3
        ]
        found = located(folder / "paris", version, [data / "paris" / camera / row.image for row in rows])
        results += [
            (np.linalg.norm(found[row.image][0][:2] - version.origin.plan_m(row.pose.place)), found[row.image][1])
            for row in rows
            if row.image in found
        ]
    errors_m, radii_m = np.array(results).T
    print(
        f"Paris: {len(results)} of 64 located; error {np.median(errors_m):.2f} m, radius {np.median(radii_m):.3f} m;",
        end=" ",
    )
    print(
        f"{(errors_m <= radii_m).mean():.0%} covered; the map's radius: {np.median(version.frames['radius_m']):.2f} m"
    )


if __name__ == "__main__":
    for trial in sys.argv[3:]:
        {"lund": lund, "strecha": strecha, "paris": paris}[trial](Path(sys.argv[1]), Path(sys.argv[2]))
