"""The four services, and where each listens by default."""

from enum import StrEnum


class Role(StrEnum):
    GEO = "geo"
    ENCODER = "encoder"
    INDEX = "index"
    INGEST = "ingest"


DEFAULT_ADDRESSES = {role: f"127.0.0.1:{port}" for port, role in enumerate(Role, 50051)}
