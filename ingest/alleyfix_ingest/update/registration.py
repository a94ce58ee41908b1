"""Placing a new walk by the map that it passes through. The map itself never moves."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Bools, Floats
from alleyfix.errors import InputError
from alleyfix.maps.version import MapVersion
from alleyfix_ingest.georeference.control import RADIUS_SIGMAS, SAMPLED_CAMERAS
from alleyfix_ingest.georeference.methods import finish
from alleyfix_ingest.georeference.placement import Placement, poses_of
from alleyfix_ingest.parallel import in_parallel
from alleyfix_ingest.report.findings import Findings
from alleyfix_ingest.sfm.adjust import Anchors, Linearised, adjust
from alleyfix_ingest.sfm.model import Model, Similarity
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.pieces import Pieces
from alleyfix_ingest.sfm.reconstruction import Reconstruction
from alleyfix_ingest.sfm.tracks import observations_of
from alleyfix_ingest.update.resection import Resection, Resector

PROBE_EVERY, LEAST_PROBES, LEAST_SHARED_POINTS = 4, 12, 10
SLACK_M, MOST_TURN_DEG, NEAR_M, ON_THE_PATH_M = 0.4, 6.0, 2.5, 1.0
# Several frames must prove the place, no other may come close, and the walk must be known wherever it meets the map.
LEAST_PROOF, LEAST_AGREEING, RIVAL_SHARE, LEAST_RECOGNISED = 30.0, 3, 0.5, 0.6
POINT_SIGMA_M, UNSTATED_RADIUS_M = 0.03, 0.1


@dataclass(frozen=True)
class Registered:
    model: Model
    radii_m: Floats


def _fits(placed: Model, found: list[Resection], trusted_m: Floats, *, options: SfmOptions) -> Bools:
    """Which poses agree with the model, allowing for its drift from the nearest place (n, 3) where it is held."""
    cameras = placed.cameras_of([each.shot for each in found])
    centres_m, turns = placed.centres[cameras], np.array([each.world_from_cam for each in found]).mT
    drifts_m = SLACK_M + options.loops.max_drift_share * np.linalg.norm(centres_m[:, None] - trusted_m, axis=-1).min(1)
    near = np.linalg.norm(centres_m - [each.centre_m for each in found], axis=1) < drifts_m
    level = Rotation.from_matrix(turns @ placed.world_from_cam[cameras]).magnitude() < np.radians(MOST_TURN_DEG)
    return np.asarray(near & level)


def _implied(local: Model, found: Resection) -> Similarity | None:
    """The move into the map's frame that one pose gives, with the scale from the points that both know."""
    camera, points = local.cameras_of([found.shot])[0], local.points_of(found.features)
    if (known := points >= 0).sum() < LEAST_SHARED_POINTS:
        return None
    ranges_m = np.linalg.norm(found.points_m[known] - found.centre_m, axis=1)
    scale = float(np.median(ranges_m / np.linalg.norm(local.points[points[known]] - local.centres[camera], axis=1)))
    turn = found.world_from_cam @ local.world_from_cam[camera].T
    return Similarity(scale, turn, found.centre_m - scale * turn @ local.centres[camera])


