"""Rival accounts of where the walker is, each a Kalman filter over a run of poses that a person could have walked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.localisation.candidates import Candidate

Detour = Callable[[Floats, Floats, float], float]  # As Site.detour_m, from spots.


@dataclass(frozen=True)
class TrackerOptions:
    """These were chosen on the synthetic villages."""

    proven: float = 10.0  # The proof that a position needs,
    overruling: float = 20.0  # and one that a proven track cannot have reached.
    most_proof: float = 60.0  # So that a long run of fixes can still come into doubt.
    # The share of its proof that a track keeps each second. Nobody walks from a place into its twin, so a proven
    # track keeps more; but it too is in doubt again if it goes on for long without proving itself.
    kept_in_doubt: float = 0.77
    kept_if_proven: float = 0.92
    usual_gap_s: float = 0.5  # Frames that come faster repeat each other's proof, and leave less time to swerve.
    # With no pose that carries it, a track is held for this long, and then only remembered: as a guess, and as a
    # reason to doubt a place that the walker cannot have reached.
    held_s: float = 4.0
    lifetime_s: float = 10.0
    reckoned_lifetime_s: float = 20.0  # It is held for this long while the handset's sensors carry it.
    # One flat wall may be a hoarding, of which there are other prints. Its proof is new only every so many metres.
    flat_m: float = 4.0
    most_flat_proof: float = 9.0  # It gives at most this at a place that a proven track cannot have reached.
    pose_heading_sigma_deg: float = 2.0
    turning_deg: float = 35.0  # With no gyroscope, the deviation of the turn in a second.
    max_tracks: int = 4
    first_speed_m_s: float = 2.0  # The deviation of a velocity that is not known yet. A courier rides at 7 m/s.
    swerve_m_s: float = 0.7  # That of the change in velocity between two poses: stops, corners and U-turns.
    swerving_s: float = 8.0  # Over this long, its variance doubles.
    jump_sigmas: tuple[float, float] = (2.0, 3.0)  # A surprise of so many deviations goes from never being a jump,
    jump_chance: float = 0.5  # to being one this often.
    reach_sigmas: float = 3.0
    slack_m: float = 0.5
    solid_inliers: int = 20  # A pose with fewer is sometimes far out, however well they fit.
    chance_inliers: int = 13  # One with fewer, none distinctive, turns up by chance after a gap.
    corner_m: float = 1.5  # A walker cuts the survey's corners by this much.
    # Proof is handed on in full to a pose that was expected to within this deviation. The wider the area where the
    # walker might be, the likelier it is to hold a twin.
    sure_sigma_m: float = 1.8
    # A track that is less sure than this would find a weak pose by chance: on one wall, and on several.
    steered_sigma_m: tuple[float, float] = (1.2, 2.5)
    followed_promise: float = 2.0
    most_promise: float = 30.0
    # A pose with nothing distinctive fits the next bay of a repeating wall too, so a track that takes one may slip: by
    # this many deviations of where it was expected, or of the pose's surprise.
    slip_sigmas: float = 2.0
    harmful_slip_m: tuple[float, float] = (1.5, 2.2)  # From shorter than any bay, to counting in full in the radius.
    better_fit: float = 1.5  # A pose with this many times the inliers takes the track back,
    slip_reach: float = 1.5  # from this many times as far as it may have slipped.
    same_pose_m: float = 1.5  # Two poses this near are not rivals.


class Strength(IntEnum):
    """What a pose may do for a track. A look-alike wall can give any of them."""

    IDLE = 0  # Start one, or continue one that is in doubt.
    WEAK = 1  # Also steer a proven one that expects it, without lengthening its life.
    CARRYING = 2  # Also continue any that could have reached it.


@dataclass(frozen=True)
class Measurement:
    """One frame's pose, in plan."""

    position_m: Floats
    heading_deg: float
    sigma_m: float
    proof: float
    inliers: int
    strength: Strength = Strength.CARRYING
    level_m: float = 0.0  # The survey's height there, which tells passages above each other apart.
    promise: float = 0.0  # As Support.promise.
    is_flat: bool = False
    is_distinctive: bool = True  # Whether it would not fit a bay farther on.

    @property
    def spot_m(self) -> Floats:
        return np.append(self.position_m, self.level_m)


