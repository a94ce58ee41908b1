"""What every extractor of local features takes and gives."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from alleyfix.arrays import Floats, Records


@dataclass(frozen=True)
class Keypoints:
    """The strongest first."""

    pixels: Floats  # (n, 2); the top-left pixel's centre is (0, 0).
    sigmas_px: Floats  # How well each is located.
    vectors: Floats  # (n, width) descriptors of unit length.


class Extractor(Protocol):
    def __call__(self, grey: Floats, limit: int) -> Keypoints:
        """From brightnesses (height, width) of 0 to 255."""


def quantised(vectors: Floats) -> NDArray[np.int8]:
    """Descriptors as they are stored. Only their direction matters, so each fills the 8 bits."""
    return np.asarray((vectors * (127 / (abs(vectors).max(1, keepdims=True) + 1e-12))).round(), np.int8)


def as_vectors(descriptors: Records) -> Floats:
    vectors = descriptors.astype(np.float32)
    vectors *= 1 / np.sqrt(np.einsum("ni,ni->n", vectors, vectors) + 1e-12)[:, None]
    return vectors
