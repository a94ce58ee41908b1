"""The verified method: one frame and a walk's state in, a fix and the next state out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

import numpy as np

from alleyfix.arrays import Floats, Ints, Pixels
from alleyfix.fixes import Fix, State
from alleyfix.geometry.pose import Focal
from alleyfix.localisation import candidates, place_filter, tracker, verdicts
from alleyfix.localisation.evidence import evidence_of
from alleyfix.localisation.query import Query
from alleyfix.localisation.retrieval import Neighbours, top_matches
from alleyfix.localisation.search import Search
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.site import Site
from alleyfix.signs import Reading

NEIGHBOURS = 100
LANDMARK_CANDIDATES, PLACE_CANDIDATES = 3, 3
PEAK_SPACINGS = 5.0
READ_EVERY_S, SEEK_EVERY_S, ASTRAY_S = 3.0, 1.4, 2.0
STRIDE_M = 0.7
# Photos often share a timestamp, and a clock may step back. Neither means that no time has passed.
LEAST_ELAPSED_S = 0.05
STATED_FOCAL_SIGMA = 0.1  # Stabilised video and cropped photos keep their lens's EXIF.
MAX_NORTH_ERROR_DEG = 30.0

Outcome = tuple[verdicts.Verdict, Neighbours, WalkState]


class Retrieval(Protocol):
    """The work that other services do."""

    def nearest(self, pixels: Pixels, count: int) -> Neighbours: ...

    def landmarks(self, vectors: Floats) -> tuple[Ints, Floats]: ...

    def read(self, pixels: Pixels) -> Sequence[Reading]: ...


@dataclass(frozen=True)
class Switches:
    """All on in the product. The benchmark switches each off in turn, to show what it is worth."""

    geometry: bool = True
    twins: bool = True
    landmarks: bool = True
    sequence: bool = True
    signs: bool = True
    quality: bool = True


class Localiser:
    def __init__(self, site: Site, retrieval: Retrieval, switches: Switches | None = None) -> None:
        self._site, self._retrieval, self._switches = site, retrieval, switches or Switches()
        self._geometric = self._switches.geometry and site.version.has_points

    def step(self, state: WalkState, query: Query) -> tuple[Fix, WalkState]:
        """Localisers that are given the same frame may share its `query`."""
        state, motion = self._predict(state if self._switches.sequence else WalkState(), query)
        verdict, matches, state = (self._by_geometry if self._geometric else self._by_sequence)(state, query, motion)
        version, is_fixed = self._site.version, verdict.state == State.FIXED
        candidates = tuple(version.origin.place(np.append(place_m, 0)) for place_m in verdict.candidates_m)
        knows_north = version.manifest.heading_sigma_deg <= MAX_NORTH_ERROR_DEG
        fix = Fix(
            verdict.state,
            candidates[0] if verdict.state in (State.FIXED, State.COASTING) else None,
            verdict.heading_deg if knows_north and np.isfinite(verdict.heading_deg or 0) else None,
            verdict.radius_m,
            candidates,
            top_matches(version, matches),
            None if is_fixed else query.advice,
            verdict.attitude,
        )
        return fix, replace(state, unfixed_s=0.0) if is_fixed else state

    def _by_geometry(self, state: WalkState, query: Query, motion: place_filter.Motion) -> Outcome:
        site, search = self._site, Search(self._site, query, state, motion.change, self._switches.twins)
        search.check([track.candidate for track in state.tracks[:2] if track.proof > 0])
        # Most frames of a walk are settled by now, and need neither the index nor the encoder.
        if not search.is_settled and self._switches.landmarks and len(vectors := query.features.vectors):
            voted = candidates.by_landmarks(site, query.features, state.focal, *self._retrieval.landmarks(vectors))
            search.check(islice(candidates.distinct(voted, search.tried), LANDMARK_CANDIDATES))
        peaks: list[place_filter.Peak] = []
        if search.is_settled:
            neighbours = search.supporting_views()
        elif (
            self._switches.landmarks
            and state.unfixed_s > ASTRAY_S
            and state.unsought_s < SEEK_EVERY_S
            and query.is_clear
        ):
            # The landmarks would know so clear a picture. This walker is off the map, and a search is mostly in vain.
            neighbours = Neighbours(np.empty(0, int), np.empty(0))
            peaks = place_filter.peaks(
                place_filter.pruned(state.belief), site, PLACE_CANDIDATES, PEAK_SPACINGS * site.spacing_m
            )
        else:
            neighbours, state = self._retrieval.nearest(query.pixels, NEIGHBOURS), replace(state, unsought_s=0.0)
            state, _, peaks = self._update_belief(state, query, motion, neighbours, lambda _: True)
            favoured = (candidates.at_place(site, peak.place, neighbours, query.hints.compass_deg) for peak in peaks)
            search.check(candidates.distinct(favoured, search.tried))
        state = replace(state, tracks=tuple(search.tracks()), focal=search.focal())
        # A clear picture that fits nothing here means that the walker is somewhere else.
        verdict = verdicts.by_geometry(
            site, state.tracks, peaks, may_coast=not (self._switches.quality and query.is_clear)
        )
        if verdict.state == State.FIXED:
            best, verdict = state.tracks[0], replace(verdict, attitude=search.attitude())
            state = replace(state, belief=place_filter.pinned(site, best.position_m, np.nan_to_num(best.velocity)))
        return verdict, neighbours, replace(state, belief=place_filter.pruned(state.belief))

    def _by_sequence(self, state: WalkState, query: Query, motion: place_filter.Motion) -> Outcome:
        site, neighbours = self._site, self._retrieval.nearest(query.pixels, NEIGHBOURS)
        state, evidence, peaks = self._update_belief(
            state, query, motion, neighbours, lambda best: best.chance < verdicts.SURE
        )
        fit_log = 0.0 if query.is_blank else float(evidence.at(site.around(peaks[0].place)[0]).max())
        heading_deg = candidates.heading_at(site, peaks[0].place, neighbours)
        verdict = verdicts.by_sequence(site, peaks, fit_log, motion.change, state.unfixed_s, heading_deg)
        return verdict, neighbours, state

    def _update_belief(
        self,
        state: WalkState,
        query: Query,
        motion: place_filter.Motion,
        neighbours: Neighbours,
        in_doubt: Callable[[place_filter.Peak], bool],
    ) -> tuple[WalkState, place_filter.Evidence, list[place_filter.Peak]]:
        """The belief after this frame. Signs are read only if it leaves doubt without them."""
        site, prior = self._site, state.belief
        change = max(motion.change, 0.02)  # The same picture again is not new evidence.
        weight = change * (query.weight if self._switches.quality else 1.0)

        def given(
            state: WalkState, readings: Sequence[Reading]
        ) -> tuple[WalkState, place_filter.Evidence, list[place_filter.Peak]]:
            evidence = evidence_of(site, neighbours, readings, query.hints, weight, self._geometric)
            belief = place_filter.update(prior, evidence, change, judges_off_map=not self._geometric)
            return (
                replace(state, belief=belief),
                evidence,
                place_filter.peaks(belief, site, PLACE_CANDIDATES, PEAK_SPACINGS * site.spacing_m),
            )

        unread = given(state, ())
        may_read = self._switches.signs and site.signs and state.unread_s >= READ_EVERY_S and query.is_legible
        if may_read and in_doubt(unread[2][0]):
            return given(replace(state, unread_s=0.0), self._retrieval.read(query.pixels))
        return unread

    def _predict(self, state: WalkState, query: Query) -> tuple[WalkState, place_filter.Motion]:
        """The state as it is expected to be at this frame, before looking at it."""
        elapsed_s = float(np.clip(np.nan_to_num(abs(query.time_s - state.time_s)), LEAST_ELAPSED_S, 1e6))
        steps = np.nan if query.hints.steps is None else float(query.hints.steps)
        walked_m = STRIDE_M * (steps - state.steps) if steps >= state.steps else None
        motion = place_filter.Motion(elapsed_s, query.change_from(state.digest), walked_m)
        focal = state.focal
        if not abs(query.shape - state.shape) < 0.02:
            focal = (
                Focal(float(np.log(query.focal_diagonals)), STATED_FOCAL_SIGMA) if query.focal_diagonals else Focal()
            )
        belief, aged = (
            place_filter.predict(state.belief, self._site, motion),
            tuple(tracker.predict(state.tracks, elapsed_s)),
        )
        waits_s = state.unfixed_s + elapsed_s, state.unread_s + elapsed_s, state.unsought_s + elapsed_s
        advanced = WalkState(query.time_s, steps, *waits_s, query.shape, focal, belief, aged, query.digest)
        return advanced, motion
