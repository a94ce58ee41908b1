import io

import grpc
import numpy as np
import pytest
from PIL import Image

from alleyfix.arrays import unit
from alleyfix.client import Client
from alleyfix.errors import InputError, NotFoundError
from alleyfix.fixes import MapRef, Method, State
from alleyfix.maps.manifest import EncoderId
from alleyfix.media.photos import to_jpeg
from alleyfix.rpc.channels import connect
from alleyfix.rpc.encoding import Builtin, EncoderClient
from alleyfix.v1 import geo_pb2, geo_pb2_grpc
from alleyfix_services.geo.retrieval import IndexClient
from scenes import plan_error_m


def test_the_baseline_answers_with_its_top_match(site, server):
    with Client(server, method=Method.RETRIEVAL) as client:
        fixes = list(client.track(site.walk))
        assert [ref.site for ref in client.sites()] == ["一巷"]
    assert [fix.time_s for fix in fixes] == [0, 0.5, 1, 1.5, 2, 2.5]
    for fix in fixes:
        assert (fix.state, fix.radius_m, fix.position, len(fix.matches)) == (State.FIXED, None, fix.matches[0].place, 5)
    errors_m = [
        plan_error_m(fix.position.lat, fix.position.lon, eye) for fix, eye in zip(fixes, site.walked, strict=True)
    ]
    assert np.median(errors_m) < 1


def test_a_bad_frame_gets_a_status_with_its_cause(server):
    stub = geo_pb2_grpc.GeoServiceStub(connect(server))
    huge = io.BytesIO()
    Image.new("1", (9000, 9000)).save(huge, "PNG")
    for frame, cause in (
        (geo_pb2.Frame(image=b"junk"), "corrupt"),
        (geo_pb2.Frame(image=huge.getvalue()), "megapixels"),
        (geo_pb2.Frame(image=bytes(17 * 2**20)), "MiB"),
        (geo_pb2.Frame(image=to_jpeg(np.zeros((8, 8, 3), np.uint8)), time_s=np.nan), "time"),
    ):
        with pytest.raises(grpc.RpcError) as failure:
            stub.Locate(geo_pb2.LocateRequest(frame=frame))
        assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert cause in failure.value.details()


def test_an_unknown_site_is_answered_with_the_known_ones(site, server):
    with Client(server, "elsewhere") as client, pytest.raises(NotFoundError, match="一巷"):
        list(client.track(site.walk))


def test_replies_above_four_megabytes_arrive(site, server):
    encoder = EncoderClient(server)
    (tokens,) = encoder.encode(encoder.load(EncoderId(name="dinov2-small")), site.frames, [Builtin.TOKENS])
    assert tokens.shape == (6, 530, 384)
    assert tokens.nbytes > 4.5e6


def test_the_index_gives_the_neighbours_that_exist(server):
    (found,) = IndexClient(server).search(MapRef(), "plain", unit(np.ones((1, 12288))), 5000)
    assert sorted(found.rows) == list(range(72))
    with pytest.raises(InputError, match="12288 dimensions"):
        IndexClient(server).search(MapRef(), "plain", unit(np.ones((1, 7))), 1)
