"""The settings of structure from motion and of georeferencing, one object for each algorithm."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class FeatureOptions:
    """The SIFT features that a survey is reconstructed from."""

    # SIFT doubles its input, so this width keeps most of a 4K frame's corners. Any less costs fixes at night.
    panorama_px: int = 1536
    per_shot: int = 4500  # The strongest are kept.
    learned_per_shot: int = 3000  # A flat picture is matched by learned features too.
    highest_deg: int = 62  # Nearer to the poles, a panorama distorts too much to match.
    lowest_deg: int = -62  # Likewise.


@dataclass(frozen=True)
class ViewFeatureOptions:
    """The learned local features."""

    focal_px: float = 400.0  # About that of a phone's frame of 640 pixels across its diagonal.
    rise: float = 1.4  # A side view reaches this far up and down a wall that is a metre away.
    margin_px: int = 16  # So that a feature at a view's edge has its surroundings.
    most_enlarged: float = 1.5  # A coarse panorama's views are at most this much finer than it is.
    per_side: int = 2000  # The strongest are kept.
    per_photo: int = 6000
    # Near walls need no finer views than give a pixel this wide on the usual point, nor as many features.
    finest_m: float = 0.012
    least_focal_px: float = 272.0

    def for_walls_at(self, range_m: float) -> "ViewFeatureOptions":
        focal_px = min(self.focal_px, max(self.least_focal_px, 16.0 * round(range_m / self.finest_m / 16)))
        return replace(self, focal_px=focal_px, per_side=round(self.per_side * (focal_px / self.focal_px) ** 2))


@dataclass(frozen=True)
class PairOptions:
    """Matching the frames along a walk."""

    neighbours: int = 3  # Each moving frame is matched with this many before it.
    ratio: float = 0.85  # Lowe's.
    matched: int | None = None  # Only so many of a frame's features, the strongest, are matched,
    ample_inliers: int = 120  # unless the frame before it gives fewer than this.
    min_features: int = 60  # A frame with fewer is dark or blank.
    min_inliers: int = 40  # Fewer can fit a relative pose by chance.
    min_inlier_share: float = 0.25
    max_error_px: float = 1.2  # Off the epipolar line, in a panorama that is 1,536 pixels wide.
    most_disagreement_deg: float = 30.0  # Between two of a frame's pairs, on which way it faces.
    most_still_turn_deg: float = 180.0  # A camera that has turned farther on the spot sees something new.
    max_blank_shots: int = 4  # After a longer blackout, whatever matches may be the next bay of a repeating wall.
    still_deg: float = 0.6  # The parallax of a pole that sways by 2 cm, 2 m from a wall.
    still_features: int = 1200  # Enough to tell whether the camera has moved.


@dataclass(frozen=True)
class TrackOptions:
    """Chaining matches into points, a piece of the survey at a time."""

    min_views: int = 3  # Two views of a repeating pattern agree on a false depth too easily.
    min_parallax_deg: float = 1.5  # Below this, a point's depth is mostly noise.
    min_shared_points: int = 15  # Two cameras that share this many are rigidly joined.
    piece_cameras: int = 160  # Bounds the memory that triangulation takes.
    margin_pairs: int = 5  # A piece also sees the cameras this many matches away, which few tracks outrun.
    adjusted_per_camera: int = 96  # The longest tracks, which fix the poses nearly as well as all of them.
    final_per_camera: int = 240  # The same, for the last adjustment to the control points.
    most_adjusted: int = 150000  # Bounds an adjustment's memory on a large survey.
    least_per_camera: int = 24  # However large the survey is.


@dataclass(frozen=True)
class MapperOptions:
    """First poses, from COLMAP's global mapper."""

    tracks_per_camera: int = 48  # The mapper's time grows with them, and the poses are refined afterwards.
    piece_shots: int = 120  # Mapped at once.
    overlap_shots: int = 16  # Shared by two pieces, which are joined through them.
    least_overlap: int = 4  # Of those, how many both must have placed.


