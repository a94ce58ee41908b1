"""Matching unit descriptors."""

import numpy as np

from alleyfix.arrays import Floats, Ints, Pixels, unit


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
