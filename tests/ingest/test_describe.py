from types import SimpleNamespace

import numpy as np
import pytest

from alleyfix.maps.manifest import FRAME
from alleyfix.progress import Reporter
from alleyfix_ingest.indexing.describe import SAVE_EVERY, Describer, plan_views


def test_encoding_resumes_from_its_last_save_with_the_same_descriptors(tmp_path):
    frames, encoded = np.zeros(700, FRAME), []

    def encode(model, pictures, outputs):
        if pictures[0][0] >= 6 and None not in encoded:
            raise KeyboardInterrupt
        encoded.extend(pictures)
        return [np.array(pictures, np.float32)]

    describer = Describer(
        frames,
        lambda row, _: [*divmod(row, 100), -127],
        plan_views(frames),
        SimpleNamespace(encode=encode),
        SimpleNamespace(input_px=322),
        Reporter(),
    )
    with pytest.raises(KeyboardInterrupt):
        describer.write_descriptors(None, tmp_path)
    encoded[:] = [None]
    describer.write_descriptors(None, tmp_path)
    assert tuple(min(encoded[1:])[:2]) == divmod(2 * SAVE_EVERY, 100)
    assert np.load(tmp_path / "descriptors.npy").tolist() == [[*divmod(row, 100), -127] for row in range(700)]


def test_a_spacing_skips_panoramas_but_leaves_none_far_from_a_view():
    frames = np.zeros(60, FRAME)
    frames["position_m"][:, 0], frames["panoramic"][:-2] = 0.6 * (np.arange(60) % 30), True
    views = plan_views(frames, 1.5)
    assert np.unique(views["frame"]).tolist() == [*range(0, 30, 3), 58, 59]
    assert [views["yaw_deg"][views["frame"] == row].tolist() for row in (0, 3)] == [
        [0, 90, 180, 270],
        [45, 135, 225, 315],
    ]
    frames["position_m"][:, 0] = 3.0 * np.arange(60)
    assert np.array_equal(plan_views(frames, 1.5), plan_views(frames))
