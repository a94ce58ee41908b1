"""One frame's poses, weighed against each other, and what they do to a walk's tracks."""

import operator
from dataclasses import dataclass, field, replace

import numpy as np

from alleyfix.localisation import tracker
from alleyfix.localisation.odometer import Odometer
from alleyfix.localisation.options import LocaliserOptions
from alleyfix.localisation.query import Query
from alleyfix.localisation.tracker import Measurement, Strength, Track
from alleyfix.localisation.verification import POSTER, Hypothesis
from alleyfix.maps.site import Site

GENERIC = "what fits is found all over the site"


@dataclass
class Weighing:
    site: Site
    query: Query
    options: LocaliserOptions
    before: tuple[Track, ...] = ()  # The walk's tracks.
    change: float = 1.0  # How new the picture is, from 0 to 1.
    odometer: Odometer = Odometer()
    usual_sharpness: float = 1.0  # Of the walk's last frames.
    rejected: list[Hypothesis] = field(default_factory=list)
    found: list[Hypothesis] = field(default_factory=list)
    _last: tuple[list[Hypothesis], tuple[list[Track], list[Hypothesis]]] | None = field(default=None, init=False)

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

    def _sigma_m(self, found: Hypothesis) -> float:
        """In dim light, a pose that the rest of the picture does not bear out is often a metre off."""
        most_m, inliers = self.options.search.disagreeing
        is_doubted = self.is_dim and found.agreement is not None and not found.agreement.patches
        return float(np.hypot(found.solution.sigma_m, is_doubted * most_m * np.exp(-len(found.inliers) / inliers)))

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
                self._sigma_m(each),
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
