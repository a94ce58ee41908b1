"""One thread that runs the networks: the most urgent work first, together with whatever else waits for the same."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from alleyfix.calls import Call, Priority, current_call
from alleyfix.errors import LateError, OverloadedError
from alleyfix.metrics import STAGES, WAITING

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_WAITING = 256  # Images of one priority, so a full queue of ingest's shuts nobody else out.


@dataclass(eq=False)
class _Job:
    work: Callable[[list[Any]], Sequence[Any]]
    most: int
    item: Any
    call: Call
    queued_s: float = field(default_factory=time.monotonic)
    result: Future[Any] = field(default_factory=Future)


class Batcher:
    """It never waits for a batch to fill."""

    def __init__(self) -> None:
        self._waiting: dict[Priority, list[_Job]] = {priority: [] for priority in Priority}
        self._changed = threading.Condition()
        threading.Thread(target=self._serve, daemon=True).start()

    def run(self, work: Callable[[list[Item]], Sequence[Result]], items: Sequence[Item], most: int) -> list[Result]:
        """`work` is given up to `most` items at a time, from any of the callers that name it."""
        call = current_call()
        jobs = [_Job(work, most, item, call) for item in items]
        with self._changed:
            if len(self._waiting[call.priority]) + len(jobs) > MOST_WAITING:
                raise OverloadedError(f"the encoder already has {MOST_WAITING} images waiting")
            self._waiting[call.priority] += jobs
            WAITING.labels("encoder").inc(len(jobs))
            self._changed.notify()
        return [job.result.result() for job in jobs]

    def _next_batch(self) -> list[_Job]:
        with self._changed:
            queue = self._changed.wait_for(lambda: next(filter(None, self._waiting.values()), []))
            batch = [job for job in queue if job.work == queue[0].work][: queue[0].most]
            queue[:] = [job for job in queue if job not in batch]
        WAITING.labels("encoder").dec(len(batch))
        for job in batch:
            STAGES.labels("encoder_queue").observe(time.monotonic() - job.queued_s)
            if time.monotonic() >= job.call.deadline_s:
                job.result.set_exception(LateError("the deadline passed in the encoder's queue"))
        return [job for job in batch if not job.result.done()]

    def _serve(self) -> None:
        while True:
            self._finish(self._next_batch())

    def _finish(self, batch: list[_Job]) -> None:
        try:
            results = list(zip(batch, batch[0].work([job.item for job in batch]), strict=True)) if batch else []
        except Exception as error:
            if len(batch) == 1:
                batch[0].result.set_exception(error)
            else:  # One caller's faulty head must not fail its batch mates.
                for job in batch:
                    self._finish([job])
        else:
            for job, result in results:
                job.result.set_result(result)
