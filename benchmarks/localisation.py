"""Score the localiser, the baseline, and the localiser with each part switched off in turn.

FOLDER keeps the villages and the maps between runs, and gets results.json. Scoring is village/score.py's.
"""

import argparse
import hashlib
import json
import os
import pickle
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from multiprocessing import get_context
from pathlib import Path

import walks
from alleyfix.fixes import MapRef, State
from alleyfix.formats.fixes import write_fixes
from alleyfix.formats.tables import write_table
from alleyfix.localisation.localiser import Localiser
from alleyfix.localisation.options import LocaliserOptions, Switches
from alleyfix.localisation.query import Query
from alleyfix.localisation.retrieval import REPORTED_MATCHES, baseline_fix
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.catalog import Catalog
from alleyfix.maps.site import Site
from alleyfix.media.photos import decode, to_jpeg
from alleyfix.progress import Reporter
from alleyfix.rpc.encoding import EncoderClient
from alleyfix.runtime import CPU
from alleyfix_services.geo.retrieval import IndexClient, Retriever
from alleyfix_services.roles import Role
from alleyfix_services.stack import StackOptions, running
from village import score

VARIANTS = {
    "Alleyfix": Switches(),
    **{f"No {part}": replace(Switches(), **{part: False}) for part in vars(Switches())},
    "No geometry or signs": Switches(geometry=False, signs=False),
    "No SIFT": Switches(),
    "No EdgePoint2": Switches(),
    "Baseline": None,
}


class Remembering(Retriever):
    """Every variant sees the same frames, so each network runs on each frame once."""

    def __init__(self, *arguments) -> None:
        super().__init__(*arguments)
        self.answers = {}

    def once(self, call: Callable, *arguments):
        key = call.__name__, hashlib.sha1(pickle.dumps(arguments)).digest()
        if key not in self.answers:
            self.answers[key] = call(*arguments)
        return self.answers[key]

    def nearest(self, pixels, count):
        return self.once(super().nearest, pixels, count)

    def landmarks(self, descriptor_set, vectors):
        return self.once(super().landmarks, descriptor_set, vectors)

    def read(self, pixels):
        return self.once(super().read, pixels)


def run(address: str, variants: list[str], trial: walks.Trial, folder: Path) -> dict[str, int]:
    """Writes the truth and each variant's fixes, and returns the number of each one's first fixed frame."""
    variants = variants if trial.ablate else variants[:1]
    ref, version = Catalog([trial.map]).resolve(MapRef())
    retrieval = Remembering(ref, version, EncoderClient(address), IndexClient(address))
    whole = Localiser.of(Site(version), retrieval, CPU)
    states, fixes, truth = dict.fromkeys(variants, WalkState()), defaultdict(list), []
    for frame, true in trial.frames():
        frame = replace(frame, pixels=decode(to_jpeg(frame.pixels), ""))  # As it reaches the server.
        query = Query(frame.pixels, frame.time_s, frame.stated_camera, frame.hints)
        truth.append({"time_s": frame.time_s, "off_map_m": true.off_map_m, **vars(true.pose)})
        for name in variants:
            if parts := VARIANTS[name]:
                kept = [layer for layer in whole.layers if name.lower() != f"no {layer.cloud.model.name}"]
                fix, states[name] = replace(whole, layers=kept, options=LocaliserOptions(parts)).step(
                    states[name], query
                )
            else:
                fix = baseline_fix(version, retrieval.nearest(frame.pixels, REPORTED_MATCHES))
            fixes[name].append(replace(fix, time_s=frame.time_s))
    write_table(folder / "truth.csv", list(truth[0]), truth)
    for name in variants:
        write_fixes(folder / f"{name}.csv", fixes[name])
    print(f"Done: {folder.name}", file=sys.stderr, flush=True)
    return {
        name: next((at for at, fix in enumerate(fixes[name], 1) if fix.state == State.FIXED), 0) for name in variants
    }


def cell(figures: dict) -> str:
    if figures["aed_m"] is None:
        return f"{figures['given_off_map']:.1%} given"
    return f"{figures['aed_m']:.2f} / {figures['available']:.0%} / {figures['wrong'] or 0:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, help="the real photos; see docs/benchmarks.md")
    parser.add_argument("--seeds", type=int, nargs="*", default=walks.SEEDS)
    parser.add_argument("--rough", type=int, nargs="*", default=[], help="seeds of rough villages, scored together")
    parser.add_argument("--rounds", type=int, default=7, help="of their walks")
    parser.add_argument("--motion", action="store_true", help="their night walks with the phone's sensors too")
    parser.add_argument("--large", action="store_true", help="the large village too")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    makers = [partial(walks.village, options.folder, seed) for seed in options.seeds]
    makers += [
        partial(walks.rough_village, options.folder, seed, options.rounds, options.motion) for seed in options.rough
    ]
    makers += [partial(walks.real_photos, options.folder, options.data)] if options.data else []
    makers += [partial(walks.large_village, options.folder)] if options.large else []
    with ThreadPoolExecutor(max(1, options.jobs // 4)) as pool:
        trials = list(chain.from_iterable(pool.map(lambda make: make(), makers)))
    folders = [options.folder / "fixes" / f"{trial.column} ({number})" for number, trial in enumerate(trials)]
    stack = StackOptions({Role.ENCODER, Role.INDEX}, Catalog(list({trial.map for trial in trials})))
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    with running(stack, Reporter()) as addresses, ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        firsts = list(pool.map(partial(run, addresses.grpc, options.variants), trials, folders))

    results = defaultdict(dict)
    for column in dict.fromkeys(trial.column for trial in trials):
        own = [number for number, trial in enumerate(trials) if trial.column == column]
        for name in firsts[own[0]]:
            results[column][name] = score.score(
                [(folders[at] / "truth.csv", folders[at] / f"{name}.csv") for at in own]
            )
            results[column][name]["first_fix"] = [firsts[at][name] for at in own]
    (options.folder / "results.json").write_text(json.dumps(results, indent=1))
    print("| AED in m / available / wrong |", " | ".join(options.variants), "|")
    print("|---" * (len(options.variants) + 1) + "|")
    for column, variants in results.items():
        print(f"| {column} |", " | ".join(map(cell, variants.values())), "|")


if __name__ == "__main__":
    main()