@dataclass(frozen=True)
class HingeOptions:
    """Finding where a flat camera has turned on the spot."""

    parallax_deg: float = 4.0  # A point carries the scale past a camera if it has this much on both sides of it,
    least_points: int = 5  # and so many must.
    least_leg: int = 5  # Steps between two hinges, to show a pace.
    pace_percentile: float = 70.0  # Of a leg's steps. The shorter ones are stops and turns.
    underfoot: float = 0.4  # A point is the ground's if it lies within this share of its depth to the side of the path,
    least_underfoot: int = 10  # and so many show a height.
    pace_factor: float = 2.0  # A height that implies a pace this far from the usual one is not the ground's.
    same_scale: float = 1.03  # Legs that agree to this factor are left as the pictures have them.
    hinge_step: float = 0.2  # Of a usual one.
    braced: bool = False  # Whether adjustments hold the scale across a hinge,
    brace_sigma_rad: float = 0.001  # by made-up observations that are this good,
    skew: float = 5.0  # and take the hinge's own to be this many times worse than others.


@dataclass(frozen=True)
class CalibratingOptions:
    """Finding a flat camera's focal length and distortion."""

    shots: int = 32  # In a row. Straight ahead, a lens hardly shows, so those where the picture changes most are taken.
    least_shots: int = 4  # Placed, for the result to count.
    rounds: int = 3  # The pictures are mapped again while the lens changes by more than
    settled: float = 0.06  # this, in the logarithm of its focal length or in its distortion.
    focal_range: tuple[float, float] = (0.25, 2.0)
    stated_error: float = 1.15  # A focal length that misses the tags' by this factor is not believed.


@dataclass(frozen=True)
class AdjustmentOptions:
    """Bundle adjustment."""

    robust_sigmas: float = 1.5  # The scale of the Cauchy loss.
    # How far the walk as a whole may lean. It only decides where the control points leave the tilt open.
    lean_sigma_rad: float = math.radians(3)
    drift_factor: float = 2.0  # Image errors are not independent, so a model drifts more than its equations say.
    most_free_cameras: int = 4000  # A larger model is adjusted in rigid pieces,
    rigid_cameras: int = 20  # of this many consecutive shots.
    tie_cameras: float = 5.0  # About how many a track spans.


@dataclass(frozen=True)
class LoopOptions:
    """Closing loops."""

    passes: int = 3  # Each may bring a further revisit within reach.
    max_drift_share: float = 0.03  # Of the path between two visits. A larger correction could reach a twin alley.
    max_turn_deg: float = 12.0  # The most that a revisit may turn a camera.
    min_points: int = 30  # Inliers that a revisit needs.
    far_cameras: int = 5  # In a row, that must agree on a revisit that is farther off than an alley is wide.
    tie_points: int = 25  # Of those, how many hold the two visits together.


@dataclass(frozen=True)
class JoinOptions:
    """Joining parts that were reconstructed separately."""

    words: int = 2048  # The size of the visual vocabulary.
    word_features: int = 1500  # A frame's strongest features, which are counted as words.
    proposals: int = 12  # Places tried for each two parts.
    checks: int = 16  # Frames matched along each proposed overlap.
    min_strength: float = 0.2  # Of the matches that a neighbouring frame gives. A revisit on another day has fewer.
    # Of the best checks. Between walls that only look alike, the matches fall off wherever something else comes into
    # view.
    min_evenness: float = 0.6
    min_share_confirmed: float = 0.8  # Of the checks.


@dataclass(frozen=True)
class ControlOptions:
    """Fitting to control points."""

    mark_sigma_rad: float = math.radians(0.2)  # A click: one or two pixels of a 4K panorama.
    mark_limit_rad: float = math.radians(1.5)  # A mark that misses the others by more is a stray.
    min_parallax_deg: float = 2.0  # Between a point's marks.
    outlier_sigmas: float = 5.0  # A point whose leave-one-out error is above this and `outlier_m` is mistyped.
    outlier_m: float = 0.3  # A smaller error does little harm.


