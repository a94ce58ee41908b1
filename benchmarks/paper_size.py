"""Search and serving at the paper's size, from a small village and its map. FOLDER keeps 18 GB between runs."""

import argparse
import json
import os
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np

from alleyfix.arrays import unit
from alleyfix.client import SENT_SIDE_PX, Client
from alleyfix.features.keypoints import as_vectors
from alleyfix.maps.manifest import PLAIN
from alleyfix.maps.search import CompressedViews, ViewIndex, read_index
from alleyfix.maps.store import MapFolder
from alleyfix.media.sources import Walk
from alleyfix.progress import Reporter
from alleyfix.runtime import Graph
from alleyfix_cli.evaluation.run import Trial
from alleyfix_cli.evaluation.scoring import compare, figures
from alleyfix_ingest.indexing import compression
from alleyfix_ingest.indexing.compression import CompressionOptions
from alleyfix_services.encoder.engine import EncoderOptions, Engine
from cluster import Cluster
from copies import VIEWS, Turner, make_map

WIDTH = 8448  # SALAD's: 22 of the 32 clusters of dinov2-small's descriptor.


def phone_descriptors(source, village: Path, path: Path):
    if not path.exists():
        engine = Engine(EncoderOptions(), Reporter())
        network, head = engine.network(source.manifest.encoder), Graph(source.head(PLAIN), engine.provider)
        frames = (
            frame for name in ("day-1", "night") for frame in Walk([village / f"{name}.mp4"]).frames(SENT_SIDE_PX)
        )
        np.save(path, [engine.encode(network, [network.model.squashed(each.pixels)], [head])[0][0] for each in frames])
    return np.load(path)


def milliseconds(index, queries) -> float:
    times_s = []
    for query in queries:
        started_s = time.perf_counter()
        index.search(query[None], 10)
        times_s.append(time.perf_counter() - started_s)
    return round(1000 * float(np.median(times_s)), 2)


class Wrapped(CompressedViews):
    """The tenfold map has no descriptors on disk. It ranks as many from the smaller one's, for the same cost."""

    def _vectors(self, rows):
        return super()._vectors(rows % VIEWS)


def tenfold(index, descriptors):
    """Nine more sets of the reduced descriptors, each with its own signs flipped, in cells trained on all ten."""
    reduce, rng = faiss.downcast_VectorTransform(index.chain.at(0)), np.random.default_rng(0)
    reduced = np.vstack([reduce.apply(as_vectors(part)) for part in np.array_split(descriptors, 64)])
    signs = np.vstack([np.ones(reduce.d_out), rng.choice([-1, 1], (9, reduce.d_out))]).astype(np.float32)
    cells = compression.view_cells(10 * VIEWS, options=CompressionOptions())
    sample = rng.integers(10 * VIEWS, size=CompressionOptions().sample_a_cell * cells)
    inner = compression.trained_cells(
        reduced[sample % VIEWS] * signs[sample // VIEWS], cells, options=CompressionOptions()
    )
    for each in signs:
        inner.add(reduced * each)
    return faiss.IndexPreTransform(reduce, inner)


def search(source, village: Path, folder: Path) -> dict:
    own, stored, packed = (
        as_vectors(source.descriptors(PLAIN)[:, :WIDTH]),
        folder / "views.npy",
        folder / "views.faiss",
    )
    turner = Turner(own)
    if not packed.exists():
        descriptors = turner.write(own, stored)
        compression.write_index(
            compression.trained_for_views(descriptors, options=CompressionOptions()), descriptors, packed
        )
    descriptors, asked = (
        np.load(stored, mmap_mode="r"),
        unit(phone_descriptors(source, village, folder / "queries.npy")[:, :WIDTH]),
    )
    queries = np.vstack(
        [turner.turned(turner.parts(query[None]), number % (VIEWS // len(own))) for number, query in enumerate(asked)]
    )
    index, flat = read_index(packed), ViewIndex(descriptors, allow_gpu=False)
    ours = CompressedViews(index, stored, allow_gpu=False)
    found = (ours.search(queries, 10)[0] == flat.search(queries, 1)[0]).any(1)
    result = {
        "queries": len(queries),
        "top_in_10": round(found.mean(), 4),
        "flat_ms": milliseconds(flat, queries[:20]),
        "ours_ms": milliseconds(ours, queries),
    }
    del flat
    larger = Wrapped(tenfold(index, descriptors), stored, allow_gpu=False)
    return result | {
        "flat_mb": round(4 * descriptors.size / 1e6),
        "ours_mb": round(packed.stat().st_size / 1e6),
        "ours_again_ms": milliseconds(ours, queries),
        "tenfold_ms": milliseconds(larger, queries),
    }


def forget(store: Path) -> None:
    """Take its files out of the system's cache, so that start-up reads them from the disk."""
    for path in filter(Path.is_file, store.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def serve(source, village: Path, folder: Path) -> dict:
    """Each map in a cluster of its own. They take the walk's frames turn and turn about."""
    make_map(source, MapFolder(folder / "paper/site"))
    with (small := MapFolder(folder / "small/site")).building():
        small.publish(source.manifest, {name: source.path(name) for name in source.manifest.files})
    results = {}
    with TemporaryDirectory() as first, TemporaryDirectory() as second, ExitStack() as stack:
        clusters, clients = {}, {}
        for name, scratch in (("small", first), ("paper", second)):
            forget(folder / name)
            started_s = time.monotonic()
            clusters[name] = stack.enter_context(Cluster(Path(scratch), folder / name, 1))
            results[name] = {"start_s": round(time.monotonic() - started_s, 1)}
            clients[name] = stack.enter_context(Client(clusters[name].client("phone", phones=10)))
        before = None
        while before is None or sum(clusters["paper"].cpu_s().values()) - before > 0.5:  # Until the checksums are done.
            before = sum(clusters["paper"].cpu_s().values())
            time.sleep(3)
        for walk in ("day-1", "night"):
            source_walk = Walk([village / f"{walk}.mp4"])
            frames, trial = list(source_walk.frames(SENT_SIDE_PX)), Trial(source_walk, village / f"{walk}.csv")
            fixes, spent_s, queries = (
                {name: client.track(frames) for name, client in clients.items()},
                Counter(),
                defaultdict(list),
            )
            for number, frame in enumerate(frames):
                for name in clients:
                    started_s, fix = time.perf_counter(), next(fixes[name])
                    spent_s[name] += time.perf_counter() - started_s
                    queries[name].append(compare(trial.truth_of(number, frame.time_s), fix))
            for name in clients:
                scores = figures(queries[name])
                results[name][walk] = {"ms": round(1000 * spent_s[name] / len(frames))} | {
                    key: scores[key] for key in ("aed_m", "available", "wrong")
                }
                results[name]["memory_mb"] = round(clusters[name].memory_mb())
                results[name]["unmapped_mb"] = {
                    each: round(clusters[name].memory_mb(mapped=False, of=each)) for each in clusters[name].processes
                }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("map", "village", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("trials", nargs="+", choices=("search", "serve"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.trials:
        trial = {"search": search, "serve": serve}[name]
        print(json.dumps({name: trial(MapFolder(options.map).open(), options.village, options.folder)}), flush=True)


if __name__ == "__main__":
    main()
