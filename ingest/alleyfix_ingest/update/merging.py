"""Writing the files of a map that has lost its replaced frames and gained a new walk's, which come last."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from alleyfix.arrays import Ints
from alleyfix.maps.manifest import LANDMARKS, OBSERVATION, PLAIN
from alleyfix.maps.search import read_index
from alleyfix.maps.version import Geometry, MapVersion
from alleyfix.signs import SIGNS
from alleyfix_ingest.indexing.landmarks import Earlier, write_landmarks
from alleyfix_ingest.indexing.signs import merged
from alleyfix_ingest.options import BuildOptions
from alleyfix_ingest.stages import mapped_array
from alleyfix_ingest.update.overlap import Overlap

ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Merge:
    old: MapVersion
    new: Geometry
    overlap: Overlap
    options: BuildOptions

    @cached_property
    def kept(self) -> Ints:
        return np.flatnonzero(~self.overlap.replaced)

    @cached_property
    def captures(self) -> Ints:
        """The old captures that still have frames."""
        return np.unique(self.old.frames["capture"][self.kept])

    @cached_property
    def rows(self) -> Ints:
        """Each old frame's new row, or that of the frame that replaces it."""
        replaced = self.overlap.replaced
        return np.where(replaced, len(self.kept) + self.overlap.nearest, (~replaced).cumsum() - 1)

    def write(self, descriptors: Path, signs: Path, folder: Path) -> None:
        """`descriptors` and `signs` are the new walk's files."""
        old, new, first_new = self.old, self.new, len(self.kept)
        frames = np.concatenate([old.frames[self.kept], new.frames])
        frames["capture"][:first_new] = np.searchsorted(self.captures, frames["capture"][:first_new])
        frames["capture"][first_new:] += len(self.captures)
        np.save(folder / "frames.npy", frames)
        names = [old.frame_names[row] for row in self.kept] + new.frame_names
        (folder / "names.json").write_text(json.dumps(names), encoding="ascii")

        met = np.flatnonzero(self.overlap.met)
        meetings = np.column_stack([self.rows[met], first_new + self.overlap.nearest[met]])
        edges = np.sort(np.vstack([self.rows[old.array("edges.npy")], first_new + new.array("edges.npy"), meetings]))
        np.save(folder / "edges.npy", np.unique(edges[edges[:, 0] < edges[:, 1]], axis=0).astype(np.uint32))

        before = SIGNS.validate_json(old.path("signs.json").read_bytes())
        after = [replace(sign, frame=first_new + sign.frame) for sign in SIGNS.validate_json(signs.read_bytes())]
        standing = [
            replace(sign, frame=int(self.rows[sign.frame])) for sign in before if not self.overlap.replaced[sign.frame]
        ]
        (folder / "signs.json").write_bytes(
            SIGNS.dump_json(merged([(sign, 0.0) for sign in after + standing], options=self.options.signs))
        )
        self._write_views(descriptors, folder)
        if old.has_points or new.has_points:
            self._write_points(folder)

    def _write_views(self, descriptors: Path, folder: Path) -> None:
        kept = np.flatnonzero(~self.overlap.replaced[self.old.views["frame"]])
        views = np.concatenate([self.old.views[kept], self.new.views])
        views["frame"] = np.append(self.rows[self.old.views["frame"][kept]], len(self.kept) + self.new.views["frame"])
        np.save(folder / "views.npy", views)
        before = self.old.descriptors(PLAIN)
        stored = mapped_array(folder / "descriptors.npy", np.float16, (len(views), before.shape[1]))
        for start in range(0, len(kept), ROWS_AT_ONCE):
            part = kept[start : start + ROWS_AT_ONCE]
            stored[start : start + len(part)] = before[part]
        stored[len(kept) :] = np.load(descriptors, mmap_mode="r")
        stored.flush()

    def _write_points(self, folder: Path) -> None:
        """A point stays for as long as a frame sees it."""
        old, new, nothing = self.old, self.new, np.empty(0, OBSERVATION)
        before = [old.observations(row) if old.has_points else nothing for row in self.kept]
        after = [new.observations(row) if new.has_points else nothing for row in range(len(new.frames))]
        old_m, new_m = (each.points_m if each.has_points else np.empty((0, 3), np.float32) for each in (old, new))
        alive = np.zeros(len(old_m), bool)
        for seen in before:
            alive[seen["point"]] = True
        numbers, first_new = alive.cumsum() - 1, int(alive.sum())
        starts = np.cumsum([0, *map(len, before + after)])
        stored = mapped_array(folder / "sightings.npy", OBSERVATION, (int(starts[-1]),))
        for row, seen in enumerate(before + after):
            part = stored[starts[row] : starts[row + 1]]
            part[:] = seen
            part["point"] = numbers[seen["point"]] if row < len(before) else first_new + seen["point"]
        stored.flush()
        np.save(folder / "sighting_starts.npy", starts.astype(np.uint64))
        np.save(folder / "points.npy", np.vstack([old_m[alive], new_m]))
        earlier = None
        if first_new:
            index = old.manifest.descriptor_sets[LANDMARKS].index
            trained = read_index(old.path(index)) if index else None
            earlier = Earlier(old.array("twins.npy")[alive], old.array("landmark_cells.npy"), trained)
        write_landmarks(Geometry(folder), folder, earlier, options=self.options.landmarks)
