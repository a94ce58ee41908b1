"""Rival accounts of where the walker is, each a run of poses that a person could have walked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.localisation.candidates import Candidate


@dataclass(frozen=True)
class TrackerOptions:
    """These were chosen on the synthetic villages."""

    proven: float = 10.0  # The proof that a position needs.
    overruling: float = 20.0  # And one that a proven track cannot have reached.
    most_proof: float = 60.0  # So that a long run of fixes can still come into doubt.
    # The share of its proof that a track keeps each frame. Nobody walks from a place into its twin, so a proven
    # track keeps more; but it too is in doubt again if it goes on for long without proving itself.
    kept_in_doubt: float = 0.88
    kept_if_proven: float = 0.96
    lifetime_s: float = 4.0  # With no pose.
    max_tracks: int = 4
    pace_change_m_s: float = 1.8  # Enough for a stop or a U-turn.
    running_m_s: float = 4.0  # For a track whose velocity is not known yet.
    slack_m: float = 0.5
    same_pose_m: float = 1.5  # Two poses this near are not rivals.


@dataclass(frozen=True)
class Track:
    position_m: Floats
    heading_deg: float
    sigma_m: float
    proof: float
    inliers: float
    velocity: Floats = field(default_factory=lambda: np.full(2, np.nan))  # NaN until a second pose.
    age_s: float = 0.0  # Since its last pose.

    @property
    def expected_m(self) -> Floats:
        return np.asarray(self.position_m + np.nan_to_num(self.velocity) * self.age_s)

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.expected_m, self.heading_deg, 80 + 20 * self.age_s)


def predict(tracks: Sequence[Track], elapsed_s: float, options: TrackerOptions) -> list[Track]:
    aged = (replace(track, age_s=track.age_s + elapsed_s) for track in tracks)
    return [track for track in aged if track.age_s <= options.lifetime_s]


def _reaches(before: Track, now: Track, options: TrackerOptions) -> bool:
    speed_m_s = options.running_m_s if np.isnan(before.velocity).any() else options.pace_change_m_s
    reach_m = options.slack_m + 2 * (before.sigma_m + now.sigma_m) + before.age_s * speed_m_s
    return bool(np.linalg.norm(now.position_m - before.expected_m) < reach_m)


def update(
    tracks: Sequence[Track], seen: Sequence[Track], change: float, options: TrackerOptions, idle: Sequence[Track] = ()
) -> list[Track]:
    """Best first. `seen` are this frame's poses, each with its own proof alone; `idle` ones continue no track.

    `change` is near 0 for the same picture again, which proves nothing that it did not prove before.
    """
    waiting, moved = list(tracks), list[Track]()
    for number, track in enumerate([*sorted(seen, key=lambda each: (-each.proof, -each.inliers)), *idle]):
        same_m = options.same_pose_m + 2 * track.sigma_m
        if any(np.linalg.norm(track.position_m - other.position_m) < same_m for other in moved):
            continue
        reaching = (each for each in waiting if number < len(seen) and _reaches(each, track, options))
        if before := max(reaching, key=lambda each: each.proof, default=None):
            waiting = [each for each in waiting if each is not before]
            stride = (track.position_m - before.position_m) / max(before.age_s, 0.25)
            velocity = np.where(np.isnan(before.velocity), stride, 0.7 * stride + 0.3 * before.velocity)
            kept = options.kept_if_proven if before.proof >= options.proven else options.kept_in_doubt
            proof = max(track.proof, kept**change * before.proof + change * track.proof)
            track = replace(track, velocity=velocity, proof=proof)
        moved.append(replace(track, proof=min(track.proof, options.most_proof)))
    needed = options.overruling if any(track.proof >= options.proven for track in waiting) else options.proven
    if any(track.proof >= needed for track in moved):  # The walker is in one place, even if carried there.
        waiting = []
    ranked = sorted([*moved, *waiting], key=lambda track: (-track.proof, track.age_s, -track.inliers))
    return ranked[: options.max_tracks]