@dataclass(frozen=True)
class GpsOptions:
    """Fitting to GPS."""

    min_fixes: int = 3  # Distinct ones, for a part to be placed.
    correlation_s: float = 60.0  # Between walls, GPS errs the same way for about a minute.
    # For fixes of no stated accuracy: the least deviation, however well they agree with the walk, and the error that
    # no averaging shows or removes.
    min_sigma_m: float = 4.0
    bias_sigma_m: float = 3.0
    height_factor: float = 2.0  # GPS knows a height this much less well.
    lone_radius_m: float = 15.0  # For a lone fix that states no accuracy of its own.
    compass_sigma_rad: float = math.radians(10)  # Of a camera's tagged bearings.
    drift_share: float = 0.005  # Of the distance from the walk's middle.
    walking_m_s: float = 1.2  # A usual pace, which scales a short video.
    walking_spread: float = 0.3  # As a share of that pace.


@dataclass(frozen=True)
class GivenPoseOptions:
    """Checking given poses against the pictures."""

    sigmas: float = 5.0  # Looser than for our own poses.
    tolerance_rad: float = 0.01  # Off the epipolar plane.
    stretch_cameras: int = 40  # Adjusted at once, to see how far the pictures would move them.
    stretch_points: int = 15000  # The most that they are adjusted with,
    adjustment_rounds: int = 4  # and for how long.
    min_agreeing: float = 0.7  # The share of a pair's matches that must fit.


@dataclass(frozen=True)
class StretchOptions:
    """Which frames to publish."""

    min_step_m: float = 0.12  # A video frame that is nearer to the one before adds nothing.
    weak_points: int = 100  # A frame that sees fewer is reported.


@dataclass(frozen=True)
class PointOptions:
    piece_frames: int = 160  # About 100 m of a walk.
    margin_frames: int = 12  # A piece is triangulated with this many more on each side, which few tracks outrun.
    neighbours: int = 3  # Each frame is matched with this many before it.
    sectors: int = 24  # Of epipolar planes. A feature's rivals are those of its own sector only.
    ratio: float = 0.9  # Looser than without poses, as the geometry weeds out most wrong matches.
    sigmas: float = 8.0  # How far an observation may miss its point: a stitched panorama bends rays by half a degree.
    # Two views of a repeating pattern can agree on a false depth. So a point that only two frames see is kept only
    # where one of them has fewer than `sparse_points` better ones in that direction, as of a near wall.
    sparse_points: int = 24
    cells_a_radian: float = 3.0  # What counts as one direction.
    # It must also lie on a surface: of the points that a frame sees nearest to it, enough are about as far away.
    surface_neighbours: int = 12
    least_on_surface: int = 3
    surface_depth_share: float = 0.12


@dataclass(frozen=True)
class SfmOptions:
    features: FeatureOptions = FeatureOptions()
    view_features: ViewFeatureOptions = ViewFeatureOptions()
    pairs: PairOptions = PairOptions()
    tracks: TrackOptions = TrackOptions()
    points: PointOptions = PointOptions()
    mapper: MapperOptions = MapperOptions()
    hinges: HingeOptions = HingeOptions()
    calibrating: CalibratingOptions = CalibratingOptions()
    adjustment: AdjustmentOptions = AdjustmentOptions()
    loops: LoopOptions = LoopOptions()
    joins: JoinOptions = JoinOptions()
    control: ControlOptions = ControlOptions()
    gps: GpsOptions = GpsOptions()
    given: GivenPoseOptions = GivenPoseOptions()
    stretches: StretchOptions = StretchOptions()

    def for_panoramic_video(self) -> "SfmOptions":
        """Its frames are a step apart, so their strongest features are enough to tie them."""
        return replace(self, pairs=replace(self.pairs, matched=2000))

    def with_braces(self, braced: bool) -> "SfmOptions":
        return replace(self, hinges=replace(self.hinges, braced=braced))

    def for_flat_pictures(self) -> "SfmOptions":
        """They overlap less than panoramas, so more of them are matched, and a point that two of them see counts."""
        return replace(
            self,
            pairs=replace(
                self.pairs,
                neighbours=4,
                ratio=0.8,
                min_inliers=20,
                min_inlier_share=0.1,
                max_error_px=0.6,
                most_still_turn_deg=8,
                most_disagreement_deg=180,  # Even their best pair may be wrong, so the mapper weighs them all.
            ),
            mapper=replace(self.mapper, tracks_per_camera=300, piece_shots=80),
            tracks=replace(self.tracks, min_views=2, adjusted_per_camera=300, final_per_camera=600),
        )
