"""The stages that give a placed survey its clouds of 3D points: SIFT's, and the learned features' if it has them."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from alleyfix.features.models import SIFT, FeatureModel
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.geometry import Geometry
from alleyfix.maps.manifest import FeatureSet
from alleyfix_ingest.georeference.placement import Placement
from alleyfix_ingest.indexing.landmarks import LandmarkOptions, write_landmarks
from alleyfix_ingest.indexing.points import write_points
from alleyfix_ingest.sfm.features import photo_focal_px
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import ViewFeatureOptions
from alleyfix_ingest.sfm.reconstruction import Reconstruction
from alleyfix_ingest.sfm.view_features import view_focal_px
from alleyfix_ingest.stages import digest, outputs

RANGE_SAMPLE = 10_000


def _focal_px(work: Reconstruction, shot: int, model: FeatureModel, views: ViewFeatureOptions) -> float:
    if not work.survey.shots[shot].panoramic:
        return photo_focal_px(work.survey, shot, model)
    return (
        work.options.features.panorama_px / (2 * math.pi) if model == SIFT else view_focal_px(work.survey, shot, views)
    )


def _view_options(work: Reconstruction, placement: Placement, model: Model) -> ViewFeatureOptions:
    """With given poses, the features were found before it was known how far away the walls are."""
    if placement.findings.placed_by == "poses":
        return work.options.view_features
    sample = replace(model, observations=model.observations[:: 1 + len(model.observations) // RANGE_SAMPLE])
    return work.options.view_features.for_walls_at(float(np.median(np.linalg.norm(sample.offsets(), axis=1))))


def feature_set(work: Reconstruction, model: FeatureModel, focal_px: float) -> tuple[FeatureSet, dict[str, Path]]:
    """And its network's file, if it has one."""
    network = {f"networks/{model.name}.onnx": path} if model.url and (path := work.local_features.network) else {}
    name = next(iter(network), None)
    return FeatureSet(name=model.name, focal_px=focal_px, weights_sha256=model.sha256, network=name), network


def triangulated(work: Reconstruction, placement: Placement) -> tuple[list[FeatureSet], dict[str, Path]]:
    """The kinds of features that gave points, and their files."""
    sets, files, chosen = list[FeatureSet](), dict[str, Path](), work.local_features
    if not (cameras := placement.model):
        return sets, files
    shots = [shot for shot in cameras.shots.tolist() if work.survey.has_rays(shot)]
    views = _view_options(work, placement, cameras)
    for model, features in {chosen.model: work.chosen_features(cameras, views), SIFT: work.features}.items():
        write = partial(write_points, work, placement.shots, cameras, features)
        inputs = [features.folder, digest(placement.shots, cameras.shots, cameras.world_from_cam, cameras.centres)]
        stage = work.stages.run("points", inputs, write, work.options.points, work.options.tracks)
        found, network = feature_set(
            work, model, float(np.median([_focal_px(work, shot, model, views) for shot in shots]))
        )
        own = outputs(stage, (cloud := Cloud(found, files.__getitem__)).prefix)
        if any(name.endswith(".npy") for name in own):
            sets.append(cloud.features)
            files |= own | network
    return sets, files


def landmark_files(work: Reconstruction, geometry: Geometry, options: LandmarkOptions) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for cloud in geometry.clouds:
        work.reporter.step("Finding landmarks", 0, 0)
        write = partial(write_landmarks, cloud, options=options)
        files |= outputs(work.stages.run("landmarks", cloud.path("pieces.json").parent, write, options), cloud.prefix)
    return files
