"""The settings of every algorithm in the localiser."""

from dataclasses import dataclass

from alleyfix.localisation.candidates import CandidateOptions
from alleyfix.localisation.evidence import EvidenceOptions
from alleyfix.localisation.odometer import OdometerOptions
from alleyfix.localisation.place_filter import FilterOptions
from alleyfix.localisation.reckoning import ReckoningOptions
from alleyfix.localisation.runs import RunOptions
from alleyfix.localisation.sign_check import SignCheckOptions
from alleyfix.localisation.tracker import TrackerOptions
from alleyfix.localisation.verdicts import VerdictOptions
from alleyfix.localisation.verification import VerificationOptions
from alleyfix.localisation.view_search import ViewSearchOptions


@dataclass(frozen=True)
class SearchOptions:
    """How hard to look for one frame."""

    rich_share: float = 0.25  # A picture with this share of the most features is rich in them.
    # Frames that are mostly blurred show that the light is dim, and then the odd sharp one is noisy. So a frame counts
    # as at most this much sharper than those of the last so many seconds.
    dim_margin: float = 0.15
    dim_memory_s: float = 4.0
    dim_sharpness: float = 0.72  # Those frames are less sharp than this if the light is dim.
    poor_frames: int = 9  # The surveyed frames that a blurred picture in dim light is matched with,
    persistence: int = 3  # and how many times as long RANSAC goes on for it, if it has a track.
    # A pose with fewer inliers is too vague to draw the map from, and one with under this share of another's is seldom
    # right: in a blurred picture, and in a sharp one.
    compared_inliers: int = 10
    compared_share: tuple[float, float] = (0.45, 0.9)
    # If the comparison fails, the pose's deviation gains this many metres, less by e with each so many inliers.
    disagreeing: tuple[float, float] = (1.0, 20.0)
    easy_inliers: int = 80  # After a frame with this many, the next is first sought
    ahead_deg: float = 60.0  # only this far to either side of its heading.
    fading_proof: float = 40.0  # A track with less wants a pose with proof of its own.
    least_promise: float = 3.0  # A track with no proof is still followed if it has this much.
    features: int = 2000  # Of a large photo, the strongest so many are searched with.
    neighbours: int = 100  # Views retrieved.
    # Places verified on the landmarks' votes: always, and at most. A blurred picture goes past the first number at a
    # walk's start, and in dim light until nothing has been proven for this long.
    landmark_candidates: tuple[int, int] = (3, 10)
    eager_s: float = 6.0
    place_candidates: int = 3  # Those verified on the sequence filter's word.
    overwhelming: float = 150.0  # No look-alike gives this much proof, so the other places need no checking.
    peak_spacings: float = 5.0  # The width of one place, in the map's steps.
    read_every_s: float = 3.0  # Reading signs costs several frames.
    seek_every_s: float = (
        1.4  # The views are searched for a clear picture only this often. So are a map's other layers,
    )
    switch_burst: int = 4  # but for this many frames running after a calm spell.
    stride_m: float = 0.7  # For a step counter.
    max_north_error_deg: float = 30.0  # A map that knows north less well gives no heading.


@dataclass(frozen=True)
class GlanceOptions:
    """A cheap look at a frame. If it leaves any doubt, the frame is looked at in full."""

    proof: float = 30.0  # That the track needs,
    age_s: float = 1.1  # and the longest since a pose carried it.
    settling_s: float = 1.4  # Full pictures teach the lens for this long first.
    sharpness: float = 0.5  # That the frame needs.
    frames: int = 3  # Surveyed ones that are matched.
    matches: int = 150  # The most alike so many are used.
    inliers: int = 25  # That the pose needs, besides some proof of its own,
    sigma_m: float = 0.15  # and its largest deviation.
    # A walker whom nothing has proved for this long, in good light, is most likely off the map: at a walk's start, and
    # after a fix. The whole site is then searched only after a share of that time, up to a limit. In between, a proven
    # track is still sought, and with none the landmarks get a glance now and then.
    astray_s: tuple[float, float] = (3.0, 1.2)
    hopeful_proof: float = 5.0  # A look-alike seldom gives this much, so it starts that time afresh.
    every_s: float = 0.9
    search_share: float = 0.5
    longest_s: float = 4.0


@dataclass(frozen=True)
class ClockOptions:
    # No camera is faster. Frames that claim to be count as the tracker's usual gap apart, or as far as they arrived.
    least_gap_s: float = 0.02
    most_lag_s: float = 2.0  # A network delays a frame by this much. Any more is time that its clock has lost.
    longest_stride_s: float = 2.5  # Over a longer gap between frames, the steps may have gone any way.


@dataclass(frozen=True)
class ZoomOptions:
    # A zoom is suspected if a pose is this far from where it was expected, has under this share of the last frame's
    # inliers, or has matches that alone would move the focal length by this many deviations.
    jump_m: float = 1.0
    poorer: float = 0.65
    pull_sigmas: float = 4.0
    least_step: float = 1.06  # It is believed if the focal length changes by this factor,
    step_sigmas: tuple[float, float] = (6, 3)  # and by this many deviations: without, and with,
    clear_gain: float = 1.25  # this many times the inliers.


@dataclass(frozen=True)
class Switches:
    """All on in the product. The benchmark switches each off in turn, to show what it is worth."""

    geometry: bool = True
    twins: bool = True
    landmarks: bool = True
    sequence: bool = True
    signs: bool = True
    quality: bool = True


@dataclass(frozen=True)
class LocaliserOptions:
    switches: Switches = Switches()
    search: SearchOptions = SearchOptions()
    glance: GlanceOptions = GlanceOptions()
    clock: ClockOptions = ClockOptions()
    zoom: ZoomOptions = ZoomOptions()
    candidates: CandidateOptions = CandidateOptions()
    verification: VerificationOptions = VerificationOptions()
    tracker: TrackerOptions = TrackerOptions()
    odometer: OdometerOptions = OdometerOptions()
    reckoning: ReckoningOptions = ReckoningOptions()
    view_search: ViewSearchOptions = ViewSearchOptions()
    run: RunOptions = RunOptions()
    signs: SignCheckOptions = SignCheckOptions()
    evidence: EvidenceOptions = EvidenceOptions()
    filter: FilterOptions = FilterOptions()
    verdict: VerdictOptions = VerdictOptions()
