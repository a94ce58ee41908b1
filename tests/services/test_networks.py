"""Each network against the official one's output for stand-in weights, through the export and ONNX Runtime."""

import numpy as np
import pytest

from alleyfix.maps.manifest import EncoderId
from alleyfix.runtime import CPU
from alleyfix_services.encoder.export import BUILDERS, export
from alleyfix_services.encoder.models import IN_THE_PAPER, MODELS, OWN_MODEL, Precision
from alleyfix_services.encoder.network import Network
from alleyfix_services.encoder.weights import Graphs
from stand_ins import write_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore")
FIXTURES = {name: name for name in (*IN_THE_PAPER, "megaloc", "boq")} | {"sfrs": "sfrs_322"}


def distances(name, fixture, precision, folder):
    """From the fixture for two images run together, and between an image in that batch and on its own."""
    fixtures = write_checkpoint(folder / "weights", fixture)
    export(name, folder / "weights", precision, folder / "graphs")
    graphs = Graphs(folder / "graphs/backbone.onnx", folder / "graphs/head.onnx")
    network = Network(EncoderId(), graphs, CPU, precision, batched=True)
    for path in (folder / "weights", graphs.backbone, graphs.head):
        path.unlink()
    jobs = [(image, [network.head]) for image in fixtures.images(fixture)]
    together, alone = np.array(network.encode(jobs))[:, 0], network.encode(jobs[1:])[0][0]
    return np.linalg.norm(together - fixtures.expected(fixture), axis=1).max(), np.linalg.norm(together[1] - alone)


@pytest.mark.parametrize(("name", "fixture"), [*FIXTURES.items(), ("supervlad", "supervlad_crossimage")])
def test_it_matches_its_fixture_whatever_its_batch_mates(name, fixture, tmp_path):
    from_fixture, from_alone = distances(name, fixture, Precision.FP32, tmp_path)
    print(f"{fixture}: {from_fixture:.1e} from the fixture, {from_alone:.1e} from alone")
    assert from_fixture < 2e-5 and from_alone < 5e-6


def test_the_fp16_export_stays_near_the_fixture(tmp_path):
    from_fixture, from_alone = distances("mixvpr", "mixvpr", Precision.FP16, tmp_path)
    assert from_fixture < 1e-2 and from_alone < 1e-3


def test_every_listed_model_has_a_network():
    assert MODELS.keys() == {*BUILDERS, OWN_MODEL}
