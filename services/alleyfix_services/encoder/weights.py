"""From a model's name to its ONNX graphs: download once, export once."""

import re
from dataclasses import dataclass
from pathlib import Path

from alleyfix import downloads
from alleyfix.downloads import cache_folder
from alleyfix.errors import InputError, UnavailableError
from alleyfix.files import sha256_of
from alleyfix.progress import Reporter
from alleyfix_services.encoder.models import ModelSpec, Precision

EXPORT_REVISION = 3  # Raise it when an export changes, so that cached ones are made again.
SIZE_FACTOR = 4  # A training script's file may also hold its optimiser's state.


@dataclass(frozen=True)
class Graphs:
    backbone: Path  # 8-bit pixels (n, side, side, 3) to features.
    head: Path | None  # Features to descriptors, always in FP32.


def official_file(spec: ModelSpec) -> Path:
    return cache_folder() / "weights" / f"{spec.name}-{spec.sha256[:16] or 'official'}"


def download(spec: ModelSpec, reporter: Reporter) -> Path:
    target = downloads.supplied(spec.file, spec.sha256) or official_file(spec)
    if target.exists():
        return target
    advice = f"get {spec.url} and pass it with --weights"
    if not spec.download_url:
        raise UnavailableError(f"{spec.name} is in a shared folder, which no program can fetch from; {advice}")
    most_bytes = SIZE_FACTOR * spec.size_mb * 10**6
    return downloads.download(spec.name, spec.download_url, target, spec.sha256, most_bytes, advice, reporter)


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
        source, module = file or download(spec, reporter), "alleyfix_services.encoder.export"
        try:
            downloads.export_once(spec.name, module, [spec.name, str(source), precision], folder, reporter)
        except InputError:
            if source == official_file(spec):  # A bad download would otherwise be kept for good.
                source.unlink(missing_ok=True)
            raise
    return Graphs(folder / "backbone.onnx", folder / "head.onnx" if spec.has_own_head else None)
