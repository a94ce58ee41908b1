"""First poses for matched shots, from COLMAP's global mapper on overlapping pieces of each walk."""

import math
import threading
from collections.abc import Sequence
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pycolmap
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Ints
from alleyfix.progress import Reporter
from alleyfix_ingest.parallel import spread
from alleyfix_ingest.sfm.adjust import adjust
from alleyfix_ingest.sfm.features import Features
from alleyfix_ingest.sfm.model import Model, Similarity
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.pairs import Pair, sphere_camera, sphere_pixels
from alleyfix_ingest.sfm.pieces import Pieces
from alleyfix_ingest.sfm.tracks import chained, split, thinned

LEAST_MAPPED = 3
_mapping = threading.Lock()  # Run side by side, the mapper sometimes returns nothing. It has threads of its own.


def _sampled(features: Features, shots: Sequence[int], pairs: Sequence[Pair], *, options: SfmOptions) -> list[Ints]:
    """Each pair's matches on the longest tracks. The mapper's time grows with them, and we refine afterwards."""
    unposed = Model(np.array(shots), np.zeros((len(shots), 3, 3)), np.zeros((len(shots), 3)))
    model = chained(unposed, features, [pair.features for pair in pairs], options=options)
    slots, repeats = np.unique(model.observations[["point", "camera"]], return_counts=True)
    clean = model.keeping(~np.isin(model.observations["point"], slots["point"][repeats > 1]))
    chosen = thinned(clean, options.mapper.tracks_per_camera)
    return [pair.features[chosen.points_of(pair.features[:, 0]) >= 0] for pair in pairs]


def _write_database(
    path: Path, features: Features, shots: Sequence[int], pairs: Sequence[Pair], *, options: SfmOptions
) -> None:
    with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
        camera = database.write_camera(sphere_camera())
        for shot in shots:
            database.write_image(pycolmap.Image(name=str(shot), camera_id=camera, image_id=shot + 1), use_image_id=True)
            database.write_keypoints(shot + 1, sphere_pixels(features.rays(features.ids(shot))).astype(np.float32))
        for pair, ids in zip(pairs, _sampled(features, shots, pairs, options=options), strict=True):
            geometry = pycolmap.TwoViewGeometry()
            geometry.config = pycolmap.TwoViewGeometryConfiguration.CALIBRATED
            geometry.cam2_from_cam1 = pycolmap.Rigid3d(pair.second_from_first)
            geometry.inlier_matches = (ids - features.starts[[pair.first, pair.second]]).astype(np.uint32)
            database.write_two_view_geometry(pair.first + 1, pair.second + 1, geometry)


def _map_globally(
    features: Features, shots: Sequence[int], pairs: Sequence[Pair], *, options: SfmOptions
) -> list[Model]:
    pycolmap.logging.minloglevel = pycolmap.logging.Level.FATAL.value
    settings = pycolmap.GlobalPipelineOptions(random_seed=0, decompose_relative_pose=False, min_num_matches=5)
    settings.mapper.skip_retriangulation, settings.mapper.ba_num_iterations = True, 1
    settings.mapper.bundle_adjustment.ceres.solver_options.max_num_iterations = 15
    with _mapping, TemporaryDirectory() as scratch:
        _write_database(Path(scratch) / "pairs.db", features, shots, pairs, options=options)
        found = pycolmap.global_mapping(Path(scratch) / "pairs.db", scratch, scratch, settings)
    models = []
    for reconstruction in found.values():
        images = [reconstruction.images[number] for number in sorted(reconstruction.reg_image_ids())]
        rotations = np.array([image.cam_from_world().rotation.matrix().T for image in images])
        centres = np.array([image.projection_center() for image in images])
        step = np.median(np.linalg.norm(np.diff(centres, axis=0), axis=1))
        if step > 0:  # Until it is anchored, a model's unit is one step of the walk.
            model = Model(np.array([image.image_id - 1 for image in images]), rotations, centres)
            models.append(model.moved(Similarity(1 / step, np.eye(3), np.zeros(3))))
    return models


