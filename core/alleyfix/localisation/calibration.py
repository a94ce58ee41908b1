"""What a similarity means on this map with this encoder, measured on the map's own views."""

from dataclasses import dataclass

import numpy as np

from alleyfix.arrays import Floats, Records
from alleyfix.earth.geodesy import usual_gap_m
from alleyfix.features.keypoints import as_vectors
from alleyfix.maps.manifest import Calibration

ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class CalibrationOptions:
    """Measuring a map's wrong matches. The shares were chosen on Gardens Point."""

    sampled_views: int = 400  # Each is compared with all the others.
    far_m: float = 15.0  # A view from further away is of another place.
    far_spacings: float = 4.0  # Or this many photos away, on a sparse map.
    far_share: float = 0.4  # But at most this share of the map's length.
    # On a small or uniform map, the wrong matches vary too little to say how much a stranger's photo can.
    min_spread_share: float = 0.125
    # A small map has few look-alikes of its own, and a vocabulary fitted to it pushes its views apart. Neither makes
    # an unmapped street less like it. So wrong matches are taken to score at least this share of what right ones do.
    min_level_share: float = 0.28


def calibrate(descriptors: Records, places_m: Floats, *, options: CalibrationOptions) -> Calibration | None:
    """From each view's descriptor and place (views, 2). None where the map has only one place."""
    rows = np.sort(np.random.default_rng(0).permutation(len(descriptors))[: options.sampled_views])
    sample = as_vectors(descriptors[rows])
    far_m = min(
        max(options.far_m, options.far_spacings * usual_gap_m(places_m)),
        options.far_share * np.ptp(places_m, axis=0).max(),
    )
    wrong, right = np.full((2, len(rows)), -np.inf)
    for start in range(0, len(descriptors), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        similarities = sample @ as_vectors(descriptors[part]).T
        gaps_m = np.linalg.norm(places_m[rows, None] - places_m[part], axis=-1)
        wrong = np.maximum(wrong, np.where(gaps_m > far_m, similarities, -np.inf).max(1))
        right = np.maximum(right, np.where((gaps_m > 0) & (gaps_m <= far_m), similarities, -np.inf).max(1))
    wrong, right = wrong[np.isfinite(wrong)], right[np.isfinite(right)]
    if len(wrong) == 0:
        return None
    same_place = float(np.median(right)) if len(right) else 1.0
    own_level = max(0.0, float(wrong.mean()))
    return Calibration(
        wrong_level=max(own_level, options.min_level_share * same_place),
        spread=max(float(wrong.std()), options.min_spread_share * (max(same_place, 0.5) - own_level), 0.01),
    )
