"""Cameras, points and which camera saw which point."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from alleyfix.arrays import Bools, Floats, Ints, unit

OBSERVATION = np.dtype(
    [("camera", "<i4"), ("point", "<i4"), ("feature", "<i8"), ("ray", "<f8", 3), ("sigma_rad", "<f8")]
)


@dataclass(frozen=True)
class Similarity:
    scale: float
    rotation: Floats
    shift: Floats

    def __call__(self, points: Floats) -> Floats:
        return self.scale * points @ self.rotation.T + self.shift


@dataclass(frozen=True)
class Model:
    shots: Ints  # The survey's shot for each camera, ascending.
    world_from_cam: Floats  # (cameras, 3, 3)
    centres: Floats  # (cameras, 3)
    points: Floats = field(default_factory=lambda: np.empty((0, 3)))
    observations: np.ndarray = field(default_factory=lambda: np.empty(0, OBSERVATION))

    def cameras_of(self, shots: Ints | Sequence[int]) -> Ints:
        """-1 for a shot that is not in the model."""
        found = np.searchsorted(self.shots, shots).clip(0, len(self.shots) - 1)
        return np.where(self.shots[found] == shots, found, -1)

    def world_rays(self) -> Floats:
        """(observations, 3)"""
        return np.asarray(
            np.einsum("nij,nj->ni", self.world_from_cam[self.observations["camera"]], self.observations["ray"])
        )

    def offsets(self) -> Floats:
        """(observations, 3) from the camera to the point."""
        return np.asarray(self.points[self.observations["point"]] - self.centres[self.observations["camera"]])

    def errors_rad(self) -> Floats:
        return np.asarray(np.linalg.norm(unit(self.offsets()) - self.world_rays(), axis=1))

    def moved(self, new_from_old: Similarity) -> "Model":
        rotations = new_from_old.rotation @ self.world_from_cam
        return replace(
            self, world_from_cam=rotations, centres=new_from_old(self.centres), points=new_from_old(self.points)
        )

    def keeping(self, observations: Bools, min_views: int = 2) -> "Model":
        """Only these observations, and only the points that keep enough of them."""
        kept = self.observations[observations]
        alive = np.bincount(kept["point"], minlength=len(self.points)) >= min_views
        kept = kept[alive[kept["point"]]]
        kept["point"] = (alive.cumsum() - 1)[kept["point"]]
        return replace(self, points=self.points[alive], observations=kept)

    def only(self, cameras: Bools) -> "Model":
        left = self.keeping(cameras[self.observations["camera"]])
        left.observations["camera"] = (cameras.cumsum() - 1)[left.observations["camera"]]
        return Model(
            self.shots[cameras], self.world_from_cam[cameras], self.centres[cameras], left.points, left.observations
        )

    def with_points(self, points: Floats, observations: np.ndarray) -> "Model":
        """These after the model's own. The new observations number the new points from 0."""
        added = observations.copy()
        added["point"] += len(self.points)
        return replace(
            self, points=np.vstack([self.points, points]), observations=np.concatenate([self.observations, added])
        )

    @classmethod
    def pooled(cls, models: Sequence["Model"]) -> "Model":
        """The points of models that have the same cameras."""
        observations = np.concatenate([model.observations for model in models])
        firsts = np.cumsum([0, *(len(model.points) for model in models[:-1])], dtype=np.int32)
        observations["point"] += firsts.repeat([len(model.observations) for model in models])
        return replace(models[0], points=np.vstack([model.points for model in models]), observations=observations)

    def points_of(self, features: Ints) -> Ints:
        """-1 for a feature that has none."""
        known, points = self._by_feature
        found = np.searchsorted(known[:-1], features)
        return np.where(known[found] == features, points[found], -1)

    @cached_property
    def _by_feature(self) -> tuple[Ints, Ints]:
        ordered = self.observations[self.observations["feature"].argsort()]
        return np.append(ordered["feature"], -1), np.append(ordered["point"], -1)

    @classmethod
    def union(cls, models: Sequence["Model"]) -> "Model":
        """Of models in one frame that share no shot."""
        shots = np.concatenate([model.shots for model in models])
        order = shots.argsort()
        rotations, centres = (
            np.vstack([model.world_from_cam for model in models]),
            np.vstack([model.centres for model in models]),
        )
        whole = cls(shots[order], rotations[order], centres[order])
        for model in models:
            observations = model.observations.copy()
            observations["camera"] = whole.cameras_of(model.shots)[observations["camera"]]
            whole = whole.with_points(model.points, observations)
        return whole

    def save(self, path: Path) -> None:
        np.savez(path, **{each.name: getattr(self, each.name) for each in fields(self)})

    @classmethod
    def load(cls, path: Path) -> "Model":
        with np.load(path) as stored:
            return cls(**stored)
