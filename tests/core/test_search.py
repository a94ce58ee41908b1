import numpy as np
import pytest

from alleyfix.arrays import unit
from alleyfix.errors import InputError
from alleyfix.features.keypoints import quantised
from alleyfix.maps.search import CompressedLandmarks, CompressedViews, ViewIndex, read_index
from alleyfix_ingest.indexing import compression
from alleyfix_ingest.indexing.compression import CompressionOptions


def test_search_is_exact():
    descriptors = unit(np.random.default_rng(0).standard_normal((5000, 64))).astype(np.float16)
    queries = descriptors[:7].astype(np.float32)
    rows, _ = ViewIndex(descriptors).search(queries, 4)
    assert np.array_equal(rows, np.argsort(-queries @ descriptors.T.astype(np.float32))[:, :4])
    with pytest.raises(InputError, match="unit length"):
        ViewIndex(descriptors).search(queries * np.nan, 4)


def alike_in_runs(count, width, noise):
    """Descriptors as along a walk, and noisy queries of every fiftieth."""
    rng = np.random.default_rng(0)
    descriptors = unit(
        rng.standard_normal((count // 10, width)).repeat(10, 0) + 0.6 * rng.standard_normal((count, width))
    )
    return descriptors.astype(np.float16), unit(
        descriptors[::50] + noise * unit(rng.standard_normal((count // 50, width)))
    )


def test_eight_bits_keep_a_views_similarities():
    descriptors, queries = alike_in_runs(500, 12288, 0.7)
    rows, similarities = ViewIndex(quantised(descriptors.astype(float))).search(queries, 3)
    true = queries @ descriptors.T.astype(float)
    assert np.array_equal(rows[:, 0], true.argmax(1))
    assert similarities == pytest.approx(np.take_along_axis(true, rows, 1), abs=5e-4)


@pytest.mark.parametrize("stored", [np.asarray, quantised], ids=["format 1", "format 2"])
def test_compressed_views_give_the_exact_top_match_and_its_exact_similarity(tmp_path, stored):
    (folder := tmp_path / "石牌村").mkdir()
    descriptors, queries = alike_in_runs(3000, 768, 0.7)
    np.save(folder / "views.npy", descriptors := stored(descriptors))
    compression.write_index(
        compression.trained_for_views(descriptors, options=CompressionOptions()), descriptors, folder / "views.faiss"
    )
    index = CompressedViews(read_index(folder / "views.faiss"), folder / "views.npy")
    (rows, similarities), (true_rows, true_similarities) = (
        each.search(queries, 3) for each in (index, ViewIndex(descriptors))
    )
    assert np.array_equal(rows[:, 0], true_rows[:, 0])
    assert similarities[:, 0] == pytest.approx(true_similarities[:, 0], abs=1e-4)
    (many,), _ = index.search(queries[:1], 10**6)
    assert len(many) == 2048 and len(set(many[many >= 0])) == (many >= 0).sum() > 100


def test_compressed_landmarks_find_their_point(tmp_path):
    descriptors, queries = alike_in_runs(5000, 128, 0.2)
    compression.write_index(
        compression.trained_for_landmarks(descriptors, options=CompressionOptions()), descriptors, tmp_path / "index"
    )
    rows, similarities = CompressedLandmarks(read_index(tmp_path / "index")).search(queries, 1)
    assert np.mean(rows[:, 0] == np.arange(0, 5000, 50)) > 0.95 and np.median(similarities) > 0.9
