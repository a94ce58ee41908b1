"""Reading a walk that the phone app recorded. docs/files.md has the format."""

import struct
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from alleyfix.errors import InputError
from alleyfix.files import InputFile
from alleyfix.v1 import geo_pb2

SUFFIX, MAGIC, FORMAT_VERSION = ".afwalk", b"AFXWALK\n", 1
MAX_RECORD_BYTES = 17 * 2**20


def recorded_frames(file: InputFile) -> Iterator[geo_pb2.Frame]:
    """A last frame that is cut short, as when the battery dies, is passed over."""
    with file.path.open("rb") as data:
        if data.read(len(MAGIC)) != MAGIC or len(header := data.read(4)) < 4:
            raise InputError(f"{file.label}: this is not an Alleyfix recording")
        if (version := struct.unpack("<I", header)[0]) > FORMAT_VERSION:
            raise InputError(f"{file.label}: the recording has format {version}; upgrade Alleyfix to open it")
        while len(prefix := data.read(4)) == 4:
            corrupt = InputError(f"{file.label}: the recording is corrupt at byte {data.tell() - 4}")
            if (size := struct.unpack("<I", prefix)[0]) > MAX_RECORD_BYTES:
                raise corrupt
            if size == 0 or len(record := data.read(size)) < size:
                return
            try:
                yield geo_pb2.Frame.FromString(record)
            except DecodeError:
                raise corrupt from None
