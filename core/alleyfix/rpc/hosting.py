"""A gRPC server with TLS, health checks and reflection."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from alleyfix.access.guard import Guard
from alleyfix.access.links import split_address
from alleyfix.errors import UnavailableError
from alleyfix.rpc.channels import INTERNAL_KEEPALIVE_MS, KEEPALIVE_MS, MESSAGE_LIMITS
from alleyfix.rpc.interceptor import Interceptor

# Well above the calls that geo and ingest admit, as each of theirs waits on another in the same pool.
THREADS = 1024
CHECK_EVERY_S = 1.0
RECONNECT_MS = 60_000
log = logging.getLogger(__name__)


class Host:
    """Binds at once, so that its address is known before the services that need it are made.

    Callers of an `internal` host reconnect now and then, which is when they look its name up and find new replicas.
    """

    def __init__(self, listen: str, guard: Guard, internal: bool = False) -> None:
        guard.check_listening(listen)
        options = [
            *MESSAGE_LIMITS,
            ("grpc.so_reuseport", 0),
            ("grpc.http2.min_ping_interval_without_data_ms", INTERNAL_KEEPALIVE_MS // 2),
            ("grpc.keepalive_time_ms", KEEPALIVE_MS),  # So that a phone that has vanished gives up its stream.
            ("grpc.http2.ping_timeout_ms", 2 * KEEPALIVE_MS),
            ("grpc.http2.max_pings_without_data", 0),
            *([("grpc.max_connection_age_ms", RECONNECT_MS)] * internal),
        ]
        self._server = grpc.server(ThreadPoolExecutor(THREADS), None, [Interceptor(guard)], options, THREADS)
        try:
            if secrets := guard.secrets:
                pair = secrets.key_file.read_bytes(), secrets.certificate
                port = self._server.add_secure_port(listen, grpc.ssl_server_credentials([pair]))
            else:
                port = self._server.add_insecure_port(listen)
        except RuntimeError:
            raise UnavailableError(f"cannot listen on {listen}: the port is taken or the address is not ours") from None
        host = split_address(listen)[0]
        self.address = f"{host}:{port}"
        self.own_address = f"{ {'0.0.0.0': '127.0.0.1', '[::]': 'localhost'}.get(host, host) }:{port}"
        self._health, self._stopping = health.HealthServicer(), threading.Event()
        self._checks: dict[str, Callable[[], bool]] = {}

    def add(
        self,
        service: str,
        register: Callable[[Any, grpc.Server], None],
        servicer: object,
        can_answer: Callable[[], bool] = lambda: True,
    ) -> None:
        register(servicer, self._server)
        self._checks[f"alleyfix.v1.{service}"] = can_answer

    def announce(self, name: str) -> None:
        """A fact that a health check can ask about by name."""
        self._health.set(name, health_pb2.HealthCheckResponse.SERVING)

    def start(self) -> None:
        """Nothing is said to be serving until `watch` is called."""
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection([*self._checks, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server)
        self._report(dict.fromkeys(self._checks, False))
        self._server.start()

    def _report(self, answers: dict[str, bool]) -> None:
        for name, can_answer in (answers | {"": all(answers.values())}).items():
            self._health.set(name, "SERVING" if can_answer else "NOT_SERVING")

    def _check(self) -> None:
        try:
            self._report({name: can_answer() for name, can_answer in self._checks.items()})
        except Exception:  # Such as a map store that cannot be read.
            if not self._stopping.is_set():
                log.exception("a health check failed")
            self._report(dict.fromkeys(self._checks, False))

    def watch(self) -> None:
        def keep_checking() -> None:
            while not self._stopping.wait(CHECK_EVERY_S):
                self._check()

        self._check()
        threading.Thread(target=keep_checking, daemon=True).start()

    def stop_serving(self) -> None:
        self._stopping.set()
        self._health.enter_graceful_shutdown()

    def stop(self, grace_s: float = 0.0) -> None:
        self.stop_serving()
        self._server.stop(grace_s).wait()
