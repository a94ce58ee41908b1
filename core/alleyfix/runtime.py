"""Running ONNX graphs on the device that was asked for, and on no other."""

from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from alleyfix.arrays import Floats, Records
from alleyfix.errors import UnavailableError
from alleyfix.machine import cores

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
IDENTITY_GRAPH = '<ir_version: 9, opset_import: ["" : 18]> probe (float[1] x) => (float[1] y) { y = Relu(x) }'


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


def provider_for(device: Device) -> str:
    installed = CUDA in onnxruntime.get_available_providers()
    if device == Device.CUDA and not installed:
        raise UnavailableError(
            "CUDA was asked for, but this ONNX Runtime has none; install onnxruntime-gpu in its place"
        )
    if device == Device.CPU or not installed:
        return CPU
    import onnx

    Graph(
        onnx.parser.parse_model(IDENTITY_GRAPH).SerializeToString(), CUDA
    )  # Listing it does not prove that it starts.
    return CUDA


class Graph:
    """A call takes one input and gives one output. `rough` allows an approximate GELU, and `captured` CUDA graphs."""

    def __init__(
        self, source: Path | bytes, provider: str, rough: bool = False, captured: bool = False, threads: int = 0
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, threads or cores()
        # Threads that spin between frames would take the cores from the other services.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.intra_op.spin_duration_us", "100")
        options.add_session_config_entry("session.dynamic_block_base", "4")  # A core that is busy gets less to do.
        options.add_session_config_entry("optimization.enable_gelu_approximation", str(int(rough)))
        settings: dict[str, Any] = {}
        if provider == CUDA:
            onnxruntime.preload_dlls()
            # What stays in FP32 is meant to.
            settings = {"use_tf32": 0, "enable_cuda_graph": int(captured), "cudnn_conv_algo_search": "HEURISTIC"}
        try:
            self.session = onnxruntime.InferenceSession(source, options, [(provider, settings)], enable_fallback=False)
        except Exception as error:  # Its errors have no common base.
            raise UnavailableError(f"ONNX Runtime cannot load the graph on {provider}: {error}") from None
        if self.session.get_providers()[0] != provider:
            raise UnavailableError(
                "ONNX Runtime lists CUDA but cannot start it: its CUDA or cuDNN libraries are missing or of another"
                " version, or onnxruntime is installed beside onnxruntime-gpu; mend that or pass --device cpu"
            )
        self.input, self.output = self.session.get_inputs()[0], self.session.get_outputs()[0]

    def __call__(self, batch: Records) -> Floats:
        return np.asarray(self.session.run(None, {self.input.name: batch})[0])

    def bound(self, given: Any, device: str) -> Any:
        """A binding from a value that is already on the device to a new one there."""
        binding = self.session.io_binding()
        binding.bind_ortvalue_input(self.input.name, given)
        binding.bind_output(self.output.name, device)
        return binding
