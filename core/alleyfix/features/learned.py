"""Local features from a network, through ONNX Runtime."""

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.features.keypoints import Keypoints
from alleyfix.features.sift import flatten_light
from alleyfix.runtime import Graph

STRIDE_PX = 32  # The network takes sides that are multiples of this.
SIGMA_PX = 0.5


class Learned:
    """docs/map-format.md gives the network's inputs and outputs. Several threads may call it at once."""

    def __init__(self, network: bytes, provider: str) -> None:
        self._made_from = network, provider
        self._graph = Graph(network, provider, threads=1)  # Frames run side by side, which costs less CPU time.

    def __reduce__(self) -> tuple[type["Learned"], tuple[bytes, str]]:
        return Learned, self._made_from

    def __call__(self, grey: Floats, limit: int) -> Keypoints:
        height, width = grey.shape
        padded = (
            np.pad(flatten_light(grey), ((0, -height % STRIDE_PX), (0, -width % STRIDE_PX)), "edge").astype(np.float32)
            / 255
        )
        pixels, vectors = self._graph.session.run(None, {"grey": padded[None, None], "limit": np.array(limit)})
        inside = (pixels < [width - 1, height - 1]).all(1)
        return Keypoints(pixels[inside].astype(np.float64), np.full(inside.sum(), SIGMA_PX), vectors[inside])
