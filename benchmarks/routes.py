"""Check a synthetic village's routes and door plates against its true plan: python benchmarks/routes.py VILLAGE MAP"""

import csv
import json
import sys
from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np
import shapely

from alleyfix.earth.geodesy import LatLon, distance_m
from alleyfix_cli.targets import navigator_for

ROUTES, DOOR_M = 100, 3.0


def shortest_m(alleys: list[shapely.LineString], ends: list[shapely.Point]) -> float:
    """Along the alleys' centre lines."""
    graph = nx.Graph()
    for alley in alleys:
        stops = [(0.0, alley.coords[0]), (alley.length, alley.coords[-1])]
        stops = sorted(stops + [(alley.project(end), end.coords[0]) for end in ends if alley.distance(end) < 1e-6])
        graph.add_weighted_edges_from((a[1], b[1], b[0] - a[0]) for a, b in pairwise(stops))
    return nx.dijkstra_path_length(graph, *(end.coords[0] for end in ends))


def main(village: Path, site: Path) -> None:
    with navigator_for(str(site), "") as client:
        origin, rng, lines = client.plan().origin, np.random.default_rng(0), {"alley": [], "wall": []}

        def line(places: list[tuple[float, float]]) -> shapely.LineString:
            return shapely.LineString(origin.local([(lat, lon, np.nan) for lon, lat in places])[:, :2])

        for feature in json.loads((village / "plan.geojson").read_text())["features"]:
            lines[feature["properties"]["kind"]].append(line(feature["geometry"]["coordinates"]))
        walls, crossings, ratios = shapely.MultiLineString(lines["wall"]), 0, []
        for _ in range(ROUTES):
            chosen = rng.choice(len(lines["alley"]), 2, replace=False)
            ends = [lines["alley"][number].interpolate(rng.random(), normalized=True) for number in chosen]
            route = client.route(*(origin.place(np.array([end.x, end.y, 0])) for end in ends))
            crossings += line([(place.lon, place.lat) for place in route.line]).intersects(walls)
            ratios.append(route.length_m / shortest_m(lines["alley"], ends))
        with (village / "places.csv").open(encoding="utf-8") as file:
            doors = [row for row in csv.DictReader(file) if row["kind"] == "door" and row["surveyed"] == "1"]
        found = sum(
            any(
                distance_m(best.place, LatLon(float(door["lat"]), float(door["lon"]))) <= DOOR_M
                for best in client.find(door["text"])[:1]
            )
            for door in doors
        )
    lengths = dict(
        zip(
            ("shortest_ratio", "median_ratio", "longest_ratio"),
            np.percentile(ratios, [0, 50, 100]).round(3),
            strict=True,
        )
    )
    print(
        json.dumps(
            {"routes": ROUTES, "crossing_a_wall": crossings, **lengths, "doors": len(doors), "doors_found": found}
        )
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
