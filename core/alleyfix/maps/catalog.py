"""The sites that a server knows, by name, and the version of each that it answers with."""

import logging
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from alleyfix.errors import InputError, NotFoundError, UnavailableError
from alleyfix.fixes import MapRef
from alleyfix.maps.store import MapFolder
from alleyfix.maps.version import MapVersion

Value = TypeVar("Value")
SITE_NAME = re.compile(r"\w([\w .()-]{0,62}[\w)])?")
SWAP_WAIT_S, RETRY_UNREADY_S, RETRY_CORRUPT_S, UNUSED_S = 2.0, 2.0, 300.0, 120.0
log = logging.getLogger(__name__)


@dataclass
class _Slot(Generic[Value]):
    loaded: list[Value] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)
    used_s: float = 0.0


class ByVersion(Generic[Value]):
    """Something made from each map version: once, while others go on being used, and kept until it is out of use."""

    def __init__(self, catalog: "Catalog", load: Callable[[MapRef], Value]) -> None:
        self._load, self._lock = load, threading.Lock()
        self._slots: dict[MapRef, _Slot[Value]] = {}
        catalog.caches.append(self)

    def __call__(self, ref: MapRef) -> Value:
        with self._lock:
            slot = self._slots.setdefault(ref, _Slot())
            slot.used_s = time.monotonic()
        with slot.lock:
            if not slot.loaded:
                try:
                    slot.loaded.append(self._load(ref))
                except Exception:
                    self.forget(lambda each, _: each == ref)
                    raise
            return slot.loaded[0]

    def forget(self, unwanted: Callable[[MapRef, float], bool]) -> None:
        with self._lock:
            self._slots = {ref: slot for ref, slot in self._slots.items() if not unwanted(ref, slot.used_s)}


