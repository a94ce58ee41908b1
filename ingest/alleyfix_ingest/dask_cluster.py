"""Running a build's heavy stages on dask.distributed. The workers see the map's folder at the same path."""

import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from threadpoolctl import threadpool_limits

from alleyfix.errors import InputError, UnavailableError
from alleyfix.progress import Reporter
from alleyfix_ingest import parallel
from alleyfix_ingest.parallel import Item, Result

try:
    import cloudpickle
    import distributed
except ImportError:
    raise UnavailableError("--scheduler needs Dask: pip install 'alleyfix[cluster]'") from None

CONNECT_S, FIRST_WORKER_S, PATIENCE_S = 10, 60, 30
TASKS_A_THREAD = 3  # Under way at once: enough to keep it busy, and few enough for the results to fit in memory.


def _fault(probe: Path) -> str:
    """Why this worker cannot take part, if it cannot. The probe holds the build's release."""
    if not probe.exists():
        return f"it does not see {probe.parent}; share that folder at the same path"
    own, wanted = version("alleyfix"), probe.read_text()
    return "" if own == wanted else f"it has Alleyfix {own}, and this build has {wanted}"


def _run(work: Callable[[Item], Result], items: bytes) -> list[Result]:
    """Dask has a thread for each core, so a task keeps to one. It would search unpickled items for tasks."""
    context = Context()
    context.run(parallel.own_cores.set, 1)
    threadpool_limits(1, "blas")
    return context.run(list, map(work, cloudpickle.loads(items)))


@dataclass(frozen=True)
class DaskCluster:
    client: Any
    reporter: Reporter

    def map(self, work: Callable[[Item], Result], items: Iterable[Item], batch: int) -> Iterator[Result]:
        # As a task's result, the work reaches each worker once, and is made again if the worker that holds it dies.
        shared = self.client.submit(cloudpickle.loads, cloudpickle.dumps(work), pure=False)
        waiting, rest, name = deque[Any](), iter(items), secrets.token_hex(8)
        most = TASKS_A_THREAD * max(1, sum(self.client.nthreads().values()))
        for number, part in enumerate(iter(lambda: list(islice(rest, batch)), [])):
            waiting.append(self.client.submit(_run, shared, cloudpickle.dumps(part), key=f"work-{name}-{number}"))
            if len(waiting) >= most:
                yield from self._result(waiting.popleft())
        while waiting:
            yield from self._result(waiting.popleft())

    def _result(self, task: Any) -> Any:
        while True:
            try:
                return task.result(PATIENCE_S)
            except TimeoutError:
                if task.status == "error":
                    raise
                if not self.client.nthreads():
                    self.reporter.note("The cluster has no workers; the build goes on when one joins")
            except distributed.KilledWorker:
                raise UnavailableError("a task killed several workers in turn; do they have 2 GB a thread?") from None
            except distributed.client.FutureCancelledError:
                raise UnavailableError("the scheduler was lost; run the same command to go on from here") from None


@contextmanager
def on_cluster(address: str, shared: Path, reporter: Reporter) -> Iterator[None]:
    """Within it, `parallel.spread` uses the cluster. TLS is set in Dask's own configuration."""
    try:
        distributed.comm.get_address_host_port(address)  # A client that is given a bad one fails untidily.
        client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot use the scheduler {address}: {error}") from None
    except OSError:
        raise UnavailableError(f"no Dask scheduler answers at {address}") from None
    with client:
        try:
            client.wait_for_workers(1, FIRST_WORKER_S)
        except TimeoutError:
            raise UnavailableError(f"no worker joined the scheduler at {address} within {FIRST_WORKER_S} s") from None
        with NamedTemporaryFile("w", dir=shared, prefix=".probe") as probe:
            print(version("alleyfix"), end="", file=probe, flush=True)
            Path(probe.name).chmod(0o644)
            faults = client.run(_fault, Path(probe.name).resolve(), on_error="return")
        for worker, fault in faults.items():
            if fault:
                raise InputError(f"the worker at {worker} cannot take part: {fault}")
        reporter.note(f"Cluster: {len(faults)} workers, {sum(client.nthreads().values())} threads")
        token = parallel.cluster.set(DaskCluster(client, reporter))
        try:
            yield
        finally:
            parallel.cluster.reset(token)
