"""The stored stages of structure from motion, up to parts that still float free of the ground."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from alleyfix.arrays import Floats, Pixels, Records
from alleyfix.features.models import SIFT, LocalFeatures
from alleyfix.geometry.rotations import rotation_from
from alleyfix.progress import Reporter
from alleyfix.runtime import Device, provider_for
from alleyfix_ingest.capture.masks import MaskOptions, Masks, write_masks
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.parallel import in_parallel
from alleyfix_ingest.sfm.features import Features, sift_features, write_features
from alleyfix_ingest.sfm.joins import join_parts
from alleyfix_ingest.sfm.loops import close_loops
from alleyfix_ingest.sfm.mapper import reconstruct, refine
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.pairs import Matched, Pair, match_walks
from alleyfix_ingest.sfm.view_features import ViewFeatures, view_turns
from alleyfix_ingest.stages import Stages, digest


@dataclass(frozen=True)
class Components:
    models: list[Model]
    pairs: list[Pair]
    still: list[int]
    loop_pairs: int


class Reconstruction:
    def __init__(
        self,
        survey: Survey,
        stages: Stages,
        reporter: Reporter,
        options: SfmOptions,
        masking: MaskOptions,
        local_features: LocalFeatures,
        device: Device,
    ) -> None:
        self.survey, self.stages, self.reporter = survey, stages, reporter
        self.options, self._masking, self.local_features, self._device = options, masking, local_features, device

    @cached_property
    def masks(self) -> Masks:
        captures = np.array([shot.capture if shot.panoramic else -1 for shot in self.survey.shots])
        write = partial(write_masks, captures, self.survey.pixels, self.reporter, options=self._masking)
        return Masks(self.stages.run("masks", self.survey.folders, write, self._masking))

    def picture(self, shot: int) -> Pixels:
        """A shot without its surveyor."""
        pixels = self.survey.pixels(shot)
        return self.masks.smeared(shot, pixels) if self.survey.shots[shot].panoramic else pixels

    @cached_property
    def features(self) -> Features:
        """SIFT, which the poses are worked out from."""
        find = partial(sift_features, self.survey, self.masks, options=self.options.features)
        write = partial(self._write_features, "Finding features", find)
        return Features(self.stages.run("features", self.masks.folder, write, self.options.features), SIFT.width)

    @cached_property
    def provider(self) -> str:
        return provider_for(self._device)

    def chosen_features(self, cameras: Model) -> Features:
        """The kind that was asked for. Learned ones need to know which way is up, and which way the walk goes."""
        if not self.local_features.network:
            return self.features
        model, options, turns = self.local_features.model, self.options.view_features, view_turns(cameras)
        by_shot = dict(zip(cameras.shots.tolist(), turns, strict=True))
        finder = ViewFeatures(self.survey, self.masks, model, self.local_features.extractor(self.provider), options)
        write = partial(self._write_features, "Describing the walls", lambda shot: finder.of(shot, by_shot.get(shot)))
        resolution = model.name, model.sha256, model.photo_diagonal_px
        inputs = [self.masks.folder, resolution, digest(cameras.shots, turns)]
        return Features(self.stages.run("view_features", inputs, write, options), model.width)

    def _write_features(self, stage: str, find: Callable[[int], Records], folder: Path) -> None:
        shots = range(len(self.survey.shots))
        write_features(self.reporter.track(stage, in_parallel(find, shots), len(shots)), folder)

    @cached_property
    def ups(self) -> Floats:
        """(shots, 3): the vertical in each camera's frame by its tags, or else as if it were level."""
        return rotation_from([shot.angles_deg for shot in self.survey.shots])[:, 2]

    def matched(self, features: Features, shots: Collection[int], needed: Collection[int] = ()) -> Path:
        """The stage that matches these shots along each capture."""
        walks = [
            [shot for shot in sorted(shots) if self.survey.shots[shot].capture == capture]
            for capture in range(len(self.survey.captures))
        ]

        def write(keep: Collection[int], folder: Path) -> None:
            match_walks(features, walks, keep, self.reporter, options=self.options).save(folder)

        # Marks rarely fall in a stop, so editing them rarely repeats the matching.
        usual = self.stages.run("pairs", [features.folder, walks], partial(write, ()), self.options.pairs)
        keep = sorted(set(needed) & set(Matched.load(usual).still))
        return self.stages.run("pairs", [usual, keep], partial(write, keep), self.options.pairs) if keep else usual

    def floating(self, matched: Path) -> Path:
        """The stage that holds each unbroken stretch, with its loops closed."""

        def write(folder: Path) -> None:
            pairs, loops, parts = Matched.load(matched).pairs, [], []
            for part in reconstruct(self.features, pairs, self.reporter, options=self.options):
                closed, added = close_loops(part, self.features, pairs, self.reporter, options=self.options)
                parts += refine(closed, self.features, pairs + added, options=self.options)
                loops += added
            for number, part in enumerate(parts):
                part.save(folder / f"part-{number:04}.npz")
            Matched(loops, []).save(folder)

        return self.stages.run("parts", matched, write, self.options)

    def joined(self, matched: Path, floating: Path, stands_alone: Callable[[Model], bool]) -> Components:
        along, loops = Matched.load(matched), Matched.load(floating).pairs
        models = [Model.load(path) for path in sorted(floating.glob("part-*.npz"))]
        models, joins = join_parts(
            models, self.features, along.pairs + loops, stands_alone, self.reporter, options=self.options
        )
        pairs = along.pairs + loops + joins
        if joins:
            models = [part for model in models for part in refine(model, self.features, pairs, options=self.options)]
        return Components(models, pairs, along.still, len(loops) + len(joins))

    @property
    def panoramas(self) -> list[int]:
        return [number for number, shot in enumerate(self.survey.shots) if shot.panoramic]
