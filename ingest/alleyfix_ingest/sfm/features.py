"""Every shot's local features, as rays in its camera's frame, kept on disk."""

import math
import mmap
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from alleyfix.arrays import Floats, Ints, Records
from alleyfix.features.keypoints import Extractor, as_vectors, quantised
from alleyfix.features.models import SIFT, FeatureModel
from alleyfix.features.sift import sift
from alleyfix.geometry.camera import Camera, in_diagonals
from alleyfix.geometry.panoramas import panorama_rays
from alleyfix.media.photos import grey
from alleyfix_ingest.capture.masks import Masks
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.sfm.options import FeatureOptions

SEAM_PX = 48
Learned = tuple[FeatureModel, Extractor]


def feature_type(width: int) -> np.dtype[np.void]:
    return np.dtype([("ray", "<f4", 3), ("sigma_rad", "<f4"), ("descriptor", "i1", width)])


def feature_table(rays: Floats, sigmas_rad: Floats, vectors: Floats) -> Records:
    table = np.empty(len(rays), feature_type(vectors.shape[1]))
    table["ray"], table["sigma_rad"], table["descriptor"] = rays, sigmas_rad, quantised(vectors)
    return table


def photo_focal_px(survey: Survey, number: int, model: FeatureModel) -> float:
    """The resolution at which a flat photo's features are found."""
    focal = lens.focal_diagonals if (lens := survey.lens(number)) else 0
    return focal * min(model.photo_diagonal_px, math.hypot(*survey.stored_size(number)))


def photo_features(
    survey: Survey, number: int, lens: Camera | None, model: FeatureModel, extractor: Extractor, limit: int
) -> Records:
    """A flat picture has none unless its lens is known."""
    if lens is None:
        return np.empty(0, feature_type(model.width))
    size = survey.stored_size(number)
    picture = grey(survey.pixels(number, round(model.photo_diagonal_px / math.hypot(*size) * max(size))))
    found = extractor(picture.astype(np.float32), limit)
    rays = lens.rays(in_diagonals((found.pixels + 0.5) * size / picture.shape[::-1] - 0.5, size))
    return feature_table(rays, found.sigmas_px / (lens.focal_diagonals * math.hypot(*picture.shape)), found.vectors)


def sift_features(survey: Survey, masks: Masks, number: int, *, options: FeatureOptions) -> Records:
    """A panorama's are found in the whole of it, so they need no pose."""
    if not survey.shots[number].panoramic:
        return photo_features(survey, number, survey.lens(number), SIFT, sift, options.per_shot)
    size = options.panorama_px, options.panorama_px // 2
    top, bottom = (round((90 - angle_deg) / 180 * size[1]) for angle_deg in (options.highest_deg, options.lowest_deg))
    band = cv2.resize(survey.grey(number, size[0]), size, interpolation=cv2.INTER_AREA)[top:bottom]
    padding = (0, 0), (SEAM_PX, SEAM_PX)
    allowed = np.pad(~masks.carried(number, size)[top:bottom], padding).astype(np.uint8)
    found = sift(np.pad(band.astype(np.float32), padding, "wrap"), options.per_shot, allowed)
    rays = panorama_rays(found.pixels + np.array([-SEAM_PX, top]), size[0])
    return feature_table(rays, found.sigmas_px * 2 * math.pi / size[0], found.vectors)


def tie_features(
    survey: Survey,
    number: int,
    lens: Camera | None,
    own: Records | None,
    learned: Learned | None,
    options: FeatureOptions,
) -> Records:
    """What a shot is matched by: its SIFT, which may be given as `own`, and a flat picture's learned features.

    A phone sees each wall for a moment and at a slant, where SIFT alone often loses it.
    """
    own = photo_features(survey, number, lens, SIFT, sift, options.per_shot) if own is None else own
    if learned is None or survey.shots[number].panoramic:
        return own
    found = photo_features(survey, number, lens, *learned, options.learned_per_shot)
    padded = np.zeros(len(found), own.dtype)
    padded["ray"], padded["sigma_rad"] = found["ray"], found["sigma_rad"]
    padded["descriptor"][:, : learned[0].width] = found["descriptor"]
    return np.concatenate([own, padded])


def write_features(tables: Iterable[Records], folder: Path) -> None:
    """From one table for each of the survey's shots."""
    starts = [0]
    with (folder / "features.bin").open("wb") as file:
        for table in tables:
            file.write(table.tobytes())
            starts.append(starts[-1] + len(table))
        file.write(bytes(table.itemsize))  # An empty file cannot be mapped.
    np.save(folder / "starts.npy", starts)


class Features:
    """A feature's id is its row among all the survey's."""

    def __init__(self, folder: Path, width: int) -> None:
        self.folder, self._type = folder, feature_type(width)
        self.starts: Ints = np.load(folder / "starts.npy")

    @property
    def table(self) -> Records:
        """Mapped anew each time, so that what has been read does not gather in the process's memory."""
        with (self.folder / "features.bin").open("rb") as file:
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), self._type)

    def ids(self, shot: int) -> Ints:
        """Strongest first."""
        return np.arange(self.starts[shot], self.starts[shot + 1])

    def by_kind(self, ids: Ints) -> tuple[Ints, Ints]:
        """SIFT's, whose descriptors have no negative value, and the learned ones."""
        is_learned = self.table["descriptor"][ids, :32].min(1, initial=0) < 0
        return ids[~is_learned], ids[is_learned]

    def shots_of(self, ids: Ints) -> Ints:
        return np.searchsorted(self.starts, ids, "right") - 1

    def rays(self, ids: Ints) -> Floats:
        return np.asarray(self.table["ray"][ids], np.float64)

    def vectors(self, ids: Ints) -> Floats:
        return as_vectors(self.table["descriptor"][ids])

    def sigmas_rad(self, ids: Ints) -> Floats:
        """How well each is located."""
        return np.asarray(self.table["sigma_rad"][ids], np.float64)
