"""The encoder service as ingest and geo call it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from alleyfix.access.links import Server
from alleyfix.arrays import Floats, Pixels
from alleyfix.errors import NotFoundError
from alleyfix.maps.manifest import EncoderId
from alleyfix.media.photos import Resize, squash
from alleyfix.rpc import wire
from alleyfix.rpc.replicas import Replicas
from alleyfix.signs import Reading
from alleyfix.v1 import encoder_pb2, encoder_pb2_grpc

ENCODE_TIMEOUT_S = 300.0


@dataclass(frozen=True)
class Model:
    id: EncoderId
    input_px: int
    has_own_head: bool
    provider: str
    precision: str

    def squashed(self, image: Pixels) -> Pixels:
        return squash(image, self.input_px, Resize(self.id.preprocessing.partition("-")[0]))


class Builtin(Enum):
    DESCRIPTOR = encoder_pb2.BUILTIN_OUTPUT_DESCRIPTOR
    TOKENS = encoder_pb2.BUILTIN_OUTPUT_TOKENS


@dataclass(frozen=True)
class Head:
    """An ONNX graph fitted to one map."""

    onnx: bytes

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.onnx).hexdigest()


Output = Builtin | Head


def _image_message(image: Pixels) -> encoder_pb2.Image:
    return encoder_pb2.Image(
        pixels=encoder_pb2.Pixels(width=image.shape[1], height=image.shape[0], rgb=image.tobytes())
    )


class EncoderClient:
    def __init__(self, target: str | Server) -> None:
        self.replicas = Replicas(target, "encoder", encoder_pb2_grpc.EncoderServiceStub)

    def load(self, encoder: EncoderId) -> Model:
        """May take minutes at a model's first use."""
        reply = self.replicas.call(
            "LoadModel", encoder_pb2.LoadModelRequest(encoder=wire.encoder_message(encoder)), None
        )
        found = wire.encoder_from(reply.encoder)
        return Model(found, reply.input_px, reply.has_own_head, reply.provider, reply.precision)

    def encode(self, model: Model, images: Sequence[Pixels], outputs: Sequence[Output]) -> list[Floats]:
        """One array for each output, with a row for each image."""
        request = encoder_pb2.EncodeRequest(encoder=wire.encoder_message(model.id))
        request.images.extend(_image_message(model.squashed(image)) for image in images)
        for output in outputs:
            if isinstance(output, Head):
                request.outputs.add(head=encoder_pb2.FittedHead(sha256=output.sha256))
            else:
                request.outputs.add(builtin=output.value)
        try:
            return self._send(request)
        except NotFoundError:
            for message, output in zip(request.outputs, outputs, strict=True):
                if isinstance(output, Head):
                    message.head.onnx = output.onnx
            return self._send(request)

    def read_text(self, image: Pixels) -> list[Reading]:
        lines = self.replicas.call(
            "ReadText", encoder_pb2.ReadTextRequest(image=_image_message(image)), ENCODE_TIMEOUT_S
        ).lines
        return [
            Reading(line.text, line.confidence, (line.left_px, line.top_px, line.right_px, line.bottom_px))
            for line in lines
        ]

    def _send(self, request: encoder_pb2.EncodeRequest) -> list[Floats]:
        return list(map(wire.tensor_from, self.replicas.call("Encode", request, ENCODE_TIMEOUT_S).outputs))
