"""The stages that turn views into a map's descriptor set: the vocabulary, the descriptors and their index."""

from functools import partial
from pathlib import Path

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.localisation.calibration import calibrate
from alleyfix.maps.geometry import Geometry
from alleyfix.maps.manifest import PLAIN, DescriptorSet
from alleyfix.maps.search import read_index
from alleyfix.maps.version import MapVersion
from alleyfix.rpc.encoding import Builtin, Head
from alleyfix_ingest.indexing import compression
from alleyfix_ingest.indexing.describe import Describer
from alleyfix_ingest.indexing.vlad import fit_vlad
from alleyfix_ingest.options import BuildOptions
from alleyfix_ingest.stages import Stages, digest

Files = dict[str, Path]


def describe(
    describer: Describer, stages: Stages, masks: Path, options: BuildOptions, head: Path | None = None
) -> tuple[Path, Path | None]:
    """The descriptors' file and the head's. One is fitted if the model needs it and none is given."""
    frames = describer.frames
    inputs = [masks, digest(frames["id"], frames["angles_deg"][:, 1:], describer.views), describer.model.id]
    inputs.append(describer.model.precision)

    def fit(folder: Path) -> None:
        (folder / "head.onnx").write_bytes(
            fit_vlad(describer.sample_patches(options.vlad.sampled_views), options=options.vlad)
        )

    if not (head or describer.model.has_own_head):
        head = stages.run("vocabulary", inputs, fit, options.vlad) / "head.onnx"
    output = Head(head.read_bytes()) if head else Builtin.DESCRIPTOR
    inputs.append(output.sha256 if isinstance(output, Head) else "")
    return stages.run("descriptors", inputs, partial(describer.write_descriptors, output)) / "descriptors.npy", head


def view_set(
    encoder: str,
    descriptors: Path,
    head: Path | None,
    places_m: Floats,
    stages: Stages,
    options: BuildOptions,
    base: MapVersion | None = None,
) -> tuple[Files, dict[str, DescriptorSet]]:
    """`places_m` are the views'. The index of `base` lends its training."""
    values, stem = np.load(descriptors, mmap_mode="r"), f"encoders/{encoder}/{PLAIN}"
    files = {f"{stem}.npy": descriptors} | ({f"{stem}.onnx": head} if head else {})
    if len(values) > options.compression.most_exact_views:

        def write(folder: Path) -> None:
            earlier = base and base.manifest.descriptor_sets[PLAIN].index
            trained = (
                read_index(base.path(earlier))
                if base and earlier
                else compression.trained_for_views(values, options=options.compression)
            )
            compression.write_index(trained, values, folder / "index.faiss")

        files[f"{stem}.faiss"] = stages.run("index", descriptors.parent, write, options.compression) / "index.faiss"
    head_name, index_name = (name if name in files else None for name in (f"{stem}.onnx", f"{stem}.faiss"))
    found = DescriptorSet(
        descriptors=f"{stem}.npy",
        head=head_name,
        index=index_name,
        calibration=calibrate(values, places_m, options=options.calibration),
    )
    return files, {PLAIN: found}


def landmark_sets(geometry: Geometry) -> dict[str, DescriptorSet]:
    return {
        cloud.landmark_set: DescriptorSet(
            cells=f"{cloud.prefix}landmark_cells.npy",
            index=index if (index := f"{cloud.prefix}landmarks.faiss") in geometry.files else None,
        )
        for cloud in geometry.clouds
    }
