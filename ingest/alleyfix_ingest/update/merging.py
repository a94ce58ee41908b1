"""Writing the files of a map that has lost its replaced frames and gained a new walk's, which come last."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from alleyfix.arrays import Ints
from alleyfix.features.keypoints import quantised
from alleyfix.maps.cloud import Cloud
from alleyfix.maps.geometry import Geometry
from alleyfix.maps.manifest import PLAIN, Capture, FeatureSet
from alleyfix.maps.pieces import PIECES, Piece, write_piece
from alleyfix.maps.search import read_index
from alleyfix.maps.version import MapVersion
from alleyfix.signs import SIGNS
from alleyfix_ingest.indexing.landmarks import Earlier, write_landmarks
from alleyfix_ingest.indexing.signs import merged
from alleyfix_ingest.options import BuildOptions
from alleyfix_ingest.stages import mapped_array, outputs
from alleyfix_ingest.update.overlap import Overlap, overlap_of

ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Merge:
    old: MapVersion
    new: Geometry
    options: BuildOptions

    @cached_property
    def overlap(self) -> Overlap:
        return overlap_of(self.old, self.new, options=self.options.overlap)

    @property
    def kept_captures(self) -> list[Capture]:
        return [self.old.manifest.captures[number] for number in self.captures]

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

    def write(self, descriptors: Path, folder: Path) -> None:
        """`descriptors` is the new walk's file."""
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
        after = [
            replace(sign, frame=first_new + sign.frame)
            for sign in SIGNS.validate_json(new.path("signs.json").read_bytes())
        ]
        standing = [
            replace(sign, frame=int(self.rows[sign.frame])) for sign in before if not self.overlap.replaced[sign.frame]
        ]
        (folder / "signs.json").write_bytes(
            SIGNS.dump_json(merged([(sign, 0.0) for sign in after + standing], options=self.options.signs))
        )
        self._write_views(descriptors, folder)
        for features in self._features:
            self._write_cloud(features, folder)

    def _write_views(self, descriptors: Path, folder: Path) -> None:
        kept = np.flatnonzero(~self.overlap.replaced[self.old.views["frame"]])
        views = np.concatenate([self.old.views[kept], self.new.views])
        views["frame"] = np.append(self.rows[self.old.views["frame"][kept]], len(self.kept) + self.new.views["frame"])
        np.save(folder / "views.npy", views)
        before = self.old.descriptors(PLAIN)
        stored = mapped_array(folder / "descriptors.npy", np.int8, (len(views), before.shape[1]))
        for start in range(0, len(kept), ROWS_AT_ONCE):
            part = kept[start : start + ROWS_AT_ONCE]
            stored[start : start + len(part)] = quantised(before[part].astype(np.float32))
        stored[len(kept) :] = np.load(descriptors, mmap_mode="r")
        stored.flush()

    @cached_property
    def _features(self) -> list[FeatureSet]:
        return [cloud.features for cloud in self.old.clouds or self.new.clouds]

    def _write_cloud(self, features: FeatureSet, folder: Path) -> None:
        old, new = (_cloud_of(each, features) for each in (self.old, self.new))
        (own := folder / Cloud(features, Path).prefix).mkdir(parents=True, exist_ok=True)
        pieces, alive = self._kept_pieces(old, own) if old else ([Piece(len(self.kept))], np.empty(0, int))
        pieces += new.pieces if new else [Piece(len(self.new.frames))]
        if not any(piece.points for piece in pieces):
            return
        (own / "pieces.json").write_bytes(PIECES.dump_json(pieces, indent=1))
        earlier = None
        if old and len(alive):
            index = self.old.manifest.descriptor_sets[old.landmark_set].index
            trained = read_index(self.old.path(index)) if index else None
            earlier = Earlier(old.twins[alive], old.array("landmark_cells.npy"), trained)
        write_landmarks(Cloud(features, self.result(folder).path), own, earlier, options=self.options.landmarks)

    def _kept_pieces(self, old: Cloud, folder: Path) -> tuple[list[Piece], Ints]:
        """And their points' old numbers. Only a piece that has lost frames is written again, with what they see."""
        pieces, numbers, most = [], [np.empty(0, int)], self.options.sfm.points.piece_frames
        for piece, (first_frame, first_point) in zip(old.pieces, old.piece_starts.tolist(), strict=False):
            kept = self.kept[(self.kept >= first_frame) & (self.kept < first_frame + piece.frames)]
            if len(kept) == piece.frames and (piece.folder or not piece.points):  # Format 1 has points in no folder.
                pieces.append(piece)
                numbers.append(first_point + np.arange(piece.points))
                continue
            for start in range(0, len(kept), most):
                seen = list(map(old.observations, kept[start : start + most].tolist()))
                written, former = write_piece(seen, folder, piece.by_observation)
                pieces.append(written)
                numbers.append(former)
        return pieces, np.concatenate(numbers)

    def result(self, written: Path) -> Geometry:
        """The merged map: the files that `write` wrote, the rest of the new walk's, and the old ones that stay."""
        own = outputs(written)
        files = dict(self.new.files) | own
        clouds = [Cloud(features, files.__getitem__) for features in self._features]
        clouds = [cloud for cloud in clouds if f"{cloud.prefix}pieces.json" in own]
        wanted = [cloud.prefix + name for cloud in clouds for piece in cloud.pieces for name in piece.files]
        wanted += [capture.imagery for capture in self.kept_captures]
        wanted += filter(None, (cloud.features.network for cloud in clouds))
        files |= {name: self.old.path(name) for name in wanted if name not in files}
        return Geometry(files, [cloud.features for cloud in clouds])


def _cloud_of(geometry: Geometry, features: FeatureSet) -> Cloud | None:
    return next((cloud for cloud in geometry.clouds if cloud.features.name == features.name), None)
