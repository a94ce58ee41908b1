"""Simulated phones. Each frame leaves at its planned time whatever became of the last, and is timed from then."""

import asyncio
import math
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import grpc

from alleyfix.access.links import Server
from alleyfix.fixes import Fix
from alleyfix.formats.poses import PoseRow
from alleyfix.progress import Reporter
from alleyfix.rpc import wire
from alleyfix.rpc.channels import channel_options, terms
from alleyfix.v1 import common_pb2, geo_pb2
from alleyfix_cli.load.scripts import Cue

ANSWERED, UNANSWERED = "answered", "NO_REPLY"
LEAD_S, LAST_WAIT_S = 0.5, 3.0
SERVICE = "/alleyfix.v1.GeoService"


@dataclass(frozen=True)
class Options:
    rate_hz: float = 2.0
    duration_s: float = 30.0
    ramp_s: float = 5.0
    target_ms: float = 1000.0
    site: str = ""
    photos: bool = False
    cache: bool = False


@dataclass
class Sample:
    phone: int  # The responder is -1.
    planned_s: float  # From the end of the ramp.
    truth: PoseRow | None
    outcome: str = UNANSWERED  # Or ANSWERED, why it was dropped, or a gRPC status in capitals.
    lag_s: float = 0.0  # How late the load test itself was with it.
    latency_s: float = math.inf
    fix: Fix | None = None
    from_cache: bool = False


class _Phone:
    def __init__(self, number: int, server: Server, options: Options, zero_s: float) -> None:
        self._number, self._server, self._options, self._zero_s = number, server, options, zero_s
        self.samples: list[Sample] = []
        self._replica, self._walk_id = number, secrets.token_urlsafe(24)
        self._channels = [self._channel(address) for address in server.addresses]
        self._stream: tuple[asyncio.Queue[geo_pb2.TrackRequest | None], list[Sample]] | None = None
        self._query = geo_pb2.QueryOptions(map=common_pb2.MapRef(site=options.site))
        self._tasks: set[asyncio.Task[None]] = set()

    def _channel(self, address: str) -> grpc.aio.Channel:
        options, certificate = channel_options(self._server), self._server.certificate
        if certificate:
            return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(certificate), options)
        return grpc.aio.insecure_channel(address, options)

    @property
    def _current(self) -> grpc.aio.Channel:
        return self._channels[self._replica % len(self._channels)]

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _close(self, sample: Sample, outcome: str, fix: geo_pb2.Fix | None = None) -> None:
        sample.outcome, sample.latency_s = outcome, time.monotonic() - self._zero_s - sample.planned_s
        if fix is not None:
            del fix.matches[:]
            sample.fix = wire.fix_from(fix)

    async def walk(self, script: Sequence[Cue], first: int, joins_s: float) -> None:
        """At the script's end, another walker sets out from its start."""
        count = math.ceil((self._options.duration_s - joins_s) * self._options.rate_hz)
        for step in range(count):
            cue, planned_s = script[(first + step) % len(script)], joins_s + step / self._options.rate_hz
            await asyncio.sleep(self._zero_s + planned_s - time.monotonic())
            self.samples.append(sample := Sample(self._number, planned_s, cue.truth))
            sample.lag_s = time.monotonic() - self._zero_s - planned_s
            if self._options.photos:
                self._spawn(self._locate(cue.frame, sample))
                continue
            if cue is script[0]:
                self._end_stream()
                self._walk_id = secrets.token_urlsafe(24)
            self._send(cue.frame, sample)
        self._end_stream()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=LAST_WAIT_S + self._options.target_ms / 1000)
        for task in list(self._tasks):
            task.cancel()
        await asyncio.gather(*(channel.close() for channel in self._channels))

    async def _locate(self, frame: geo_pb2.Frame, sample: Sample) -> None:
        request = geo_pb2.LocateRequest(options=self._query, frame=frame, skip_cache=not self._options.cache)
        call = self._current.unary_unary(
            f"{SERVICE}/Locate", geo_pb2.LocateRequest.SerializeToString, geo_pb2.LocateResponse.FromString
        )
        try:
            reply = await call(request, **terms(self._server, self._options.target_ms / 1000 + LAST_WAIT_S))
        except grpc.aio.AioRpcError as error:
            self._replica += error.code() == grpc.StatusCode.UNAVAILABLE
            self._close(sample, error.code().name)
        else:
            self._close(sample, ANSWERED, reply.fix)
            sample.from_cache = reply.from_cache

    def _end_stream(self) -> None:
        if self._stream:
            self._stream[0].put_nowait(None)
            self._stream = None

    def _send(self, frame: geo_pb2.Frame, sample: Sample) -> None:
        if self._stream is None:
            self._stream = asyncio.Queue(), []
            self._spawn(self._follow(*self._stream))
        max_age_s = self._options.target_ms / 1000
        self._stream[0].put_nowait(
            geo_pb2.TrackRequest(options=self._query, frame=frame, walk_id=self._walk_id, max_age_s=max_age_s)
        )
        self._stream[1].append(sample)

    async def _follow(self, outbox: asyncio.Queue[geo_pb2.TrackRequest | None], sent: list[Sample]) -> None:
        async def requests() -> Any:
            while (request := await outbox.get()) is not None:
                yield request

        call = self._current.stream_stream(
            f"{SERVICE}/Track", geo_pb2.TrackRequest.SerializeToString, geo_pb2.TrackResponse.FromString
        )
        try:
            async for reply in call(requests(), **terms(self._server, None)):
                if reply.dropped:
                    self._close(
                        sent[reply.frame_number], geo_pb2.Drop.Name(reply.dropped).removeprefix("DROP_").lower()
                    )
                else:
                    self._close(sent[reply.frame_number], ANSWERED, reply.fix)
        except grpc.aio.AioRpcError as error:
            for sample in sent:
                if sample.outcome == UNANSWERED:
                    self._close(sample, error.code().name)
            self._replica += 1
        finally:
            if self._stream and self._stream[1] is sent:
                self._end_stream()


def run_load(
    server: Server,
    responder: Server | None,
    scripts: Sequence[Sequence[Cue]],
    count: int,
    options: Options,
    reporter: Reporter,
) -> list[Sample]:
    async def show(zero_s: float) -> None:
        while True:
            total = round(options.ramp_s + options.duration_s)
            reporter.step(f"{count} phones (s)", min(total, round(time.monotonic() - zero_s + options.ramp_s)), total)
            await asyncio.sleep(1)

    async def run() -> list[Sample]:
        zero_s = time.monotonic() + LEAD_S + options.ramp_s
        phones = [_Phone(number, server, options, zero_s) for number in range(count)]
        walks, period_s = [], 1 / options.rate_hz
        for number, (phone, script) in enumerate(zip(phones, cycle(scripts), strict=False)):
            share = (
                number / count
            )  # Phones are spread evenly along their walks, through the ramp and within a frame's period.
            joins_s = (share - math.floor((1 - share) * options.ramp_s / period_s)) * period_s
            walks.append(phone.walk(script, int(share * len(script)), joins_s))
        if responder:
            phones.append(_Phone(-1, responder, options, zero_s))
            walks.append(phones[-1].walk(scripts[0], 0, -options.ramp_s))
        progress = asyncio.create_task(show(zero_s))
        await asyncio.gather(*walks)
        progress.cancel()
        return [sample for phone in phones for sample in phone.samples]

    return asyncio.run(run())
