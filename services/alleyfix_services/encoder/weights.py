"""From a model's name to its ONNX graphs: download once, export once."""

import hashlib
import re
import subprocess
import sys
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from filelock import FileLock

from alleyfix.errors import AlleyfixError, InputError, UnavailableError
from alleyfix.files import replacing, sha256_of, sync
from alleyfix.progress import Reporter
from alleyfix_services.encoder.models import ModelSpec, Precision, cache_folder

EXPORT_REVISION = 3  # Raise it when an export changes, so that cached ones are made again.
DOWNLOAD_TIMEOUT_S = 60
SIZE_FACTOR = 4  # A training script's file may also hold its optimiser's state.


@dataclass(frozen=True)
class Graphs:
    backbone: Path  # 8-bit pixels (n, side, side, 3) to features.
    head: Path | None  # Features to descriptors, always in FP32.


def official_file(spec: ModelSpec) -> Path:
    return cache_folder() / "weights" / f"{spec.name}-{spec.sha256[:16] or 'official'}"


def download(spec: ModelSpec, reporter: Reporter) -> Path:
    target = official_file(spec)
    if target.exists():
        return target
    advice = f"get {spec.url} and pass it with --weights"
    if not spec.download_url:
        raise UnavailableError(f"{spec.name} is in a shared folder, which no program can fetch from; {advice}")
    most_bytes = SIZE_FACTOR * spec.size_mb * 10**6
    digest, size = hashlib.sha256(), 0
    with replacing(target) as scratch, scratch.open("wb") as file:
        try:
            with urlopen(spec.download_url, timeout=DOWNLOAD_TIMEOUT_S) as reply:
                is_page, stated = reply.headers.get_content_type() == "text/html", reply.length
                while size <= most_bytes and (chunk := reply.read(2**20)):
                    file.write(chunk)
                    digest.update(chunk)
                    size += len(chunk)
                    reporter.step(f"Downloading {spec.name} (MiB)", size >> 20, (stated or 0) >> 20)
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise UnavailableError(f"cannot download {spec.name} ({cause}); {advice}") from None
        if is_page:
            raise UnavailableError(f"the host of {spec.name} sent a web page, not the file; {advice}")
        if size > most_bytes or stated not in (None, size) or spec.sha256 not in ("", digest.hexdigest()):
            raise UnavailableError(f"the download of {spec.name} is cut short or does not match its checksum; {advice}")
    return target


def official_sha256(spec: ModelSpec, reporter: Reporter) -> str:
    """Where the authors publish none, that of the file as it first came."""
    if not spec.url:
        raise InputError("your own model needs its file: pass --weights FILE.onnx")
    return spec.sha256 or sha256_of(download(spec, reporter))


def graphs_for(
    spec: ModelSpec, weights_sha256: str, file: Path | None, precision: Precision, reporter: Reporter
) -> Graphs:
    """`file` holds those weights. Without it they must be the official ones, or have been exported before."""
    if not re.fullmatch(r"[0-9a-f]{64}", weights_sha256):
        raise InputError("the weights' checksum is not a SHA-256")
    folder = cache_folder() / "onnx" / f"{spec.name}-{weights_sha256[:16]}-{precision}-r{EXPORT_REVISION}"
    if not folder.exists():
        if file is None and weights_sha256 != official_sha256(spec, reporter):
            raise InputError(f"the map needs {spec.identity(weights_sha256)}, not the official weights; pass --weights")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / f"{spec.name}.lock"):
            if not folder.exists():
                source = file or download(spec, reporter)
                reporter.step(f"Exporting {spec.name} to ONNX", 0, 1)
                try:
                    _export(spec, source, precision, folder)
                except InputError:
                    if file is None:  # A bad download would otherwise be kept for good.
                        source.unlink()
                    raise
                reporter.step(f"Exporting {spec.name} to ONNX", 1, 1)
    return Graphs(folder / "backbone.onnx", folder / "head.onnx" if spec.has_own_head else None)


def _export(spec: ModelSpec, weights: Path, precision: str, folder: Path) -> None:
    with TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / "graphs"
        module = "alleyfix_services.encoder.export"
        command = [sys.executable, "-P", "-W", "ignore", "-m", module, spec.name, str(weights), precision, str(draft)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if result.returncode:
            cause = (result.stderr.strip().splitlines() or [f"status {result.returncode}"])[-1]
            raise (
                InputError(cause) if result.returncode == 2 else AlleyfixError(f"exporting {spec.name} failed: {cause}")
            )
        for path in draft.iterdir():
            sync(path)
        draft.rename(folder)
