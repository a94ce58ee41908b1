"""Timing an algorithm's stages, for whoever runs it and wants to know."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Timer = Callable[[str], AbstractContextManager[object]]
_timer: ContextVar[Timer] = ContextVar("timer", default=nullcontext)


def timed(stage: str) -> AbstractContextManager[object]:
    return _timer.get()(stage)


@contextmanager
def timing_with(timer: Timer) -> Iterator[None]:
    token = _timer.set(timer)
    try:
        yield
    finally:
        _timer.reset(token)
