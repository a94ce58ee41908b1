"""The geometric checks made on one frame, and what they do to a walk's tracks and lens."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from alleyfix.arrays import Floats, Ints
from alleyfix.features.keypoints import Extractor
from alleyfix.geometry.camera import Camera
from alleyfix.geometry.lens import Lens
from alleyfix.geometry.pose import solve
from alleyfix.localisation import candidates, tracker
from alleyfix.localisation.candidates import Candidate
from alleyfix.localisation.corroboration import compared
from alleyfix.localisation.odometer import Odometer
from alleyfix.localisation.options import LocaliserOptions
from alleyfix.localisation.query import Query, QueryFeatures
from alleyfix.localisation.tracker import Measurement, Strength, Track
from alleyfix.localisation.verification import POSTER, Hypothesis, VerificationOptions, verify
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.geometry import Geometry
from alleyfix.maps.site import Site
from alleyfix.timing import timed

GENERIC = "what fits is found all over the site"
LandmarkSearch = Callable[[str, Floats], tuple[Ints, Floats]]  # In a set: the nearest landmarks, and the similarities.


@dataclass(frozen=True)
class Layer:
    """One of a map's clouds, and the extractor of its kind of features."""

    cloud: Cloud
    extractor: Extractor


def layers_of(version: Geometry, provider: str) -> list[Layer]:
    return [Layer(cloud, cloud.local_features.extractor(provider)) for cloud in version.clouds]


