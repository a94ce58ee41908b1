"""A walkway above an arcade."""

import numpy as np
import pytest

from alleyfix.client import Client
from alleyfix.earth.geodesy import distance_m
from alleyfix.media.sources import WalkFrame
from running import alleyfix, serving
from scenes import ORIGIN, Scene, plan_error_m, save, write_poses

SCENES, STOREY_M = [Scene.alley(seed=seed) for seed in (0, 1)], 4.0


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """The survey goes north below, climbs, and comes back above, a little to the east."""
    folder = tmp_path_factory.mktemp("levels")
    stops = [*((0, (0, north, 2)) for north in range(5)), (0, (0.15, 4, 4))]
    stops += [(1, (0.3, north, 2)) for north in range(4, -1, -1)]
    names = [
        save(folder / "survey" / f"{at}.jpg", SCENES[level].panorama(eye, width=1536)).name
        for at, (level, eye) in enumerate(stops)
    ]
    eyes = [np.add(eye, (0, 0, STOREY_M * level)) for level, eye in stops]
    poses = write_poses(folder / "poses.csv", names, eyes, np.zeros((11, 3)))
    alleyfix("build", folder / "survey", "--poses", poses, "--encoder", "dinov2-small", "--out", folder / "map")
    with serving(folder / "map") as address, Client(address) as connected:
        yield connected


@pytest.mark.parametrize("level", [0, 1])
def test_each_passage_places_its_walkers_even_under_the_others_path(client, level):
    eyes = [(0.3 * (1 - level), 0.5 + 0.6 * step, 1.5) for step in range(4)]
    frames = [WalkFrame(SCENES[level].photo(eye, (60, 0, 0)), step / 2) for step, eye in enumerate(eyes)]
    for fix, eye in zip(client.track(frames), eyes, strict=True):
        assert plan_error_m(fix.position.lat, fix.position.lon, eye) < 0.2
        assert fix.attitude.height_m == pytest.approx(ORIGIN.height_m + 1.5 + STOREY_M * level, abs=0.2)


def test_a_route_starts_on_the_walkers_own_level(client):
    start, end = ORIGIN.place(np.array([0.3, 0, 0])), ORIGIN.place(np.array([0, 3, 0]))
    below, above = client.route(start, end), client.route(start, end, ORIGIN.height_m + 1.5 + STOREY_M)
    assert below.length_m == pytest.approx(3, abs=0.1) and distance_m(below.line[0], start) == pytest.approx(
        0.3, abs=0.02
    )
    assert above.length_m == pytest.approx(4 + 0.3 + 1, abs=0.3)
