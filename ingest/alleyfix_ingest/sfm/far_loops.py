"""Closing loops that have drifted by more than an alley's width.

Appearance proposes a revisit, among the places that the drift could have hidden. As with a join, it must then hold
along the whole overlap, and in one place only.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.sparse.csgraph import dijkstra

from alleyfix.arrays import Bools, Floats, Ints
from alleyfix.progress import Reporter
from alleyfix_ingest.parallel import in_parallel
from alleyfix_ingest.sfm import joins
from alleyfix_ingest.sfm.features import Features
from alleyfix_ingest.sfm.loops import Revisit, close_loops, is_plausible, match_graph, pulled_together, resect
from alleyfix_ingest.sfm.model import Model, Similarity
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.pairs import Pair, verify
from alleyfix_ingest.sfm.pieces import Pieces

PROPOSALS, AROUND = 3, 25  # Places tried for one camera; cameras to either side of it that must bear a revisit out.


@dataclass
class _Search:
    pieces: Pieces
    words: dict[int, Floats]

    def __post_init__(self) -> None:
        self.model, self.options = self.pieces.model, self.pieces.options
        self.graph = match_graph(self.model, self.pieces.pairs)

    @cached_property
    def _reach(self) -> float:
        return self.pieces.reach

    def _hidden(self, later: int) -> tuple[Bools, Floats]:
        """The earlier cameras that this one may be beside, and the drift that could lie between."""
        drifts = self.options.loops.max_drift_share * dijkstra(self.graph, False, later)
        gaps = np.linalg.norm(self.model.centres - self.model.centres[later], axis=1)
        return (np.arange(len(gaps)) < later) & (drifts > self._reach / 2) & (gaps < self._reach + drifts) & (
            drifts < np.inf
        ), drifts

    def _likeliest(self, later: int, earlier: Ints) -> list[int]:
        shots = self.model.shots.tolist()
        if not self.words:
            self.words |= joins.word_counts(self.pieces.features, shots, options=self.options)
        chosen: list[int] = []
        for camera in sorted(earlier.tolist(), key=lambda each: -self.words[shots[each]] @ self.words[shots[later]]):
            chosen += [camera] * all(abs(camera - other) > 4 for other in chosen)
        return chosen[:PROPOSALS]

    def _borne_out(self, first: Revisit, near: Model, hidden: Bools) -> list[Revisit]:
        """The revisits round the first, if the overlap that it implies holds throughout."""
        model, features, own = self.model, self.pieces.features, abs(np.arange(len(hidden)) - first.camera) <= AROUND
        turn = first.world_from_cam @ model.world_from_cam[first.camera].T
        cameras = Model(model.shots, model.world_from_cam, model.centres)
        base = cameras.only(np.convolve(hidden, np.ones(2 * AROUND + 1))[AROUND:-AROUND].astype(bool) & ~own)
        placed = cameras.only(own).moved(Similarity(1.0, turn, first.centre - turn @ model.centres[first.camera]))
        step_matches = joins.best_matches(features, self.pieces.pairs)
        if joins.support(base, placed, features, step_matches, options=self.options) < self.options.loops.far_cameras:
            return []
        gaps = np.linalg.norm(placed.centres[:, None] - base.centres, axis=-1)
        rows = [
            row
            for row in np.argsort(abs(placed.shots - model.shots[first.camera]))[:12]
            if gaps[row].min() < self._reach
        ]
        ends = [tuple(model.cameras_of([base.shots[gaps[row].argmin()], placed.shots[row]]).tolist()) for row in rows]
        found = in_parallel(partial(resect, near, features, options=self.options), ends)
        return [
            each
            for row, each in zip(rows, found, strict=True)
            if each and np.linalg.norm(each.centre - placed.centres[row]) < 0.1 * self._reach
        ]

    def revisits(self, later: int) -> list[Revisit]:
        hidden, drifts = self._hidden(later)
        if not hidden.any():
            return []
        groups: list[tuple[Floats, list[Revisit]]] = []
        for earlier in self._likeliest(later, np.flatnonzero(hidden)):
            ends = int(self.model.shots[earlier]), int(self.model.shots[later])
            if not verify(self.pieces.features, ends, options=self.options):
                continue
            first = resect(
                near := self.pieces.around([earlier]), self.pieces.features, (earlier, later), options=self.options
            )
            is_new = first and all(np.linalg.norm(first.centre - centre) > self._reach / 2 for centre, _ in groups)
            if (
                first
                and is_new
                and is_plausible(self.model, first, self._reach / 10 + drifts[earlier], options=self.options)
            ):
                groups.append((first.centre, self._borne_out(first, near, hidden)))
        held = [group for _, group in groups if len(group) >= self.options.loops.far_cameras]
        return held[0] if len(held) == 1 else []


def close_far_loops(
    model: Model, features: Features, pairs: Sequence[Pair], reporter: Reporter, *, options: SfmOptions
) -> tuple[Model, list[Pair]]:
    """The model with its revisits pulled together, and the new pairs that hold them."""
    added: list[Pair] = []
    search = _Search(Pieces(model, features, pairs, options=options), {})
    for later in reporter.track("Seeking loops", range(0, len(model.shots), 4), len(model.shots) // 4):
        if not (revisits := search.revisits(later)):
            continue
        model = pulled_together(
            search.pieces.skeleton(options.tracks.adjusted_per_camera)[0], revisits, options=options
        )
        added += [each.pair for each in revisits]
        model, near = close_loops(model, features, [*pairs, *added], reporter, options=options)
        added += near
        search = replace(search, pieces=Pieces(model, features, [*pairs, *added], options=options))
    return model, added
