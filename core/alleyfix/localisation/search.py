"""The geometric checks that find one frame's poses, and what they teach of its lens."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from alleyfix.arrays import Floats, Ints
from alleyfix.features.keypoints import Extractor
from alleyfix.geometry.camera import Camera
from alleyfix.geometry.lens import Lens
from alleyfix.geometry.pose import solve
from alleyfix.localisation import candidates
from alleyfix.localisation.candidates import Candidate
from alleyfix.localisation.corroboration import compared
from alleyfix.localisation.query import QueryFeatures
from alleyfix.localisation.verification import POSTER, Hypothesis, VerificationOptions, verify
from alleyfix.localisation.weighing import GENERIC, Weighing
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.geometry import Geometry
from alleyfix.timing import timed

LandmarkSearch = Callable[[str, Floats], tuple[Ints, Floats]]  # In a set: the nearest landmarks, and the similarities.


@dataclass(frozen=True)
class Layer:
    """One of a map's clouds, and the extractor of its kind of features."""

    cloud: Cloud
    extractor: Extractor


def layers_of(version: Geometry, provider: str) -> list[Layer]:
    return [Layer(cloud, cloud.local_features.extractor(provider)) for cloud in version.clouds]


@dataclass(kw_only=True)
class Search(Weighing):
    lens: Lens
    is_new: bool = False  # Whether it is of a walk that has had no fix yet.
    is_glance: bool = False
    _tried: dict[Layer, list[Candidate]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._expected = self.lens

    def features(self, layer: Layer, camera: Camera | None = None) -> QueryFeatures:
        """At the map's own resolution, as far as the cost allows: a descriptor holds over a small range of scales.

        The strongest are enough to find the place. Given the `camera` of a pose that was found, it returns all.
        """
        model, is_known = layer.cloud.model, self.lens.is_settled(self.options.verification.pose.lens)
        wanted_px = layer.cloud.features.focal_px / (camera or self.lens.camera).focal_diagonals
        most_px = model.tracked_diagonal_px if is_known else model.photo_diagonal_px
        size = model.glance_share if self.is_glance else 1.0
        diagonal_px = 32 * round(size * np.clip(wanted_px, model.least_diagonal_px, most_px) / 32)
        # Deblurring restores edges, and buries in noise the faint stains that tell twins apart.
        found = self.query.features(layer.extractor, diagonal_px, restore=not model.tells_twins)
        return replace(found if camera else found[: self.options.search.features], sharpness=self.sharpness)

    @property
    def sensed_heading_deg(self) -> float | None:
        heading_deg = self.odometer.heading_deg(self.options.odometer)
        return heading_deg if np.isfinite(heading_deg) else self.query.hints.compass_deg

    def is_clear(self, layer: Layer) -> bool:
        """Whether the picture is so sharp and rich that it would be recognised, were it of a surveyed place."""
        return self.is_sharp and self.features(layer).fullness >= self.options.search.rich_share

    @property
    def _verification(self) -> VerificationOptions:
        """In dim light few of a blurred picture's matches are right, so more are made, and tried for longer."""
        options, own = self.options.verification, self.options.search
        if self.is_glance:
            return replace(options, frames=self.options.glance.frames, most_matches=self.options.glance.matches)
        if self.is_sharp or not self.is_dim:
            return options
        trials = options.pose.ransac_trials * (own.persistence if self.was_proven else 1)
        return replace(options, frames=own.poor_frames, pose=replace(options.pose, ransac_trials=trials))

    def _most_inliers(self, cloud: Cloud) -> int:
        return max((len(each.inliers) for each in [*self.found, *self.rejected] if each.cloud is cloud), default=0)

    def _wants_comparing(self, found: Hypothesis) -> bool:
        """With the survey's picture: in dim light or at a walk's start, if the inliers leave the place in doubt."""
        rivals = (each for each in self.found if self.are_rivals(found, each))
        is_open = all(self.proof(each) < self.options.tracker.overruling for each in [found, *rivals])
        is_possible = found.fault in ("", POSTER) and len(found.inliers) >= self.options.search.compared_inliers
        is_likely = len(found.inliers) >= self.options.search.compared_share[self.is_sharp] * self._most_inliers(
            found.cloud
        )
        return (self.is_dim or self.is_new) and not self.is_glance and is_possible and is_open and is_likely

    def _verified(
        self, layer: Layer, candidate: Candidate, features: QueryFeatures, is_best: bool = False
    ) -> Hypothesis | None:
        options, most = self._verification, 0 if is_best else self._most_inliers(layer.cloud)
        if not (found := verify(self.site, layer.cloud, features, candidate, self.lens, options, most)):
            return None
        if self._wants_comparing(found):
            found = compared(self.site, self.query, found, [*self.found, *self.rejected], options)
        if self.is_dim and not (self.was_proven or found.support.marks):
            found = replace(found, support=replace(found.support, chance=found.support.chance + options.proof.unmarked))
        if not self.options.switches.twins:
            plain = replace(found.support, distinctive=np.ones(len(found.inliers), bool), trust=1.0)
            found = replace(found, support=plain)
        if not found.fault and found.support.is_generic(self.sharpness, options.proof):
            found = replace(found, fault=GENERIC)
        if found.fault:
            self.rejected.append(found)
        return None if found.fault else found

    def check(self, layer: Layer, wanted: Iterable[Candidate]) -> None:
        for candidate in wanted:
            if any(self.proof(each) >= self.options.search.overwhelming for each in self.found):
                break
            if found := self._verified(layer, candidate, self.features(layer)):
                self.found.append(found)
                if 0 < self.proof(found) < self.options.tracker.overruling and not layer.cloud.model.tells_twins:
                    self._check_rest(layer, candidate, found)

    def _check_rest(self, layer: Layer, candidate: Candidate, first: Hypothesis) -> None:
        """On a row of like windows, RANSAC may settle a window or two out, and miss a pose that fits as many."""
        second = self._verified(layer, candidate, self.features(layer).without(first.support.pixels))
        if second and len(second.inliers) >= 0.9 * len(first.inliers):
            self.found.append(second)

    def check_tracks(self, layer: Layer) -> None:
        """A walker who is followed easily mostly faces the same way as before, where there is less to match."""
        options, followed = self.options.search, [track for track in self.before[:2] if track.proof > 0]
        if self.was_proven and len(followed) == 1 and followed[0].inliers >= options.easy_inliers:
            kept = list(self.found)
            self.check(layer, [replace(followed[0].candidate, spread_deg=options.ahead_deg)])
            if (found := self.settled) and len(found.inliers) >= 0.75 * options.easy_inliers:
                return
            self.found = kept
        if not self.was_proven:  # Its rival must be met again, though the landmarks no longer vote for it.
            followed = [track for track in self.before[:2] if track.proof or track.promise >= options.least_promise]
        self.check(layer, [track.candidate for track in followed])

    def afresh(self, lens: Lens) -> "Search":
        return replace(self, lens=lens, rejected=[], found=[], _tried={})

    def adopt(self, other: "Search") -> None:
        """Take its lens and its poses, and forget those that were found under this one's."""
        self.lens, self.found, self.rejected, self._tried = other.lens, other.found, [], {}
        self._last = other._last

    def check_new(self, layer: Layer, wanted: Iterable[Candidate], most: int) -> None:
        """Pass over those that are like one that this has tried."""
        tried = self._tried.setdefault(layer, [])
        self.check(layer, islice(candidates.distinct(wanted, tried, self.options.candidates), most))

    def check_landmarks(self, layer: Layer, search: LandmarkSearch, is_eager: bool = False) -> None:
        """And the best places that another layer has found, so that this one meets the same rivals.

        An eager search goes on down the votes until a place is proven.
        """
        others = [self.candidate_at(each) for each in self.hypotheses() if each.cloud is not layer.cloud]
        self.check_new(layer, others, 2)
        if len((features := self.features(layer)).vectors):
            rays, found = self.lens.camera.rays(features.pixels), search(layer.cloud.landmark_set, features.vectors)
            voted = candidates.by_landmarks(self.site, layer.cloud, rays, *found, self.options.candidates)
            always, at_most = self.options.search.landmark_candidates
            self.check_new(layer, voted, always)
            for _ in range(always, at_most if is_eager else 0):
                if all(self.proof(each) < self.options.tracker.proven for each in self.found):
                    self.check_new(layer, voted, 1)

    def candidate_at(self, found: Hypothesis) -> Candidate:
        return Candidate(
            found.position_m, self.site.level_m(found.place), found.heading_deg, self.options.candidates.spread_deg
        )

    def polish(self, layer: Layer) -> None:
        """Look again from where the best pose stands, at the resolution that its lens needs, if either is in doubt."""
        own = [each for each in self.found if each.cloud is layer.cloud]
        is_promising = any(map(self.proof, own)) and not self.settled
        if own and (is_promising or not self.lens.is_settled(self.options.verification.pose.lens)):
            best = max(own, key=self._rank)
            again = self._verified(
                layer, self.candidate_at(best), self.features(layer, best.solution.pose.camera), True
            )
            if again and not self.are_rivals(again, best) and len(again.inliers) > 0.7 * len(best.inliers):
                kept = (each for each in self.found if each.cloud is not layer.cloud or self.are_rivals(again, each))
                self.found = [again, *kept]

    def pool(self) -> None:
        """Where two layers find one place, their matches together give its pose. Each keeps its own proof."""
        best = self.followed() or next(iter(self.hypotheses()), None)
        others = (each for each in [*self.found, *self.rejected] if best and each.cloud is not best.cloud)
        alike = [each for each in others if best and not self.are_rivals(each, best)]
        if best and alike:
            other = max(alike, key=lambda each: len(each.inliers))
            inliers_first = np.argsort(~np.append(best.solution.inliers, other.solution.inliers), kind="stable")
            matches = (best.matches + other.matches)[inliers_first]  # RANSAC takes only the first.
            with timed("pose"):
                pooled = solve(matches, self.lens, self.options.verification.pose)
            if pooled and not self.are_rivals(replace(best, solution=pooled), best):
                for poses in (self.found, self.rejected):
                    poses[:] = [
                        replace(each, solution=pooled) if each.solution is best.solution else each for each in poses
                    ]

    def focal_surprise(self, found: Hypothesis) -> float:
        """The factor, from 1 up, by which a pose's focal length differs from the one that the frame came with."""
        return float(np.exp(abs(found.solution.pose.lens[0] - self._expected.means[0, 0])))

    def next_lens(self) -> Lens:
        """What to expect of the next frame. Two walls show the lens even if they are twins of the right ones."""
        options = self.options.verification.pose.lens
        least = self.options.verification.proof.ample_inliers
        ample = (each for each in self.found if len(each.inliers) >= least and not each.support.is_flat)
        if shown := self.settled or max(ample, key=lambda each: len(each.inliers), default=None):
            return shown.solution.lens.predict(options)
        return self.lens.loosened(options) if self.query.is_legible else self.lens
