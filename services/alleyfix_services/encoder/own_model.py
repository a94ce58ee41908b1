"""A user's own ONNX file, wrapped to take 8-bit pixels and give unit descriptors."""

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from alleyfix.errors import InputError
from alleyfix_services.encoder.models import MEAN, STD

FREE_SIDE_PX = 322
HEAD = """
<ir_version: 9, opset_import: ["" : 18]>
head (float[n, d] features) => (float[n, d] descriptors) { descriptors = LpNormalization<axis = 1>(features) }
"""


def wrap(source: Path, folder: Path) -> None:
    try:
        model = onnx.load(source, "protobuf", load_external_data=False)
    except DecodeError:
        raise InputError("it is not an ONNX file") from None
    graph = model.graph
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in graph.initializer):
        raise InputError("its weights are in another file; save it as one")
    inputs = [each for each in graph.input if each.name not in {tensor.name for tensor in graph.initializer}]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise InputError(f"it has {len(inputs)} inputs and {len(graph.output)} outputs, and needs one of each")
    given, kind = inputs[0], inputs[0].type.tensor_type.elem_type
    shape = [axis.dim_value for axis in given.type.tensor_type.shape.dim]
    channels_first = len(shape) == 4 and shape[3] != 3
    sides = {side for side in (shape[2:] if channels_first else shape[1:3]) if side > 0}
    if len(shape) != 4 or shape[0] > 1 or len(sides) > 1 or (channels_first and shape[1] not in (0, 3)):
        raise InputError(f"its input is {shape}; it must be one square RGB picture, or any number of them")
    steps: list[tuple[str, list[str], dict[str, object]]] = []
    if kind != TensorProto.UINT8:
        for name, values in (("alleyfix/mean", MEAN), ("alleyfix/std", STD)):
            graph.initializer.append(numpy_helper.from_array(255 * np.array(values, np.float32), name))
        steps += [
            ("Cast", [], {"to": TensorProto.FLOAT}),
            ("Sub", ["alleyfix/mean"], {}),
            ("Div", ["alleyfix/std"], {}),
        ]
    if channels_first:
        steps.append(("Transpose", [], {"perm": [0, 3, 1, 2]}))
    steps.append(("Cast", [], {"to": kind}))
    names = [*(f"alleyfix/{step}" for step in range(len(steps))), given.name]
    for step, (operator, constants, attributes) in enumerate(steps):
        node = onnx.NodeProto(op_type=operator, input=[names[step], *constants], output=[names[step + 1]])
        node.attribute.extend(helper.make_attribute(*each) for each in attributes.items())
        graph.node.insert(step, node)
    graph.node.append(helper.make_node("Flatten", [graph.output[0].name], ["alleyfix/flat"]))
    graph.node.append(helper.make_node("Cast", ["alleyfix/flat"], ["alleyfix/features"], to=TensorProto.FLOAT))
    side_px = max(sides, default=FREE_SIDE_PX)
    given.CopyFrom(helper.make_tensor_value_info(names[0], TensorProto.UINT8, [1, side_px, side_px, 3]))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("alleyfix/features", TensorProto.FLOAT, [1, "d"]))
    folder.mkdir(parents=True)
    onnx.save(model, folder / "backbone.onnx")
    onnx.save(onnx.parser.parse_model(HEAD), folder / "head.onnx")
