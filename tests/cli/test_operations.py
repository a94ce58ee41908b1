"""secure, loadtest and compare, as an operator runs them."""

import json
import stat
import subprocess
from types import SimpleNamespace

import cv2
import onnx
import pytest

from alleyfix.access.links import Server
from alleyfix.errors import InputError
from alleyfix_cli.load.report import most_phones, search
from running import COMMAND, alleyfix, copy_map, free_address, read_rows, refusal, serving

THUMBNAIL = """
<ir_version: 9, opset_import: ["" : 18]>
thumbnail (float[n, 3, 64, 64] x) => (float[n, 3, 8, 8] y)
{ y = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(x) }
"""


@pytest.mark.parametrize("option", ["--listen", "--http", "--metrics"])
def test_nothing_listens_beyond_loopback_without_secrets(option, tmp_path):
    assert "alleyfix secure" in refusal("serve", "--store", tmp_path, "--only", "index", option, "0.0.0.0:0")


def test_one_command_secures_a_server_and_a_load_test_reports_on_it(site, tmp_path):
    address, secrets = free_address(), tmp_path / "secrets"
    alleyfix("secure", address, "--secrets", secrets)
    assert "not empty" in refusal("secure", address, "--secrets", secrets)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (secrets / "key.pem", *secrets.glob("links/*"))} == {0o600}
    link = alleyfix("token", "add", "load", "--phones", 5, "--secrets", secrets).stdout.strip()
    assert Server.of(link).token not in (secrets / "tokens.json").read_text()
    assert Server.of(f"{link[:70]}\r\n {link[70:]}") == Server.of(link)
    with pytest.raises(InputError, match="cut short"):
        Server.of(link[:-30])
    picture = cv2.imread(str(secrets / "links/handset.png"))
    assert cv2.QRCodeDetectorAruco().detectAndDecode(picture)[0] == (secrets / "links/handset.link").read_text().strip()

    def load(*options):
        timing = "--duration", 4, "--ramp", 0, "--target-ms", 60_000
        line = [*COMMAND, "loadtest", link, site.walk, "--phones", 1, *timing, "--report", tmp_path, *options]
        result = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=False)
        (level,) = json.loads((tmp_path / "loadtest.json").read_text())["levels"]
        assert "replay" not in result.stdout
        assert (result.returncode, "Target met" in result.stdout) == (not level["meets_target"], level["meets_target"])
        assert (
            level["frames"] == 8 == level["answered"] + sum(level["dropped"].values()) + sum(level["errors"].values())
        )
        return level

    with serving(site.map, "--secrets", secrets, "--listen", address):
        level = load("--truth", site.truth, "--responder", secrets / "links/responder.link")
        assert not level["errors"] and level["accuracy"]["med_m"] < 0.3 and level["responder"]["answered"]
        assert 0 < level["latency_ms"]["p50"] <= level["latency_ms"]["p99"]
        assert Server.of(link).token not in (tmp_path / "loadtest.html").read_text()
        assert load("--photos", "--cache")["answered"] and load("--photos")["from_cache"] == 0
        assert not load("--target-ms", 1)["meets_target"]


@pytest.mark.parametrize(("capacity", "most", "found"), [(0, 9, 0), (5, 100, 5), (37, 100, 36), (50, 12, 12)])
def test_the_search_finds_the_most_phones(capacity, most, found):
    assert (
        most_phones(search(lambda phones: SimpleNamespace(phones=phones, meets_target=phones <= capacity), most))
        == found
    )


def test_compare_writes_the_table_with_a_users_own_model_and_names_what_is_missing(site, tmp_path):
    copy_map(site.map, tmp_path / "map")
    onnx.save(onnx.parser.parse_model(THUMBNAIL), tmp_path / "mine.onnx")
    encoders = [f"--encoder={name}" for name in ("dinov2-small", tmp_path / "mine.onnx", "convap")]
    alleyfix(
        "compare", tmp_path / "map", site.walk, "--truth", site.truth, *encoders, "--report", tmp_path / "out", status=1
    )
    ours, own, missing = read_rows(tmp_path / "out/table.csv")
    assert (ours["dimensions"], ours["precision"], own["dimensions"]) == ("12288", "int8", "192")
    assert float(ours["med_m"]) < 1 and float(own["med_m"]) < 8 and "convap=FILE" in missing["failure"]
    assert "mine.onnx" in (tmp_path / "out/comparison.html").read_text()
