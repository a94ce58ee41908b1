"""Triangulating a model a piece at a time, so that the whole of a large survey's points is never worked on at once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.lib.recfunctions import repack_fields
from scipy import sparse

from alleyfix.arrays import Bools, Ints
from alleyfix_ingest.parallel import in_parallel
from alleyfix_ingest.sfm.features import Features
from alleyfix_ingest.sfm.hinges import braced
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.pairs import Pair
from alleyfix_ingest.sfm.tracks import shared_points, thinned, triangulate

REACH_SAMPLES = 6


@dataclass(frozen=True)
class Piece:
    cameras: Ints  # Consecutive.
    model: Model  # All the cameras, with the points that these and their neighbours see.
    is_linked: Bools  # Whether the walk leads from each camera to the next.
    options: SfmOptions

    def owned(self, model: Model) -> Model:
        """A point belongs to the piece that holds its first camera."""
        firsts = np.full(len(model.points), len(model.shots))
        np.minimum.at(firsts, model.observations["point"], model.observations["camera"])
        return model.keeping(((firsts >= self.cameras[0]) & (firsts <= self.cameras[-1]))[model.observations["point"]])

    def skeleton(self, per_camera: int) -> Model:
        """Its share of the tracks to adjust. The longer the survey, the fewer each camera gets."""
        affordable = max(
            self.options.tracks.least_per_camera, self.options.tracks.most_adjusted // len(self.model.shots)
        )
        model, hinges = thinned(self.model, min(per_camera, affordable)), self.options.hinges
        return self.owned(braced(model, self.is_linked, hinges) if hinges.braced else model)


@dataclass(frozen=True)
class Pieces:
    model: Model  # Only its cameras count.
    features: Features
    pairs: Sequence[Pair]
    sigmas: float = 4.0
    options: SfmOptions = field(kw_only=True)

    @cached_property
    def _ends(self) -> Ints:
        return self.model.cameras_of(np.array([(pair.first, pair.second) for pair in self.pairs], int).reshape(-1, 2))

    @cached_property
    def _is_linked(self) -> Bools:
        first, second = self._ends.T
        is_along = (first >= 0) & (second > first) & (second - first <= self.options.pairs.neighbours)
        starts, ends = (np.bincount(each[is_along], minlength=len(self.model.shots)) for each in (first, second))
        return np.asarray(np.cumsum(starts - ends) > 0)

    def around(self, cameras: Ints | Sequence[int]) -> Model:
        """The points that these cameras and their neighbours see."""
        reached = np.zeros(len(self.model.shots), bool)
        reached[cameras] = True
        usable = (self._ends >= 0).all(1)
        for _ in range(self.options.tracks.margin_pairs):
            reached[self._ends[usable & reached[self._ends].any(1)]] = True
        near = np.flatnonzero(usable & reached[self._ends].all(1))
        return triangulate(
            self.model, self.features, [self.pairs[at] for at in near.tolist()], self.sigmas, options=self.options
        )

    def __iter__(self) -> Iterator[Piece]:
        count = len(self.model.shots)
        spans = np.array_split(np.arange(count), math.ceil(count / self.options.tracks.piece_cameras))
        return in_parallel(lambda cameras: Piece(cameras, self.around(cameras), self._is_linked, self.options), spans)

    @cached_property
    def reach(self) -> float:
        """How far the scenery typically is: about an alley's width, and so less than the way to the next alley."""
        sample = self.around(np.linspace(0, len(self.model.shots) - 1, REACH_SAMPLES).astype(int))
        return float(np.median(np.linalg.norm(sample.offsets(), axis=1)))

    def skeleton(self, per_camera: int) -> tuple[Model, sparse.csr_array]:
        """Enough points to adjust the cameras, and how many of all the points each two cameras share."""
        parts, shared = [], sparse.csr_array((len(self.model.shots),) * 2)
        for piece in self:
            parts.append(piece.skeleton(per_camera))
            shared += shared_points(piece.owned(piece.model))
        return Model.pooled(parts), shared

    def cloud(self, seeing: Bools) -> Model:
        """Every point that those cameras see. The observations are in camera order, and hold no rays."""
        parts = []
        for piece in self:
            own = piece.owned(piece.model)
            own = own.keeping(seeing[own.observations["camera"]], 1)
            slim = repack_fields(own.observations[["camera", "point", "feature"]])
            parts.append(Model(own.shots, own.world_from_cam, own.centres, own.points, slim))
        whole = Model.pooled(parts)
        parts.clear()
        whole.observations[:] = whole.observations[whole.observations["feature"].argsort()]
        return whole
