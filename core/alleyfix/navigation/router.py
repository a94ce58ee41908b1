"""Routes along the surveyed alleys, with turns that name what can be seen there."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np
import shapely

from alleyfix.arrays import Floats, Ints
from alleyfix.earth.geodesy import LatLon, turn_deg
from alleyfix.errors import InputError, NotFoundError
from alleyfix.maps.site import Site
from alleyfix.navigation.operations import Closure
from alleyfix.navigation.routes import Route, Turn
from alleyfix.signs import plain_text

MAX_SNAP_M = 30.0
LINE_TOLERANCE_M, TURN_TOLERANCE_M, MIN_TURN_DEG, SAME_TURN_M = 0.2, 1.0, 35.0, 3.0
LANDMARK_REACH_M = 6.0
CLOSED_REACH_M, RESURVEY_M = 0.5, 1.6  # A later survey of a closed alley runs beside the one that was closed.
LEAST_CLOSED_M = 1.0  # To either side, so that no edge of the graph can step over a closure.
WAY_DEG, STRAIGHT_DEG = 40.0, 130.0


def _bearings_deg(offsets_m: Floats) -> Floats:
    return np.degrees(np.arctan2(offsets_m[..., 0], offsets_m[..., 1]))


def _simplified(line_m: Floats, tolerance_m: float) -> Ints:
    """The numbers of the vertices that matter."""
    if len(line_m) < 3:
        return np.arange(len(line_m))
    numbered = shapely.LineString(np.column_stack([line_m, np.arange(len(line_m))]))
    return np.asarray(
        shapely.get_coordinates(numbered.simplify(tolerance_m, preserve_topology=False), include_z=True)[:, 2], int
    )


@dataclass(frozen=True)
class Router:
    site: Site
    closures: Sequence[Closure]

    def _local_m(self, places: Sequence[LatLon]) -> Floats:
        return self.site.version.origin.local([(place.lat, place.lon, np.nan) for place in places])[:, :2]

    def _place(self, row: int) -> LatLon:
        return self.site.version.origin.place(self.site.version.frames["position_m"][row])

    def _snapped(self, place: LatLon, height_m: float | None = None) -> int:
        if not (abs(place.lat) <= 90 and abs(place.lon) <= 180):
            raise InputError("a place is not on Earth")
        position_m = self.site.version.origin.local([place.lat, place.lon, np.nan])
        level_m = None if height_m is None else self.site.version.origin.local([place.lat, place.lon, height_m])[2]
        row, gap_m = self.site.nearest(position_m, level_m)
        if (gap_m := float(np.hypot(gap_m, position_m[2]))) > max(MAX_SNAP_M, 2 * self.site.spacing_m):
            raise InputError(
                f"{place.lat:.6f}, {place.lon:.6f} is {gap_m:.0f} m from any surveyed alley; is it WGS 84?"
            )
        # A sign was read from its own side of the wall, which the nearest alley may not be.
        for sign in self.site.signs:
            if np.hypot(*(sign.position_m[:2] - position_m[:2])) < 0.05:
                rows = self.site.around(sign.frame)[0]
                return int(rows[np.linalg.norm(self.site.places_m[rows] - position_m[:2], axis=1).argmin()])
        return row

    def _closed_rows(self, closure: Closure) -> set[int]:
        points_m = self._local_m(closure.points)
        gaps_m, _ = self.site.tree.query(points_m)
        reaches_m = CLOSED_REACH_M + np.where(gaps_m <= RESURVEY_M, gaps_m, 0)
        return {row for rows in self.site.tree.query_ball_point(points_m, reaches_m) for row in rows}

    def route(self, start: LatLon, end: LatLon, start_height_m: float | None = None) -> Route:
        """A closed alley is used only to leave it or to reach a door in it, and then for as short a way as can be."""
        first, last = self._snapped(start, start_height_m), self._snapped(end)
        closed = [self._closed_rows(closure) for closure in self.closures]
        barred = set().union(*(rows for rows in closed if not rows & {first, last}))
        shunned = set().union(*closed)

        def cost(_: int, onto: int, edge: dict[str, float]) -> float | None:
            return None if onto in barred else edge["weight"] * (1000 if onto in shunned else 1)

        try:
            rows = nx.dijkstra_path(self.site.graph, first, last, cost)
        except nx.NetworkXNoPath:
            cause = (
                "every way there is closed"
                if nx.has_path(self.site.graph, first, last)
                else "no surveyed alley leads there"
            )
            raise NotFoundError(f"there is no route: {cause}") from None
        rows = np.array(rows)[_simplified(self.site.places_m[rows], LINE_TOLERANCE_M)].tolist()
        rows *= 2 if len(rows) == 1 else 1
        along_m = np.append(0, np.linalg.norm(np.diff(self.site.places_m[rows], axis=0), axis=1).cumsum())
        turns = [*self._turns(rows, along_m), Turn(float(along_m[-1]), self._place(last), None, "")]
        return Route(tuple(map(self._place, rows)), float(along_m[-1]), tuple(turns), bool(shunned & {first, last}))

    def _turns(self, rows: list[int], along_m: Floats) -> list[Turn]:
        corners = _simplified(self.site.places_m[rows], TURN_TOLERANCE_M)
        bearings_deg = _bearings_deg(np.diff(self.site.places_m[rows][corners], axis=0))
        merged: list[tuple[int, float]] = []
        for corner, angle_deg in zip(corners[1:-1], turn_deg(bearings_deg[:-1], bearings_deg[1:]), strict=True):
            if merged and along_m[corner] - along_m[merged[-1][0]] < SAME_TURN_M and angle_deg * merged[-1][1] > 0:
                merged[-1] = merged[-1][0], merged[-1][1] + angle_deg  # One rounded corner.
            else:
                merged.append((corner, angle_deg))
        return [
            Turn(float(along_m[corner]), self._place(rows[corner]), float(angle_deg), self._landmark(rows[corner]))
            for corner, angle_deg in merged
            if abs(angle_deg) >= MIN_TURN_DEG
        ]

    def _landmark(self, row: int) -> str:
        """The best sign in sight: near, rare on the site and more than a number."""
        in_sight, counts = (
            set(self.site.around(row)[0].tolist()),
            Counter(plain_text(sign.text) for sign in self.site.signs),
        )
        ranked = [
            (gap_m + 2 * counts[text] - min(len(text), 6) - sign.readings, sign.text)
            for sign in self.site.signs
            if sign.frame in in_sight
            and not (text := plain_text(sign.text)).isdigit()
            and (gap_m := float(np.hypot(*(sign.position_m[:2] - self.site.places_m[row])))) < LANDMARK_REACH_M
        ]
        return min(ranked)[1] if ranked else ""

    def _is_mid_alley(self, row: int) -> bool:
        """Whether just one way leads on from here, and one back, roughly in line."""
        rows, walks_m = self.site.around(row)
        bearings_deg = _bearings_deg(self.site.places_m[rows[walks_m > 0.7 * walks_m.max()]] - self.site.places_m[row])
        turns_deg = abs(turn_deg(bearings_deg[:1], bearings_deg))
        return bool(((turns_deg < WAY_DEG) | (turns_deg > STRAIGHT_DEG)).all())

    def alley_at(self, place: LatLon) -> list[LatLon]:
        """The alley up to its junctions or corners, which stay open; at a junction, the junction itself."""
        start = self._snapped(place)
        kind, rows, waiting = self._is_mid_alley(start), {start}, [start]
        while waiting:
            fresh = [
                row for row in self.site.graph[waiting.pop()] if row not in rows and self._is_mid_alley(row) == kind
            ]
            rows.update(fresh)
            waiting += fresh
        near, walks_m = self.site.around(start)
        return [self._place(row) for row in sorted({*rows, *near[walks_m <= LEAST_CLOSED_M].tolist()})]
