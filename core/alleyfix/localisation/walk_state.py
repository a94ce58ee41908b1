"""All that the localiser remembers of a walk. It holds no picture, and fits in a few kilobytes."""

import io
from dataclasses import astuple, dataclass, field

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.geometry.pose import Focal
from alleyfix.localisation.place_filter import Belief
from alleyfix.localisation.tracker import Track


@dataclass(frozen=True)
class WalkState:
    time_s: float = np.nan
    steps: float = np.nan
    unfixed_s: float = np.inf  # Since the last fix.
    unread_s: float = np.inf  # Since signs were last read.
    unsought_s: float = np.inf  # Since the views were last searched.
    shape: float = np.nan  # The picture's longer side over its shorter: another shape is another focal length.
    focal: Focal = field(default_factory=Focal)
    belief: Belief = field(default_factory=Belief)
    tracks: tuple[Track, ...] = ()
    digest: Floats = field(default_factory=lambda: np.empty(0))  # Enough of the last frame to tell if the next is new.

    def to_bytes(self) -> bytes:
        packed = io.BytesIO()
        np.savez_compressed(
            packed,
            scalars=[
                self.time_s,
                self.steps,
                self.unfixed_s,
                self.unread_s,
                self.unsought_s,
                self.shape,
                *astuple(self.focal),
            ],
            places=self.belief.places.astype(np.uint32),
            hypotheses=np.column_stack([self.belief.chances, self.belief.velocities]).astype(np.float32),
            tracks=np.array([np.hstack(astuple(track)) for track in self.tracks]),
            digest=self.digest.astype(np.float16),
        )
        return packed.getvalue()

    @classmethod
    def from_bytes(cls, packed: bytes) -> "WalkState":
        with np.load(io.BytesIO(packed)) as stored:
            time_s, steps, unfixed_s, unread_s, unsought_s, shape, *focal = stored["scalars"].tolist()
            hypotheses = stored["hypotheses"].astype(np.float64)
            belief = Belief(stored["places"].astype(np.int64), hypotheses[:, 0], hypotheses[:, 1:])
            tracks = tuple(Track(row[:2], row[2:4], *row[4:].tolist()) for row in stored["tracks"])
            return cls(
                time_s,
                steps,
                unfixed_s,
                unread_s,
                unsought_s,
                shape,
                Focal(*focal),
                belief,
                tracks,
                stored["digest"].astype(np.float64),
            )
