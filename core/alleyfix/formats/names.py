"""Finding the file that a row of a user's table means."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from alleyfix.errors import InputError


def _parts(name: str) -> list[str]:
    """Last part first, whatever the system, letter case or Unicode form that the name was typed in."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").split("/")[::-1]


class NameIndex:
    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        self._by_name: dict[str, list[int]] = defaultdict(list)
        for number, label in enumerate(labels):
            self._by_name[_parts(label)[0]].append(number)

    def find(self, name: str, where: str) -> int | None:
        """The number of the label meant. Folders count only where two files share a name."""
        wanted = _parts(name)
        found = self._by_name.get(wanted[0], [])
        if len(found) > 1:
            namesakes = found
            found = [number for number in found if _parts(self._labels[number])[: len(wanted)] == wanted]
            if len(found) > 1 or len(wanted) == 1:
                first, second = (self._labels[number] for number in namesakes[:2])
                raise InputError(f"{where}: {name} could be {first} or {second}; write its folder too")
        return found[0] if found else None
