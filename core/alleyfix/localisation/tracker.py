"""Rival accounts of where the walker is, each a run of hypotheses that a person could have walked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.localisation.verification import SAME_POSE_M, Candidate, Hypothesis

PROVEN, MOST_PROOF = 10.0, 60.0
# The share of its proof that a track keeps each frame. Nobody walks from a place into its twin, so a proven
# track keeps more; but it too is in doubt again if it goes on for long without proving itself.
KEPT_IN_DOUBT, KEPT_IF_PROVEN = 0.88, 0.96
LIFETIME_S, MAX_TRACKS = 4.0, 4
PACE_CHANGE_M_S, SLACK_M, RUNNING_M_S = 1.8, 0.5, 4.0
FITTING_INLIERS = 20


@dataclass(frozen=True)
class Track:
    position_m: Floats
    velocity: Floats  # NaN until a second hypothesis.
    heading_deg: float
    sigma_m: float
    proof: float
    inliers: float
    age_s: float = 0.0  # Since its last hypothesis.

    @property
    def is_proven(self) -> bool:
        return self.proof >= PROVEN

    @property
    def fits_well(self) -> bool:
        """Whether the picture fits here, be it only as well as at a twin."""
        return self.inliers >= FITTING_INLIERS

    @property
    def expected_m(self) -> Floats:
        return np.asarray(self.position_m + np.nan_to_num(self.velocity) * self.age_s)

    @property
    def reach_m(self) -> float:
        """How far from where they are expected the walker can be."""
        return (
            SLACK_M
            + 2 * self.sigma_m
            + self.age_s * (RUNNING_M_S if np.isnan(self.velocity).any() else PACE_CHANGE_M_S)
        )

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.expected_m, self.heading_deg, 80 + 20 * self.age_s)

    def explains(self, hypothesis: Hypothesis) -> bool:
        return bool(np.linalg.norm(hypothesis.position_m - self.expected_m) < self.reach_m + 2 * hypothesis.sigma_m)


def predict(tracks: Sequence[Track], elapsed_s: float) -> list[Track]:
    return [replace(track, age_s=track.age_s + elapsed_s) for track in tracks if track.age_s + elapsed_s <= LIFETIME_S]


def update(tracks: Sequence[Track], hypotheses: Sequence[Hypothesis], change: float) -> list[Track]:
    """Best first. `change` is near 0 for the same picture again, which proves nothing that it did not prove before."""
    waiting, moved = list(tracks), list[Track]()
    for hypothesis in sorted(hypotheses, key=lambda each: (-each.proof, -len(each.points))):
        if any(
            np.linalg.norm(hypothesis.position_m - track.position_m) < SAME_POSE_M + 2 * hypothesis.sigma_m
            for track in moved
        ):
            continue
        track = Track(
            hypothesis.position_m,
            np.full(2, np.nan),
            hypothesis.heading_deg,
            hypothesis.sigma_m,
            hypothesis.proof,
            len(hypothesis.points),
        )
        if before := max(
            (each for each in waiting if each.explains(hypothesis)), key=lambda each: each.proof, default=None
        ):
            waiting = [each for each in waiting if each is not before]
            stride = (hypothesis.position_m - before.position_m) / max(before.age_s, 0.25)
            velocity = np.where(np.isnan(before.velocity), stride, 0.7 * stride + 0.3 * before.velocity)
            kept = KEPT_IF_PROVEN if before.is_proven else KEPT_IN_DOUBT
            proof = max(hypothesis.proof, kept**change * before.proof + change * hypothesis.proof)
            track = replace(track, velocity=velocity, proof=proof)
        moved.append(replace(track, proof=min(track.proof, MOST_PROOF)))
    if any(track.is_proven for track in moved):  # The walker is in one place, even if they were carried there.
        waiting = []
    return sorted([*moved, *waiting], key=lambda track: (-track.proof, track.age_s, -track.inliers))[:MAX_TRACKS]
