"""Building on Dask workers that are processes of their own, with the TLS settings that deploy/ ships."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from alleyfix.features.keypoints import as_vectors
from alleyfix.maps.manifest import PLAIN
from alleyfix.maps.store import MapFolder
from alleyfix_ingest.parallel import in_parallel, own_cores
from running import ROOT, alleyfix, closed_port, free_address, refusal, until
from scenes import Scene
from surveys import control_file, control_rows, film, route

TARGETS = [(-1.5, 1, 1.2), (1.5, 3, 2.5), (1.5, 8, 1.0), (-1.5, 7, 2.2)]
QUIET = "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    walk = film(Scene.alley(sign=("HOTEL 15", 4)), folder / "survey.mp4", route((0, 0), (0, 9)))
    return walk.path, "--gcp", control_file(folder / "gcp.txt", control_rows(walk, TARGETS)).path


@pytest.fixture
def cluster(tmp_path):
    pem, address = tmp_path / "builders.pem", free_address()
    key = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=builders"]
    subprocess.run([*key, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    settings = (ROOT / "deploy/builders/dask.yaml").read_text().replace("/etc/dask/builders.pem", str(pem))
    (tmp_path / "dask.yaml").write_text(settings)
    env = {"DASK_CONFIG": str(tmp_path / "dask.yaml")}
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *QUIET]
            own = os.environ | env | {"ALLEYFIX_CORES": "1"}
            process = stack.enter_context(subprocess.Popen(command, env=own, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return psutil.Process(process.pid)

        start("scheduler", "--port", address.split(":")[1])
        workers = [start("worker", f"tls://{address}", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        until(lambda: all(any(each.raddr for each in worker.net_connections()) for worker in workers))
        yield SimpleNamespace(address=f"tls://{address}", env=env, workers=workers)


def test_two_workers_build_what_one_machine_does_though_one_is_killed(survey, cluster, tmp_path):
    with ThreadPoolExecutor() as pool:
        arguments = "build", *survey, "--out", tmp_path / "spread", "--scheduler", cluster.address
        spread = pool.submit(alleyfix, *arguments, env=cluster.env)
        until(lambda: spread.done() or list(tmp_path.glob("spread/work/features-*")))
        start_s = sum(cluster.workers[0].cpu_times()[:2])
        until(lambda: spread.done() or sum(cluster.workers[0].cpu_times()[:2]) > start_s + 1)
        cluster.workers[0].kill()
        assert not spread.done(), spread.result()
        assert "2 workers" in spread.result().stdout
    alleyfix("build", *survey, "--out", tmp_path / "local")
    spread, local = (MapFolder(tmp_path / name).open() for name in ("spread", "local"))
    assert spread.frames["position_m"] == pytest.approx(local.frames["position_m"], abs=0.005)
    assert [each.point_count for each in spread.clouds] == pytest.approx(
        [each.point_count for each in local.clouds], 0.03
    )
    assert np.einsum("ij,ij->i", *(as_vectors(each.descriptors(PLAIN)) for each in (spread, local))).min() > 0.8
    assert "HOTEL 15" in spread.path("signs.json").read_text()


def test_a_cluster_that_cannot_be_used_is_named(survey, tmp_path):
    arguments = "build", *survey, "--out", tmp_path / "map", "--scheduler"
    with closed_port() as address:
        assert "no Dask scheduler answers" in refusal(*arguments, f"tcp://{address}", status=1)
    assert "cannot use the scheduler" in refusal(*arguments, "carrier-pigeon://loft")


def test_work_within_work_shares_out_the_cores():
    token = own_cores.set(8)
    assert list(in_parallel(lambda _: own_cores.get(), range(2))) == [4, 4]
    assert (
        list(in_parallel(lambda _: list(in_parallel(lambda _: own_cores.get(), range(9))), range(2))) == [[1] * 9] * 2
    )
    own_cores.reset(token)
