"""Matching two shots, and choosing which of a walk's shots to match."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pycolmap
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Floats, Ints
from alleyfix.features.matching import match
from alleyfix.geometry.panoramas import panorama_pixels
from alleyfix.progress import Reporter
from alleyfix_ingest.parallel import spread
from alleyfix_ingest.sfm.features import Features
from alleyfix_ingest.sfm.options import SfmOptions

ABOUT_TURN_WEIGHT = 0.15
SPHERE_PX = 1536  # The width of the panorama that stands for every camera in COLMAP, which counts errors in its pixels.


@dataclass(frozen=True)
class Pair:
    first: int
    second: int
    features: Ints  # (n, 2) ids.
    second_from_first: Floats  # (3, 4), with a translation of unit length.


def sphere_camera() -> pycolmap.Camera:
    return pycolmap.Camera.create_from_model_name(1, "EQUIRECTANGULAR", 1.0, SPHERE_PX, SPHERE_PX // 2)


def sphere_pixels(rays: Floats) -> Floats:
    """In COLMAP's convention, where the top-left pixel's centre is (0.5, 0.5)."""
    return panorama_pixels(rays, SPHERE_PX) + 0.5


def ransac_options(max_error: float) -> pycolmap.RANSACOptions:
    return pycolmap.RANSACOptions(
        max_error=max_error, min_num_trials=30, max_num_trials=1500, confidence=0.999, random_seed=0
    )


def match_ids(features: Features, first: Ints, second: Ints, ratio: float) -> Ints:
    """Each kind of features among its own."""
    found = [np.empty((0, 2), int)]
    for ones, others in zip(features.by_kind(first), features.by_kind(second), strict=True):
        if len(ones) and len(others):
            rows, _ = match(features.vectors(ones), features.vectors(others), ratio)
            found.append(np.column_stack([ones[rows[:, 0]], others[rows[:, 1]]]))
    return np.concatenate(found)


def verify(features: Features, shots: tuple[int, int], *, options: SfmOptions) -> Pair | None:
    """The matches that fit one relative pose."""
    ones, others = (features.ids(shot)[: options.pairs.matched] for shot in shots)
    ids = match_ids(features, ones, others, options.pairs.ratio)
    if len(ids) < options.pairs.min_inliers:
        return None
    first, second = (sphere_pixels(features.rays(column)) for column in ids.T)
    found = pycolmap.estimate_relative_pose(
        sphere_camera(), first, sphere_camera(), second, ransac_options(options.pairs.max_error_px)
    )
    if found is None or found["num_inliers"] < max(
        options.pairs.min_inliers, options.pairs.min_inlier_share * len(ids)
    ):
        return None
    return Pair(*shots, ids[found["inlier_mask"]].astype(np.int32), found["cam2_from_cam1"].matrix())


def is_still(features: Features, first: int, second: int, *, options: SfmOptions) -> bool:
    """Whether turning the camera on the spot explains the change between two shots."""
    ids = match_ids(
        features,
        features.ids(first)[: options.pairs.still_features],
        features.ids(second)[: options.pairs.still_features],
        options.pairs.ratio,
    )
    if len(ids) < options.pairs.min_inliers:
        return False
    before, after = (features.rays(column) for column in ids.T)
    left_rad = np.ones(len(ids))
    for _ in range(6):
        turn = Rotation.align_vectors(after, before, 1 / (left_rad + 0.003))[0]
        left_rad = np.linalg.norm(turn.apply(before) - after, axis=1)
    is_in_view = np.degrees(turn.magnitude()) < options.pairs.most_still_turn_deg
    return bool(is_in_view and np.degrees(np.percentile(left_rad, 70)) < options.pairs.still_deg)


def write_pairs(pairs: Iterable[Pair], still: Sequence[int], folder: Path) -> None:
    """For `Matched.load`. The matches go to disk as they come."""
    shots, poses = [], []
    with (folder / "matches.bin").open("wb") as file:
        for pair in pairs:
            file.write(pair.features.tobytes())
            shots.append((pair.first, pair.second, len(pair.features)))
            poses.append(pair.second_from_first)
        file.write(bytes(8))  # An empty file cannot be mapped.
    np.savez(
        folder / "pairs.npz",
        shots=np.array(shots, int).reshape(-1, 3),
        poses=np.array(poses),
        still=np.array(still, int),
    )


@dataclass(frozen=True)
class Matched:
    pairs: list[Pair]
    still: list[int]  # Shots passed over because the camera had not moved.

    @classmethod
    def load(cls, folder: Path) -> "Matched":
        matches = np.asarray(np.memmap(folder / "matches.bin", np.int32, "r")).reshape(-1, 2)
        with np.load(folder / "pairs.npz") as stored:
            ids = np.split(matches, stored["shots"][:, 2].cumsum())
            rows = zip(stored["shots"].tolist(), ids, stored["poses"], strict=False)
            return cls([Pair(first, second, *rest) for (first, second, _), *rest in rows], stored["still"].tolist())


def _with_earlier(features: Features, options: SfmOptions, wanted: tuple[list[int], int]) -> list[Pair]:
    """A shot's pairs with some earlier ones. Where the nearest matches poorly, all of the features are tried."""
    earlier, shot = wanted
    pairs = [verify(features, (each, shot), options=options) for each in earlier]
    if options.pairs.matched and pairs and not (pairs[-1] and len(pairs[-1].features) >= options.pairs.ample_inliers):
        return _with_earlier(features, replace(options, pairs=replace(options.pairs, matched=None)), wanted)
    return list(filter(None, pairs))