def refine(
    model: Model, features: Features, pairs: Sequence[Pair], sigmas: float = 4.0, *, options: SfmOptions
) -> list[Model]:
    """Triangulate afresh and adjust. A model that does not hold together comes back in parts."""
    return [
        adjust(part, options=options)
        for part in split(
            *Pieces(model, features, pairs, sigmas, options=options).skeleton(options.tracks.adjusted_per_camera),
            options=options,
        )
        if len(part.shots) >= LEAST_MAPPED
    ]


def _stitched(base: Model, piece: Model, *, options: SfmOptions) -> Model | None:
    """The cameras of both, in the frame of `base`. Each gives up the shared cameras that are nearer to its own end."""
    shared, in_base, in_piece = np.intersect1d(base.shots, piece.shots, return_indices=True)
    if len(shared) < options.mapper.least_overlap:
        return None
    # Centres alone would leave the roll about a straight alley open.
    turn = Rotation.from_matrix(base.world_from_cam[in_base] @ piece.world_from_cam[in_piece].mT).mean().as_matrix()
    targets, sources = base.centres[in_base], piece.centres[in_piece] @ turn.T
    spans = [
        np.linalg.norm(each[:, None] - each, axis=-1)[np.triu_indices(len(each), 1)] for each in (targets, sources)
    ]
    scale = float(np.median(spans[0] / (spans[1] + 1e-12)))
    moved = piece.moved(Similarity(scale, turn, np.median(targets - scale * sources, axis=0)))
    middle = len(shared) // 2
    halves = (base, shared[middle:]), (moved, shared[:middle])
    return Model.union(
        [Model(each.shots, each.world_from_cam, each.centres).only(~np.isin(each.shots, lost)) for each, lost in halves]
    )


def _mapped(features: Features, options: SfmOptions, piece: tuple[Ints, list[Pair]]) -> list[Model]:
    """A piece, in the parts that hold together."""
    (shots, pairs), options = piece, options.with_braces(False)  # Its legs have no common scale yet.
    models = _map_globally(features, shots.tolist(), pairs, options=options)
    parts = [part for model in models for part in refine(model, features, pairs, sigmas=8.0, options=options)]
    return sorted(parts, key=lambda part: part.shots[0])


def reconstruct(features: Features, pairs: Sequence[Pair], reporter: Reporter, *, options: SfmOptions) -> list[Model]:
    """One model for each unbroken stretch of a walk, each in a frame of its own."""
    ends = np.array([(pair.first, pair.second) for pair in pairs], int).reshape(-1, 2)
    graph = sparse.coo_array((np.ones(len(ends)), ends.T), (len(features.starts),) * 2)
    _, labels = connected_components(graph, directed=False)
    spans = []
    for label in np.flatnonzero(np.bincount(labels) >= LEAST_MAPPED):
        shots = np.flatnonzero(labels == label)
        cuts = np.linspace(0, len(shots), math.ceil(len(shots) / options.mapper.piece_shots) + 1).astype(int)
        spans += [shots[max(0, start - options.mapper.overlap_shots) : end] for start, end in pairwise(cuts)]

    pieces = [(shots, [pairs[at] for at in np.flatnonzero(np.isin(ends, shots).all(1)).tolist()]) for shots in spans]
    stretches: list[Model] = []
    for piece in chain.from_iterable(
        reporter.track("Reconstructing", spread(partial(_mapped, features, options), pieces), len(spans))
    ):
        for number, stretch in enumerate(stretches):
            if joined := _stitched(stretch, piece, options=options):
                stretches[number] = joined
                break
        else:
            taken = np.isin(piece.shots, [shot for stretch in stretches for shot in stretch.shots])
            if (~taken).sum() >= LEAST_MAPPED:
                stretches.append(piece.only(~taken))
    return stretches
