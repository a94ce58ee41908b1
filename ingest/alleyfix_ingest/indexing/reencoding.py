"""The same map for another encoder, from its stored imagery and poses."""

from functools import partial

import numpy as np

from alleyfix.arrays import Pixels
from alleyfix.maps.manifest import PLAIN, EncoderId
from alleyfix.maps.store import MapFolder
from alleyfix.maps.version import MapVersion
from alleyfix.progress import Reporter
from alleyfix.rpc.encoding import EncoderClient
from alleyfix_ingest.capture.masks import Masks, write_masks
from alleyfix_ingest.indexing.describe import Describer, plan_views
from alleyfix_ingest.indexing.descriptor_sets import describe, view_set
from alleyfix_ingest.options import BuildOptions
from alleyfix_ingest.stages import Stages, digest


def reencode(base: MapVersion, name: str, folder: MapFolder, encoder: EncoderClient, reporter: Reporter) -> MapVersion:
    """With all eight views of every panorama. The other files are shared with `base`."""
    model, frames, views = encoder.load(EncoderId(name=name)), base.frames, plan_views(base.frames)

    options = BuildOptions()

    def pixels(row: int, max_side_px: int | None = None) -> Pixels:
        return base.imagery(row).pixels(int(frames["id"][row]), max_side_px)

    with folder.building():
        stages, stored = Stages(folder.work), base.manifest.descriptor_sets[PLAIN]
        same_precision = base.manifest.options.get("precision") == model.precision
        if model.id == base.manifest.encoder and same_precision and len(views) == len(base.views):
            return folder.publish(base.manifest, {name: base.path(name) for name in base.manifest.files})
        find_masks = partial(
            write_masks,
            np.where(frames["panoramic"], frames["capture"].astype(int), -1),
            pixels,
            reporter,
            options=options.masks,
        )
        masks = Masks(stages.run("masks", digest(frames["id"]), find_masks, options.masks))

        def picture(row: int, most_panorama_px: int) -> Pixels:
            return masks.smeared(row, pixels(row, most_panorama_px)) if frames["panoramic"][row] else pixels(row)

        described = describe(Describer(frames, picture, views, encoder, model, reporter), stages, masks.folder, options)
        files, sets = view_set(model.id.name, *described, frames["position_m"][views["frame"], :2], stages, options)
        files["views.npy"] = (
            stages.run("views", digest(views), lambda at: np.save(at / "views.npy", views)) / "views.npy"
        )
        kept = base.manifest.files.keys() - {stored.descriptors, stored.head, stored.index, "views.npy"}
        changes = {"encoder": model.id, "descriptor_sets": base.manifest.descriptor_sets | sets}
        version = folder.publish(
            base.manifest.model_copy(update=changes), {name: base.path(name) for name in kept} | files
        )
        stages.drop_unused()
        return version
