"""Asking the encoder and the index which of a map's views look like a frame."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from alleyfix.access.links import Server
from alleyfix.arrays import Floats, Ints, Pixels
from alleyfix.errors import UnavailableError
from alleyfix.fixes import MapRef
from alleyfix.localisation.retrieval import Neighbours
from alleyfix.maps.manifest import PLAIN
from alleyfix.maps.version import MapVersion
from alleyfix.media.photos import shrink
from alleyfix.metrics import timed
from alleyfix.rpc import wire
from alleyfix.rpc.encoding import Builtin, EncoderClient, Head
from alleyfix.rpc.replicas import Replicas
from alleyfix.signs import Reading
from alleyfix.v1 import index_pb2, index_pb2_grpc

READING_SIDE_PX = 640
SEARCH_TIMEOUT_S = 120.0


class IndexClient:
    def __init__(self, target: str | Server) -> None:
        self.replicas = Replicas(target, "index", index_pb2_grpc.IndexServiceStub)

    def search(
        self, ref: MapRef, descriptor_set: str, queries: Floats, count: int, at: str = ""
    ) -> Sequence[index_pb2.Neighbours]:
        request = index_pb2.SearchRequest(
            map=wire.map_message(ref), descriptor_set=descriptor_set, queries=wire.tensor_message(queries), count=count
        )
        reply: index_pb2.SearchResponse = self.replicas.call("Search", request, SEARCH_TIMEOUT_S, ref.site, at)
        return reply.neighbours


class Retriever:
    """The encoder and the index, at work on one map version."""

    def __init__(self, ref: MapRef, version: MapVersion, encoder: EncoderClient, index: IndexClient) -> None:
        self._ref, self.encoder, self._index = ref, encoder, index
        self.model = encoder.load(version.manifest.encoder)
        head = version.head(PLAIN)
        self.output = Head(head) if head else Builtin.DESCRIPTOR

    def warm_up(self) -> None:
        """Have each index replica that owns the site load it. One that is down need not."""
        (descriptors,) = self.encoder.encode(self.model, [np.zeros((8, 8, 3), np.uint8)], [self.output])
        for owner in self._index.replicas.owners(self._ref.site):
            with suppress(UnavailableError):
                self._index.search(self._ref, PLAIN, descriptors, 1, owner)
        self.nearest_to(descriptors, 1)

    def nearest_to(self, descriptors: Floats, count: int) -> Neighbours:
        (found,) = self._index.search(self._ref, PLAIN, descriptors, count)
        return Neighbours(np.array(found.rows), np.array(found.similarities))

    def nearest(self, pixels: Pixels, count: int) -> Neighbours:
        with timed("retrieval"):
            return self.nearest_to(self.encoder.encode(self.model, [pixels], [self.output])[0], count)

    def landmarks(self, descriptor_set: str, vectors: Floats) -> tuple[Ints, Floats]:
        """Each local descriptor's nearest landmark. The similarity is 0 where none was found."""
        with timed("landmarks"):
            found = self._index.search(self._ref, descriptor_set, vectors, 1)
        return np.array([next(iter(each.rows), 0) for each in found]), np.array(
            [next(iter(each.similarities), 0) for each in found]
        )

    def read(self, pixels: Pixels) -> list[Reading]:
        with timed("signs"):
            return self.encoder.read_text(shrink(pixels, READING_SIDE_PX))


def nearest_in_each(retrievers: Sequence[Retriever], pixels: Pixels, count: int) -> list[Neighbours]:
    """A backbone runs once for all the sites that use it."""
    found: dict[Retriever, Neighbours] = {}
    for model in {each.model for each in retrievers}:
        users = [each for each in retrievers if each.model == model]
        outputs = list(dict.fromkeys(each.output for each in users))
        described = dict(zip(outputs, users[0].encoder.encode(model, [pixels], outputs), strict=True))
        found |= {each: each.nearest_to(described[each.output], count) for each in users}
    return [found[each] for each in retrievers]
