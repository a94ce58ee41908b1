"""Getting a network's weights, and having them exported to ONNX. Both are kept in the user's cache."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from filelock import FileLock
from platformdirs import user_cache_path

from alleyfix.errors import AlleyfixError, InputError, UnavailableError
from alleyfix.files import replacing, sha256_of, sync
from alleyfix.progress import Reporter

DOWNLOAD_TIMEOUT_S = 60


def cache_folder() -> Path:
    return Path(os.environ.get("ALLEYFIX_CACHE") or user_cache_path("alleyfix"))


def mirror() -> str:
    return os.environ.get("ALLEYFIX_MODEL_MIRROR", "").rstrip("/")


def supplied(file: str, sha256: str) -> Path | None:
    """The user's own copy, in ALLEYFIX_MODELS. `sha256` is empty where the authors publish none."""
    if not (folder := os.environ.get("ALLEYFIX_MODELS")) or not (path := Path(folder) / file).is_file():
        return None
    if sha256 not in ("", sha256_of(path)):
        raise InputError(f"{path}: it does not match the checksum of its authors' file; download it again")
    return path


def download(name: str, url: str, target: Path, sha256: str, most_bytes: int, advice: str, reporter: Reporter) -> Path:
    if target.exists():
        return target
    digest, size = hashlib.sha256(), 0
    with replacing(target) as scratch, scratch.open("wb") as file:
        try:
            with urlopen(url, timeout=DOWNLOAD_TIMEOUT_S) as reply:
                is_page, stated = reply.headers.get_content_type() == "text/html", reply.length
                while size <= most_bytes and (chunk := reply.read(2**20)):
                    file.write(chunk)
                    digest.update(chunk)
                    size += len(chunk)
                    reporter.step(f"Downloading {name} (MiB)", size >> 20, (stated or 0) >> 20)
        except (OSError, HTTPException, ValueError) as error:
            raise UnavailableError(f"cannot download {name} ({getattr(error, 'reason', error)}); {advice}") from None
        if is_page:
            raise UnavailableError(f"the host of {name} sent a web page, not the file; {advice}")
        if size > most_bytes or stated not in (None, size) or sha256 not in ("", digest.hexdigest()):
            raise UnavailableError(f"the download of {name} is cut short or does not match its checksum; {advice}")
    return target


def export_once(name: str, module: str, arguments: Sequence[str], folder: Path, reporter: Reporter) -> None:
    """Have `module` fill the folder, in a process of its own, so that this one never imports PyTorch."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / f"{name}.lock"), TemporaryDirectory(dir=folder.parent) as scratch:
        if folder.exists():
            return
        reporter.step(f"Exporting {name} to ONNX", 0, 1)
        draft = Path(scratch) / "graphs"
        command = [sys.executable, "-P", "-W", "ignore", "-m", module, *arguments, str(draft)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if result.returncode:
            cause = (result.stderr.strip().splitlines() or [f"status {result.returncode}"])[-1]
            raise InputError(cause) if result.returncode == 2 else AlleyfixError(f"exporting {name} failed: {cause}")
        for path in draft.iterdir():
            sync(path)
        draft.rename(folder)
        reporter.step(f"Exporting {name} to ONNX", 1, 1)
