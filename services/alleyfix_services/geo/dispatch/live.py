"""The handsets that chose to share their position, and the destinations sent to them. All of it expires."""

import hashlib
import time

from pydantic import BaseModel

from alleyfix.access.tokens import Token
from alleyfix.earth.geodesy import LatLon
from alleyfix.errors import NotFoundError
from alleyfix.fixes import Fix, State
from alleyfix_services.geo.cache import Cache

MAX_NAME_CHARS = 40


class Handset(BaseModel):
    id: str
    name: str
    state: State
    heard_s: float  # Unix time.
    # The last position that it had, however old.
    located_s: float | None = None
    position: LatLon | None = None
    heading_deg: float | None = None
    radius_m: float | None = None


class Order(BaseModel):
    id: str
    name: str
    place: LatLon


def handset_id(walk_id: str, token: Token | None) -> str:
    """Resuming a walk takes both its id and its token. A dispatcher learns neither."""
    return hashlib.sha256(f"{token and token.sha256}/{walk_id}".encode()).hexdigest()[:24]


class Live:
    def __init__(self, cache: Cache, site: str) -> None:
        self._cache, self._handsets, self._orders = cache, f"alleyfix:live:{site}:", f"alleyfix:order:{site}:"

    def share(self, handset: str, name: str, fix: Fix) -> None:
        entry = Handset(id=handset, name=name[:MAX_NAME_CHARS], state=fix.state, heard_s=time.time())
        if fix.position:
            entry.located_s, entry.position, entry.heading_deg, entry.radius_m = (
                entry.heard_s,
                fix.position,
                fix.heading_deg,
                fix.radius_m,
            )
        elif stored := self._cache.get(self._handsets + handset):
            last = Handset.model_validate_json(stored)
            entry.located_s, entry.position, entry.radius_m = last.located_s, last.position, last.radius_m
        self._cache.put(self._handsets + handset, entry.model_dump_json().encode())

    def withdraw(self, handset: str) -> None:
        self._cache.delete(self._handsets + handset)

    def handsets(self) -> list[Handset]:
        return sorted(
            map(Handset.model_validate_json, self._cache.values(self._handsets)), key=lambda each: (each.name, each.id)
        )

    def send(self, handset: str, order: Order) -> None:
        if not self._cache.get(self._handsets + handset):
            raise NotFoundError("that handset no longer shares its position")
        self._cache.put(self._orders + handset, order.model_dump_json().encode())

    def order(self, handset: str) -> Order | None:
        stored = self._cache.get(self._orders + handset)
        return Order.model_validate_json(stored) if stored else None
