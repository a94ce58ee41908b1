"""Local features, described the same way for a survey and for a query."""

from dataclasses import dataclass

import cv2
import numpy as np

from alleyfix.arrays import Bools, Floats, Ints, Pixels, unit

# Far below SIFT's usual 0.04: faint stains are often all that tells one alley from its twin.
CONTRAST_THRESHOLD = 0.008
# A twin wall gives some inliers that seem distinctive: a few by chance, and more where the survey missed their twins.
CHANCE_PROOF, TWIN_LEAK = 5.0, 0.2
# Unrelated SIFT descriptors come this near by chance. A point with none nearer has no twin, however poor the match.
CHANCE_LIKENESS = 0.95


@dataclass(frozen=True)
class Keypoints:
    pixels: Floats  # (n, 2)
    sizes_px: Floats
    descriptors: Pixels  # (n, 128) RootSIFT, times 512.


def flatten_light(grey: Floats) -> Pixels:
    """Log brightness, in which a wall has the same contrast in sun and in shade, spread over 8 bits."""
    logs = np.log(grey + (0.15 * grey.mean() + 2))
    low, high = np.percentile(logs[::4, ::4], (0.2, 99.8))
    spread: Pixels = ((logs - low) * (255 / max(high - low, 1.0))).clip(0, 255).astype(np.uint8)
    return spread


def detect(grey: Pixels, limit: int, allowed: Pixels | None = None) -> Keypoints:
    """The strongest first. Large features are favoured, as they survive blur and a change of viewpoint."""
    sift = cv2.SIFT.create(0, 3, CONTRAST_THRESHOLD, 10, 1.6, cv2.CV_8U, True)
    found, raw = sift.detectAndCompute(grey, allowed)
    if not found:
        return Keypoints(np.empty((0, 2)), np.empty(0), np.empty((0, 128), np.uint8))
    table = np.array([(*point.pt, point.size, point.response) for point in found])
    kept = np.argsort(-table[:, 3] * table[:, 2], kind="stable")[:limit]
    roots = np.sqrt(raw[kept] / np.maximum(raw[kept].sum(1, keepdims=True), 1))
    return Keypoints(table[kept, :2], table[kept, 2], (512 * roots).round().clip(0, 255).astype(np.uint8))


def as_vectors(descriptors: Pixels) -> Floats:
    return unit(descriptors.astype(np.float32))


def match(first: Floats, second: Floats, ratio: float = 0.85, groups: Ints | None = None) -> tuple[Ints, Floats]:
    """Pairs of rows (n, 2) whose unit descriptors are clearly each other's best, and their similarities.

    Rows of `second` in one group are views of one point, and do not count as each other's rivals.
    """
    if len(first) == 0 or len(second) < 2:
        return np.empty((0, 2), np.int64), np.empty(0)
    similarity, rows = first @ second.T, np.arange(len(first))
    best = similarity.argmax(1)
    top = similarity[rows, best]
    if groups is None:
        similarity[rows, best] = -1
    else:
        order = groups.argsort()
        starts, ends = (np.searchsorted(groups[order], groups[best], side) for side in ("left", "right"))
        for member in range((ends - starts).max()):
            similarity[rows, order[np.minimum(starts + member, ends - 1)]] = -1
    clear = np.flatnonzero(1 - top < ratio**2 * (1 - similarity.max(1)))
    clear = clear[np.argsort(-top[clear], kind="stable")]
    clear = clear[np.unique(best[clear] if groups is None else groups[best[clear]], return_index=True)[1]]
    return np.column_stack([clear, best[clear]]), top[clear]


def tell_apart(similarities: Floats, twins: Floats) -> Bools:
    """Which matches are with a point that has no twin on the map that would match as well."""
    return np.maximum(similarities, CHANCE_LIKENESS) > twins


def proof_of(distinctive: Bools, trust: float = 1.0) -> float:
    """How many of a pose's inliers a twin wall would not explain."""
    return max(0.0, trust * float(distinctive.sum()) - CHANCE_PROOF - TWIN_LEAK * float((~distinctive).sum()))
