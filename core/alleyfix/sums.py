"""Totals by group, as a sparse product: np.add.at is several times slower."""

import math

import numpy as np
from scipy import sparse

from alleyfix.arrays import Floats, Ints


def sums_by(groups: Ints, values: Floats, count: int) -> Floats:
    """(count, ...) totals of values (n, ...)."""
    rows = len(groups)
    adder = sparse.csc_array((np.ones(rows, values.dtype), groups, np.arange(rows + 1)), (count, rows))
    return np.asarray(adder @ values.reshape(rows, math.prod(values.shape[1:]))).reshape(count, *values.shape[1:])