@dataclass(frozen=True)
class Track:
    """As it stood at its last pose, or when the handset's sensors last moved it. Its heading is the present one."""

    position_m: Floats
    velocity: Floats
    covariance: Floats  # (2, 2) of the position and the velocity along either axis.
    level_m: float
    heading_deg: float
    heading_sigma_deg: float
    proof: float
    inliers: int
    promise: float = 0.0  # Of its poses. It fades as the proof of a track in doubt does.
    age_s: float = 0.0  # Since that pose.
    uncarried_s: float = 0.0  # Since the last one that carried it.
    is_reckoned: bool = False  # Whether the sensors carried it to this frame.
    reckoned_s: float = 0.0  # The part of its age that the sensors have accounted for.
    slip_m: float = 0.0  # How far it may have slipped along a repeating wall, since its last distinctive pose.
    source: int = -1  # Which of its frame's measurements that pose was.

    @property
    def guessed_s(self) -> float:
        return self.age_s - self.reckoned_s

    @property
    def spot_m(self) -> Floats:
        return np.append(self.position_m, self.level_m)

    @property
    def expected_m(self) -> Floats:
        return np.asarray(self.position_m + self.velocity * self.guessed_s)

    @property
    def candidate(self) -> Candidate:
        ahead_m = self.velocity * min(self.guessed_s, 2.0)  # Any farther, and the alley has most likely turned.
        return Candidate(self.position_m + ahead_m, self.level_m, self.heading_deg, 65 + self.heading_sigma_deg)

    @property
    def sigma_m(self) -> float:
        return float(self.covariance[0, 0] ** 0.5)

    def expected_covariance(self, options: TrackerOptions) -> Floats:
        """The velocity is taken to have changed all at once, just after the last pose, which is the worst case."""
        share = min(self.guessed_s / options.usual_gap_s, 1 + self.guessed_s / options.swerving_s)
        step = np.array([[1, self.guessed_s], [0, 1]])
        return np.asarray(step @ (self.covariance + np.diag([0, share * options.swerve_m_s**2])) @ step.T)

    def reach_m(self, options: TrackerOptions) -> float:
        """How far the walker may be from where they are expected."""
        return float(options.reach_sigmas * self.expected_covariance(options)[0, 0] ** 0.5)


def predict(
    tracks: Sequence[Track],
    elapsed_s: float,
    options: TrackerOptions,
    sensed_deg: float = np.nan,
    sigma_deg: float = 0.0,
) -> list[Track]:
    """`sensed_deg` is the heading that the handset's sensors give a proven track, if they are trusted."""
    aged = []
    for track in tracks:
        heading = track.heading_deg, float(np.hypot(track.heading_sigma_deg, options.turning_deg * elapsed_s**0.5))
        if np.isfinite(sensed_deg) and track.proof >= options.proven:
            heading = sensed_deg, sigma_deg
        promise = track.promise * options.kept_in_doubt**elapsed_s
        turned = replace(
            track, heading_deg=heading[0], heading_sigma_deg=heading[1], promise=promise, is_reckoned=False
        )
        aged.append(replace(turned, age_s=track.age_s + elapsed_s, uncarried_s=track.uncarried_s + elapsed_s))
    return aged


def alive(tracks: Sequence[Track], options: TrackerOptions) -> list[Track]:
    return [track for track in tracks if track.uncarried_s <= options.lifetime_s or is_held(track, options)]


def is_held(track: Track, options: TrackerOptions) -> bool:
    most_s = options.reckoned_lifetime_s if track.is_reckoned else options.held_s
    return track.proof >= options.proven and track.uncarried_s <= most_s


