"""The models and fitted heads that one encoder process has loaded."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from cachetools import LRUCache

from alleyfix.arrays import Floats, Pixels
from alleyfix.calls import Call, acting_for
from alleyfix.errors import InputError, NotFoundError
from alleyfix.files import InputFile, sha256_of
from alleyfix.maps.manifest import EncoderId
from alleyfix.progress import Reporter
from alleyfix.runtime import CUDA, Device, Graph, provider_for
from alleyfix.signs import Reading
from alleyfix_services.encoder.batching import Batcher
from alleyfix_services.encoder.models import DEFAULT_ENCODER, OWN_MODEL, Precision, find_model
from alleyfix_services.encoder.network import Network
from alleyfix_services.encoder.text import TextReader
from alleyfix_services.encoder.weights import graphs_for, official_sha256

Made = TypeVar("Made")
KEPT_HEADS = 256


@dataclass(frozen=True)
class EncoderOptions:
    name: str = ""  # If given, the only model served.
    weights: Path | None = None
    device: Device = Device.AUTO
    exact: bool = False  # FP32 throughout.

    @classmethod
    def of(cls, name: str, weights: Path | None, device: str, exact: bool = False) -> "EncoderOptions":
        """From a command's options, where an ONNX file may stand for both the name and the weights."""
        if name.lower().endswith(".onnx"):
            name, weights = "", Path(name)
        if weights and weights.suffix.lower() == ".onnx":
            name = name or OWN_MODEL
        return cls(name, weights, Device(device), exact)


class Engine:
    """Whatever touches the device runs on the batcher's thread: a CUDA graph belongs to the thread that captured it."""

    def __init__(self, options: EncoderOptions, reporter: Reporter) -> None:
        self._options, self._reporter = options, reporter
        self.provider = provider_for(options.device)
        if options.name:
            find_model(options.name)
        self._weights_sha256 = sha256_of(InputFile.at(options.weights).path) if options.weights else ""
        self._text, self._batcher = TextReader(self.provider), Batcher()
        self._networks: dict[EncoderId, Network] = {}
        self._heads: LRUCache[str, Graph] = LRUCache(KEPT_HEADS)
        self._loading, self._heads_lock = threading.Lock(), threading.Lock()

    def _on_device(self, make: Callable[[], Made]) -> Made:
        return self._batcher.run(lambda _: [make()], [None], 1)[0]

    def network(self, wanted: EncoderId) -> Network:
        options, on_gpu = self._options, self.provider == CUDA
        spec = find_model(options.name or wanted.name or DEFAULT_ENCODER)
        found = spec.identity(self._weights_sha256 or wanted.weights_sha256 or official_sha256(spec, self._reporter))
        if any(value and value != getattr(found, field) for field, value in wanted):
            raise InputError(f"the map is for the encoder {wanted}, but this service runs {found}")
        if found not in self._networks:
            with self._loading:
                if found not in self._networks:
                    fastest = Precision.FP16 if on_gpu else spec.on_cpu
                    precision = Precision.FP32 if options.exact or spec.name == OWN_MODEL else fastest
                    graphs = graphs_for(spec, found.weights_sha256, options.weights, precision, self._reporter)
                    # A CPU gains nothing from a batch, and a user's model might let batch mates sway each other.
                    batched = on_gpu and spec.name != OWN_MODEL
                    with acting_for(Call()):  # A download may have used up the caller's deadline.
                        network = self._on_device(lambda: Network(found, graphs, self.provider, precision, batched))
                    self._networks[found] = network
        return self._networks[found]

    def head(self, sha256: str, onnx: bytes) -> Graph:
        with self._heads_lock:
            if head := self._heads.get(sha256):
                return head
        if not onnx:
            raise NotFoundError("this head is not loaded; send its graph")
        if hashlib.sha256(onnx).hexdigest() != sha256:
            raise InputError("the head does not match its checksum")
        head = self._on_device(lambda: Graph(onnx, self.provider))
        with self._heads_lock:
            return self._heads.setdefault(sha256, head)

    def encode(self, network: Network, images: Sequence[Pixels], heads: Sequence[Graph | None]) -> list[Floats]:
        """Each head's output, with a row for each square image; None stands for the backbone's own."""
        rows = self._batcher.run(network.encode, [(image, heads) for image in images], network.most_images)
        return [np.stack(outputs) for outputs in zip(*rows, strict=True)]

    def read(self, pixels: Pixels) -> list[Reading]:
        """On a CPU, pictures are read side by side, a thread each."""
        return self._on_device(lambda: self._text.read(pixels)) if self.provider == CUDA else self._text.read(pixels)
