"""The threads that work on frames, and the short queue before them. What cannot be done in time is refused at once."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from alleyfix.calls import Call, Priority, acting_for
from alleyfix.errors import OverloadedError, UnavailableError
from alleyfix.machine import give_way
from alleyfix.metrics import STAGES, WAITING

Result = TypeVar("Result")
MOST_WAITING = 64
PATIENCE_S = 10.0  # A later deadline counts as this one, so that a patient caller's turn does come.
# The share of its time that a frame may be expected to wait. A walk that has its fix is cheap to follow and dear to
# find again, so under load it is let in ahead of a live one that has none.
FOLLOWING_SHARE, SEARCHING_SHARE = 0.7, 0.1
FIRST_COST_S, LONGEST_COST_S, COST_GAIN, NICENESS = 0.2, 2.0, 0.1, 4


@dataclass(order=True)
class _Job:
    due_s: float
    number: int
    work: Callable[[], Any] = field(compare=False)
    call: Call = field(compare=False)
    following: bool = field(compare=False)
    queued_s: float = field(default_factory=time.monotonic, compare=False)
    result: Future[Any] = field(default_factory=Future, compare=False)


class Workers:
    """Responders have threads and a queue of their own, and nobody else starts while they fill the cores."""

    def __init__(self, count: int) -> None:
        self._count, self._changed, self._numbers = count, threading.Condition(), itertools.count()
        self._waiting: dict[bool, list[_Job]] = {True: [], False: []}  # By whether it is a responder's.
        self._running: dict[bool, list[_Job]] = {True: [], False: []}
        self._costs_s = {True: FIRST_COST_S, False: FIRST_COST_S}  # By whether the walk is being followed.
        self._closed = False
        for urgent in (True, False) * count:
            threading.Thread(target=self._serve, args=(urgent,), daemon=True).start()

    def submit(self, work: Callable[[], Result], call: Call, following: bool = False) -> Future[Result]:
        allowed_s, urgent = min(call.left_s(), PATIENCE_S), call.priority == Priority.RESPONDER
        job = _Job(time.monotonic() + allowed_s, next(self._numbers), work, call, following)
        share = FOLLOWING_SHARE if following or urgent or allowed_s == PATIENCE_S else SEARCHING_SHARE
        with self._changed:
            if self._closed:
                raise UnavailableError("this server is stopping")
            ahead = [each for each in self._waiting[urgent] if each < job] + ([] if urgent else self._waiting[True])
            if share == SEARCHING_SHARE and len(self._running[False]) >= self._count:  # It must wait for those too.
                ahead += self._running[False]
            wait_s = sum(self._costs_s[each.following] for each in ahead) / self._count
            if len(self._waiting[urgent]) >= MOST_WAITING or wait_s > share * allowed_s:
                raise OverloadedError("the server is too busy to answer this frame in time")
            heapq.heappush(self._waiting[urgent], job)
            WAITING.labels("geo").inc()
            self._changed.notify_all()
        return job.result

    def drain(self, timeout_s: float) -> None:
        """Take no more work, and finish what was taken."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not any([*self._waiting.values(), *self._running.values()]), timeout_s)
            self._changed.notify_all()

    def _may_start(self, urgent: bool) -> bool:
        return bool(self._waiting[urgent]) and (urgent or sum(map(len, self._running.values())) < self._count)

    def _serve(self, urgent: bool) -> None:
        give_way(0 if urgent else NICENESS)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._may_start(urgent) or (self._closed and not self._waiting[urgent]))
                if not self._waiting[urgent]:
                    return
                job = heapq.heappop(self._waiting[urgent])
                self._running[urgent].append(job)
            WAITING.labels("geo").dec()
            self._run(job)
            with self._changed:
                self._running[urgent].remove(job)
                del job  # It holds a frame.
                self._changed.notify_all()

    def _run(self, job: _Job) -> None:
        if not job.result.set_running_or_notify_cancel():  # Its caller has gone.
            return
        started_s = time.monotonic()
        STAGES.labels("geo_queue").observe(started_s - job.queued_s)
        try:
            with acting_for(job.call):
                result = job.work()
        except Exception as error:
            job.result.set_exception(error)
        else:
            cost_s = min(time.monotonic() - started_s, LONGEST_COST_S)  # A first frame also loads its map.
            self._costs_s[job.following] += COST_GAIN * (cost_s - self._costs_s[job.following])
            job.result.set_result(result)
