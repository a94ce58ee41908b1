"""What a service counts and times, for Prometheus. No label holds anything that a caller chose."""

from contextlib import AbstractContextManager
from typing import cast

from prometheus_client import Counter, Gauge, Histogram

BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

STAGES = Histogram("alleyfix_stage_seconds", "Time in one stage of the work", ["stage"], buckets=BUCKETS_S)
CALLS = Counter("alleyfix_calls", "Finished calls and pages", ["method", "status"])
FRAMES = Counter("alleyfix_frames", "Frames, by their state or why they have none", ["outcome"])
WAITING = Gauge("alleyfix_waiting", "Work that is queued", ["queue"])
STREAMS = Gauge("alleyfix_streams", "Open walks")
BATCHES = Histogram("alleyfix_batch_images", "Images in one run of a network", buckets=(1, 2, 4, 8, 16, 32, 64))


def timed(stage: str) -> AbstractContextManager[object]:
    return cast(AbstractContextManager[object], STAGES.labels(stage).time())
