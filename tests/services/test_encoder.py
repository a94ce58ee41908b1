import os

import numpy as np
import onnxruntime
import pytest
import torch

from alleyfix import runtime
from alleyfix.arrays import unit
from alleyfix.errors import InputError, UnavailableError
from alleyfix.files import sha256_of
from alleyfix.maps.manifest import EncoderId
from alleyfix.media.photos import squash
from alleyfix.progress import Reporter
from alleyfix_ingest.indexing.vlad import VladOptions, fit_vlad
from alleyfix_services.encoder import models, weights
from alleyfix_services.encoder.engine import EncoderOptions, Engine
from alleyfix_services.encoder.networks import dinov2
from alleyfix_services.encoder.networks.checkpoints import read_checkpoint
from running import closed_port, hosting
from stand_ins import write_checkpoint


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """An empty cache, and the folder that a loopback model host serves SALAD from."""
    (tmp_path / "host/salad").mkdir(parents=True)
    with hosting(tmp_path / "host") as url:
        monkeypatch.setenv("ALLEYFIX_MODEL_MIRROR", url)
        monkeypatch.setenv("ALLEYFIX_CACHE", str(tmp_path / "cache"))
        yield tmp_path / "host/salad"


def test_a_model_with_no_published_checksum_downloads_and_exports_once(mirror):
    file, spec = mirror.with_name("mixvpr") / "mixvpr.pth", models.MODELS["mixvpr"]
    file.parent.mkdir()
    file.write_bytes(b"Quota exceeded")
    engine = Engine(EncoderOptions(device=runtime.Device.CPU), Reporter())
    with pytest.raises(InputError, match="corrupt"):
        engine.network(EncoderId(name="mixvpr"))

    fixtures = write_checkpoint(file, "mixvpr")
    network = engine.network(EncoderId(name="mixvpr"))
    (descriptors,) = engine.encode(network, fixtures.images("mixvpr"), [network.head])
    assert np.linalg.norm(descriptors - fixtures.expected("mixvpr"), axis=1).max() < 2e-5
    assert network.model.id.weights_sha256 == sha256_of(file)

    file.unlink()
    weights.official_file(spec).unlink()
    assert weights.graphs_for(spec, network.model.id.weights_sha256, None, "fp32", Reporter()).head.exists()


def test_in_8_bits_batch_mates_change_nothing_and_the_tokens_stay_near_fp32(site):
    images, found = [squash(frame, 322) for frame in site.frames[:3]], {}
    for exact in (True, False):
        engine = Engine(EncoderOptions(device=runtime.Device.CPU, exact=exact), Reporter())
        network = engine.network(EncoderId())
        (found[network.model.precision],) = engine.encode(network, images, [None])
    assert np.array_equal(engine.encode(network, images[2:], [None])[0][0], found["int8"][2])
    assert (unit(found["int8"]) * unit(found["fp32"])).sum(-1).mean() > 0.98


def test_a_failed_download_says_where_to_get_the_file_and_keeps_nothing(mirror, monkeypatch):
    salad = models.MODELS["salad"]
    with pytest.raises(UnavailableError, match=r"not found.*github\.com/serizba.*--weights"):
        weights.download(salad, Reporter())
    (mirror / "dino_salad.ckpt").write_text("<html>Sign in to this network</html>")
    with pytest.raises(UnavailableError, match="checksum"):
        weights.download(salad, Reporter())
    with closed_port() as address, pytest.raises(UnavailableError, match="refused"):
        monkeypatch.setenv("ALLEYFIX_MODEL_MIRROR", f"http://{address}")
        weights.download(salad, Reporter())
    assert not list(weights.official_file(salad).parent.iterdir())


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": Payload()}, tmp_path / "bad.ckpt")
    with pytest.raises(InputError, match="more than tensors"):
        read_checkpoint(tmp_path / "bad.ckpt")
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_must_fit_exactly():
    whole = dinov2.DinoV2(384, (322, 322)).state_dict()
    for faulty, cause in (
        (whole | {"extra": torch.zeros(1)}, "unknown tensor extra"),
        ({key: value for key, value in whole.items() if key != "norm.bias"}, r"lacks tensor norm\.bias"),
        (whole | {"norm.bias": torch.zeros(7)}, "has shape"),
    ):
        with pytest.raises(InputError, match=cause):
            dinov2.build(384, faulty, (322, 322))


def test_the_vlad_head_ignores_patch_order_and_batch_mates():
    rng = np.random.default_rng(0)
    tokens = rng.standard_normal((3, 530, 16)).astype(np.float32)
    head = runtime.Graph(fit_vlad(tokens.reshape(-1, 16), options=VladOptions()), runtime.CPU)
    together = head(tokens)
    assert np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-5)
    assert head(tokens[:1, [0, *(1 + rng.permutation(529))]])[0] == pytest.approx(together[0], abs=1e-5)
    assert abs(together[0] @ together[1]) < 0.6


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif(runtime.CUDA in onnxruntime.get_available_providers(), reason="needs a runtime with no CUDA")
def test_cuda_never_falls_back_in_silence(monkeypatch):
    with pytest.raises(UnavailableError, match="onnxruntime-gpu"):
        runtime.provider_for(runtime.Device.CUDA)
    with pytest.raises(UnavailableError, match="cannot start it"):
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [runtime.CUDA, runtime.CPU])
        Engine(EncoderOptions(), Reporter())