class Catalog:
    """Named map folders, and every map in an optional store folder. A site's name is its folder's.

    A `lasting` catalog is a server's, and does not wait for large files' checksums at their first use. Without
    `vet_with`, it follows each map's pointer, and is meant for services that are told which version to use.
    """

    def __init__(self, maps: Sequence[Path] = (), store: Path | None = None, lasting: bool = False) -> None:
        self._store = store
        self._named = {path.resolve().name: MapFolder(path) for path in maps}
        if len(self._named) < len(maps):
            raise InputError("two of the maps have the same folder name, which is also the site's name")
        self._prepare: Callable[[MapRef], object] | None = None
        self.caches: list[ByVersion[Any]] = []
        self._open = ByVersion(self, lambda ref: self.folder(ref.site).open(ref.version, trust_large=lasting))
        self._serving: dict[str, str] = {}
        self._swaps: dict[str, tuple[threading.Thread, float]] = {}
        self._refused: dict[MapRef, float] = {}  # Until when.
        self._partly_checked: list[MapRef] = []
        self._lock, self._reading = threading.RLock(), threading.Lock()
        for folder in self._named.values():
            if not (lasting and folder.history()):
                folder.open()

    def vet_with(self, prepare: Callable[[MapRef], object]) -> None:
        """From now on, a new version takes over only once it has been checked whole and prepared."""
        self._prepare = prepare
        for site in self._named:
            self._current(site)

    def _has(self, site: str) -> bool:
        stored = self._store and SITE_NAME.fullmatch(site) and MapFolder(self._store / site).is_published
        return site in self._named or bool(stored)

    def sites(self) -> list[str]:
        return sorted(
            {*self._named, *filter(self._has, (path.name for path in (self._store.glob("*") if self._store else ())))}
        )

    def folder(self, site: str) -> MapFolder:
        """Where the site is, or would be if it were built."""
        if site in self._named:
            return self._named[site]
        if not SITE_NAME.fullmatch(site):
            raise InputError(f"{site[:80]!r} cannot name a site: use up to 64 letters, digits, spaces, dots and dashes")
        if self._store is None:
            raise NotFoundError(f"this server has no site {site}, and takes new ones only if started with --store")
        return MapFolder(self._store / site)

    def resolve(self, wanted: MapRef) -> tuple[MapRef, MapVersion]:
        """Fill in the only site and the current version, where `wanted` leaves them out."""
        if not self._has(site := wanted.site):
            if not (sites := self.sites()):
                raise NotFoundError("this server has no map yet")
            if site or len(sites) > 1:
                cause = f"there is no site {site[:80]!r}" if site else "a site must be named"
                raise NotFoundError(f"{cause}; this server has {', '.join(sites)}")
            site = sites[0]
        ref = MapRef(site, wanted.version or self._current(site))
        (version := self._open(ref)).check_sizes()
        return ref, version

    def current(self, only: str = "") -> list[tuple[MapRef, MapVersion]]:
        """Every site that can be served. One broken site does not take the others with it."""
        found = []
        for site in filter(self._has, [only]) if only else self.sites():
            with suppress(InputError):
                found.append(self.resolve(MapRef(site, self._current(site, wait=False))))
        return found

    def refresh(self) -> None:
        """Take up new versions without waiting for a request, and let go of old ones that no walk has used lately."""
        current, before_s = {ref for ref, _ in self.current()}, time.monotonic() - UNUSED_S
        for cache in self.caches:
            cache.forget(lambda ref, used_s: ref not in current and used_s < before_s)

    def _is_refused(self, ref: MapRef) -> bool:
        return self._refused.get(ref, 0) > time.monotonic()

    def _refuse(self, ref: MapRef, error: Exception) -> None:
        log.error("version %s of %s is not served: %s", ref.version, ref.site, error)
        wait_s = RETRY_UNREADY_S if isinstance(error, UnavailableError) else RETRY_CORRUPT_S
        self._refused[ref] = time.monotonic() + wait_s
        self._open.forget(lambda each, _: each == ref)

    def _current(self, site: str, wait: bool = True) -> str:
        if self._prepare is None:
            return self.folder(site).current_version()
        with self._lock:
            if site not in self._serving:
                self._serving[site] = self._first(site)
            serving = self._serving[site]
            try:
                ref = MapRef(site, self.folder(site).current_version())
            except (InputError, OSError):
                return serving
            if ref.version == serving or self._is_refused(ref):
                return serving
            if site not in self._swaps or not self._swaps[site][0].is_alive():
                self._swaps[site] = (
                    threading.Thread(target=self._swap, args=(ref, self._prepare), daemon=True),
                    time.monotonic(),
                )
                self._swaps[site][0].start()
            swap, began_s = self._swaps[site]
        if wait:  # So that whoever has just published a small map is answered from it.
            swap.join(began_s + SWAP_WAIT_S - time.monotonic())
        return self._serving.get(site, serving)

    def _swap(self, ref: MapRef, prepare: Callable[[MapRef], object]) -> None:
        try:
            self._open(ref).verify()
            prepare(ref)
        except Exception as error:  # Whatever is wrong with a new version, the old one goes on.
            self._refuse(ref, error)
        else:
            self._serving[ref.site] = ref.version
            log.info("now serving version %s of %s", ref.version, ref.site)

    def _first(self, site: str) -> str:
        folder = self.folder(site)
        failure = InputError(f"{folder.path}: the map is corrupt, and has no earlier version that is whole")
        for ref in (MapRef(site, version) for version in folder.newest_first()):
            if not self._is_refused(ref):
                try:
                    self._open(ref).verify(large=False)
                except InputError as error:
                    self._refuse(ref, failure := error)
                else:
                    self._partly_checked.append(ref)
                    return ref.version
        folder.current_version()
        raise failure

    def check_large_files(self) -> None:
        """Start on those that were taken on trust. This is for after start-up, whose disk and cores it would take."""
        with self._lock:
            while self._partly_checked:
                threading.Thread(target=self._verify_the_rest, args=(self._partly_checked.pop(),), daemon=True).start()

    def _verify_the_rest(self, ref: MapRef) -> None:
        try:
            with self._reading:
                self._open(ref).verify()
        except (InputError, OSError) as error:
            with self._lock:
                self._refuse(ref, error)
                self._serving.pop(ref.site, None)
