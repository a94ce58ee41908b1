"""One walk: frames out, fixes in, and the link kept up. It runs on threads of its own, and the screen only reads it."""

import asyncio
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from grpclib import GRPCError, Status
from grpclib.client import Stream

from alleyfix.v1 import common_pb2, geo_pb2
from alleyfix_edge.frames import Capture, Picker, reduce
from alleyfix_edge.link import Link
from alleyfix_edge.motion import Seen, Trail
from alleyfix_edge.pacing import FULL_BYTES, INTERVAL_S, PING_S, Pacer
from alleyfix_edge.plan import Plan
from alleyfix_edge.recorder import Recorder
from alleyfix_edge.trip import Trip
from alleyfix_edge.walker import Walker

RETRY_S, CALL_TIMEOUT_S, SAVE_EVERY_S = 0.3, 30.0, 2.0
MAX_AGE_S = 2.5  # A later answer would no longer be current when it came.


@dataclass(frozen=True)
class _Sent:
    size_bytes: int
    captured_s: float
    trail: Trail
    destination: geo_pb2.Place | None
    sent_s: float = field(default_factory=time.monotonic)


@dataclass
class _Connection:
    link: Link
    stream: Stream[geo_pb2.TrackRequest, geo_pb2.TrackResponse]
    frames: dict[int, _Sent] = field(default_factory=dict)  # In flight, by number.
    pings_s: deque[float] = field(default_factory=deque)
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)
    news: geo_pb2.TrackResponse = field(default_factory=geo_pb2.TrackResponse)  # The last reply that named a map.


