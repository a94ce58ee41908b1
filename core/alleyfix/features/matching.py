"""Matching unit descriptors."""

import numpy as np

from alleyfix.arrays import Floats, Ints, Records

RIVALS_TRIED = 3


def match(first: Floats, second: Floats, ratio: float) -> tuple[Ints, Floats]:
    """Pairs of rows (n, 2), and their similarities. A row of `second` goes to the best of those that chose it.

    A row's best must be nearer than `ratio` times the distance to its second best.
    """
    if len(first) == 0 or len(second) < 2:
        return np.empty((0, 2), np.int64), np.empty(0)
    similarity, rows = first @ second.T, np.arange(len(first))
    best = similarity.argmax(1)
    top = similarity[rows, best]
    similarity[rows, best] = -1
    clear = np.flatnonzero(1 - top < ratio**2 * (1 - similarity.max(1)))
    clear = clear[best_of_each(best[clear], top[clear])]
    return np.column_stack([clear, best[clear]]), top[clear]


def match_points(
    features: Floats, vectors: Floats, points_m: Floats, same_m: Floats, ratio: float
) -> tuple[Ints, Floats]:
    """Pairs (n, 2) of a feature and its best point, and their similarities.

    A map holds some spots several times over, so the ratio test passes over the points within `same_m` of the best.
    """
    if len(features) == 0 or len(vectors) <= RIVALS_TRIED:
        return np.empty((0, 2), np.int64), np.empty(0)
    similarity, rows = features @ vectors.T, np.arange(len(features))
    best = similarity.argmax(1)
    top, rivals, doubtful = similarity[rows, best], best.copy(), rows
    for _ in range(RIVALS_TRIED):
        similarity[doubtful, rivals[doubtful]] = -1
        rivals[doubtful] = (similarity if doubtful is rows else similarity[doubtful]).argmax(1)
        gaps_m = np.linalg.norm(points_m[rivals[doubtful]] - points_m[best[doubtful]], axis=1)
        doubtful = doubtful[gaps_m < same_m[best[doubtful]]]
    clear = np.flatnonzero(1 - top < ratio**2 * (1 - similarity[rows, rivals]))
    return np.column_stack([clear, best[clear]]), top[clear]


def mutual_match(first: Floats, second: Floats) -> Ints:
    """Pairs of rows (n, 2) that are each other's nearest. Unlike a ratio test, it keeps matches that are poor."""
    if len(first) == 0 or len(second) == 0:
        return np.empty((0, 2), np.int64)
    similarity = first @ second.T
    best = similarity.argmax(1)
    rows = np.flatnonzero(similarity[np.arange(len(first)), best] >= similarity.max(0)[best])
    return np.column_stack([rows, best[rows]])


def best_of_each(groups: Records, scores: Floats) -> Ints:
    """The row with the highest score in each group."""
    order = np.argsort(-scores, kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]]
