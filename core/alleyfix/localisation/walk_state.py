"""All that the localiser remembers of a walk. It holds no picture, and fits in a few kilobytes."""

import io
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.geometry.camera import Camera
from alleyfix.geometry.lens import Lens
from alleyfix.localisation.odometer import Odometer
from alleyfix.localisation.place_filter import Belief
from alleyfix.localisation.reckoning import Reckoning
from alleyfix.localisation.runs import Run
from alleyfix.localisation.tracker import Track


@dataclass(frozen=True)
class Timers:
    time_s: float = np.nan  # The last frame's, on its own clock,
    lag_s: float = 0.0  # which has fallen this far behind the server's.
    unbegun_s: float = 0.0  # Since the walk began.
    unfixed_s: float = np.inf  # Since the last fix.
    unread_s: float = np.inf  # Since a whole frame was read for signs.
    unchecked_s: float = np.inf  # Since the signs that the map expects were looked for.
    uncontradicted_s: float = np.inf  # Since one of them named a place that is not on the map.
    unsought_s: float = np.inf  # Since the views were searched.
    unproven_s: float = 0.0  # Since the last fix, or the last pose with much proof.
    unlost_s: float = 0.0  # Since the last frame that came with no proven track.
    unsearched_s: float = np.inf  # Since a frame could be sought all over the site,
    unseen_s: float = np.inf  # and since one was looked at at all.
    unswitched_s: float = np.inf  # Time saved up for trying the map's other layers.

    def later(self, elapsed_s: float) -> "Timers":
        return replace(self, **{name: value + elapsed_s for name, value in vars(self).items() if name.startswith("un")})


@dataclass(frozen=True)
class WalkState:
    timers: Timers = Timers()
    layer: str = ""  # The kind of local features that last settled a frame.
    # The picture's width over its height, and the stated Camera.parameters. If either changes, so has the lens.
    shape: float = np.nan
    stated: Floats = field(default_factory=lambda: Camera().parameters)
    lens: Lens | None = None
    odometer: Odometer = Odometer()
    belief: Belief = field(default_factory=Belief)
    tracks: tuple[Track, ...] = ()
    reckoning: Reckoning = field(default_factory=Reckoning)
    run: Run = field(default_factory=Run)
    is_confirmed: bool = False  # Whether a sign has agreed with the map since the walker was last lost.
    contradicted_m: Floats = field(default_factory=lambda: np.zeros(2))  # Where one last did not.
    sharpness: float = np.nan  # Of the last few seconds' frames.
    radius_m: float = 0.0  # The last that was given.
    digest: Floats = field(default_factory=lambda: np.empty(0))  # Enough of the last frame to tell if the next is new.

    def timed(self, **timers: float) -> "WalkState":
        return replace(self, timers=replace(self.timers, **timers))

    def to_bytes(self) -> bytes:
        packed, lens, reckoning = io.BytesIO(), self.lens, self.reckoning
        np.savez_compressed(
            packed,
            scalars=[
                self.shape,
                self.is_confirmed,
                self.sharpness,
                self.radius_m,
                reckoning.alley_m,
                reckoning.fit_log,
            ],
            timers=_row(self.timers),
            layer=self.layer,
            stated=self.stated,
            lens=lens.packed() if lens else [],
            odometer=_row(self.odometer),
            places=self.belief.places.astype(np.uint32),
            hypotheses=np.column_stack([self.belief.chances, self.belief.velocities]).astype(np.float32),
            tracks=np.array(list(map(_row, self.tracks))),
            particles=reckoning.particles.astype(np.float32),
            run=_row(self.run),
            contradicted_m=self.contradicted_m,
            digest=self.digest.astype(np.float16),
        )
        return packed.getvalue()

    @classmethod
    def from_bytes(cls, packed: bytes) -> "WalkState":
        with np.load(io.BytesIO(packed)) as stored:
            lens, hypotheses, run = stored["lens"], stored["hypotheses"].astype(np.float64), stored["run"]
            shape, is_confirmed, sharpness, radius_m, alley_m, fit_log = stored["scalars"].tolist()
            return cls(
                Timers(*stored["timers"].tolist()),
                str(stored["layer"]),
                shape,
                stored["stated"],
                Lens.unpacked(lens) if len(lens) else None,
                Odometer(*stored["odometer"].tolist()),
                Belief(stored["places"].astype(np.int64), hypotheses[:, 0], hypotheses[:, 1:]),
                tuple(Track(row[:2], row[2:4], row[4:8].reshape(2, 2), *row[8:-1]) for row in stored["tracks"]),
                Reckoning(stored["particles"].astype(np.float64), alley_m, fit_log),
                Run(run[:2], run[2:4], *run[4:]),
                bool(is_confirmed),
                stored["contradicted_m"],
                sharpness,
                radius_m,
                stored["digest"].astype(np.float64),
            )


def _row(record: Any) -> Floats:
    """A dataclass's numbers, in the order of its fields."""
    return np.hstack(list(map(np.ravel, astuple(record)))).astype(np.float64)
