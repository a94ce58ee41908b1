"""A sign's number that differs from the map's refuses the place, however well the rest fits."""

from dataclasses import dataclass, replace

import numpy as np

from alleyfix.fixes import State
from alleyfix.localisation import sign_check
from alleyfix.localisation.options import LocaliserOptions
from alleyfix.localisation.outcome import Outcome
from alleyfix.localisation.runs import Run
from alleyfix.localisation.sign_check import Expected, Reader, Testimony
from alleyfix.localisation.two_view import ViewMatcher
from alleyfix.localisation.verdicts import Verdict
from alleyfix.maps.site import Site


@dataclass(frozen=True)
class SignVeto:
    site: Site
    views: ViewMatcher
    read: Reader
    options: LocaliserOptions

    def _expected(self, outcome: Outcome) -> tuple[int, list[Expected]]:
        """The place that the frame fits, and the numbers that it should show if it is there."""
        site, options, match = self.site, self.options.signs, outcome.view_match
        if followed := outcome.search and outcome.search.followed():
            pose = followed.solution.pose
            return followed.place, list(sign_check.by_pose(site, followed.place, pose, outcome.query.size, options))
        if not match or match.inliers < 2 * self.views.model.chance_inliers:
            return -1, []
        if not sign_check.numbered_near(site, match.place, options.near_spacings * site.spacing_m, options):
            return -1, []
        return match.place, list(sign_check.by_view(match, *self.views.readings(match.view, self.read), options))

    def apply(self, outcome: Outcome) -> None:
        options, state, query = self.options.signs, outcome.state, outcome.query
        if state.timers.unfixed_s > self.options.tracker.held_s:
            state = replace(state, is_confirmed=False)
        if not state.is_confirmed and state.timers.unchecked_s >= options.every_s and query.is_legible:
            place, expected = self._expected(outcome)
            outcome.testimony = sign_check.testimony(self.site, query.pixels, expected, self.read, options)
            state = state.timed(unchecked_s=0.0) if expected else state
            if outcome.testimony == Testimony.AGREES:
                state = replace(state.timed(uncontradicted_s=np.inf), is_confirmed=True)
            elif outcome.testimony == Testimony.NAMES_NO_PLACE:
                state = replace(state.timed(uncontradicted_s=0.0), contradicted_m=self.site.places_m[place])
            elif outcome.testimony == Testimony.NAMES_ANOTHER_PLACE:
                state = replace(state, tracks=(), run=Run())
        outcome.state, verdict = state, outcome.verdict
        if verdict.has_position:
            is_near = np.linalg.norm(verdict.candidates_m[0] - state.contradicted_m) < options.barred_m
            is_barred = is_near and state.timers.uncontradicted_s < options.barred_s
            if is_barred or outcome.testimony == Testimony.NAMES_ANOTHER_PLACE:
                outcome.verdict = Verdict(State.LOST, verdict.candidates_m)
