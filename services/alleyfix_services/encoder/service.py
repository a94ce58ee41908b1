"""The encoder's gRPC adapter."""

import grpc
import numpy as np

from alleyfix.arrays import Pixels
from alleyfix.errors import InputError
from alleyfix.media.photos import decode
from alleyfix.rpc import wire
from alleyfix.runtime import Graph
from alleyfix.v1 import encoder_pb2, encoder_pb2_grpc
from alleyfix_services.encoder.engine import Engine
from alleyfix_services.encoder.network import Network

MAX_IMAGES, MAX_OUTPUTS = 128, 256
MAX_SIDE_PX, MAX_PIXELS = 2048, 64_000_000


class EncoderService(encoder_pb2_grpc.EncoderServiceServicer):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def LoadModel(
        self, request: encoder_pb2.LoadModelRequest, context: grpc.ServicerContext
    ) -> encoder_pb2.LoadModelResponse:
        model = self._engine.network(wire.encoder_from(request.encoder)).model
        return encoder_pb2.LoadModelResponse(
            encoder=wire.encoder_message(model.id),
            input_px=model.input_px,
            has_own_head=model.has_own_head,
            provider=model.provider,
            precision=model.precision,
        )

    def Encode(self, request: encoder_pb2.EncodeRequest, context: grpc.ServicerContext) -> encoder_pb2.EncodeResponse:
        if not (1 <= len(request.images) <= MAX_IMAGES and 1 <= len(request.outputs) <= MAX_OUTPUTS):
            raise InputError(f"a request takes 1 to {MAX_IMAGES} images and 1 to {MAX_OUTPUTS} outputs")
        network = self._engine.network(wire.encoder_from(request.encoder))
        heads = [self._head(network, output) for output in request.outputs]
        pixels = [network.model.squashed(_pixels(image)) for image in request.images]
        return encoder_pb2.EncodeResponse(outputs=map(wire.tensor_message, self._engine.encode(network, pixels, heads)))

    def ReadText(
        self, request: encoder_pb2.ReadTextRequest, context: grpc.ServicerContext
    ) -> encoder_pb2.ReadTextResponse:
        reply = encoder_pb2.ReadTextResponse()
        for reading in self._engine.read(_pixels(request.image)):
            left, top, right, bottom = reading.box_px
            reply.lines.add(
                text=reading.text,
                confidence=reading.confidence,
                left_px=left,
                top_px=top,
                right_px=right,
                bottom_px=bottom,
            )
        return reply

    def _head(self, network: Network, output: encoder_pb2.Output) -> Graph | None:
        if output.HasField("head"):
            return self._engine.head(output.head.sha256, output.head.onnx)
        if output.builtin == encoder_pb2.BUILTIN_OUTPUT_TOKENS:
            return None
        if network.head is None:
            raise InputError(f"{network.model.id.name} has no descriptor of its own; name a map's head")
        return network.head


def _pixels(image: encoder_pb2.Image) -> Pixels:
    if image.HasField("file"):
        return decode(image.file, "the image", MAX_SIDE_PX, MAX_PIXELS)
    raw = image.pixels
    if not raw.rgb or len(raw.rgb) != 3 * raw.width * raw.height:
        raise InputError(f"{len(raw.rgb)} bytes are not {raw.width}×{raw.height} RGB pixels")
    return np.frombuffer(raw.rgb, np.uint8).reshape(raw.height, raw.width, 3)
