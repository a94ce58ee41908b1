import shutil

import pytest

from cluster import Cluster
from running import copy_map


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, corner):
    """Separate, secured processes, two of each replica, with a real Redis."""
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    folder = tmp_path_factory.mktemp("cluster")
    copy_map(corner.map, folder / "maps/corner")
    with Cluster(folder, folder / "maps") as started:
        roles = ("handset", "responder", "dispatcher", "monitor", "surveyor")
        started.as_ = {
            role: started.client(role, role, 20, "ingest" if role == "surveyor" else "geo") for role in roles
        }
        yield started
        assert not [name for name in started.names if '"trace"' in started.log(name)]
