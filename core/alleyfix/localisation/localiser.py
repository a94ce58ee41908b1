"""The verified method: one frame and a walk's state in, a fix and the next state out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from alleyfix.arrays import Floats, Ints, Pixels
from alleyfix.fixes import Fix, State
from alleyfix.geometry.lens import Lens
from alleyfix.localisation import candidates, place_filter, tracker, verdicts
from alleyfix.localisation.details import attitude_of, supporting_views
from alleyfix.localisation.evidence import evidence_of
from alleyfix.localisation.options import LocaliserOptions
from alleyfix.localisation.place_filter import Belief, Evidence, Motion, Peak
from alleyfix.localisation.query import Query
from alleyfix.localisation.retrieval import Neighbours, top_matches
from alleyfix.localisation.search import Layer, Search
from alleyfix.localisation.walk_state import WalkState
from alleyfix.localisation.zoom import check_zoom
from alleyfix.maps.site import Site
from alleyfix.signs import Reading


class Retrieval(Protocol):
    """The work that other services do."""

    def nearest(self, pixels: Pixels, count: int) -> Neighbours: ...

    def landmarks(self, descriptor_set: str, vectors: Floats) -> tuple[Ints, Floats]: ...

    def read(self, pixels: Pixels) -> Sequence[Reading]: ...


@dataclass(frozen=True)
class Outcome:
    """All that was made of one frame."""

    verdict: verdicts.Verdict
    neighbours: Neighbours
    state: WalkState
    search: Search | None = None  # None on a map with no 3D points.


@dataclass(frozen=True)
class Localiser:
    site: Site
    retrieval: Retrieval
    layers: Sequence[Layer]
    options: LocaliserOptions = LocaliserOptions()

    def step(self, state: WalkState, query: Query) -> tuple[Fix, WalkState]:
        """Localisers that are given the same frame may share its `query`."""
        outcome, version = self.examine(state, query), self.site.version
        verdict, is_fixed = outcome.verdict, outcome.verdict.state == State.FIXED
        places = tuple(version.origin.place(np.append(place_m, 0)) for place_m in verdict.candidates_m)
        knows_north = version.manifest.heading_sigma_deg <= self.options.search.max_north_error_deg
        fix = Fix(
            verdict.state,
            places[0] if verdict.state in (State.FIXED, State.COASTING) else None,
            verdict.heading_deg if knows_north and np.isfinite(verdict.heading_deg or 0) else None,
            verdict.radius_m,
            places,
            top_matches(version, outcome.neighbours),
            None if is_fixed else query.advice,
            verdict.attitude,
        )
        return fix, replace(outcome.state, unfixed_s=0.0) if is_fixed else outcome.state

    def examine(self, state: WalkState, query: Query) -> Outcome:
        state, motion = self._predict(state if self.options.switches.sequence else WalkState(), query)
        return (self._by_geometry if self._is_geometric else self._by_sequence)(state, query, motion)

    @property
    def _is_geometric(self) -> bool:
        return self.options.switches.geometry and bool(self.layers)

    def _by_geometry(self, state: WalkState, query: Query, motion: Motion) -> Outcome:
        site, options = self.site, self.options
        lens = state.lens or Lens.prior(query.camera, state.shape, options.verification.pose.lens)
        search = Search(site, query, lens, options, state.tracks, motion.change)
        state, used = self._look_in_layers(search, state)
        neighbours, peaks, is_clear = Neighbours(np.empty(0, int), np.empty(0)), list[Peak](), False
        if not search.followed():
            is_clear = search.is_clear(used[0])
            is_astray = state.unfixed_s > options.search.astray_s and state.unsought_s < options.search.seek_every_s
            if options.switches.landmarks and is_astray and is_clear:  # The landmarks would know it.
                peaks = self._peaks(place_filter.pruned(state.belief, options=options.filter))
            else:
                neighbours = self.retrieval.nearest(query.pixels, options.search.neighbours)
                state, _, peaks = self._update_belief(state, query, motion, neighbours, lambda _: not search.was_proven)
                state, compass_deg = replace(state, unsought_s=0.0), query.hints.compass_deg
                favoured = [
                    candidates.at_place(site, peak.place, neighbours, compass_deg, options.candidates) for peak in peaks
                ]
                for layer in used[:1] if state.layer else used:
                    search.check_new(layer, favoured, len(favoured))
        for layer in used:
            search.polish(layer)
        search.pool()
        state = replace(state, tracks=tuple(search.tracks()), lens=search.next_lens())
        # A clear picture that fits nothing here means that the walker is somewhere else.
        may_coast = not (options.switches.quality and is_clear)
        verdict = verdicts.by_geometry(site, state.tracks, peaks, may_coast, options.tracker, options=options.verdict)
        if settled := search.settled:
            state = replace(state, layer=settled.cloud.model.name)
        if followed := search.followed():
            neighbours = neighbours if len(neighbours.views) else supporting_views(site, followed)
            if verdict.state == State.FIXED:
                best, verdict = state.tracks[0], replace(verdict, attitude=attitude_of(site, followed))
                state = replace(state, belief=place_filter.pinned(site, best.position_m, best.velocity))
        belief = place_filter.pruned(state.belief, options=options.filter)
        return Outcome(verdict, neighbours, replace(state, belief=belief), search)

    def _look_in_layers(self, search: Search, state: WalkState) -> tuple[WalkState, list[Layer]]:
        """Most frames are settled where their track expects them, and need neither the index nor the encoder.

        A walk keeps to the layer that last settled it. It tries the others now and then, or if it is lost in the dark.
        """
        layers = sorted(self.layers, key=lambda layer: layer.cloud.model.name != state.layer)
        saved_s, used = state.unswitched_s - self.options.search.seek_every_s, dict.fromkeys(layers[:1])
        if saved_s < 0 and (search.was_proven or search.is_clear(layers[0])):
            layers = layers[:1]
        for layer in layers if search.was_proven else layers[:1]:
            if not search.is_ample:
                search.check_tracks(layer)
                used[layer] = None
        # A track is never first proven without a search for its rivals.
        for number, layer in enumerate(() if search.was_proven and search.settled else layers):
            if not (number and search.is_ample):
                if layer not in used:
                    search.check_tracks(layer)
                if self.options.switches.landmarks:
                    search.check_landmarks(layer, self.retrieval.landmarks)
                used[layer] = None
        check_zoom(search, layers[0])
        return replace(state, unswitched_s=max(0.0, saved_s)) if len(used) > 1 else state, list(used)

    def _by_sequence(self, state: WalkState, query: Query, motion: Motion) -> Outcome:
        site, options = self.site, self.options
        neighbours = self.retrieval.nearest(query.pixels, options.search.neighbours)
        state, evidence, peaks = self._update_belief(
            state, query, motion, neighbours, lambda best: best.chance < options.verdict.sure
        )
        fit_log = 0.0 if query.is_blank else float(evidence.at(site.around(peaks[0].place)[0]).max())
        heading_deg = candidates.heading_at(site, peaks[0].place, neighbours)
        verdict = verdicts.by_sequence(
            site, peaks, fit_log, motion.change, state.unfixed_s, heading_deg, options=options.verdict
        )
        return Outcome(verdict, neighbours, state)

    def _peaks(self, belief: Belief) -> list[Peak]:
        options = self.options.search
        return place_filter.peaks(
            belief, self.site, options.place_candidates, options.peak_spacings * self.site.spacing_m
        )

    def _update_belief(
        self, state: WalkState, query: Query, motion: Motion, neighbours: Neighbours, in_doubt: Callable[[Peak], bool]
    ) -> tuple[WalkState, Evidence, list[Peak]]:
        """The belief after this frame. Signs are read only if it leaves doubt without them."""
        site, options, prior = self.site, self.options, state.belief
        change = max(motion.change, 0.02)  # The same picture again is not new evidence.
        weight = change * (query.weight if options.switches.quality else 1.0)

        def given(state: WalkState, readings: Sequence[Reading]) -> tuple[WalkState, Evidence, list[Peak]]:
            geometric = self._is_geometric
            evidence = evidence_of(site, neighbours, readings, query.hints, weight, geometric, options=options.evidence)
            belief = place_filter.update(prior, evidence, change, judges_off_map=not geometric, options=options.filter)
            return replace(state, belief=belief), evidence, self._peaks(belief)

        unread, is_due = given(state, ()), state.unread_s >= options.search.read_every_s
        if options.switches.signs and site.signs and is_due and query.is_legible and in_doubt(unread[2][0]):
            return given(replace(state, unread_s=0.0), self.retrieval.read(query.pixels))
        return unread

    def _predict(self, state: WalkState, query: Query) -> tuple[WalkState, Motion]:
        """The state as it is expected to be at this frame, before looking at it."""
        options, shape = self.options, query.size[0] / query.size[1]
        # Photos often share a timestamp, and a clock may stick or step back. Time has passed all the same.
        claimed_s = min(abs(query.time_s - state.time_s), 1e6)
        elapsed_s = claimed_s if claimed_s >= options.search.least_elapsed_s else options.tracker.usual_gap_s
        steps = np.nan if query.hints.steps is None else float(query.hints.steps)
        walked_m = options.search.stride_m * (steps - state.steps) if steps >= state.steps else None
        motion, stated = Motion(elapsed_s, query.change_from(state.digest), walked_m), query.camera.parameters
        is_same_lens = abs(shape / state.shape - 1) < 0.015 and np.allclose(stated, state.stated, 0, 0.02, True)
        predicted = WalkState(
            time_s=query.time_s,
            steps=steps,
            unfixed_s=state.unfixed_s + elapsed_s,
            unread_s=state.unread_s + elapsed_s,
            unsought_s=state.unsought_s + elapsed_s,
            unswitched_s=min(state.unswitched_s + elapsed_s, options.search.switch_burst * options.search.seek_every_s),
            layer=state.layer,
            shape=shape,
            stated=state.stated if is_same_lens else stated,
            lens=state.lens if is_same_lens else None,
            belief=place_filter.predict(state.belief, self.site, motion, options=options.filter),
            tracks=tuple(tracker.predict(state.tracks, elapsed_s, options.tracker)),
            digest=query.digest,
        )
        return predicted, motion
