"""A client for a command's MAP: a server's address, or a folder that is then served in this process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from alleyfix.access.links import names_a_server
from alleyfix.client import Client
from alleyfix.earth.crs import answer_system
from alleyfix.errors import InputError
from alleyfix.fixes import Method
from alleyfix.maps.catalog import Catalog
from alleyfix.progress import Reporter
from alleyfix.runtime import Device
from alleyfix_cli.options import DeviceName
from alleyfix_services.encoder.engine import EncoderOptions
from alleyfix_services.roles import Role
from alleyfix_services.stack import StackOptions, running


def map_folder(target: str) -> Path | None:
    """None where `target` names a server."""
    return None if names_a_server(target) else Path(target)


@contextmanager
def served(target: str, reporter: Reporter, weights: Path | None, device: DeviceName, redis: str) -> Iterator[str]:
    """The address to call."""
    if folder := map_folder(target):
        encoder = EncoderOptions(weights=weights, device=Device(device))
        options = StackOptions({Role.GEO, Role.ENCODER, Role.INDEX}, Catalog([folder]), encoder, redis=redis)
        with running(options, reporter) as addresses:
            yield addresses.grpc
    elif weights:
        raise InputError("--weights belongs to the server: pass it to alleyfix serve")
    else:
        yield target


@contextmanager
def client_for(
    target: str,
    reporter: Reporter,
    site: str,
    method: str,
    weights: Path | None,
    device: DeviceName,
    redis: str,
    crs: str = "",
) -> Iterator[Client]:
    if crs:
        answer_system(crs)
    with (
        served(target, reporter, weights, device, redis) as address,
        Client(address, site, Method(method), crs) as client,
    ):
        yield client


@contextmanager
def navigator_for(target: str, site: str) -> Iterator[Client]:
    """For places and routes, which need geo alone."""
    with ExitStack() as stack:
        if folder := map_folder(target):
            target = stack.enter_context(running(StackOptions({Role.GEO}, Catalog([folder])), Reporter())).grpc
        yield stack.enter_context(Client(target, site))