class Session:
    """With a `folder`, the plan and the trip outlive the app."""

    def __init__(self, source: Iterable[Capture], server: str, site: str = "", folder: Path | None = None) -> None:
        self.walker, self.picker, self.pacer = Walker(), Picker(), Pacer()
        self.plan, self.trip = Plan(folder and folder / "plan"), Trip(folder and folder / "trip.json", self.walker)
        self.server, self.site, self.share_as, self.language = server, site, "", "en"
        self.recorder: Recorder | None = None
        self.camera_trouble = ""
        self._source, self._loop, self._stopped = source, asyncio.new_event_loop(), threading.Event()
        self._trails: deque[tuple[Capture, Trail]] = deque(maxlen=30)
        self._link: Link | None = None

    def start(self) -> None:
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._tasks = [
            asyncio.run_coroutine_threadsafe(work, self._loop) for work in (self._save(), self._stay_connected())
        ]
        threading.Thread(target=self._watch_camera, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        for task in self._tasks:
            task.cancel()

    def go_to(self, destination: geo_pb2.Place | None) -> None:
        self._loop.call_soon_threadsafe(self.walker.go_to, destination)

    def find(self, text: str) -> "Future[list[geo_pb2.Place]]":
        async def ask() -> list[geo_pb2.Place]:
            if self._link is None or not self.walker.online:
                raise ConnectionError
            request = geo_pb2.FindPlacesRequest(
                map=common_pb2.MapRef(site=self.site or self.plan.index.map.site), text=text
            )
            return list(
                (await self._link.call("FindPlaces", request, geo_pb2.FindPlacesResponse, CALL_TIMEOUT_S)).places
            )

        return asyncio.run_coroutine_threadsafe(ask(), self._loop)

    def _watch_camera(self) -> None:
        recorded_s = 0.0
        while not self._stopped.is_set():
            try:
                for capture in self._source:
                    self.camera_trouble = ""
                    self.walker.sense(capture.hints)
                    self._trails.append((capture, self.walker.trail))
                    self.picker.offer(capture)
                    if self.recorder and capture.seen_s - recorded_s > 0.9 * INTERVAL_S:
                        recorded_s = capture.seen_s
                        self._record(self.recorder, capture)
                    if self._stopped.is_set():
                        break
                return
            except Exception as error:  # Each platform's camera fails in its own way, and may come back.
                self.camera_trouble = str(error)
                self._stopped.wait(2)

    def _record(self, recorder: Recorder, capture: Capture) -> None:
        """In full, however poor the link is."""
        try:
            recorder.add(reduce(capture, FULL_BYTES))
        except OSError as error:
            self.recorder, self.walker.trouble = None, f"{recorder.path.name}: {error.strerror}"

    async def _save(self) -> None:
        while True:
            await asyncio.sleep(SAVE_EVERY_S)
            self.trip.save(bool(self.share_as))

    async def _stay_connected(self) -> None:
        for attempt in count(secrets.randbelow(1000)):  # So that handsets spread over a server's addresses.
            try:
                self._link = Link(self.server, attempt)
                await self._walk(self._link)
            except GRPCError as error:
                self.walker.trouble = error.message or ""
            except Exception as error:  # However a link dies, the walker needs it tried again.
                self.walker.trouble = str(error) if isinstance(error, ValueError) else ""
            finally:
                self.walker.online = False
                if self._link:
                    self._link.close()
            self.pacer.failed()
            await asyncio.sleep(RETRY_S)

    async def _walk(self, link: Link) -> None:
        async with asyncio.timeout(self.pacer.timeout_s(False)) as silence, link.track() as stream:
            await stream.send_request()
            connection = _Connection(link, stream)
            work = self._ping(connection), self._send_frames(connection), self._fetch_plan(connection)
            tasks = [asyncio.create_task(each) for each in (self._listen(connection, silence), *work)]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
                raise ConnectionError
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _send(self, connection: _Connection, request: geo_pb2.TrackRequest) -> None:
        request.options.map.site, request.walk_id, request.share_as = self.site, self.trip.walk_id, self.share_as
        request.order.CopyFrom(self.walker.answer)
        async with connection.writing:
            await connection.stream.send_message(request)

    async def _ping(self, connection: _Connection) -> None:
        """Ends when the user names another server or site, or the site has another version."""
        wanted = self.server, self.site
        while wanted == (self.server, self.site) and not connection.news.is_outdated:
            connection.pings_s.append(time.monotonic())
            await self._send(connection, geo_pb2.TrackRequest(ping=True))
            await asyncio.sleep(PING_S)

    async def _send_frames(self, connection: _Connection) -> None:
        walker, pacer = self.walker, self.pacer
        for number in count():
            while len(connection.frames) >= pacer.most_in_flight or not (capture := self.picker.take()):
                await asyncio.sleep(0.02)
            interval_s = max(pacer.interval_s, walker.latest.motion.interval_s if walker.latest else 0)
            due_s = time.monotonic() + 0.9 * interval_s
            frame = await asyncio.to_thread(reduce, capture, pacer.budget_bytes)
            trail = next((trail for each, trail in list(self._trails) if each is capture), walker.trail)
            connection.frames[number] = _Sent(frame.ByteSize(), capture.seen_s, trail, walker.destination)
            request = geo_pb2.TrackRequest(
                frame=frame,
                max_age_s=MAX_AGE_S,
                destination=walker.destination,
                language=self.language,
                way_id=walker.way.id if walker.way else "",
            )
            await self._send(connection, request)
            await asyncio.sleep(due_s - time.monotonic())

    async def _listen(self, connection: _Connection, silence: asyncio.Timeout) -> None:
        walker = self.walker
        while reply := await connection.stream.recv_message():
            walker.online, walker.trouble = True, ""
            if reply.pong:
                self.pacer.pinged(time.monotonic() - connection.pings_s.popleft())
            elif (sent := connection.frames.pop(reply.frame_number)) and reply.dropped:
                walker.busy = reply.dropped != geo_pb2.DROP_SUPERSEDED
            else:
                self.pacer.answered(sent.size_bytes, time.monotonic() - sent.sent_s - reply.spent_s)
                is_wanted = sent.destination == walker.destination
                walker.hear(
                    Seen(reply.fix, reply.motion, sent.captured_s, sent.trail), reply.guidance if is_wanted else None
                )
            if reply.plan_revision:
                connection.news = reply
                walker.hear_order(reply.order if reply.HasField("order") else None)
            silence.reschedule(self._loop.time() + self.pacer.timeout_s(True))
        await connection.stream.end()
        await connection.stream.recv_trailing_metadata()

    async def _fetch_plan(self, connection: _Connection) -> None:
        plan, call = self.plan, connection.link.call
        while True:
            news, tile = connection.news, plan.wanted(self.walker.estimate or 0j)
            try:
                if news.plan_revision not in ("", plan.index.revision):
                    wanted = geo_pb2.GetPlanIndexRequest(map=news.map)
                    plan.take_index(await call("GetPlanIndex", wanted, geo_pb2.GetPlanIndexResponse, CALL_TIMEOUT_S))
                elif news.plan_revision and tile:
                    request = geo_pb2.GetPlanTileRequest(map=news.map, x=tile[0], y=tile[1])
                    plan.take_tile(
                        tile, await call("GetPlanTile", request, geo_pb2.GetPlanTileResponse, CALL_TIMEOUT_S)
                    )
            except GRPCError as error:
                if error.status != Status.RESOURCE_EXHAUSTED:
                    raise
            await asyncio.sleep(0.1)
