"""All that the localiser remembers of a walk. It holds no picture, and fits in a few kilobytes."""

import io
from dataclasses import astuple, dataclass, field

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.geometry.camera import Camera
from alleyfix.geometry.lens import Lens
from alleyfix.localisation.place_filter import Belief
from alleyfix.localisation.tracker import Track


@dataclass(frozen=True)
class WalkState:
    time_s: float = np.nan
    steps: float = np.nan
    unfixed_s: float = np.inf  # Since the last fix.
    unread_s: float = np.inf  # Since signs were last read.
    unsought_s: float = np.inf  # Since the views were last searched.
    unswitched_s: float = np.inf  # Time saved up for trying the map's other layers.
    layer: str = ""  # The kind of local features that last settled a frame.
    # The picture's width over its height, and the stated Camera.parameters. If either changes, so has the lens.
    shape: float = np.nan
    stated: Floats = field(default_factory=lambda: Camera().parameters)
    lens: Lens | None = None
    belief: Belief = field(default_factory=Belief)
    tracks: tuple[Track, ...] = ()
    digest: Floats = field(default_factory=lambda: np.empty(0))  # Enough of the last frame to tell if the next is new.

    def to_bytes(self) -> bytes:
        packed, lens = io.BytesIO(), self.lens
        np.savez_compressed(
            packed,
            scalars=[
                self.time_s,
                self.steps,
                self.unfixed_s,
                self.unread_s,
                self.unsought_s,
                self.unswitched_s,
                self.shape,
            ],
            layer=self.layer,
            stated=self.stated,
            lens=lens.packed() if lens else [],
            places=self.belief.places.astype(np.uint32),
            hypotheses=np.column_stack([self.belief.chances, self.belief.velocities]).astype(np.float32),
            tracks=np.array([np.hstack(list(map(np.ravel, astuple(track)))) for track in self.tracks]),
            digest=self.digest.astype(np.float16),
        )
        return packed.getvalue()

    @classmethod
    def from_bytes(cls, packed: bytes) -> "WalkState":
        with np.load(io.BytesIO(packed)) as stored:
            scalars, lens, hypotheses = stored["scalars"], stored["lens"], stored["hypotheses"].astype(np.float64)
            time_s, steps, unfixed_s, unread_s, unsought_s, unswitched_s, shape = scalars.tolist()
            return cls(
                time_s,
                steps,
                unfixed_s,
                unread_s,
                unsought_s,
                unswitched_s,
                str(stored["layer"]),
                shape,
                stored["stated"],
                Lens.unpacked(lens) if len(lens) else None,
                Belief(stored["places"].astype(np.int64), hypotheses[:, 0], hypotheses[:, 1:]),
                tuple(Track(row[:2], row[2:4], row[4:8].reshape(2, 2), *row[8:-1]) for row in stored["tracks"]),
                stored["digest"].astype(np.float64),
            )
