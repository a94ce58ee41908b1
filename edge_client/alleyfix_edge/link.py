"""The geo service through grpclib, which is pure Python and so runs on Android."""

import base64
import ssl
from typing import TypeVar
from urllib.parse import parse_qsl

from google.protobuf.message import Message
from grpclib.client import Channel, Stream
from grpclib.config import Configuration
from grpclib.const import Cardinality

from alleyfix.v1 import geo_pb2

Reply = TypeVar("Reply", bound=Message)
SERVICE = "/alleyfix.v1.GeoService"
SCHEME, TLS_NAME = "alleyfix://", "alleyfix"


def shown(server: str) -> str:
    """Without a link's token."""
    return server.strip().removeprefix(SCHEME).partition("?")[0]


class Link:
    """`server` is HOST:PORT, several with commas between, or a join link. Each attempt takes the next address."""

    def __init__(self, server: str, attempt: int = 0) -> None:
        server = "".join(server.split())
        addresses = shown(server).rstrip("/").split(",")
        host, _, port = addresses[attempt % len(addresses)].rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"{shown(server)} is not HOST:PORT or a join link")
        self._headers, trust = {}, None
        if server.startswith(SCHEME):
            fields, trust = dict(parse_qsl(server.partition("?")[2])), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            try:
                trust.load_verify_locations(cadata=base64.urlsafe_b64decode(fields["cert"] + "=="))
                self._headers["authorization"] = f"Bearer {fields['token']}"
            except (KeyError, ValueError, ssl.SSLError):
                raise ValueError("the join link is cut short or damaged") from None
            trust.set_alpn_protocols(["h2"])
        config = Configuration(ssl_target_name_override=TLS_NAME if trust else None)
        self._channel = Channel(host.strip("[]"), int(port), ssl=trust, config=config)

    def close(self) -> None:
        self._channel.close()

    async def call(self, name: str, request: Message, reply_type: type[Reply], timeout_s: float) -> Reply:
        async with self._channel.request(
            f"{SERVICE}/{name}",
            Cardinality.UNARY_UNARY,
            type(request),
            reply_type,
            timeout=timeout_s,
            metadata=self._headers,
        ) as stream:
            await stream.send_message(request, end=True)
            reply = await stream.recv_message()
        if reply is None:
            raise ConnectionError("the server sent no reply")
        return reply

    def track(self) -> Stream[geo_pb2.TrackRequest, geo_pb2.TrackResponse]:
        return self._channel.request(
            f"{SERVICE}/Track",
            Cardinality.STREAM_STREAM,
            geo_pb2.TrackRequest,
            geo_pb2.TrackResponse,
            metadata=self._headers,
        )
