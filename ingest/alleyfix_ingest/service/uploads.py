"""Uploaded files, kept in a map's work folder under their checksums."""

import hashlib
import re
import shutil
import time
from collections.abc import Iterable
from tempfile import NamedTemporaryFile

from alleyfix.errors import InputError, NotFoundError
from alleyfix.files import InputFile
from alleyfix.maps.store import MapFolder

MAX_UPLOAD_BYTES = 200 * 2**30
ABANDONED_S = 86_400  # A part of an upload, left by a server that was killed.


class Uploads:
    def __init__(self, folder: MapFolder) -> None:
        self._map, self._folder = folder, folder.work / "uploads"

    def store(self, chunks: Iterable[bytes], size_bytes: int) -> str:
        if not 0 < size_bytes <= MAX_UPLOAD_BYTES:
            raise InputError(f"an upload must state a size from 1 byte to {MAX_UPLOAD_BYTES >> 30} GiB")
        self._map.claim()
        self._folder.mkdir(exist_ok=True)
        for scratch in self._folder.glob(".*"):
            if time.time() - scratch.stat().st_mtime > ABANDONED_S:
                scratch.unlink(missing_ok=True)
        if size_bytes > shutil.disk_usage(self._folder).free:
            raise InputError(f"the server has no room for {size_bytes >> 20} MiB")
        digest = hashlib.sha256()
        with NamedTemporaryFile(dir=self._folder, prefix=".", delete=False) as file:
            scratch = self._folder / file.name
            try:
                for chunk in chunks:
                    digest.update(chunk)
                    file.write(chunk)
                    if file.tell() > size_bytes:
                        break
                if file.tell() != size_bytes:
                    raise InputError(f"the upload does not have the {size_bytes} bytes that it stated")
                file.close()
                scratch.replace(self._folder / digest.hexdigest())
            finally:
                scratch.unlink(missing_ok=True)
        return digest.hexdigest()

    def find(self, sha256: str, name: str) -> InputFile:
        if not re.fullmatch(r"[0-9a-f]{64}", sha256) or not (self._folder / sha256).is_file():
            raise NotFoundError(f"{name[:200]}: it has not been uploaded to this site")
        return InputFile(self._folder / sha256, name)
