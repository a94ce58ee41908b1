import subprocess
import sys
from importlib import import_module

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from running import ROOT

LIBRARY = [
    f"alleyfix.{package}.{path.stem}"
    for package in ("geometry", "features", "localisation", "navigation")
    for path in sorted((ROOT / "core/alleyfix" / package).glob("[!_]*.py"))
    if path.stem != "edgepoint2"  # It runs in a process of its own, to export the network.
]


@pytest.mark.parametrize("name", ["common", "encoder", "geo", "index", "ingest"])
def test_the_committed_stubs_are_current(tmp_path, name):
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"-o{tmp_path / 'set'}", f"alleyfix/v1/{name}.proto"]
    subprocess.run(command, cwd=ROOT / "protos", check=True)
    (compiled,) = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    for message in compiled.message_type:
        for field in message.field:
            field.ClearField("json_name")
    assert FileDescriptorProto.FromString(import_module(f"alleyfix.v1.{name}_pb2").DESCRIPTOR.serialized_pb) == compiled


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("alleyfix.v1.geo_pb2", {"grpc", "numpy"}),
        ("alleyfix_cli.main", {"grpc", "numpy", "onnxruntime"}),
        ("alleyfix_cli.targets, alleyfix_services.geo.grpc.service, alleyfix_ingest.service.servicer", {"torch"}),
        (", ".join(LIBRARY), {"grpc", "google.protobuf", "av", "redis", "prometheus_client", "torch"}),
    ],
)
def test_imports_stay_light(module, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert not absent & set(loaded.split())
