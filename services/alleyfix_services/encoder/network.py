"""One loaded model: its backbone, run once for all the heads that a batch asks for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from alleyfix.arrays import Floats, Pixels
from alleyfix.maps.manifest import EncoderId
from alleyfix.metrics import BATCHES, timed
from alleyfix.rpc.encoding import Model
from alleyfix.runtime import CUDA, Graph
from alleyfix_services.encoder.models import Precision
from alleyfix_services.encoder.weights import Graphs

# A CUDA graph replays fixed shapes at fixed addresses, so a batch is padded to the next of these.
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 48, 64)


class _Slot:
    """A batch size's buffers on the device, and the number of its CUDA graph."""

    def __init__(self, backbone: Graph, size: int, device: str) -> None:
        self._backbone, self._staged = backbone, np.zeros((size, *backbone.input.shape[1:]), np.uint8)
        self._pixels = onnxruntime.OrtValue.ortvalue_from_shape_and_type(self._staged.shape, np.uint8, device)
        self._pixels.update_inplace(self._staged)
        self._binding, self._options = backbone.bound(self._pixels, device), onnxruntime.RunOptions()
        self._options.add_run_config_entry("gpu_graph_id", str(size))
        uncaptured = onnxruntime.RunOptions()
        uncaptured.add_run_config_entry("gpu_graph_id", "-1")
        backbone.session.run_with_iobinding(self._binding, uncaptured)  # To learn the output's shape.
        shape = self._binding.get_outputs()[0].shape()
        self._features = onnxruntime.OrtValue.ortvalue_from_shape_and_type(shape, np.float32, device)
        self._binding.bind_ortvalue_output(backbone.output.name, self._features)

    def run(self, images: Sequence[Pixels]) -> Any:
        np.stack(images, out=self._staged[: len(images)])
        self._pixels.update_inplace(self._staged)
        self._backbone.session.run_with_iobinding(self._binding, self._options)
        return self._features


class Network:
    """Not for several threads at once."""

    def __init__(self, encoder: EncoderId, graphs: Graphs, provider: str, precision: Precision, batched: bool) -> None:
        self.backbone = Graph(graphs.backbone, provider, rough=precision == Precision.INT8, captured=batched)
        self.head = Graph(graphs.head, provider) if graphs.head else None
        self.model = Model(encoder, self.backbone.input.shape[1], self.head is not None, provider, precision)
        sizes, device = BATCH_SIZES if batched else (1,), "cuda" if provider == CUDA else "cpu"
        self.most_images, self._sizes, self._device = sizes[-1], sizes, device
        self._slots = {1: _Slot(self.backbone, 1, device)}

    def encode(self, jobs: Sequence[tuple[Pixels, Sequence[Graph | None]]]) -> list[list[Floats]]:
        """For each image, the output of each of its heads. The features stay on the device unless a head is None."""
        BATCHES.observe(len(jobs))
        size = next(size for size in self._sizes if size >= len(jobs))
        if size not in self._slots:
            self._slots[size] = _Slot(self.backbone, size, self._device)
        with timed("backbone"):
            features = self._slots[size].run([image for image, _ in jobs])
        with timed("head"):
            outputs = {head: self._through(head, features) for head in {head for _, heads in jobs for head in heads}}
        return [[outputs[head][row] for head in heads] for row, (_, heads) in enumerate(jobs)]

    def _through(self, head: Graph | None, features: Any) -> Floats:
        if head is None:
            return np.array(features.numpy())
        binding = head.bound(features, "cpu")
        head.session.run_with_iobinding(binding)
        return np.asarray(binding.copy_outputs_to_cpu()[0])
