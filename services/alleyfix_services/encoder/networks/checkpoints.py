"""Loading checkpoints strictly, and without running code from them."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from alleyfix.errors import InputError

Weights = dict[str, Tensor]
UNUSED = ("mask_token", "num_batches_tracked")
# Training scripts save their recalls beside the weights. These rebuild arrays of numbers, under either NumPy's names.
MAKERS: list[Any] = [np.empty(0).__reduce__()[0], np.float64().__reduce__()[0]]
NUMPY_DATA: list[Any] = [
    np.ndarray,
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("f4", "f8", "i4", "i8")),
    *((maker, f"numpy.{core}.multiarray.{maker.__name__}") for maker in MAKERS for core in ("core", "_core")),
]


def read_checkpoint(path: Path) -> Weights:
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        with torch.serialization.safe_globals(NUMPY_DATA):
            loaded = safetensors.torch.load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        weights: Any = loaded.get("model_state_dict", loaded.get("state_dict", loaded))
        return {
            key.removeprefix("module."): tensor.float() for key, tensor in weights.items() if not key.endswith(UNUSED)
        }
    except Exception:  # The readers raise a dozen types, with pages of advice on how to load unsafely.
        raise InputError("the file is corrupt, or holds more than tensors") from None


def load_strictly(network: nn.Module, weights: Weights) -> None:
    wanted = {key: tensor for key, tensor in network.state_dict().items() if not key.endswith(UNUSED)}
    for fault, keys in (("lacks", wanted.keys() - weights.keys()), ("has an unknown", weights.keys() - wanted.keys())):
        if keys:
            raise InputError(f"it {fault} tensor {min(keys)}")
    for key, tensor in wanted.items():
        if weights[key].shape != tensor.shape:
            raise InputError(f"{key} has shape {list(weights[key].shape)}, not {list(tensor.shape)}")
    network.load_state_dict(weights, strict=False, assign=True)
    network.eval()
