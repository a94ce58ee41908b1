"""Noticing that a walker stands still, so that their phone can send fewer frames."""

import cmath

from alleyfix.earth.geodesy import turn_deg
from alleyfix.fixes import Fix, State

SWAY_M, SWAY_DEG, STILL_S = 0.25, 10.0, 2.0
STANDING_INTERVAL_S = 1.0  # A strong track is still followed at a glance over this gap.


class Standing:
    def __init__(self) -> None:
        self._place_m, self._heading_deg, self._since_s = cmath.nanj, 0.0, 0.0

    def interval_s(self, fix: Fix, place_m: complex) -> float:
        """How long the next frame may wait; 0 unless every frame for a while was fixed at one spot."""
        heading_deg, is_fixed = fix.heading_deg or 0.0, fix.state == State.FIXED
        has_stayed = abs(place_m - self._place_m) < SWAY_M and abs(turn_deg(heading_deg, self._heading_deg)) < SWAY_DEG
        if not (is_fixed and has_stayed):
            self._place_m, self._heading_deg, self._since_s = place_m, heading_deg, fix.time_s
        return STANDING_INTERVAL_S if fix.time_s - self._since_s >= STILL_S else 0.0
