"""Examining a photo again in this process, where the localiser's working can be seen."""

from collections import Counter
from pathlib import Path

from alleyfix.client import SENT_SIDE_PX
from alleyfix.files import InputFile, replacing
from alleyfix.fixes import MapRef
from alleyfix.localisation.localiser import Localiser
from alleyfix.localisation.query import Query
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.catalog import ByVersion, Catalog
from alleyfix.maps.site import Site
from alleyfix.media.photos import decode, to_jpeg
from alleyfix.media.sources import photo_frame
from alleyfix.media.tags import read_tags
from alleyfix.rpc.encoding import EncoderClient
from alleyfix.runtime import Device, provider_for
from alleyfix_cli.explanation.picture import draw
from alleyfix_cli.explanation.reasons import reasons
from alleyfix_services.geo.retrieval import IndexClient, Retriever


class Explainer:
    def __init__(self, maps: Path, address: str, device: str, out: Path) -> None:
        """`address` is that of the encoder and the index that serve the maps."""
        catalog, provider = Catalog([maps]), provider_for(Device(device))

        def localiser(ref: MapRef) -> Localiser:
            _, version = catalog.resolve(ref)
            retriever = Retriever(ref, version, EncoderClient(address), IndexClient(address))
            return Localiser.of(Site(version), retriever, provider)

        self._localiser, self._out, self._names = ByVersion(catalog, localiser), out, Counter[str]()

    def write(self, photo: InputFile, ref: MapRef) -> None:
        frame, localiser = photo_frame(photo, read_tags(photo), SENT_SIDE_PX), self._localiser(ref)
        query = Query(decode(to_jpeg(frame.pixels), photo.label), camera=frame.stated_camera)  # As a server gets it.
        outcome = localiser.examine(WalkState(), query)
        figure = draw(localiser.site.version, query, outcome, reasons(query, outcome, localiser.options))
        with replacing(self._out / self._name_for(photo)) as scratch:
            figure.savefig(scratch, format="png")

    def _name_for(self, photo: InputFile) -> str:
        """Photos from two folders may share a name."""
        self._names[key := photo.name.casefold()] += 1
        return f"{photo.name}.explained{f'-{self._names[key]}' * (self._names[key] > 1)}.png"