def _takes(track: Track, pose: Measurement, detour_m: Detour, options: TrackerOptions) -> bool:
    variance_m2 = track.expected_covariance(options)[0, 0]
    reach_m = options.reach_sigmas * (variance_m2 + pose.sigma_m**2) ** 0.5
    gap_m = np.linalg.norm(pose.position_m - track.expected_m)
    may_steer = is_held(track, options) and variance_m2 <= options.steered_sigma_m[not pose.is_flat] ** 2
    if pose.is_flat and track.proof >= options.proven and not pose.proof and variance_m2 > options.sure_sigma_m**2:
        return False
    is_chancy = not pose.is_distinctive and pose.inliers < options.chance_inliers
    if is_chancy and track.proof >= options.proven and track.age_s > 2 * options.usual_gap_s:
        return False
    if pose.strength < Strength.CARRYING:
        # A track in doubt has little to lose, so it takes any pose that is worth following.
        is_wanted = track.proof < options.proven and pose.promise >= options.followed_promise
        if not (is_wanted or (pose.strength == Strength.WEAK and may_steer)):
            return False
    spare_m = float(reach_m + options.slack_m * (pose.strength == Strength.CARRYING) - gap_m)
    if spare_m <= 0 or np.linalg.norm(pose.spot_m - track.spot_m) < options.same_pose_m:
        return spare_m > 0
    spare_m += options.corner_m
    return detour_m(track.spot_m, pose.spot_m, spare_m) < spare_m


def _takes_back(
    track: Track, pose: Measurement, poses: Sequence[Measurement], detour_m: Detour, options: TrackerOptions
) -> bool:
    """Whether the pose shows that a proven track has slipped, by fitting far better than any that would continue it."""
    if not (
        track.slip_m and is_held(track, options) and (pose.is_distinctive or pose.inliers >= options.solid_inliers)
    ):
        return False
    spare_m = options.slip_reach * track.slip_m + options.slack_m
    reach_m = spare_m + track.reach_m(options)
    if (
        np.linalg.norm(pose.position_m - track.expected_m) > reach_m
        or detour_m(track.spot_m, pose.spot_m, options.corner_m) >= options.corner_m
    ):
        return False
    return all(
        not other.is_distinctive and (pose.is_distinctive or pose.inliers >= options.better_fit * other.inliers)
        for other in poses
        if _takes(track, other, detour_m, options)
    )


def _taken_back(track: Track, pose: Measurement, options: TrackerOptions) -> Track:
    """Unless the pose is distinctive, either place may still be the right one."""
    gap_m = float(np.linalg.norm(pose.position_m - track.expected_m))
    return replace(
        _started(pose, options),
        proof=max(pose.proof, options.kept_in_doubt * track.proof),
        uncarried_s=0.0 if pose.is_distinctive else track.uncarried_s,
        slip_m=0.0 if pose.is_distinctive else max(track.slip_m, gap_m),
    )


def _started(pose: Measurement, options: TrackerOptions) -> Track:
    covariance = np.diag([pose.sigma_m, options.first_speed_m_s]) ** 2
    return Track(
        pose.position_m,
        np.zeros(2),
        covariance,
        pose.level_m,
        pose.heading_deg,
        options.pose_heading_sigma_deg,
        pose.proof,
        pose.inliers,
        pose.promise,
    )


