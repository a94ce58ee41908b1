"""The geometric checks made on one frame, and what they do to a walk's tracks and focal length."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

import numpy as np

from alleyfix.earth.geodesy import turn_deg
from alleyfix.fixes import Attitude
from alleyfix.geometry.pose import Focal
from alleyfix.geometry.rotations import angles_of
from alleyfix.localisation.query import Query
from alleyfix.localisation.retrieval import REPORTED_MATCHES, Neighbours
from alleyfix.localisation.tracker import Track, update
from alleyfix.localisation.verification import Candidate, Hypothesis, verify, without_shared_proof
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.site import Site


class Search:
    def __init__(self, site: Site, query: Query, state: WalkState, change: float, twins: bool) -> None:
        self._site, self._query, self._before, self._change, self._twins = site, query, state, change, twins
        self._hypotheses: list[Hypothesis] = []
        self.tried: list[Candidate] = []

    def check(self, wanted: Iterable[Candidate]) -> None:
        for candidate in wanted:
            if hypothesis := verify(self._site, self._query, candidate, self._before.focal, self._twins):
                self._hypotheses.append(hypothesis)

    def tracks(self) -> list[Track]:
        hypotheses = without_shared_proof(self._hypotheses) if self._twins else self._hypotheses
        return update(self._before.tracks, hypotheses, self._change)

    @property
    def is_settled(self) -> bool:
        """Whether to look no further."""
        return any(track.age_s == 0 and track.is_proven for track in self.tracks())

    @property
    def _best(self) -> Hypothesis:
        return max(self._hypotheses, key=lambda each: (each.proof, len(each.points)))

    def focal(self) -> Focal:
        return self._best.pose.focal if self.is_settled else self._before.focal.loosened()

    def attitude(self) -> Attitude:
        pose = self._best.pose
        _, pitch_deg, roll_deg = angles_of(pose.world_from_cam).tolist()
        return Attitude(float(self._site.version.origin.geodetic(pose.centre_m)[2]), pitch_deg, roll_deg)

    def supporting_views(self) -> Neighbours:
        """The nearest views that face the best hypothesis's way, with the share of its points that each frame sees."""
        version, best = self._site.version, self._best
        places, walks_m = self._site.around(best.place)
        views, shares, frames = list[int](), [], version.views["frame"]
        for place in places[walks_m.argsort()].tolist():
            first, end = bisect_left(frames, place), bisect_right(frames, place)
            if first < end and len(views) < REPORTED_MATCHES:
                views.append(
                    first + int(abs(turn_deg(best.heading_deg, version.view_headings_deg[first:end])).argmin())
                )
                shares.append(np.isin(best.points, version.observations(place)["point"]).mean())
        order = np.argsort(shares)[::-1]
        return Neighbours(np.array(views, int)[order], np.array(shares)[order])
