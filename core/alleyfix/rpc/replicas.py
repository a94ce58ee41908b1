"""Calling one of a service's replicas: the least busy that is up, and another if that one fails."""

import hashlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from alleyfix.access.links import Server
from alleyfix.errors import LateError, OverloadedError, UnavailableError
from alleyfix.rpc.channels import calling, connect, terms

Stub = TypeVar("Stub")
OWNERS = 2  # Of each site.
SHUNNED_S, HEALTH_TIMEOUT_S = 2.0, 1.5


@dataclass
class _Replica(Generic[Stub]):
    address: str
    channel: grpc.Channel
    stub: Stub
    busy: int = 0
    used_s: float = 0.0
    shunned_until_s: float = 0.0


class Replicas(Generic[Stub]):
    """A name with several addresses behind it counts as one replica, within which gRPC takes turns."""

    def __init__(self, target: str | Server, kind: str, stub: Callable[[grpc.Channel], Stub]) -> None:
        self._server, self._kind, self._lock = Server.of(target), kind, threading.Lock()
        channels = {address: connect(self._server, address, internal=True) for address in self._server.addresses}
        self._replicas = [_Replica(address, channel, stub(channel)) for address, channel in channels.items()]

    def close(self) -> None:
        for replica in self._replicas:
            replica.channel.close()

    def _for_site(self, site: str) -> list[_Replica[Stub]]:
        """Every caller ranks them alike, and adding a replica moves only the sites that it takes."""
        return sorted(self._replicas, key=lambda each: hashlib.sha256(f"{site}/{each.address}".encode()).digest())

    def owners(self, site: str) -> list[str]:
        return [replica.address for replica in self._for_site(site)[:OWNERS]]

    def call(self, method: str, request: Any, timeout_s: float | None, site: str = "", at: str = "") -> Any:
        """A `site` goes to its owners while either is up, and `at` names the one replica to use."""
        now_s, owners = time.monotonic(), self.owners(site) if site else self._server.addresses
        order = sorted(
            (each for each in self._for_site(site) if at in ("", each.address)),
            key=lambda each: (
                each.shunned_until_s > now_s,
                (0, each.busy, each.used_s) if each.address in owners else (1,),
            ),
        )
        for replica in order * 2 if len(order) == 1 else order:
            with self._lock:
                replica.busy, replica.used_s = replica.busy + 1, time.monotonic()
            try:
                with calling(f"the {self._kind} service at {replica.address}"):
                    return getattr(replica.stub, method)(request, **terms(self._server, timeout_s))
            except LateError:
                raise
            except UnavailableError as error:
                failure = error
                if not isinstance(error, OverloadedError):
                    replica.shunned_until_s = time.monotonic() + SHUNNED_S
            finally:
                with self._lock:
                    replica.busy -= 1
        raise failure

    def any_serving(self) -> bool:
        """Also steers calls away from those that are not."""
        request, options = health_pb2.HealthCheckRequest(), terms(self._server, HEALTH_TIMEOUT_S)
        replies = [health_pb2_grpc.HealthStub(each.channel).Check.future(request, **options) for each in self._replicas]
        serving = [not reply.exception() and reply.result().status == reply.result().SERVING for reply in replies]
        for replica, is_up in zip(self._replicas, serving, strict=True):
            if not is_up:
                replica.shunned_until_s = time.monotonic() + SHUNNED_S
        return any(serving)
