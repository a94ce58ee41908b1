"""The index's gRPC adapter. A replica loads a site only when it is asked about it."""

import threading

import grpc

from alleyfix.calls import Priority, current_call
from alleyfix.errors import NotFoundError, OverloadedError
from alleyfix.fixes import MapRef
from alleyfix.maps.catalog import ByVersion, Catalog
from alleyfix.maps.manifest import PLAIN
from alleyfix.maps.search import Index, open_index
from alleyfix.metrics import timed
from alleyfix.rpc import wire
from alleyfix.v1 import index_pb2, index_pb2_grpc

MOST_AT_ONCE = 64


class IndexService(index_pb2_grpc.IndexServiceServicer):
    def __init__(self, catalog: Catalog, allow_gpu: bool) -> None:
        def load(ref: MapRef) -> dict[str, Index]:
            version = catalog.resolve(ref)[1]
            return {name: open_index(version, name, allow_gpu) for name in version.manifest.descriptor_sets}

        self._catalog, self._indexes = catalog, ByVersion(catalog, load)
        self._places = {priority: threading.Semaphore(MOST_AT_ONCE) for priority in Priority}

    def Search(self, request: index_pb2.SearchRequest, context: grpc.ServicerContext) -> index_pb2.SearchResponse:
        call, (ref, _) = current_call(), self._catalog.resolve(wire.map_from(request.map))
        if not self._places[call.priority].acquire(blocking=False):
            raise OverloadedError(f"the index is already making {MOST_AT_ONCE} searches")
        try:
            if (index := self._indexes(ref).get(name := request.descriptor_set or PLAIN)) is None:
                raise NotFoundError(f"{ref.site} has no descriptor set {name[:80]!r}")
            call.left_s()
            with timed(f"search_{name.partition('_')[0]}"):
                rows, similarities = index.search(wire.tensor_from(request.queries), request.count)
        finally:
            self._places[call.priority].release()
        counts = (rows >= 0).sum(1).tolist()  # Missing neighbours come last.
        neighbours = [
            index_pb2.Neighbours(rows=found[:count], similarities=scores[:count])
            for found, scores, count in zip(rows.tolist(), similarities.tolist(), counts, strict=True)
        ]
        return index_pb2.SearchResponse(map=wire.map_message(ref), neighbours=neighbours)
