"""The geometric checks made on one frame, and what they do to a walk's tracks and lens."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from alleyfix.arrays import Floats, Ints
from alleyfix.earth.geodesy import turn_deg
from alleyfix.features.keypoints import Extractor
from alleyfix.fixes import Attitude
from alleyfix.geometry.camera import Camera
from alleyfix.geometry.lens import Lens
from alleyfix.geometry.rotations import angles_of
from alleyfix.localisation import candidates, tracker
from alleyfix.localisation.candidates import Candidate
from alleyfix.localisation.options import LocaliserOptions
from alleyfix.localisation.query import Query, QueryFeatures
from alleyfix.localisation.retrieval import REPORTED_MATCHES, Neighbours
from alleyfix.localisation.tracker import Track
from alleyfix.localisation.verification import Hypothesis, verify
from alleyfix.maps.site import Site

LandmarkSearch = Callable[[Floats], tuple[Ints, Floats]]  # Each descriptor's nearest landmark, and the similarity.


class Search:
    """`before` are the walk's tracks, and `change` is how new the picture is, from 0 to 1."""

    def __init__(
        self,
        site: Site,
        extractor: Extractor,
        query: Query,
        lens: Lens,
        options: LocaliserOptions,
        before: tuple[Track, ...] = (),
        change: float = 1.0,
    ) -> None:
        self._site, self._extractor, self._query, self._lens, self._options = site, extractor, query, lens, options
        self._before, self._change = before, change
        self._found: list[Hypothesis] = []
        self._tried: list[Candidate] = []
        self.rejected: list[Hypothesis] = []

    def _features_for(self, camera: Camera) -> QueryFeatures:
        """At the map's own resolution, as far as the cost allows: a descriptor holds over a small range of scales."""
        version, (least_px, most_px) = self._site.version, self._options.search.diagonal_range_px
        if self._lens.is_settled(self._options.verification.pose.lens):
            most_px = version.local_features.model.tracked_diagonal_px
        wanted_px = np.clip(version.manifest.features.focal_px / camera.focal_diagonals, least_px, most_px)
        return self._query.features(self._extractor, 32 * round(wanted_px / 32))

    @property
    def features(self) -> QueryFeatures:
        return self._features_for(self._lens.camera)

    @property
    def is_clear(self) -> bool:
        """Whether the picture is so sharp and rich that it would be recognised, were it of a surveyed place."""
        return self._query.is_sharp and self.features.fullness >= self._options.search.rich_share

    def _verified(self, candidate: Candidate, features: QueryFeatures) -> Hypothesis | None:
        options = self._options.verification
        if not (found := verify(self._site, features, candidate, self._lens, options)):
            return None
        if not self._options.switches.twins:
            found = replace(
                found, support=replace(found.support, distinctive=np.ones(len(found.inliers), bool), trust=1.0)
            )
        if not found.fault and found.support.is_generic(self._query.sharpness, options.proof):
            found = replace(found, fault="what fits is found all over the site")
        if found.fault:
            self.rejected.append(found)
        return None if found.fault else found

    def check(self, wanted: Iterable[Candidate]) -> None:
        self._found += filter(None, (self._verified(candidate, self.features) for candidate in wanted))

    def check_new(self, wanted: Iterable[Candidate], most: int) -> None:
        """Pass over those that are like one that this has tried."""
        self.check(islice(candidates.distinct(wanted, self._tried, self._options.candidates), most))

    def check_landmarks(self, search: LandmarkSearch) -> None:
        if len(vectors := self.features.vectors):
            rays = self._lens.camera.rays(self.features.pixels)
            voted = candidates.by_landmarks(self._site, rays, *search(vectors), self._options.candidates)
            self.check_new(voted, self._options.search.landmark_candidates)

    def polish(self) -> None:
        """With an unknown lens, look again from where the best pose stands, at the resolution that its lens needs."""
        if self._found and not self._lens.is_settled(self._options.verification.pose.lens):
            best = max(self._found, key=self._rank)
            candidate = Candidate(best.position_m, best.heading_deg, self._options.candidates.spread_deg)
            again = self._verified(candidate, self._features_for(best.solution.pose.camera))
            if again and not self._are_rivals(again, best) and len(again.inliers) > 0.7 * len(best.inliers):
                self._found = [again, *(each for each in self._found if self._are_rivals(again, each))]

    def _are_rivals(self, first: Hypothesis, second: Hypothesis) -> bool:
        same_m = self._options.tracker.same_pose_m + 2 * second.solution.sigma_m
        return bool(np.linalg.norm(first.position_m - second.position_m) > same_m)

    def proof(self, hypothesis: Hypothesis) -> float:
        return hypothesis.support.proof(self._options.verification.proof)

    def _rank(self, hypothesis: Hypothesis) -> tuple[float, int]:
        return self.proof(hypothesis), len(hypothesis.inliers)

    def hypotheses(self) -> list[Hypothesis]:
        """Best first, each without the support that it shares with a rival."""
        result = []
        for each in self._found:
            support = each.support
            for rival in self._found:
                if self._options.switches.twins and self._are_rivals(each, rival):
                    support = support.without(rival.support, self._options.verification.proof)
            result.append(replace(each, support=support))
        return sorted(result, key=self._rank, reverse=True)

    def tracks(self) -> list[Track]:
        seen = [
            Track(each.position_m, each.heading_deg, each.solution.sigma_m, self.proof(each), len(each.inliers))
            for each in self.hypotheses()
        ]
        return tracker.update(self._before, seen, self._change, self._options.tracker)

    @property
    def settled(self) -> Hypothesis | None:
        """The pose of this frame that continues a proven track, if any does. There is then no need to look further."""
        proven = (each for each in self.tracks() if each.age_s == 0 and each.proof >= self._options.tracker.proven)
        track = next(proven, None)
        return next((each for each in self._found if track and np.array_equal(each.position_m, track.position_m)), None)

    def lens(self) -> Lens:
        """What to expect of the next frame."""
        options = self._options.verification.pose.lens
        return settled.solution.lens.predict(options) if (settled := self.settled) else self._lens.loosened(options)


def attitude_of(site: Site, hypothesis: Hypothesis) -> Attitude:
    pose = hypothesis.solution.pose
    _, pitch_deg, roll_deg = angles_of(pose.world_from_cam).tolist()
    return Attitude(float(site.version.origin.geodetic(pose.centre_m)[2]), pitch_deg, roll_deg)


def supporting_views(site: Site, hypothesis: Hypothesis) -> Neighbours:
    """The nearest views that face a pose's way, with the share of its points that each frame sees."""
    version, (places, walks_m) = site.version, site.around(hypothesis.place)
    views, shares, frames = list[int](), [], version.views["frame"]
    for place in places[walks_m.argsort()].tolist():
        first, end = bisect_left(frames, place), bisect_right(frames, place)
        if first < end and len(views) < REPORTED_MATCHES:
            views.append(
                first + int(abs(turn_deg(hypothesis.heading_deg, version.view_headings_deg[first:end])).argmin())
            )
            shares.append(np.isin(hypothesis.inliers.points["id"], version.observations(place).points["id"]).mean())
    order = np.argsort(shares)[::-1]
    return Neighbours(np.array(views, int)[order], np.array(shares)[order])
