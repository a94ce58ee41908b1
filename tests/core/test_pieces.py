import numpy as np
import pytest

from alleyfix.arrays import unit
from alleyfix.features.keypoints import as_vectors, quantised
from alleyfix.features.matching import match_points
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.manifest import FeatureSet
from alleyfix.maps.pieces import LOWER, PIECES, POINT, Observations, write_piece
from alleyfix_ingest.indexing.landmarks import LandmarkOptions, write_landmarks


def stored(folder, name, seen):
    (folder / "pieces.json").write_bytes(PIECES.dump_json([write_piece(seen, folder)[0]]))
    return Cloud(FeatureSet(name=name, focal_px=400), lambda file: folder / file.split("/", 2)[2])


def observed(vectors, positions_m, pixels=(0.0, 0.0)):
    count, points = len(vectors), np.zeros(len(vectors), POINT)
    points["id"], points["position_m"] = range(count), positions_m
    points["root_m"] = np.diag([0.001, 0.02, 30])[LOWER]
    return Observations(
        np.arange(count), points, np.tile(pixels, (count, 1)), np.full(count, 0.001), quantised(vectors)
    )


@pytest.mark.parametrize(("name", "width", "lowest"), [("sift", 128, 0), ("edgepoint2", 64, -1)])
def test_a_piece_keeps_each_pixel_and_one_descriptor_a_point(tmp_path, name, width, lowest):
    rng = np.random.default_rng(0)
    first, second = unit(rng.uniform(lowest, 1, (2, 50, width)))
    cloud = stored(tmp_path, name, [observed(first, 0, (4095.3, -0.4)), observed(second, 0, (np.nan, np.nan))])
    seen, unseen = cloud.observations(0), cloud.observations(1)
    assert (as_vectors(seen.descriptors) * unit(first + second)).sum(1).min() > 0.998
    assert seen.pixels[0] == pytest.approx([4095.3, -0.4], abs=1 / 16) and np.isnan(unseen.pixels).all()
    assert seen.covariances_m2[0].diagonal() == pytest.approx([1e-6, 4e-4, 900], rel=0.01)


def test_only_a_look_alike_elsewhere_is_a_twin(tmp_path):
    vectors, positions_m = unit(np.random.default_rng(0).normal(size=(900, 64))), np.outer(np.arange(900.0), [1, 0, 0])
    vectors[1], vectors[500] = vectors[0], vectors[10]
    cloud = stored(tmp_path, "edgepoint2", [observed(vectors, positions_m)])
    write_landmarks(cloud, tmp_path, options=LandmarkOptions())
    assert np.flatnonzero(cloud.twins > 0.9).tolist() == [10, 500]
    assert not {10, 500} & set(cloud.array("landmarks.npy")["point"].tolist())


@pytest.mark.parametrize(("apart_m", "matched"), [(0.05, 1), (1.0, 0)])
def test_a_spot_that_the_map_holds_twice_is_no_rival_to_itself(apart_m, matched):
    vectors, points_m = np.eye(8)[[0, 0, 1, 2, 3]], np.outer([0, apart_m, 3, 4, 5], [1, 0, 0])
    pairs, _ = match_points(unit(np.eye(8)[:1] + 0.05), vectors, points_m, np.full(5, 0.15), 0.9)
    assert len(pairs) == matched
