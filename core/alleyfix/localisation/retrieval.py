"""The map's views that look like a frame."""

import math
from dataclasses import dataclass

from alleyfix.arrays import Floats, Ints
from alleyfix.fixes import Fix, Match, State
from alleyfix.maps.version import MapVersion

REPORTED_MATCHES = 5


@dataclass(frozen=True)
class Neighbours:
    """Best first."""

    views: Ints
    similarities: Floats


def top_matches(version: MapVersion, neighbours: Neighbours) -> tuple[Match, ...]:
    matches = []
    for view, similarity in zip(neighbours.views[:REPORTED_MATCHES], neighbours.similarities, strict=False):
        row = int(version.views["frame"][view])
        frame, heading_deg = version.frames[row], float(version.view_headings_deg[view])
        place = version.origin.place(frame["position_m"])
        known_deg = None if math.isnan(heading_deg) else heading_deg
        matches.append(
            Match(int(frame["id"]), version.frame_names[row], int(view), place, known_deg, float(similarity))
        )
    return tuple(matches)


def baseline_fix(version: MapVersion, neighbours: Neighbours) -> Fix:
    """The paper's method: the top match's position, right or wrong."""
    matches = top_matches(version, neighbours)
    return Fix(State.FIXED, matches[0].place, matches[0].heading_deg, None, (matches[0].place,), matches)
