"""The verified method: one frame and a walk's state in, a fix and the next state out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Protocol

import numpy as np

from alleyfix.arrays import Floats, Ints, Pixels
from alleyfix.fixes import Fix, State
from alleyfix.geometry.lens import Lens
from alleyfix.localisation import candidates, layers, odometer, place_filter, prediction, runs, sign_check, verdicts
from alleyfix.localisation.details import attitude_of, supporting_views
from alleyfix.localisation.evidence import evidence_of, spreads_at
from alleyfix.localisation.options import LocaliserOptions
from alleyfix.localisation.outcome import Outcome
from alleyfix.localisation.place_filter import Belief, Evidence, Peak
from alleyfix.localisation.query import Query
from alleyfix.localisation.retrieval import Neighbours, top_matches
from alleyfix.localisation.search import Layer, Search, layers_of
from alleyfix.localisation.sign_veto import SignVeto
from alleyfix.localisation.two_view import ViewMatcher
from alleyfix.localisation.view_search import ViewSearch
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.site import Site
from alleyfix.signs import Reading


class Retrieval(Protocol):
    """The work that other services do."""

    def nearest(self, pixels: Pixels, count: int) -> Neighbours: ...

    def landmarks(self, descriptor_set: str, vectors: Floats) -> tuple[Ints, Floats]: ...

    def read(self, pixels: Pixels) -> Sequence[Reading]: ...


@dataclass(frozen=True)
class Localiser:
    site: Site
    retrieval: Retrieval
    layers: Sequence[Layer]
    views: ViewMatcher
    options: LocaliserOptions = LocaliserOptions()

    @classmethod
    def of(cls, site: Site, retrieval: Retrieval, provider: str) -> "Localiser":
        own, features = layers_of(site.version, provider), site.version.local_features
        extractor = own[0].extractor if own else features.extractor(provider)
        return cls(site, retrieval, own, ViewMatcher(site.version, features.model, extractor))

    def step(self, state: WalkState, query: Query) -> tuple[Fix, WalkState]:
        """Localisers that are given the same frame may share its `query`."""
        outcome, version = self.examine(state, query), self.site.version
        verdict, followed = outcome.verdict, outcome.search and outcome.search.followed()
        places = tuple(version.origin.place(np.append(place_m, 0)) for place_m in verdict.candidates_m)
        knows_north = version.manifest.heading_sigma_deg <= self.options.search.max_north_error_deg
        neighbours = outcome.neighbours or (supporting_views(self.site, followed) if followed else None)
        is_fixed = verdict.state == State.FIXED
        fix = Fix(
            verdict.state,
            places[0] if verdict.has_position else None,
            verdict.heading_deg if knows_north and np.isfinite(verdict.heading_deg or 0) else None,
            verdict.radius_m,
            places,
            top_matches(version, neighbours) if neighbours else (),
            None if is_fixed else query.advice,
            attitude_of(self.site, followed) if is_fixed and followed else None,
            local_radius_m=verdict.local_radius_m,
        )
        return fix, outcome.state

    def examine(self, state: WalkState, query: Query) -> Outcome:
        options = self.options
        state, motion = prediction.predict(
            state if options.switches.sequence else WalkState(), query, self.site, options
        )
        prior = cache(partial(place_filter.predict, state.belief, self.site, motion, options=options.filter))
        outcome = Outcome(query, motion, state, prior)
        if self._has_points:
            self._by_points(outcome)
        else:
            self._by_retrieval(outcome)
        if not outcome.verdict.has_position and any(self._is_bare(peak.place) for peak in outcome.peaks):
            self._by_views(outcome)
        if options.switches.signs:
            SignVeto(self.site, self.views, self.retrieval.read, options).apply(outcome)
        self._remember(outcome)
        return outcome

    @property
    def _has_points(self) -> bool:
        return self.options.switches.geometry and bool(self.layers)

    def _is_bare(self, place: int) -> bool:
        """Whether a surveyed frame sees too few points to give a pose."""
        least = self.options.verification.pose.min_inliers
        return not self._has_points or all(len(layer.cloud.observations(place)) < least for layer in self.layers)

    def _by_points(self, outcome: Outcome) -> None:
        """Most frames are settled where their track expects them, and need neither the index nor the encoder."""
        site, options, query, state = self.site, self.options, outcome.query, outcome.state
        lens = state.lens or Lens.prior(query.camera, state.shape, options.verification.pose.lens)
        is_new = bool(np.isinf(state.timers.unfixed_s))
        search = outcome.search = Search(
            site,
            query,
            options,
            state.tracks,
            outcome.motion.change,
            state.odometer,
            state.sharpness,
            lens=lens,
            is_new=is_new,
        )
        outcome.state, used = layers.look(search, state, self.layers, self.retrieval.landmarks)
        is_clear = not search.followed() and (not used or search.is_clear(used[0]))
        is_sought = options.switches.landmarks and state.timers.unsought_s < options.search.seek_every_s
        is_spared = outcome.state.timers.unsearched_s or (is_clear and is_sought and not state.run.proof)
        if not search.followed() and is_spared:
            outcome.peaks = self._peaks(place_filter.pruned(outcome.prior(), options=options.filter))
        elif not search.followed():
            neighbours, heading_deg = self._by_retrieval(outcome), search.sensed_heading_deg
            favoured = [
                candidates.at_place(site, peak.place, neighbours, heading_deg, options.candidates)
                for peak in outcome.peaks
            ]
            for layer in used[:1] if state.layer else used:
                search.check_new(layer, favoured, len(favoured))
        for layer in used:
            search.polish(layer)
        search.pool()
        tracks, settled = search.tracks(), search.settled
        name = (
            settled.cloud.model.name
            if settled and (search.proof(settled) or settled.cloud.model.tells_twins)
            else state.layer
        )
        outcome.state = replace(outcome.state, tracks=tuple(tracks), lens=search.next_lens(), layer=name)
        if search.followed() or any(search.proof(each) >= options.glance.hopeful_proof for each in search.hypotheses()):
            outcome.state = outcome.state.timed(unproven_s=0.0)
        # A clear picture that fits nothing here means that the walker is somewhere else.
        may_coast = not (options.switches.quality and is_clear)
        outcome.verdict = verdicts.by_geometry(
            site, tracks, outcome.peaks, may_coast, options.tracker, options=options.verdict
        )

    def _by_retrieval(self, outcome: Outcome) -> Neighbours:
        """Weigh the belief by the views that look like the frame, and by its signs if that leaves doubt."""
        site, options, query = self.site, self.options, outcome.query
        neighbours = outcome.neighbours = self.retrieval.nearest(query.pixels, options.search.neighbours)
        outcome.state, weight = outcome.state.timed(unsought_s=0.0), self._weight(outcome)
        self._believe(outcome, evidence_of(site, neighbours, (), query.hints, weight, options=options.evidence))
        in_doubt = not outcome.search.was_proven if outcome.search else outcome.peaks[0].chance < options.verdict.sure
        is_due = outcome.state.timers.unread_s >= options.search.read_every_s
        if options.switches.signs and site.signs and in_doubt and is_due and query.is_legible:
            outcome.state, outcome.readings = outcome.state.timed(unread_s=0.0), query.readings(self.retrieval.read)
            self._believe(
                outcome, evidence_of(site, neighbours, outcome.readings, query.hints, weight, options=options.evidence)
            )
        return neighbours

    def _by_views(self, outcome: Outcome) -> None:
        """Where there are no 3D points, the survey's own pictures verify the filter's likeliest place."""
        site, options, neighbours = self.site, self.options, outcome.neighbours
        if not (neighbours and outcome.evidence):
            return
        search = ViewSearch(site, self.views, outcome.query, neighbours, options.view_search)
        search.look(outcome.peaks)
        self._believe(outcome, outcome.evidence + search.evidence(self._weight(outcome)))
        best, run = outcome.peaks[0], outcome.state.run
        if self._is_bare(best.place) and (match := search.best_near(best.place)):
            named = sign_check.places_named(site, outcome.readings, options.signs)
            rival, chance = search.rival_inliers(best.place, named), self.views.model.chance_inliers
            seen = runs.Resemblance(match.inliers, rival, chance, *spreads_at(site, neighbours, best.place))
            run = runs.update(run, best, seen, outcome.motion.change, site.spacing_m, options.run)
            outcome.state, outcome.view_match, outcome.resemblance = replace(outcome.state, run=run), match, seen
        heading_deg = candidates.heading_at(site, best.place, neighbours)
        verdict = verdicts.by_views(site, outcome.peaks, run, heading_deg, options.run, options=options.verdict)
        if verdict.has_position or not outcome.search:
            outcome.verdict = verdict

    def _remember(self, outcome: Outcome) -> None:
        """What a position teaches the rest of the state. Only a new picture can narrow its radius."""
        options, state, verdict = self.options, outcome.state, outcome.verdict
        is_fixed = verdict.state == State.FIXED
        if verdict.radius_m is not None:
            is_new = is_fixed and outcome.motion.change > options.verdict.same_picture
            radius_m = verdict.radius_m if is_new else max(verdict.radius_m, state.radius_m)
            outcome.verdict, state = replace(verdict, radius_m=radius_m), replace(state, radius_m=radius_m)
        if is_fixed and outcome.search and (followed := outcome.search.followed()):
            best, sensors = state.tracks[0], state.odometer
            belief = place_filter.pinned(self.site, followed.place, best.position_m, best.velocity)
            if len(followed.inliers) >= options.tracker.solid_inliers:
                sensors = odometer.update(sensors, followed.solution.pose, outcome.query.hints, options.odometer)
            if sensors.zoomed != 1 and outcome.search.focal_surprise(followed) > options.odometer.zoom_error:
                sensors = replace(sensors, trusts_zoom=False)
            state = replace(state, odometer=sensors)
        else:
            belief = state.belief if outcome.evidence else place_filter.pruned(outcome.prior(), options=options.filter)
        outcome.state = replace(state.timed(unfixed_s=0.0) if is_fixed else state, belief=belief)

    def _weight(self, outcome: Outcome) -> float:
        """Of this frame's evidence. The same picture again is not new evidence."""
        return max(outcome.motion.change, 0.02) * (outcome.query.weight if self.options.switches.quality else 1.0)

    def _believe(self, outcome: Outcome, evidence: Evidence) -> None:
        belief = place_filter.update(outcome.prior(), evidence, options=self.options.filter)
        outcome.state = replace(outcome.state, belief=belief)
        outcome.evidence, outcome.peaks = evidence, self._peaks(belief)

    def _peaks(self, belief: Belief) -> list[Peak]:
        options = self.options.search
        return place_filter.peaks(
            belief, self.site, options.place_candidates, options.peak_spacings * self.site.spacing_m
        )
