"""Each is skipped where its library has no GPU. Run with -s to see the distances."""

import faiss
import numpy as np
import onnxruntime
import pytest
from scipy.spatial import KDTree

from alleyfix.arrays import unit
from alleyfix.features.weights import prepare_features
from alleyfix.maps.manifest import EncoderId
from alleyfix.maps.search import CompressedViews, ViewIndex, fill
from alleyfix.media.photos import decode, squash
from alleyfix.progress import Reporter
from alleyfix.runtime import CPU, CUDA, Device, Graph
from alleyfix_ingest.indexing.compression import CompressionOptions, trained_for_views
from alleyfix_ingest.indexing.vlad import VladOptions, fit_vlad
from alleyfix_services.encoder.engine import EncoderOptions, Engine
from alleyfix_services.encoder.models import IN_THE_PAPER
from running import shared
from scenes import paint
from stand_ins import write_checkpoint

needs_cuda = pytest.mark.skipif(CUDA not in onnxruntime.get_available_providers(), reason="needs onnxruntime-gpu")


@needs_cuda
@pytest.mark.parametrize("name", [*IN_THE_PAPER, "megaloc", "boq"])
def test_fp16_stays_near_the_fixture_in_any_batch(name, tmp_path, monkeypatch):
    monkeypatch.setenv("ALLEYFIX_CACHE", str(tmp_path))
    fixture = {"sfrs": "sfrs_322"}.get(name, name)
    fixtures = write_checkpoint(tmp_path / "weights", fixture)
    engine = Engine(EncoderOptions(name, tmp_path / "weights"), Reporter())
    network, images, expected = engine.network(EncoderId()), fixtures.images(fixture), fixtures.expected(fixture)
    assert (network.model.provider, network.model.precision) == (CUDA, "fp16")
    for rows in ([0], [1], [0], [1, 0, 1], [0, 0, 1], [0, 1] * 32):  # A replayed CUDA graph must see its new input.
        distance = np.linalg.norm(
            engine.encode(network, images[rows], [network.head])[0] - expected[rows], axis=1
        ).max()
        print(f"{name}, a batch of {len(rows)}: {distance:.1e}")
        assert distance < 1e-2


@needs_cuda
def test_dinov2_in_fp16_describes_real_photos_as_fp32_does():
    pixels = [squash(decode(path, ""), 322) for path in sorted(shared("data/lund").glob("*.jpg"))]
    engines = (
        Engine(options, Reporter()) for options in (EncoderOptions(device=Device.CPU, exact=True), EncoderOptions())
    )
    exact, halved = (each.encode(each.network(EncoderId(name="dinov2-small")), pixels, [None])[0] for each in engines)
    head = fit_vlad(np.concatenate(exact[:, 1:]), options=VladOptions())
    first, second = Graph(head, CPU)(exact), Graph(head, CUDA)(halved)
    print("dinov2-small, FP16 from FP32:", np.linalg.norm(first - second, axis=1).max())
    assert (first * second).sum(1).min() > 0.999


@needs_cuda
def test_the_learned_features_are_the_cpus(monkeypatch):
    monkeypatch.setenv("ALLEYFIX_MODELS", str(shared("models")))
    features, picture = prepare_features("edgepoint2", Reporter())[0], paint(0)[:, :600].mean(2, np.float32)
    on_cpu, on_gpu = (features.extractor(provider)(picture, 1000) for provider in (CPU, CUDA))
    gaps_px, rows = KDTree(on_gpu.pixels).query(on_cpu.pixels)
    same = gaps_px < 0.1
    assert same.mean() > 0.98 and (on_cpu.vectors * on_gpu.vectors[rows])[same].sum(1).min() > 0.999


@pytest.mark.skipif(faiss.get_num_gpus() == 0, reason="needs faiss-gpu")
def test_the_gpu_returns_the_cpus_neighbours(tmp_path):
    descriptors = unit(np.random.default_rng(0).standard_normal((30_000, 1024))).astype(np.float16)
    np.save(tmp_path / "views.npy", descriptors)
    fill(trained := trained_for_views(descriptors, options=CompressionOptions()), descriptors)
    queries = descriptors[:50].astype(np.float32)
    for make in (
        lambda gpu: ViewIndex(descriptors, gpu),
        lambda gpu: CompressedViews(trained, tmp_path / "views.npy", gpu),
    ):
        on_gpu, on_cpu = make(True), make(False)
        assert on_gpu.on_gpu and np.mean(on_gpu.search(queries, 10)[0] == on_cpu.search(queries, 10)[0]) > 0.99
    assert ViewIndex(descriptors).search(queries[:1], 5000)[0].shape == (1, 5000)
