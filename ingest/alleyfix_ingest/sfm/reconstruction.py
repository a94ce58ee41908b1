"""The stored stages of structure from motion, up to parts that still float free of the ground."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from alleyfix.arrays import Floats, Pixels, Records
from alleyfix.features.models import SIFT, LocalFeatures
from alleyfix.geometry.camera import Camera
from alleyfix.geometry.rotations import rotation_from
from alleyfix.progress import Reporter
from alleyfix.runtime import Device, provider_for
from alleyfix_ingest.capture.masks import MaskOptions, Masks, write_masks
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.parallel import spread
from alleyfix_ingest.sfm.far_loops import close_far_loops
from alleyfix_ingest.sfm.features import Features, Learned, sift_features, tie_features, write_features
from alleyfix_ingest.sfm.hinges import at_one_scale, vertical
from alleyfix_ingest.sfm.joins import join_parts
from alleyfix_ingest.sfm.lenses import find_lens, lens_groups
from alleyfix_ingest.sfm.loops import close_loops
from alleyfix_ingest.sfm.mapper import reconstruct, refine
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import SfmOptions, ViewFeatureOptions
from alleyfix_ingest.sfm.pairs import Matched, Pair, match_stops, match_walks, write_pairs
from alleyfix_ingest.sfm.pieces import Pieces
from alleyfix_ingest.sfm.view_features import ViewFeatures, view_turns
from alleyfix_ingest.stages import Stages, digest

LENSES = TypeAdapter(list[Camera | None])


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
        if all(shot.panoramic and survey.video(shot.capture) for shot in survey.shots):
            self.options = options.for_panoramic_video()

    @cached_property
    def masks(self) -> Masks:
        captures = np.array([shot.capture if shot.panoramic else -1 for shot in self.survey.shots])
        write = partial(write_masks, captures, self.survey.pixels, self.reporter, options=self._masking)
        return Masks(self.stages.run("masks", self.survey.folders, write, self._masking))

    def picture(self, shot: int, most_panorama_px: int) -> Pixels:
        """A shot without its surveyor."""
        pixels = self.survey.pixels(shot, most_panorama_px if self.survey.shots[shot].panoramic else None)
        return self.masks.smeared(shot, pixels) if self.survey.shots[shot].panoramic else pixels

    @cached_property
    def features(self) -> Features:
        """SIFT."""
        find = partial(sift_features, self.survey, self.masks, options=self.options.features)
        write = partial(self._write_features, "Finding features", find)
        return Features(self.stages.run("features", self._seen_with, write, self.options.features), SIFT.width)

    @property
    def _seen_with(self) -> object:
        """What a shot's rays depend on."""
        return [self.masks.folder, sorted(self.survey.lenses.items())] if self.survey.lenses else self.masks.folder

    @cached_property
    def _learned(self) -> Learned | None:
        own = self.local_features
        return (own.model, own.extractor(self.provider)) if own.network else None

    @cached_property
    def usable(self) -> list[int]:
        """The shots to reconstruct. It finds the flat ones' lenses, so it comes before any features."""
        survey, shots = self.survey, range(len(self.survey.shots))
        # Photos that are named by their positions come from a public set, and are no walk.
        flat = [shot for shot in shots if not (survey.shots[shot].panoramic or survey.shots[shot].name.startswith("@"))]
        if 2 * len(flat) > len(shots):
            self.options = self.options.for_flat_pictures().with_braces(
                bool(survey.video(survey.shots[flat[0]].capture))
            )

        def write(folder: Path) -> None:
            found = [find_lens(survey, group, self._learned, self.reporter, options=self.options) for group in groups]
            (folder / "lenses.json").write_bytes(LENSES.dump_json(found))

        if groups := lens_groups(survey, flat):
            stage = self.stages.run("lenses", [survey.folders, self.local_features.model.name], write, self.options)
            found = zip(groups, LENSES.validate_json((stage / "lenses.json").read_bytes()), strict=True)
            survey.lenses = {shot: lens for group, lens in found if lens for shot in group}
        return sorted({*filter(survey.has_rays, flat), *(shot for shot in shots if survey.shots[shot].panoramic)})

    @cached_property
    def ties(self) -> Features:
        """What the poses are worked out from."""
        if all(self.survey.shots[shot].panoramic for shot in self.usable) or not self._learned:
            return self.features
        sift = self.features

        def find(shot: int) -> Records:
            own = sift.table[sift.ids(shot)]
            return tie_features(self.survey, shot, self.survey.lens(shot), own, self._learned, self.options.features)

        write = partial(self._write_features, "Finding more features", find)
        return Features(self.stages.run("ties", [sift.folder, self.local_features.model.name], write), SIFT.width)

    @cached_property
    def provider(self) -> str:
        return provider_for(self._device)

    def chosen_features(self, cameras: Model, options: ViewFeatureOptions) -> Features:
        """The kind that was asked for. Learned ones need to know which way is up, and which way the walk goes."""
        if not self.local_features.network:
            return self.features
        model, turns = self.local_features.model, view_turns(cameras)
        by_shot = dict(zip(cameras.shots.tolist(), turns, strict=True))
        finder = ViewFeatures(self.survey, self.masks, model, self.local_features.extractor(self.provider), options)
        write = partial(self._write_features, "Describing the walls", lambda shot: finder.of(shot, by_shot.get(shot)))
        resolution = model.name, model.sha256, model.photo_diagonal_px
        inputs = [self._seen_with, resolution, digest(cameras.shots, turns)]
        return Features(self.stages.run("view_features", inputs, write, options), model.width)

    def _write_features(self, stage: str, find: Callable[[int], Records], folder: Path) -> None:
        shots = range(len(self.survey.shots))
        write_features(self.reporter.track(stage, spread(find, shots, batch=8), len(shots)), folder)

    def ups(self, floating: Path) -> Floats:
        """(shots, 3): the vertical in each camera's frame, as far as it is known before the walk is placed.

        A panorama is taken to be level, unless its tags say otherwise.
        """
        ups = rotation_from([shot.angles_deg for shot in self.survey.shots])[:, 2]
        for model in map(Model.load, floating.glob("part-*.npz")):
            if not self.survey.shots[model.shots[0]].panoramic:
                ups[model.shots] = vertical(model.world_from_cam, model.centres) @ model.world_from_cam
        return ups

    def matched(self, features: Features, shots: Collection[int], needed: Collection[int] = ()) -> Path:
        """The stage that matches these shots along each capture."""

        def kind(shot: int) -> tuple[int, bool]:
            return self.survey.shots[shot].capture, not self.survey.shots[shot].panoramic

        walks = [list(walk) for _, walk in groupby(sorted(sorted(shots), key=kind), kind)]

        write = partial(match_walks, features, walks, self.reporter, options=self.options)
        usual = self.stages.run("pairs", [features.folder, walks], write, self.options.pairs)
        if not (stops := sorted(set(needed) & set(Matched.load(usual).still))):
            return usual
        write = partial(match_stops, features, Matched.load(usual), stops, options=self.options)
        return self.stages.run("pairs", [usual, stops], write, self.options.pairs)

    def _at_one_scale(self, model: Model, pairs: list[Pair]) -> list[Model]:
        if self.survey.shots[model.shots[0]].panoramic:
            return [model]
        points = Pieces(model, self.ties, pairs, 8.0, options=self.options).cloud(np.ones(len(model.shots), bool))
        scaled = at_one_scale(points, self.options.hinges)
        return refine(scaled, self.ties, pairs, 8.0, options=self.options) if scaled else [model]

    def floating(self, matched: Path) -> Path:
        """The stage that holds each unbroken stretch, with its loops closed."""

        def write(folder: Path) -> None:
            pairs, loops, parts = Matched.load(matched).pairs, [], []
            mapped = reconstruct(self.ties, pairs, self.reporter, options=self.options)
            for part in (each for model in mapped for each in self._at_one_scale(model, pairs)):
                closed, near = close_loops(part, self.ties, pairs, self.reporter, options=self.options)
                closed, far = close_far_loops(closed, self.ties, pairs + near, self.reporter, options=self.options)
                parts += refine(closed, self.ties, pairs + near + far, options=self.options)
                loops += near + far
            for number, part in enumerate(parts):
                part.save(folder / f"part-{number:04}.npz")
            write_pairs(loops, [], folder)

        return self.stages.run("parts", matched, write, self.options)

    def joined(self, matched: Path, floating: Path, stands_alone: Callable[[Model], bool]) -> Components:
        along, loops = Matched.load(matched), Matched.load(floating).pairs
        models = [Model.load(path) for path in sorted(floating.glob("part-*.npz"))]
        models, joins = join_parts(
            models, self.ties, along.pairs + loops, stands_alone, self.reporter, options=self.options
        )
        pairs = along.pairs + loops + joins
        if joins:
            models = [part for model in models for part in refine(model, self.ties, pairs, options=self.options)]
        return Components(models, pairs, along.still, len(loops) + len(joins))
