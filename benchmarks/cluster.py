"""A secured deployment of real processes on loopback, which the tests and the benchmarks break in turn."""

import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import redis

from alleyfix.access.keys import Secrets
from alleyfix.access.links import Server
from alleyfix.access.tokens import Role
from alleyfix.errors import AlleyfixError
from alleyfix_cli.checks import server_health

ROLES = ("encoder", "index", "geo", "ingest")


def free_addresses(count: int) -> list[str]:
    """Below the ports that the system hands out, any of which another socket could take before a service binds it."""
    found, ports = [], iter(range(random.randrange(10000, 32000), 32768))
    while len(found) < count:
        port = next(ports)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            found.append(f"127.0.0.1:{port}")
    return found


class Cluster(ExitStack):
    """Its processes are called redis, geo-0, geo-1, encoder-0 and so on. It serves the maps in `store`."""

    def __init__(self, folder: Path, store: Path, replicas: int = 2, roles=ROLES) -> None:
        super().__init__()
        self.folder, self.store, self.processes = folder, store, {}
        self.names = [f"{role}-{number}" for role in roles for number in range(1 if role == "ingest" else replicas)]
        listeners = ["redis", *(name + kind for name in self.names for kind in ("", "/pages", "/metrics"))]
        self.at = dict(zip(listeners, free_addresses(len(listeners)), strict=True))
        self.secrets = Secrets.create(folder / "secrets", self.addresses("geo"))
        self.redis = redis.Redis.from_url(f"redis://{self.at['redis']}")

    def __enter__(self):
        super().__enter__()
        self.callback(lambda: [self.kill(name) for name in self.processes])
        try:
            self.start("redis", *self.names)
        except BaseException:
            self.close()
            raise
        return self

    def addresses(self, role: str) -> str:
        return ",".join(self.at[name] for name in self.names if name.startswith(role))

    def client(self, name: str, role: str = "handset", phones: int = 1, of: str = "geo") -> Server:
        """With a new token."""
        return self.secrets.server(self.addresses(of), self.secrets.tokens.add(name, Role(role), phones))

    def _command(self, name: str) -> list[str]:
        if name == "redis":
            return ["redis-server", "--bind", "127.0.0.1", "--port", self.at[name].split(":")[1], "--save", ""]
        options = {
            "only": name.split("-")[0],
            "listen": self.at[name],
            "http": self.at[f"{name}/pages"],
            "metrics": self.at[f"{name}/metrics"],
            "store": self.store.resolve(),
            "secrets": self.secrets.folder.resolve(),
            "redis": f"redis://{self.at['redis']}",
            "encoder-at": self.addresses("encoder"),
            "index-at": self.addresses("index"),
        }
        return [sys.executable, "-m", "alleyfix_cli", "serve", *(f"--{key}={value}" for key, value in options.items())]

    def is_serving(self, name: str) -> bool:
        with suppress(AlleyfixError, redis.RedisError):
            return bool(self.redis.ping() if name == "redis" else server_health(self.secrets.server(self.at[name])))
        return False

    def start(self, *names: str) -> None:
        for name in names:
            with (self.folder / f"{name}.log").open("a") as log:
                self.processes[name] = subprocess.Popen(self._command(name), cwd=self.folder, stdout=log, stderr=log)
        deadline_s = time.monotonic() + 300
        for name in names:
            while not self.is_serving(name):
                if self.processes[name].poll() is not None or time.monotonic() > deadline_s:
                    raise RuntimeError(f"{name} did not start: {self.log(name)}")
                time.sleep(0.1)

    def kill(self, name: str, how: int = signal.SIGKILL) -> int:
        self.processes[name].send_signal(how)
        return self.processes[name].wait(60)

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def memory_mb(self, mapped: bool = True, of: str = "") -> float:
        """Resident. Pages of mapped files come and go as the system sees fit, which could hide a leak."""
        found = [psutil.Process(each.pid).memory_info() for name, each in self.processes.items() if name.startswith(of)]
        return sum(each.rss - (0 if mapped else each.shared) for each in found) / 1e6

    def cpu_s(self) -> dict[str, float]:
        return {name: sum(psutil.Process(each.pid).cpu_times()[:2]) for name, each in self.processes.items()}
