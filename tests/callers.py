"""Phones and browsers that call a cluster which serves the corner."""

import base64
import http.client
import json
import ssl
import threading
from contextlib import contextmanager
from itertools import cycle

from alleyfix.client import Client
from alleyfix.media.sources import WalkFrame
from alleyfix.rpc.channels import connect
from alleyfix.v1 import common_pb2, geo_pb2, geo_pb2_grpc
from running import until
from scenes import plan_error_m

CORNER = geo_pb2.QueryOptions(map=common_pb2.MapRef(site="corner"))


def geo(server):
    return geo_pb2_grpc.GeoServiceStub(connect(server))


def page(cluster, method, path, token, body=None, basic=False):
    trust = ssl.create_default_context(cafile=cluster.secrets.certificate_file)
    link = http.client.HTTPSConnection(
        cluster.at["geo-0/metrics" if path == "/metrics" else "geo-0/pages"], context=trust
    )
    given = f"Basic {base64.b64encode(f'me:{token}'.encode()).decode()}" if basic else f"Bearer {token}"
    headers = {"Content-Type": "application/json"} | ({"Authorization": given} if token else {})
    link.request(method, f"{path}?site=corner", body and json.dumps(body), headers)
    reply = link.getresponse()
    return reply.status, reply.read().decode()


def walked(corner, count=None):
    return [WalkFrame(pixels, number / 2) for number, pixels in enumerate(corner.frames[:count])]


def is_right(fix, corner):
    return fix.position and plan_error_m(fix.position.lat, fix.position.lon, corner.walked[round(2 * fix.time_s)]) < 0.3


@contextmanager
def someone_walking(cluster, corner):
    """Someone who must get a right fix for every frame meanwhile."""
    done, fixes = threading.Event(), []

    def walk():
        with Client(cluster.as_["responder"], "corner") as client:
            for fix in client.track(cycle(walked(corner, 4))):
                fixes.append(fix)
                if done.wait(0.3):
                    return fixes.append(None)

    (thread := threading.Thread(target=walk)).start()
    try:
        until(lambda: fixes)
        yield
    finally:
        done.set()
        thread.join()
    assert fixes.pop() is None
    assert all(is_right(fix, corner) for fix in fixes) and len({fix.map for fix in fixes}) == 1