@dataclass
class Search:
    site: Site
    query: Query
    lens: Lens
    options: LocaliserOptions
    before: tuple[Track, ...] = ()  # The walk's tracks.
    change: float = 1.0  # How new the picture is, from 0 to 1.
    odometer: Odometer = Odometer()
    usual_sharpness: float = 1.0  # Of the walk's last frames.
    is_new: bool = False  # Whether it is of a walk that has had no fix yet.
    is_glance: bool = False
    rejected: list[Hypothesis] = field(default_factory=list)
    found: list[Hypothesis] = field(default_factory=list)
    _tried: dict[Layer, list[Candidate]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._expected = self.lens
        self._last: tuple[list[Hypothesis], tuple[list[Track], list[Hypothesis]]] | None = None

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
    def was_proven(self) -> bool:
        return any(tracker.is_held(track, self.options.tracker) for track in self.before)

    @property
    def sharpness(self) -> float:
        return float(np.fmin(self.query.sharpness, self.usual_sharpness + self.options.search.dim_margin))

    @property
    def is_sharp(self) -> bool:
        return self.query.is_sharp and self.sharpness >= self.query.options.sharp

    @property
    def is_dim(self) -> bool:
        return self.usual_sharpness < self.options.search.dim_sharpness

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
            matches = best.matches + max(alike, key=lambda each: len(each.inliers)).matches
            with timed("pose"):
                pooled = solve(matches, self.lens, self.options.verification.pose)
            if pooled and not self.are_rivals(replace(best, solution=pooled), best):
                self.found = [
                    replace(each, solution=pooled) if each.solution is best.solution else each for each in self.found
                ]

    def are_rivals(self, first: Hypothesis, second: Hypothesis) -> bool:
        same_m = self.options.tracker.same_pose_m + 2 * second.solution.sigma_m
        above_m = self.site.level_m(first.place) - self.site.level_m(second.place)
        return bool(np.linalg.norm([*first.position_m - second.position_m, above_m]) > same_m)

    def proof(self, hypothesis: Hypothesis) -> float:
        return hypothesis.support.proof(self.options.verification.proof)

    def _rank(self, hypothesis: Hypothesis) -> tuple[float, int]:
        return self.proof(hypothesis), len(hypothesis.inliers)

    def hypotheses(self) -> list[Hypothesis]:
        """Best first, each without the support that it shares with a rival."""
        result, options = [], self.options.verification.proof
        for each in self.found:
            # Whether more than one wall fits, or only a poster, is the same question in every layer.
            alike = [other for other in [*self.found, *self.rejected] if not self.are_rivals(each, other)]
            depth = max(other.support.depth for other in alike if other.fault in ("", GENERIC))
            # A fit that was sought from the wrong spot stops short too, but with far fewer inliers.
            peers = (
                other
                for other in alike
                if other.cloud is not each.cloud or len(other.inliers) > 0.7 * len(each.inliers)
            )
            is_poster = any(other.fault == POSTER for other in peers) and not depth
            # Sought from the wrong spot, a part of a poster fits, and is too small to look framed.
            posters = (other for other in alike if other.fault == POSTER and other.cloud is each.cloud)
            is_poster |= any(len(other.inliers) >= options.poster_excess * len(each.inliers) for other in posters)
            is_framed = each.support.depth and not each.support.trust
            trust = 0.0 if is_poster or is_framed else max(each.support.trust, depth)
            support = replace(each.support, depth=depth, trust=trust)
            for rival in self.found:
                if not (self.options.switches.twins and self.are_rivals(each, rival)):
                    continue
                if rival.cloud is each.cloud:
                    support = support.without(rival.support, options)
                is_solid = len(rival.inliers) >= self.options.tracker.solid_inliers
                if is_solid and support.is_inside(rival.support, options):
                    support = replace(support, trust=0.0)
            result.append(replace(each, support=support))
        return sorted(result, key=self._rank, reverse=True)

    def _strength(self, found: Hypothesis) -> Strength:
        options, sharpness = self.options.verification.proof, self.sharpness
        is_solid = self.proof(found) > 0 or len(found.inliers) >= options.ample_inliers  # It outweighs the sensors.
        if not is_solid and self.odometer.doubts(found.solution.pose, self.query.hints, self.options.odometer):
            return Strength.IDLE
        is_deep = not self.is_sharp and found.support.depth >= 0.75 and found.fault in ("", GENERIC)
        fits_well = not found.fault and found.support.may_carry(found.solution.sigma_m, sharpness, options)
        if (self.proof(found) > 0 and not found.fault) or (fits_well and found.cloud.model.tells_twins):
            return Strength.CARRYING
        if is_deep and len(found.inliers) >= self.options.tracker.solid_inliers:  # In poor light, as good as it gets.
            return Strength.CARRYING
        # A good picture that fits so poorly is more likely of a look-alike, off the map. One of which only the
        # middle fits, but where the walker is expected, is more likely seen past people than on a poster.
        return Strength.IDLE if self.is_sharp and found.fault != POSTER else Strength.WEAK

    def _is_distinctive(self, found: Hypothesis) -> bool:
        has_enough = found.support.distinctive.sum() >= self.options.verification.proof.least_distinctive[1]
        return not found.fault and (self.proof(found) > 0 or bool(has_enough and found.cloud.model.tells_twins))

    def _tracked(self) -> tuple[list[Track], list[Hypothesis]]:
        """Worked out again only when the poses have changed."""
        poses = [*self.found, *self.rejected]
        if not (self._last and len(poses) == len(self._last[0]) and all(map(operator.is_, poses, self._last[0]))):
            self._last = poses, self._tracked_afresh()
        return self._last[1]

    def _tracked_afresh(self) -> tuple[list[Track], list[Hypothesis]]:
        doubtful = (each for each in self.rejected if each.fault in (GENERIC, POSTER))
        found = [
            *self.hypotheses(),
            *(each for each in doubtful if self._strength(each) == Strength.WEAK or each.fault == GENERIC),
        ]
        poses = [
            Measurement(
                each.position_m,
                each.heading_deg,
                each.solution.sigma_m,
                0.0 if each.fault else self.proof(each),
                len(each.inliers),
                self._strength(each),
                self.site.level_m(each.place),
                each.support.promise(each.cloud.model.tells_twins, self.options.verification.proof),
                each.support.is_flat,
                self._is_distinctive(each),
            )
            for each in found
        ]
        tracks = tracker.update(self.before, poses, self.change, self.site.detour_m, self.options.tracker)
        least = self.options.search.least_promise
        return [
            each
            for each in tracks
            if each.proof or each.promise >= least or not (each.age_s or found[each.source].fault)
        ], found

    def tracks(self) -> list[Track]:
        return self._tracked()[0]

    def followed(self, carried: bool = False) -> Hypothesis | None:
        """The pose of this frame that continues the best track, if that is proven."""
        tracks, found = self._tracked()
        fresh = (each for each in tracks[:1] if (each.uncarried_s if carried else each.age_s) == 0)
        return next((found[each.source] for each in fresh if each.proof >= self.options.tracker.proven), None)

    @property
    def settled(self) -> Hypothesis | None:
        """The same, if it also carries the track. There is then no need to look further."""
        return self.followed(carried=True)

    @property
    def is_ample(self) -> bool:
        """Whether the frame is settled so well that looking again could add little."""
        found = self.settled
        is_fading = self.was_proven and self.before[0].proof < self.options.search.fading_proof
        is_rich = found is not None and len(found.inliers) >= self.options.verification.proof.ample_inliers
        return bool(found and is_rich and (self.proof(found) > 0 or not is_fading))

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
