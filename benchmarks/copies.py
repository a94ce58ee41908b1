"""A paper-sized map, made by repeating a real one at other places.

Each copy's view descriptors are turned, so that they keep their likeness to each other and lose it to other copies':
signs are flipped along the map's main axes, which keeps the encoder's spectrum, and what those axes leave is shuffled.
Each copy's local descriptors have their axes swapped. The first copy is the map itself, so its walks can be tracked.
"""

import json
import math
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from alleyfix.arrays import unit
from alleyfix.features.keypoints import as_vectors, quantised
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.geometry import Geometry
from alleyfix.maps.manifest import PLAIN
from alleyfix.maps.pieces import PIECES, packed, unpacked
from alleyfix.maps.store import MapFolder
from alleyfix.maps.version import MapVersion
from alleyfix.signs import SIGNS
from alleyfix_ingest.indexing import compression
from alleyfix_ingest.indexing.compression import CompressionOptions
from alleyfix_ingest.indexing.descriptor_sets import landmark_sets, view_set
from alleyfix_ingest.options import BuildOptions
from alleyfix_ingest.stages import Stages, mapped_array, outputs

VIEWS, MAIN_AXES, GAP_M = 228_304, 1024, 20.0
PANORAMAS = VIEWS // 8


def copies_of(source: MapVersion) -> int:
    return math.ceil(PANORAMAS / len(source.frames))


def views_of(source: MapVersion) -> int:
    """The paper's count, if the source has all of its views."""
    return min(VIEWS, copies_of(source) * len(source.views))


class Turner:
    def __init__(self, descriptors) -> None:
        values, vectors = np.linalg.eigh(descriptors @ descriptors.T)
        self.axes = (vectors[:, -MAIN_AXES:] / np.sqrt(values[-MAIN_AXES:])).T @ descriptors

    def parts(self, descriptors):
        along = descriptors @ self.axes.T
        return along, descriptors - along @ self.axes

    def turned(self, parts, copy: int):
        (along, rest), rng = parts, np.random.default_rng(copy)
        if copy:
            along = along * rng.choice(np.float32([-1, 1]), along.shape[1])
            rest = rest.take(rng.permutation(rest.shape[1]), axis=1) * rng.choice(np.float32([-1, 1]), rest.shape[1])
        return unit(along @ self.axes + rest)

    def write(self, descriptors, path: Path, views: int = VIEWS):
        parts, count = self.parts(descriptors), len(descriptors)
        stored = mapped_array(path, np.int8, (views, descriptors.shape[1]))
        for copy, start in enumerate(range(0, views, count)):
            stored[start : start + count] = quantised(self.turned(parts, copy)[: views - start])
        stored.flush()
        return stored


def _repeat(one, path: Path, copies: int, change=lambda part, copy: None):
    stored = mapped_array(path, one.dtype, (copies * len(one), *one.shape[1:]))
    for copy in range(copies):
        change(part := one.copy(), copy)
        stored[copy * len(one) : (copy + 1) * len(one)] = part
    stored.flush()
    return stored


def _add(part, amount) -> None:
    part += np.asarray(amount, part.dtype)


def _write_cloud(cloud: Cloud, shifts_m, folder: Path) -> None:
    width, copies, pieces = cloud.model.width, len(shifts_m), []
    orders = [np.arange(width), *(np.random.default_rng(copy).permutation(width) for copy in range(1, copies))]
    for copy, piece in product(range(copies), cloud.pieces):
        pieces.append(moved := replace(piece, folder=piece.folder and f"{piece.folder}-{copy}"))
        if piece.files:
            points, descriptors, *rest = (cloud.array(name).copy() for name in piece.files)
            _add(points["position_m"], shifts_m[copy])
            descriptors = packed(unpacked(descriptors).take(orders[copy], axis=1).astype(np.float32))
            (folder / moved.folder).mkdir(parents=True)
            for name, table in zip(moved.files, (points, descriptors, *rest), strict=True):
                np.save(folder / name, table)
    (folder / "pieces.json").write_bytes(PIECES.dump_json(pieces))

    def move(part, copy):
        _add(part["point"], copy * cloud.point_count)
        _add(part["frames"], copy * cloud.frame_count)
        _add(part["place_m"], shifts_m[copy][:2])

    def shuffle(part, copy):
        part[:] = part.take(orders[copy], axis=1)

    _repeat(cloud.twins, folder / "twins.npy", copies)
    _repeat(cloud.array("landmarks.npy"), folder / "landmarks.npy", copies, move)
    landmarks = _repeat(
        cloud.vectors_of(cloud.array("landmarks.npy")["point"]), folder / "scratch.npy", copies, shuffle
    )
    trained = compression.trained_for_landmarks(landmarks, options=CompressionOptions())
    compression.write_index(trained, landmarks, folder / "landmarks.faiss")
    (folder / "scratch.npy").unlink()


def write_tables(source: MapVersion, folder: Path) -> list:
    """Returns each copy's shift."""
    copies, frames = copies_of(source), len(source.frames)
    pitch_m, side = np.ptp(source.frames["position_m"], axis=0) + GAP_M, math.ceil(copies**0.5)
    shifts_m = [pitch_m * [*divmod(copy, side), 0] for copy in range(copies)]

    def repeat(name, change):
        return _repeat(source.array(name), folder / name, copies, change)

    repeat("frames.npy", lambda part, copy: (_add(part["position_m"], shifts_m[copy]), _add(part["id"], copy)))
    repeat("edges.npy", lambda part, copy: _add(part, copy * frames))
    views = np.array(repeat("views.npy", lambda part, copy: _add(part["frame"], copy * frames))[: views_of(source)])
    np.save(folder / "views.npy", views)
    (folder / "names.json").write_text(json.dumps(source.frame_names * copies))
    signs = [
        replace(sign, frame=sign.frame + copy * frames, position_m=tuple(shifts_m[copy] + sign.position_m))
        for copy in range(copies)
        for sign in SIGNS.validate_json(source.path("signs.json").read_bytes())
    ]
    (folder / "signs.json").write_bytes(SIGNS.dump_json(signs))
    return shifts_m


def _write_geometry(source: MapVersion, folder: Path) -> None:
    shifts_m = write_tables(source, folder)
    for cloud in source.clouds:
        _write_cloud(cloud, shifts_m, folder / cloud.prefix)


def make_map(source: MapVersion, target: MapFolder) -> MapVersion:
    if target.is_published:
        return target.open()
    with target.building():
        stages, descriptors = Stages(target.work), as_vectors(source.descriptors(PLAIN))
        geometry = stages.run("geometry", source.version, lambda folder: _write_geometry(source, folder))
        described = stages.run(
            "views",
            source.version,
            lambda folder: Turner(descriptors).write(descriptors, folder / "all.npy", views_of(source)),
        )
        files = {name: source.path(name) for name in source.manifest.files} | outputs(geometry)
        places_m = np.load(files["frames.npy"])["position_m"][np.load(files["views.npy"])["frame"], :2]
        head = source.manifest.descriptor_sets[PLAIN].head
        views, sets = view_set(
            source.manifest.encoder.name, described / "all.npy", head and files[head], places_m, stages, BuildOptions()
        )
        sets |= landmark_sets(Geometry(files, source.manifest.features))
        return target.publish(source.manifest.model_copy(update={"descriptor_sets": sets}), files | views)
