"""Every shot's local features, as rays in its camera's frame, kept on disk."""

import math
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from alleyfix.arrays import Floats, Ints, Records
from alleyfix.features.matching import as_vectors
from alleyfix.features.sift import detect, flatten_light
from alleyfix.geometry.panoramas import panorama_rays, pinhole_rays
from alleyfix.media.photos import grey
from alleyfix.progress import Reporter
from alleyfix_ingest.capture.masks import Masks
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.parallel import in_parallel
from alleyfix_ingest.sfm.options import SfmOptions

PANORAMA_WIDTH_PX = 1536
PIXEL_RAD = 2 * math.pi / PANORAMA_WIDTH_PX
SEAM_PX = 48
FEATURE = np.dtype([("ray", "<f4", 3), ("size_rad", "<f4"), ("descriptor", "u1", 128)])


def _of_shot(survey: Survey, masks: Masks, number: int, *, options: SfmOptions) -> Records:
    shot = survey.shots[number]
    if shot.panoramic:
        size = PANORAMA_WIDTH_PX, PANORAMA_WIDTH_PX // 2
        top, bottom = (
            round((90 - angle_deg) / 180 * size[1])
            for angle_deg in (options.features.highest_deg, options.features.lowest_deg)
        )
        band = cv2.resize(grey(survey.pixels(number)), size, interpolation=cv2.INTER_AREA)[top:bottom]
        padding = (0, 0), (SEAM_PX, SEAM_PX)
        allowed = np.pad(~masks.carried(number, size)[top:bottom], padding).astype(np.uint8)
        found = detect(
            np.pad(flatten_light(band.astype(np.float32)), padding, "wrap"), options.features.per_shot, allowed
        )
        rays, pixel_rad = panorama_rays(found.pixels + np.array([-SEAM_PX, top]), size[0]), PIXEL_RAD
    elif shot.focal_diagonals:
        picture = grey(survey.pixels(number, options.features.photo_side_px))
        found, focal_px = (
            detect(flatten_light(picture.astype(np.float32)), options.features.per_shot),
            shot.focal_diagonals * math.hypot(*picture.shape),
        )
        rays, pixel_rad = pinhole_rays(found.pixels, (picture.shape[1], picture.shape[0]), focal_px), 1 / focal_px
    else:
        return np.empty(0, FEATURE)
    features = np.empty(len(rays), FEATURE)
    features["ray"], features["size_rad"], features["descriptor"] = rays, found.sizes_px * pixel_rad, found.descriptors
    return features


def write_features(survey: Survey, masks: Masks, reporter: Reporter, folder: Path, *, options: SfmOptions) -> None:
    starts, shots = [0], range(len(survey.shots))
    with (folder / "features.bin").open("wb") as file:
        for features in reporter.track(
            "Finding features", in_parallel(partial(_of_shot, survey, masks, options=options), shots), len(shots)
        ):
            file.write(features.tobytes())
            starts.append(starts[-1] + len(features))
        file.write(bytes(FEATURE.itemsize))  # An empty file cannot be mapped.
    np.save(folder / "starts.npy", starts)


class Features:
    """A feature's id is its row among all the survey's."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.starts: Ints = np.load(folder / "starts.npy")
        self.table: Records = np.asarray(np.memmap(folder / "features.bin", FEATURE, "r"))

    def ids(self, shot: int) -> Ints:
        """Strongest first."""
        return np.arange(self.starts[shot], self.starts[shot + 1])

    def shots_of(self, ids: Ints) -> Ints:
        return np.searchsorted(self.starts, ids, "right") - 1

    def rays(self, ids: Ints) -> Floats:
        return np.asarray(self.table["ray"][ids], np.float64)

    def vectors(self, ids: Ints) -> Floats:
        return as_vectors(self.table["descriptor"][ids])

    def sigmas_rad(self, ids: Ints) -> Floats:
        """How well each is located: to a fraction of a pixel, and less well if it is large."""
        return np.asarray(np.hypot(0.35 * PIXEL_RAD, 0.06 * self.table["size_rad"][ids]), np.float64)
