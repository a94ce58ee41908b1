"""Closing loops where the walk's own geometry expects a revisit, so that a twin alley never qualifies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pycolmap
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Floats
from alleyfix.progress import Reporter
from alleyfix_ingest.parallel import in_parallel
from alleyfix_ingest.sfm.adjust import adjust
from alleyfix_ingest.sfm.features import Features
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.pairs import Pair, ransac_options, sphere_camera, sphere_pixels, verify
from alleyfix_ingest.sfm.pieces import Pieces
from alleyfix_ingest.sfm.rigid_pieces import RigidPieces
from alleyfix_ingest.sfm.tracks import observations_of, shared_points

REVISIT_WEIGHT = 10.0  # In the first guess, against two cameras that share points.


@dataclass(frozen=True)
class Revisit:
    """Where the points around an earlier camera put a later one."""

    pair: Pair
    camera: int
    centre: Floats
    world_from_cam: Floats
    ties: Model  # A few of those points, seen from both visits.


def resect(model: Model, features: Features, cameras: tuple[int, int], *, options: SfmOptions) -> Revisit | None:
    pair = verify(features, (int(model.shots[cameras[0]]), int(model.shots[cameras[1]])), options=options)
    if pair is None:
        return None
    known = pair.features[model.points_of(pair.features[:, 0]) >= 0]
    if len(known) < options.loops.min_points:
        return None
    points, settings = model.points_of(known[:, 0]), pycolmap.AbsolutePoseEstimationOptions(ransac=ransac_options(2.0))
    found = pycolmap.estimate_absolute_pose(
        sphere_pixels(features.rays(known[:, 1])), model.points[points], sphere_camera(), settings
    )
    if found is None or found["num_inliers"] < max(options.loops.min_points, len(known) / 2):
        return None
    world_from_cam, inliers = found["cam_from_world"].inverse().matrix(), found["inlier_mask"]
    chosen = np.flatnonzero(inliers)[np.linspace(0, inliers.sum() - 1, options.loops.tie_points).astype(int)]
    tied, order = np.unique(points[chosen], return_index=True)
    later = observations_of(model, features, known[chosen, 1][order], tied)
    ties = np.concatenate([model.observations[np.isin(model.observations["point"], tied)], later])
    ties["point"], ties["sigma_rad"] = np.searchsorted(tied, ties["point"]), 3 * ties["sigma_rad"]
    held = replace(model, points=model.points[tied], observations=ties)
    return Revisit(pair, cameras[1], world_from_cam[:, 3], world_from_cam[:, :3], held)


def match_graph(model: Model, pairs: Sequence[Pair]) -> sparse.csr_array:
    """(cameras, cameras): the distance between each two that are matched."""
    ends = model.cameras_of(np.array([(pair.first, pair.second) for pair in pairs]))
    ends = np.unique(ends[(ends >= 0).all(1)], axis=0)
    lengths = np.linalg.norm(model.centres[ends[:, 0]] - model.centres[ends[:, 1]], axis=1)
    return sparse.csr_array((lengths + 1e-9, ends.T), (len(model.shots),) * 2)


def _candidates(
    model: Model, pairs: Sequence[Pair], reach: float, tried: set[tuple[int, int]], *, options: SfmOptions
) -> dict[tuple[int, int], float]:
    """Cameras that are close in space but far apart through the matches, with the drift that could lie between."""
    graph, tree = match_graph(model, pairs), KDTree(model.centres)
    found = {}
    for later, centre in enumerate(model.centres):
        near = np.array(tree.query_ball_point(centre, 1.2 * reach))
        paths = dijkstra(graph, False, later, limit=reach / options.loops.max_drift_share)[near]
        gaps = np.linalg.norm(model.centres[near] - centre, axis=1)
        open_loops = (near < later) & (paths > 2 * gaps + reach)
        if open_loops.any():
            best = np.where(open_loops, gaps, np.inf).argmin()
            if (int(near[best]), later) not in tried:
                found[int(near[best]), later] = min(0.1 * reach + options.loops.max_drift_share * paths[best], reach)
    return found


def _confirmed(model: Model, revisits: list[Revisit], reach: float) -> list[Revisit]:
    """Those that a neighbouring camera agrees with: one match can be a bay out on a repeating wall."""
    cameras = np.array([each.camera for each in revisits], int)
    shifts = np.array([each.centre for each in revisits]).reshape(-1, 3) - model.centres[cameras]
    confirmed = []
    for revisit, shift in zip(revisits, shifts, strict=True):
        agreeing = np.linalg.norm(shifts[abs(cameras - revisit.camera) <= 3] - shift, axis=1) < 0.1 * reach
        if agreeing.sum() >= 2 and agreeing.mean() > 0.5:
            confirmed.append(revisit)
    return confirmed


def is_plausible(model: Model, revisit: Revisit, drift: float, *, options: SfmOptions) -> bool:
    turn_rad = Rotation.from_matrix(revisit.world_from_cam.T @ model.world_from_cam[revisit.camera]).magnitude()
    shift = np.linalg.norm(revisit.centre - model.centres[revisit.camera])
    return bool(shift < drift and turn_rad < np.radians(options.loops.max_turn_deg))


def _shifts(skeleton: Model, revisits: Sequence[Revisit], options: SfmOptions) -> Floats:
    """(cameras, 3): each revisit's gap, spread evenly over the ways between its two visits."""
    pieces = RigidPieces.of(skeleton, options.adjustment)
    nodes = pieces.of_camera if pieces else np.arange(len(skeleton.shots))
    along = np.unique(nodes[np.column_stack(sparse.triu(shared_points(skeleton), 1).nonzero())], axis=0)
    later = np.array([each.camera for each in revisits])
    across = nodes[np.column_stack([skeleton.cameras_of([each.pair.first for each in revisits]), later])]
    ends, gaps = np.vstack([along, across]), np.array([each.centre for each in revisits]) - skeleton.centres[later]
    weights = np.repeat([1.0, REVISIT_WEIGHT], [len(along), len(across)])
    steps = sparse.csr_array(
        (np.outer(weights, [-1, 1]).ravel(), (np.arange(ends.size) // 2, ends.ravel())), (len(ends), nodes[-1] + 1)
    )
    normal = steps.T @ steps + 1e-9 * sparse.eye_array(steps.shape[1])
    return np.asarray(splu(normal.tocsc()).solve(steps[len(along) :].T @ (REVISIT_WEIGHT * gaps))[nodes])


def pulled_together(skeleton: Model, revisits: Sequence[Revisit], *, options: SfmOptions) -> Model:
    """Each camera is first shifted, with the points that it is the first to see, to where the adjustment can start."""
    tied, shifts = Model.pooled([skeleton, *(each.ties for each in revisits)]), _shifts(skeleton, revisits, options)
    firsts = np.full(len(tied.points), len(tied.shots))
    np.minimum.at(firsts, tied.observations["point"], tied.observations["camera"])
    tied = replace(tied, centres=tied.centres + shifts, points=tied.points + shifts[firsts])
    # The ties count in full: a robust loss would give up on a gap of many pixels.
    return adjust(tied, trusted=np.arange(len(skeleton.observations), len(tied.observations)), options=options)


def close_loops(
    model: Model, features: Features, pairs: Sequence[Pair], reporter: Reporter, *, options: SfmOptions
) -> tuple[Model, list[Pair]]:
    """The model with its revisits pulled together, and the new pairs that hold them."""
    added: list[Pair] = []
    tried: set[tuple[int, int]] = set()
    reach = Pieces(model, features, pairs, options=options).reach
    for _ in range(options.loops.passes):
        if not (drifts := _candidates(model, [*pairs, *added], reach, tried, options=options)):
            break
        tried |= drifts.keys()
        plausible, skeletons = [], []
        for piece in Pieces(model, features, [*pairs, *added], options=options):
            own = [ends for ends in drifts if piece.cameras[0] <= ends[0] <= piece.cameras[-1]]
            for ends, revisit in zip(
                own, in_parallel(partial(resect, piece.model, features, options=options), own), strict=True
            ):
                plausible += (
                    [revisit] if revisit and is_plausible(model, revisit, drifts[ends], options=options) else []
                )
            skeletons.append(piece.skeleton(options.tracks.adjusted_per_camera))
            reporter.step("Closing loops", int(piece.cameras[-1]) + 1, len(model.shots))
        if not (revisits := _confirmed(model, plausible, reach)):
            break
        model = pulled_together(Model.pooled(skeletons), revisits, options=options)
        added += [revisit.pair for revisit in revisits]
    return model, added
