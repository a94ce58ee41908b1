from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

from alleyfix.client import Client
from alleyfix.files import InputFile
from alleyfix.maps.manifest import PLAIN
from alleyfix.maps.store import MapFolder
from alleyfix.media.sources import WalkFrame, list_files
from alleyfix.progress import Reporter
from alleyfix.rpc.encoding import EncoderClient
from alleyfix_ingest.job import BuildJob
from alleyfix_ingest.options import BuildOptions
from alleyfix_ingest.pipeline import build_map
from alleyfix_ingest.sfm.options import PointOptions, SfmOptions
from alleyfix_services.roles import Role
from alleyfix_services.stack import StackOptions, running
from running import alleyfix, copy_map, refusal, serving
from scenes import ORIGIN, Scene, plan_error_m, save, write_poses
from surveys import film, route


@pytest.fixture(scope="module")
def updated(site, tmp_path_factory):
    """The alley's last 3 m are walked again, a little to one side, and then 4 m that the map lacks."""
    folder = tmp_path_factory.mktemp("update")
    walk, old = (
        film(site.scene, folder / "again.mp4", route((0.4, 5), (0.4, 12), step_m=0.8)),
        copy_map(site.map, folder / "map"),
    )
    alleyfix("build", walk.path, "--update", "--out", folder / "map")
    return SimpleNamespace(walk=walk, old=old, folder=MapFolder(folder / "map"), new=MapFolder(folder / "map").open())


def test_a_walk_with_no_control_points_extends_the_map_and_replaces_what_it_walked_again(updated):
    old, new, count = updated.old, updated.new, len(updated.walk.eyes)
    kept, added = new.frames[:-count], new.frames[-count:]
    assert kept.tobytes() == old.frames[:5].tobytes()
    assert np.array_equal(new.descriptors(PLAIN)[:40], old.descriptors(PLAIN)[:40])
    errors_m = np.linalg.norm(
        (ORIGIN.local(new.origin.geodetic(added["position_m"])) - updated.walk.eyes)[:, :2], axis=1
    )
    assert errors_m.max() < 0.1 and (errors_m < added["radius_m"]).all()
    graph = nx.Graph(new.array("edges.npy").tolist())
    assert len(graph) == len(new.frames) and nx.is_connected(graph)
    assert new.view_pixels(0, 64).shape == new.view_pixels(len(new.views) - 1, 64).shape
    updated.folder.open(old.version).verify()


def test_the_new_version_knows_the_old_part_and_the_new(updated, site):
    with serving(updated.folder.path) as address, Client(address) as client:
        for eye in ((0, 1, 1.6), (0, 11.5, 1.6)):
            fix = client.locate(WalkFrame(site.scene.photo(eye, (120, 0, 0))))
            assert plan_error_m(fix.position.lat, fix.position.lon, eye) < 0.2
        assert client.find("HOTEL 15")


def test_an_update_writes_again_only_the_pieces_that_lose_frames(site, tmp_path):
    def build(walk, **arguments):
        options = BuildOptions(sfm=SfmOptions(points=PointOptions(piece_frames=3)))
        job = BuildJob(list_files([walk]), encoder="dinov2-small", features="sift", options=options, **arguments)
        return build_map(job, MapFolder(tmp_path / "map"), EncoderClient(addresses.grpc), Reporter()).clouds[0]

    with running(StackOptions({Role.ENCODER}), Reporter()) as addresses:
        old = build(site.survey, poses=InputFile.at(site.poses))
        new = build(film(site.scene, tmp_path / "end.mp4", route((0.3, 5), (0.3, 9), step_m=0.8)).path, update=True)
    assert new.pieces[0] == old.pieces[0] and new.pieces[1].frames == 2 and old.pieces[2] not in new.pieces
    assert new.path(new.pieces[0].files[1]).samefile(old.path(old.pieces[0].files[1]))
    shared, ours, theirs = np.intersect1d(*(new.observations(row).points["id"] for row in (2, 3)), return_indices=True)
    gaps_m = new.observations(2).positions_m[ours] - new.observations(3).positions_m[theirs]
    assert len(shared) > 100 and np.median(abs(gaps_m)) < 0.001


def test_the_same_walk_again_or_a_strange_one_changes_nothing(updated, tmp_path):
    assert "already has" in alleyfix("build", updated.walk.path, "--update", "--out", updated.folder.path).stdout
    stranger = film(Scene.alley(seed=5), tmp_path / "elsewhere.mp4", route((0, 0), (0, 4)))
    assert "not found on the map" in refusal("build", stranger.path, "--update", "--out", updated.folder.path)
    assert updated.folder.current_version() == updated.new.version
    assert "no such map" in refusal("build", stranger.path, "--update", "--out", tmp_path / "none")


def test_photos_with_poses_update_a_map_that_has_no_points(snapshots, tmp_path):
    alleyfix(
        "build", snapshots.folder, "--poses", snapshots.poses, "--encoder", "dinov2-small", "--out", tmp_path / "map"
    )
    eyes, names = [(0.1, 12, 1.6), (0.1, 18, 1.6)], ["again.jpg", "new.jpg"]
    for name, eye in zip(names, eyes, strict=True):
        save(tmp_path / "later" / name, Scene.alley().photo(eye, (90, 0, 0)))
    poses = write_poses(tmp_path / "later.csv", names, eyes, [(90, 0, 0)] * 2)
    alleyfix("build", tmp_path / "later", "--poses", poses, "--update", "--out", tmp_path / "map")
    assert MapFolder(tmp_path / "map").open().frame_names == ["0.jpg", "1.jpg", *names]
