"""Spreading work over this machine's cores or a cluster's, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from operator import length_hint
from typing import Protocol, TypeVar

from threadpoolctl import threadpool_limits

from alleyfix.machine import cores

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_WORKERS = 12  # Each holds about 250 MB of image pyramid.


class Cluster(Protocol):
    def map(self, work: Callable[[Item], Result], items: Iterable[Item], batch: int) -> Iterator[Result]: ...


cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)
own_cores: ContextVar[int] = ContextVar("own_cores", default=0)  # Of a task that runs beside others.


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """On threads, for work that releases the GIL. Work that does the same shares out the cores that it was given."""
    if (available := own_cores.get() or min(cores(), MAX_WORKERS)) == 1:
        yield from map(work, items)
        return
    workers = max(1, min(available, length_hint(items, available)))

    def with_its_share(item: Item) -> Result:
        own_cores.set(available // workers)
        return work(item)

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(workers) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(copy_context().run, with_its_share, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def spread(work: Callable[[Item], Result], items: Iterable[Item], batch: int = 1) -> Iterator[Result]:
    """On the build's cluster, if it has one, `batch` items to a task. There, an item may be worked on twice."""
    return found.map(work, items, batch) if (found := cluster.get()) else in_parallel(work, items)
