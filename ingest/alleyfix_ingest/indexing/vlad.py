"""A VLAD head fitted to a map, for a backbone that has no head of its own."""

from dataclasses import dataclass

import faiss
import numpy as np
import onnx
from onnx import numpy_helper

from alleyfix.arrays import Floats, unit

# The floor is a few patches' residual. A cluster that holds less is mostly noise, and is not blown up to unit length.
GRAPH = """
<ir_version: 9, opset_import: ["" : 18]>
vlad (float[n, t, w] tokens) => (float[n, d] descriptors)
<int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {1000000}, float floor = {2.0}>
{
    raw = Slice(tokens, one, end, one)
    patches = LpNormalization<axis = 2>(raw)
    products = MatMul(patches, scaled_centres)
    logits = Add(products, offsets)
    by_patch = Softmax<axis = 2>(logits)
    shares = Transpose<perm = [0, 2, 1]>(by_patch)
    sums = MatMul(shares, patches)
    counts = ReduceSum(shares, two)
    expected = Mul(counts, centres)
    residuals = Sub(sums, expected)
    lengths = ReduceL2(residuals, two)
    floored = Max(lengths, floor)
    clusters = Div(residuals, floored)
    flat = Flatten(clusters)
    descriptors = LpNormalization<axis = 1>(flat)
}
"""


@dataclass(frozen=True)
class VladOptions:
    """Fitting the VLAD head."""

    clusters: int = 32  # Each adds the backbone's width to a descriptor.
    # Nearly a hard assignment, yet a patch halfway between two clusters does not flip with the rounding of FP16.
    sharpness: float = 70.0
    sampled_views: int = 96  # Their patches train the vocabulary.


def with_weights(graph: str, **weights: Floats) -> bytes:
    """An ONNX file from its text form and its constants."""
    model = onnx.parser.parse_model(graph)
    model.graph.initializer.extend(
        numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()
    )
    return bytes(model.SerializeToString())


def fit_vlad(patches: Floats, *, options: VladOptions) -> bytes:
    """A head from tokens to descriptors, with a vocabulary of sample patch tokens (n, width)."""
    kmeans = faiss.Kmeans(
        patches.shape[1], options.clusters, seed=0, min_points_per_centroid=1, max_points_per_centroid=2048
    )
    kmeans.train(unit(patches).astype(np.float32))
    centres = kmeans.centroids
    offsets = -options.sharpness / 2 * (centres**2).sum(1)  # So that the largest logit is the nearest centre's.
    return with_weights(GRAPH, centres=centres, scaled_centres=options.sharpness * centres.T, offsets=offsets)
