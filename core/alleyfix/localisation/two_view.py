"""Checking a frame against one of the survey's own pictures, where the map has no 3D points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pycolmap

from alleyfix.arrays import Bools, Floats, Pixels
from alleyfix.features.keypoints import Extractor
from alleyfix.features.matching import mutual_match
from alleyfix.features.models import FeatureModel
from alleyfix.geometry.lens import LensOptions
from alleyfix.geometry.panoramas import focal_for
from alleyfix.localisation.query import Query, QueryFeatures
from alleyfix.maps.version import MapVersion
from alleyfix.maps.views import FOV_DEG
from alleyfix.signs import Reading
from alleyfix.timing import timed

KEPT_VIEWS = 512  # Whose features stay in memory: about 100 MB.
VIEW_SIDE_PX = 640


@dataclass(frozen=True)
class TwoViewOptions:
    """Lengths are in diagonals of the picture."""

    # A match counts only if its neighbours keep their offsets from it, to this share and this slack. Epipolar
    # geometry alone is too loose a test: it lets a match lie anywhere on a line.
    offset_share: float = 0.3
    offset_slack: float = 0.004
    epipolar_error: float = 0.004
    ransac_trials: int = 100
    other_lens: float = 1.15  # Focal lengths that differ by this factor are also tried at one scale.


@dataclass(frozen=True)
class ViewMatch:
    """The inliers between a frame and a view."""

    view: int
    place: int
    pixels: Floats  # (n, 2) in the frame,
    view_pixels: Floats  # and in the view.

    @property
    def inliers(self) -> int:
        return len(self.pixels)


def _coherent(first: Floats, second: Floats, model: FeatureModel, options: TwoViewOptions) -> Bools:
    least, reach = model.neighbourhood
    own, other = ((each @ np.array([1, 1j])).astype(np.complex64) for each in (first, second))
    gaps = abs(offsets := own[:, None] - own)
    agree = abs(offsets - (other[:, None] - other)) < options.offset_share * gaps + options.offset_slack
    return np.asarray((agree & (gaps > 0) & (gaps < reach)).sum(1) >= least)


def _epipolar(first: Floats, second: Floats, options: TwoViewOptions) -> Bools:
    ransac = pycolmap.RANSACOptions(
        max_error=options.epipolar_error, min_num_trials=20, max_num_trials=options.ransac_trials, random_seed=0
    )
    # Pictures from one spot, or of one plane, leave the fundamental matrix undetermined. They have a homography.
    estimators = pycolmap.estimate_fundamental_matrix, pycolmap.estimate_homography_matrix
    found = next(filter(None, (estimate(first, second, ransac) for estimate in estimators)), None)
    return np.asarray(found["inlier_mask"]) if found else np.zeros(len(first), bool)


class ViewMatcher:
    """A view's features are found when it is first asked about. Several threads may use it at once."""

    def __init__(self, version: MapVersion, model: FeatureModel, extractor: Extractor) -> None:
        self.version, self.model, self._extractor = version, model, extractor
        self._features = lru_cache(KEPT_VIEWS)(self._find_features)
        self._readings: dict[int, tuple[Sequence[Reading], tuple[int, int]]] = {}

    def readings(
        self, view: int, read: Callable[[Pixels], Sequence[Reading]]
    ) -> tuple[Sequence[Reading], tuple[int, int]]:
        """The text in a view, and its size."""
        if view not in self._readings:
            self._readings[view] = read(picture := self._picture(view)), (picture.shape[1], picture.shape[0])
        return self._readings[view]

    def _picture(self, view: int) -> Pixels:
        return self.version.view_pixels(view, VIEW_SIDE_PX)

    def _find_features(self, view: int) -> QueryFeatures:
        return Query(self._picture(view)).features(self._extractor, self.model.view_diagonal_px)

    def _scales(self, query: Query, place: int, options: TwoViewOptions) -> list[float]:
        """The view's focal length over the frame's. Two cameras that state none are taken to be alike."""
        frame = self.version.frames[place]
        theirs = focal_for(1, FOV_DEG) / 2**0.5 if frame["panoramic"] else frame["focal_diagonals"]
        ours, theirs = np.nan_to_num([query.camera.focal_diagonals, theirs], nan=LensOptions().usual_focal_diagonals)
        return [1.0, theirs / ours] if abs(np.log(theirs / ours)) > np.log(options.other_lens) else [1.0]

    def match(self, query: Query, view: int, options: TwoViewOptions) -> ViewMatch:
        ours, theirs = query.features(self._extractor, self.model.view_diagonal_px), self._features(view)
        with timed("matching"):
            place = int(self.version.views["frame"][view])
            pairs = mutual_match(ours.vectors, theirs.vectors)
            first, second = ours.pixels[pairs[:, 0]], theirs.pixels[pairs[:, 1]]
            # SIFT describes some spots twice, at two orientations. They are one piece of evidence.
            once = np.unique(first @ np.array([1, 1j]), return_index=True)[1]
            first, second = first[once], second[once]
            scales = self._scales(query, place, options)
            kept = max(
                (_coherent(scale * first, second, self.model, options) for scale in scales), key=np.count_nonzero
            )
            kept[kept] = _epipolar(first[kept], second[kept], options)
        return ViewMatch(view, place, first[kept], second[kept])
