"""Getting the learned features' weights, from a loopback host, and running their network."""

import socket

import cv2
import numpy as np
import pytest

from alleyfix.errors import InputError, UnavailableError
from alleyfix.features import weights
from alleyfix.features.deblur import deblurred, streak_px
from alleyfix.features.matching import match
from alleyfix.features.models import DEFAULT_FEATURES, SIFT
from alleyfix.features.sift import flatten_light
from alleyfix.progress import Reporter
from alleyfix.runtime import CPU
from running import hosting, shared
from scenes import paint


@pytest.fixture
def host(tmp_path, monkeypatch):
    """An empty cache, no weights of the user's own, and the file that a loopback host would serve."""
    (file := tmp_path / "host" / DEFAULT_FEATURES.file).parent.mkdir(parents=True)
    with hosting(tmp_path / "host") as url:
        monkeypatch.setenv("ALLEYFIX_MODEL_MIRROR", url)
        monkeypatch.setenv("ALLEYFIX_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("ALLEYFIX_MODELS", "")
        yield file


def test_the_weights_download_once_and_the_network_follows_a_shifted_picture(host):
    host.write_bytes(shared(f"models/{DEFAULT_FEATURES.file}").read_bytes())
    features, warning = weights.prepare_features("", Reporter())
    host.unlink()
    assert (features, warning) == weights.prepare_features("", Reporter()) and not warning
    grey, extract = paint(0).mean(2, np.float32), features.extractor(CPU)
    first, second = extract(grey[:333, :450], 400), extract(grey[11:344, 37:487], 400)
    own, others = match(first.vectors, second.vectors, 0.8)[0].T
    misses_px = np.linalg.norm(first.pixels[own] - second.pixels[others] - [37, 11], axis=1)
    assert len(own) > 150 and np.median(misses_px) < 0.5
    assert len(extract(grey[:9, :9], 400).pixels) <= 1 and len(extract(grey[:99, :99], 0).pixels) == 0


def test_the_default_gives_way_to_sift_and_a_named_one_never_does(host):
    for cause in ("not found", "checksum"):
        features, warning = weights.prepare_features("", Reporter())
        assert features.model == SIFT and cause in warning and "ALLEYFIX_MODELS" in warning
        with pytest.raises(UnavailableError, match=cause):
            weights.prepare_features("edgepoint2", Reporter())
        host.write_bytes(b"something else")
    with pytest.raises(InputError, match="choose one of edgepoint2, sift"):
        weights.prepare_features("orb", Reporter())


def test_a_host_that_never_answers_is_given_up_on(host, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("ALLEYFIX_MODEL_MIRROR", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setattr(weights, "DEFAULT_WAIT_S", 0.2)
        features, warning = weights.prepare_features("", Reporter())
    assert features.model == SIFT and "within 0.2 s" in warning


def test_the_users_own_copy_is_checked(host, monkeypatch):
    host.write_bytes(b"cut short")
    monkeypatch.setenv("ALLEYFIX_MODELS", str(host.parent.parent))
    with pytest.raises(InputError, match=r"E64\.pth: it does not match the checksum"):
        weights.prepare_features("", Reporter())


@pytest.mark.parametrize("shake_px", [(12, 0), (8, -14), (0, 20)])
def test_a_shaken_picture_is_restored(shake_px):
    sharp, reach = paint(0)[:, :450, 1].astype(np.float32), np.array(shake_px) // 2
    kernel = cv2.line(np.zeros((41, 41), np.float32), tuple(20 - reach), tuple(20 + reach), 1)
    shaken = cv2.filter2D(sharp, -1, kernel / kernel.sum()) + np.random.default_rng(0).normal(0, 1, sharp.shape)
    before, after = ((each - sharp)[30:-30, 30:-30].std() for each in (shaken, deblurred(shaken, streak_px(shaken))))
    assert after < 0.65 * before


def test_a_dark_picture_that_overshoots_below_zero_keeps_its_contrast():
    dark = np.where(paint(0)[:200, :200, 0] > 200, 255, 0).astype(np.float32)
    assert np.ptp(flatten_light(cv2.resize(dark, (500, 500), interpolation=cv2.INTER_CUBIC))) > 200