def consistent(by_shot: Iterable[list[Pair]], most_deg: float) -> Iterator[Pair]:
    """Of each shot's pairs with earlier ones, those that agree on the likeliest way for it to face.

    Where both sides of an alley are built alike, a pair can match them the wrong way round, and fold the walk back.
    Such pairs may have the most matches, so those count for less the farther they turn it from the shot before.
    """
    known: dict[int, tuple[int, Floats]] = {}  # The first shot of each one's run, and its turn from that.
    for pairs in filter(None, by_shot):
        before = [known.setdefault(pair.first, (pair.first, np.eye(3))) for pair in pairs]
        runs = np.array([run for run, _ in before])
        turns = np.array([pair.second_from_first[:, :3] @ turn for pair, (_, turn) in zip(pairs, before, strict=True)])
        is_alike = np.einsum("aij,bij->ab", turns, turns) > 1 + 2 * np.cos(np.radians(most_deg))
        steadiness = np.interp(np.einsum("aij,ij->a", turns, before[-1][1]), (-1, 3), (ABOUT_TURN_WEIGHT, 1))
        weights = np.where(runs == runs[-1], steadiness, 1) * [len(pair.features) for pair in pairs]
        best = int(((is_alike & (runs == runs[:, None])) @ weights).argmax())
        known[pairs[0].second] = int(runs[best]), turns[best]
        yield from compress(pairs, is_alike[best] | (runs != runs[best]))


def match_walks(
    features: Features,
    walks: Sequence[Sequence[int]],
    reporter: Reporter,
    folder: Path,
    *,
    options: SfmOptions,
) -> None:
    """Each moving shot against the few before it."""
    wanted: list[tuple[list[int], int]] = []
    still = []
    for walk in walks:
        moving: list[int] = []
        blind = 0
        for shot in reporter.track("Finding stops", walk, len(walk)):
            if len(features.ids(shot)) < options.pairs.min_features:
                blind += 1
                continue
            moving, blind = ([] if blind > options.pairs.max_blank_shots else moving), 0
            if moving and is_still(features, moving[-1], shot, options=options):
                still.append(shot)
            else:
                wanted.append((moving[-options.pairs.neighbours :], shot))
                moving.append(shot)
    found = spread(partial(_with_earlier, features, options), wanted, batch=16)
    by_shot = reporter.track("Matching neighbours", found, len(wanted))
    write_pairs(consistent(by_shot, options.pairs.most_disagreement_deg), still, folder)


def match_stops(
    features: Features, matched: Matched, stops: Collection[int], folder: Path, *, options: SfmOptions
) -> None:
    """Add shots that were passed over as still. Each is matched with the same ones as the shot that it repeats."""
    still, added = set(matched.still), []
    for stop in stops:
        repeated = next(shot for shot in range(stop, -1, -1) if shot not in still)
        earlier = [pair.first for pair in matched.pairs if pair.second == repeated]
        added += _with_earlier(features, options, (earlier, stop))
    write_pairs([*matched.pairs, *added], sorted(still - set(stops)), folder)
