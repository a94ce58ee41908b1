"""Channels, message limits and the two-way mapping between our errors and gRPC's status codes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from alleyfix.access.links import TLS_NAME, Server
from alleyfix.calls import current_call
from alleyfix.errors import (
    AlleyfixError,
    ForbiddenError,
    InputError,
    LateError,
    NotFoundError,
    OverloadedError,
    UnavailableError,
    UnknownTokenError,
)

MAX_MESSAGE_BYTES = 64 * 2**20
MESSAGE_LIMITS = [
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
]
KEEPALIVE_MS, INTERNAL_KEEPALIVE_MS = 10_000, 1000
SPARE_TIMEOUT_MS = 1400
OWN_ERROR: Any = ("alleyfix-error", "1")  # Trails a status whose details are one of our messages.
REQUEST_ID, PRIORITY = "x-request-id", "alleyfix-priority"

# The most specific error comes first.
STATUS_CODES: dict[type[AlleyfixError], grpc.StatusCode] = {
    UnknownTokenError: grpc.StatusCode.UNAUTHENTICATED,
    ForbiddenError: grpc.StatusCode.PERMISSION_DENIED,
    LateError: grpc.StatusCode.DEADLINE_EXCEEDED,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    OverloadedError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    UnavailableError: grpc.StatusCode.UNAVAILABLE,
    AlleyfixError: grpc.StatusCode.INTERNAL,
}


def channel_options(server: Server, internal: bool = False) -> list[tuple[str, Any]]:
    """Where there is another replica to go to, one that is frozen is given up quickly."""
    has_spare = len(server.addresses) > 1
    keepalive_ms = INTERNAL_KEEPALIVE_MS if internal or has_spare else KEEPALIVE_MS
    return [
        *MESSAGE_LIMITS,
        ("grpc.enable_http_proxy", 0),  # A proxy set for the web must not see frames meant for the next process.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", 1000),
        ("grpc.keepalive_time_ms", keepalive_ms),
        ("grpc.http2.ping_timeout_ms", SPARE_TIMEOUT_MS if has_spare else 2 * keepalive_ms),
        *([("grpc.min_reconnect_backoff_ms", SPARE_TIMEOUT_MS)] * has_spare),  # Also the time allowed to connect.
        ("grpc.http2.max_pings_without_data", 0),
        *([("grpc.lb_policy_name", "round_robin"), ("grpc.dns_min_time_between_resolutions_ms", 1000)] * internal),
        *([("grpc.ssl_target_name_override", TLS_NAME)] * bool(server.certificate)),
    ]


def connect(target: str | Server, address: str = "", internal: bool = False) -> grpc.Channel:
    """To one of the server's addresses; by default its first. A token goes with each call: see `terms`."""
    server = Server.of(target)
    address, options = address or server.addresses[0], channel_options(server, internal)
    if server.certificate:
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(server.certificate), options)
    return grpc.insecure_channel(address, options)


def terms(server: Server, timeout_s: float | None) -> dict[str, Any]:
    """A call's arguments: the token, and the id, priority and deadline of the request that it is made for."""
    call = current_call()
    headers = {
        "authorization": server.token and f"Bearer {server.token}",
        REQUEST_ID: call.id,
        PRIORITY: call.priority.name,
    }
    return {
        "metadata": tuple((name, value) for name, value in headers.items() if value),
        "timeout": None if timeout_s is None else min(timeout_s, call.left_s()),
    }


@contextmanager
def calling(peer: str) -> Iterator[None]:
    """Raise a failed call's status as the error that the server raised, or as one that names `peer`."""
    try:
        yield
    except grpc.RpcError as error:
        code, details = error.code(), error.details() or ""
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            raise LateError(f"{peer} did not answer in time") from None
        if code == grpc.StatusCode.UNIMPLEMENTED:
            raise UnavailableError(f"{peer} does not offer this call; is it running another role?") from None
        kind = next((kind for kind, status in STATUS_CODES.items() if status == code), AlleyfixError)
        if OWN_ERROR in (error.trailing_metadata() or ()):
            raise kind(details) from None
        if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            cause = details.rpartition(": ")[2]
            if "CERTIFICATE_VERIFY_FAILED" in details:
                cause = "its certificate is not the one in the join link"
            elif "closed" in cause or "reset" in cause:
                cause += "; a secured server needs its join link"
            raise UnavailableError(f"cannot reach {peer}: {cause}") from None
        raise kind(f"{peer}: {details}") from None