def _first_place(pieces: Pieces, resector: Resector, *, options: SfmOptions) -> tuple[Similarity, Floats] | None:
    """The one placement that the walk's frames prove, and where it is held."""
    cameras = Model(pieces.model.shots, pieces.model.world_from_cam, pieces.model.centres)
    found, moves, every = [], [], int(np.clip(len(cameras.shots) // LEAST_PROBES, 1, PROBE_EVERY))
    for piece in pieces:
        for each in chain.from_iterable(in_parallel(resector.anywhere, cameras.shots[piece.cameras[::every]].tolist())):
            if each.proof > 0 and (move := _implied(piece.model, each)):
                found.append(each)
                moves.append(move)
    if not found:
        return None
    proofs = np.array([each.proof for each in found])
    agreeing = np.array(
        [
            _fits(cameras.moved(move), found, each.centre_m[None], options=options)
            for move, each in zip(moves, found, strict=True)
        ]
    )
    best = int((agreeing @ proofs).argmax())
    proof, rival = proofs[agreeing[best]].sum(), (agreeing @ (proofs * ~agreeing[best])).max()
    witnesses = {each.shot for each, agrees in zip(found, agreeing[best], strict=True) if agrees}
    if proof < LEAST_PROOF or len(witnesses) < LEAST_AGREEING or rival > RIVAL_SHARE * proof:
        return None
    return moves[best], found[best].centre_m[None]


def _tied(skeleton: Model, pieces: Pieces, found: list[Resection], *, options: SfmOptions) -> tuple[Model, Anchors]:
    held = []
    for each in found:
        chosen = np.linspace(0, len(each.features) - 1, options.loops.tie_points).astype(int)
        ties = observations_of(skeleton, pieces.features, each.features[chosen], np.arange(options.loops.tie_points))
        held.append(replace(skeleton, points=each.points_m[chosen], observations=ties))
    tied = Model.pooled([skeleton, *held])
    held_m = tied.points[len(skeleton.points) :]
    return tied, Anchors(held_m, np.full(held_m.shape, POINT_SIGMA_M))


def register(pieces: Pieces, resector: Resector, *, options: SfmOptions) -> Registered | None:
    if not (first := _first_place(pieces, resector, options=options)):
        return None
    model, trusted_m = pieces.skeleton(options.tracks.adjusted_per_camera)[0].moved(first[0]), first[1]
    found: dict[int, Resection] = {}
    for _ in range(options.loops.passes):  # Each adjustment may bring a further meeting with the map within reach.
        gaps_m, frames = resector.tree.query(model.centres)
        meetings = zip(model.shots[gaps_m < NEAR_M].tolist(), frames[gaps_m < NEAR_M].tolist(), strict=True)
        fresh = list(
            filter(
                None, in_parallel(lambda pair: resector.at(*pair), [each for each in meetings if each[0] not in found])
            )
        )
        if not fresh or not (fitting := _fits(model, fresh, trusted_m, options=options)).any():
            break
        found |= {each.shot: each for each, fits in zip(fresh, fitting, strict=True) if fits}
        tied, anchors = _tied(model, pieces, list(found.values()), options=options)
        tied = adjust(tied, anchors, np.arange(len(model.observations), len(tied.observations)), options=options)
        model = tied.keeping(tied.observations["point"] < len(model.points))
        trusted_m = np.array([each.centre_m for each in found.values()])
    gaps_m, frames = resector.tree.query(model.centres)
    recognised = np.isin(model.shots, [shot for shot, each in found.items() if each.proof > 0])
    if recognised.sum() < max(LEAST_AGREEING, LEAST_RECOGNISED * (gaps_m < ON_THE_PATH_M).sum()):
        return None
    cameras = np.arange(len(model.shots))
    sampled = np.unique(np.linspace(0, cameras[-1], SAMPLED_CAMERAS).astype(int))
    sigmas_m = Linearised(tied, anchors, np.empty(0, int), options=options).plan_sigmas(sampled)
    map_m = np.nan_to_num(resector.base.frames["radius_m"][frames[recognised]], nan=UNSTATED_RADIUS_M)
    own_m = RADIUS_SIGMAS * options.adjustment.drift_factor * np.interp(cameras, sampled, sigmas_m)
    return Registered(model, own_m + np.interp(cameras, cameras[recognised], map_m))


def by_map(work: Reconstruction, base: MapVersion) -> Placement:
    options = work.options
    if not work.panoramas:
        raise InputError("only panoramas can be placed by the map itself; give --poses for flat pictures")
    matched = work.matched(work.panoramas)
    floating = work.floating(matched)

    def write(folder: Path) -> None:
        resector, pairs = Resector(base, work.features), work.joined(matched, floating, lambda _: True).pairs
        known: dict[bytes, Registered | None] = {}

        def registered(model: Model) -> Registered | None:
            if (key := model.shots.tobytes()) not in known:
                work.reporter.step("Finding the walk on the map", len(known), 0)
                known[key] = register(Pieces(model, work.features, pairs, options=options), resector, options=options)
            return known[key]

        parts = work.joined(matched, floating, lambda model: registered(model) is not None)
        if not (placed := list(filter(None, map(registered, parts.models)))):
            raise InputError(
                "the walk was not found on the map, or fits it in more than one place; start and end it with 10 m"
                " of alleys that the map has, or give --gcp"
            )
        poses = {
            shot: pose for each in placed for shot, pose in poses_of(each.model, base.origin, each.radii_m).items()
        }
        findings = Findings(placed_by="the existing map", heading_sigma_deg=base.manifest.heading_sigma_deg)
        model = Model.union([each.model for each in placed])
        finish(work, parts, model, poses, base.origin, findings, "it was not found on the map").save(folder)

    return Placement.load(work.stages.run("placement", [floating, base.version], write, options))
