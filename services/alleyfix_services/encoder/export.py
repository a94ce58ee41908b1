"""Checkpoint to ONNX. It runs as a process of its own, so that serving never imports PyTorch."""

import logging
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import nn

from alleyfix.errors import InputError
from alleyfix_services.encoder.models import OWN_MODEL, Precision, find_model
from alleyfix_services.encoder.networks import (
    boq,
    convap,
    cosplace,
    cricavpr,
    dinov2,
    megaloc,
    mixvpr,
    salad,
    sfrs,
    supervlad,
)
from alleyfix_services.encoder.networks.checkpoints import Weights, read_checkpoint
from alleyfix_services.encoder.networks.layers import Parts, Size
from alleyfix_services.encoder.own_model import wrap

BUILDERS: dict[str, Callable[[Weights, Size], Parts]] = {
    "dinov2-small": partial(dinov2.build, dinov2.SMALL_WIDTH),
    "dinov2-base": partial(dinov2.build, dinov2.BASE_WIDTH),
    "sfrs": sfrs.build,
    "cosplace": cosplace.build,
    "convap": convap.build,
    "eigenplaces": cosplace.build,
    "mixvpr": mixvpr.build,
    "cricavpr": cricavpr.build,
    "supervlad": supervlad.build,
    "salad": salad.build,
    "megaloc": megaloc.build,
    "boq": boq.build,
}
OPSET = 18
# In the first and last three blocks, this layer's inputs are so uneven that it makes half of all the rounding error.
SENSITIVE = re.compile(r"blocks\.(0|1|2|9|10|11)/.*fc2")


def _write(network: nn.Module, example: torch.Tensor, names: tuple[str, str], path: Path) -> None:
    torch.onnx.export(
        network.eval(),
        (example,),
        str(path),
        input_names=[names[0]],
        output_names=[names[1]],
        dynamic_axes={name: {0: "batch"} for name in names},
        opset_version=OPSET,
        dynamo=False,
    )


def _quantise(path: Path) -> None:
    """Activations are scaled as they come, over a whole batch, so this graph must be given one image at a time."""
    logging.disable(logging.WARNING)
    # 7-bit weights cannot saturate the 16-bit sums of a CPU without VNNI.
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    exact = [node.name for node in onnx.load(path).graph.node if SENSITIVE.search(node.name)]
    quantize_dynamic(
        path, path, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_exclude=exact, extra_options=options
    )


@torch.no_grad()
def write_graphs(parts: Parts, size: Size, precision: Precision, folder: Path) -> None:
    backbone, head = parts
    pixels = torch.zeros(1, *size, 3, dtype=torch.uint8)
    folder.mkdir(parents=True)
    if head is not None:
        _write(head, backbone(pixels), ("features", "descriptors"), folder / "head.onnx")
    if precision == Precision.FP16:
        backbone.halve()
    if precision == Precision.INT8:
        backbone.spread_outliers()
    _write(backbone, pixels, ("pixels", "features"), folder / "backbone.onnx")
    if precision == Precision.INT8:
        _quantise(folder / "backbone.onnx")


def export(name: str, weights: Path, precision: Precision, folder: Path) -> None:
    size = (find_model(name).input_px,) * 2
    try:
        if name == OWN_MODEL:
            wrap(weights, folder)
        else:
            write_graphs(BUILDERS[name](read_checkpoint(weights), size), size, precision, folder)
    except InputError as error:
        kind = "usable model" if name == OWN_MODEL else f"{name} checkpoint"
        raise InputError(f"{weights}: not a {kind}: {error}") from None


if __name__ == "__main__":
    try:
        export(sys.argv[1], Path(sys.argv[2]), Precision(sys.argv[3]), Path(sys.argv[4]))
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