def _continued(track: Track, pose: Measurement, change: float, options: TrackerOptions) -> Track:
    covariance, innovation_m = track.expected_covariance(options), pose.position_m - track.expected_m
    # A pose with few inliers is sometimes far out, so the more it surprises, the less it is believed.
    surprise_m2 = max(0.0, innovation_m @ innovation_m / 2 - 2 * covariance[0, 0])
    variance_m2 = pose.sigma_m**2 + (pose.inliers < options.solid_inliers) * surprise_m2
    gains = covariance[0] / (covariance[0, 0] + variance_m2)
    # A great surprise is as likely to be a jump, to or from the next bay of a wall, as a change of velocity.
    sigmas = np.linalg.norm(innovation_m) / (covariance[0, 0] + variance_m2) ** 0.5
    doubted = np.interp(sigmas, options.jump_sigmas, (0, options.jump_chance)) * gains[1] * innovation_m
    kept = options.kept_if_proven if track.proof >= options.proven else options.kept_in_doubt
    kept = kept ** (change * track.age_s) * min(1.0, options.sure_sigma_m**2 / covariance[0, 0])
    news = min(change, track.age_s / options.usual_gap_s)
    if pose.is_flat and track.proof < options.proven:
        news *= min(1.0, float(np.linalg.norm(pose.position_m - track.position_m)) / options.flat_m)
    slip_m = options.slip_sigmas * max(covariance[0, 0], innovation_m @ innovation_m / 2) ** 0.5
    is_carried = pose.strength == Strength.CARRYING or track.proof < options.proven
    return Track(
        track.expected_m + gains[0] * innovation_m,
        track.velocity + gains[1] * innovation_m - doubted,
        covariance - np.outer(gains, covariance[0]) + np.diag([0, doubted @ doubted]),
        pose.level_m,
        pose.heading_deg,
        options.pose_heading_sigma_deg,
        max(pose.proof, kept * track.proof + news * pose.proof),
        pose.inliers,
        max(pose.promise, track.promise + news * pose.promise),
        uncarried_s=0.0 if is_carried else track.uncarried_s,
        is_reckoned=track.is_reckoned,
        slip_m=0.0 if pose.is_distinctive else float(np.hypot(track.slip_m, slip_m)),
    )


def _rank(pose: Measurement, options: TrackerOptions) -> tuple[float, ...]:
    is_solid = pose.strength == Strength.CARRYING and pose.inliers >= options.solid_inliers
    return pose.proof, is_solid, pose.is_distinctive, pose.strength > Strength.IDLE, pose.inliers


def update(
    tracks: Sequence[Track], poses: Sequence[Measurement], change: float, detour_m: Detour, options: TrackerOptions
) -> list[Track]:
    """Best first. Each of this frame's poses comes with its own proof alone.

    `change` is near 0 for the same picture again, which proves nothing that it did not prove before.
    """
    waiting, moved, used = list(tracks), list[Track](), list[Measurement]()
    is_placed = any(track.proof >= options.proven for track in tracks)
    for source, pose in sorted(enumerate(poses), key=lambda each: _rank(each[1], options), reverse=True):
        same_m = options.same_pose_m + 2 * pose.sigma_m
        if same := [at for at, other in enumerate(used) if np.linalg.norm(pose.spot_m - other.spot_m) < same_m]:
            first = moved[same[0]]
            moved[same[0]] = replace(
                first,
                inliers=max(first.inliers, pose.inliers),
                promise=max(first.promise, pose.promise),
                slip_m=first.slip_m * (not pose.is_distinctive),
            )
            continue
        taking = (each for each in waiting if _takes(each, pose, detour_m, options))
        before = max(taking, key=lambda each: (each.proof, each.promise), default=None)
        slipped = None
        if not (before and before.proof >= options.proven):
            slipped = next((each for each in waiting if _takes_back(each, pose, poses, detour_m, options)), None)
        waiting = [each for each in waiting if each is not before and each is not slipped]
        if pose.is_flat and is_placed and not (before and before.proof >= options.proven):
            pose = replace(pose, proof=min(pose.proof, options.most_flat_proof))
        track = _continued(before, pose, change, options) if before else _started(pose, options)
        track = _taken_back(slipped, pose, options) if slipped else track
        moved.append(
            replace(
                track,
                proof=min(track.proof, options.most_proof),
                promise=min(track.promise, options.most_promise),
                source=source,
            )
        )
        used.append(pose)
    needed = options.overruling if any(track.proof >= options.proven for track in waiting) else options.proven
    if any(track.proof >= needed for track in moved):  # The walker is in one place, even if carried there.
        waiting = []
    ranked = sorted([*moved, *waiting], key=lambda track: (-track.proof, -track.promise, track.age_s, -track.inliers))
    return ranked[: options.max_tracks]
