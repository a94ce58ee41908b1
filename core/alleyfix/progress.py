"""How long work tells its caller where it stands."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


class Reporter:
    """Says nothing. Subclasses show or forward what they are told."""

    def __reduce__(self) -> tuple[type["Reporter"], tuple[()]]:
        """A copy in another process is silent."""
        return Reporter, ()

    def step(self, stage: str, done: int, total: int) -> None:
        """A `total` of 0 means that it is not known."""

    def note(self, text: str) -> None:
        """Something that the user should read."""

    def track(self, stage: str, items: Iterable[Item], total: int) -> Iterator[Item]:
        self.step(stage, 0, total)
        for done, item in enumerate(items, 1):
            yield item
            self.step(stage, done, total)
