"""Cutting a placed survey into views, and having the encoder describe them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from alleyfix.arrays import Floats, Ints, Pixels, Records
from alleyfix.errors import AlleyfixError
from alleyfix.features.keypoints import quantised
from alleyfix.files import write_text
from alleyfix.maps.manifest import VIEW
from alleyfix.maps.views import YAWS_DEG, cut_views, panorama_px_for
from alleyfix.progress import Reporter
from alleyfix.rpc.encoding import Builtin, EncoderClient, Model, Output
from alleyfix_ingest.parallel import spread
from alleyfix_ingest.stages import mapped_array

BATCH = 8
SAVE_EVERY = 256


@dataclass(frozen=True)
class ViewOptions:
    """Where 3D points give the position, a view only has to find the neighbourhood, so a map keeps fewer."""

    most_fully_cut: int = 64  # Panoramas. Up to here, each has its views.
    spacing_m: float = 2.0  # Between those that have views, on a larger map. They take turns at every other direction.


def spaced_rows(frames: Records, spacing_m: float) -> list[int]:
    """Frames in order, each passed over if one already taken is this near."""
    tree, covered, rows = KDTree(frames["position_m"]), np.zeros(len(frames), bool), []
    for row, position_m in enumerate(tree.data):
        if not covered[row]:
            rows.append(row)
            covered[tree.query_ball_point(position_m, spacing_m)] = True
    return rows


def plan_views(frames: Records, spacing_m: float = 0.0) -> Records:
    """Every flat frame, and eight views of each panorama. With a spacing, those that lie closer share their views."""
    panoramas = np.flatnonzero(frames["panoramic"])
    yaws_deg = {row: YAWS_DEG if panoramic else (0,) for row, panoramic in enumerate(frames["panoramic"])}
    if spacing_m:
        cut = spaced_rows(frames[panoramas], spacing_m)
        yaws_deg |= dict.fromkeys(panoramas.tolist(), ())
        for turn, (row, gap) in enumerate(
            zip(panoramas[cut].tolist(), np.diff(cut, append=len(panoramas)), strict=True)
        ):
            # The turns follow the compass, as the camera may face any way.
            first = (turn - round(np.nan_to_num(frames["angles_deg"][row, 0]) / YAWS_DEG[1])) % 2
            yaws_deg[row] = YAWS_DEG[first::2] if gap > 1 else YAWS_DEG
    return np.array([(row, yaw) for row, yaws in yaws_deg.items() for yaw in yaws], VIEW)


@dataclass(frozen=True)
class Describer:
    frames: Records
    picture: Callable[[int, int], Pixels]  # A frame without its surveyor; a panorama, no wider than so many pixels.
    views: Records
    encoder: EncoderClient
    model: Model
    reporter: Reporter

    def _pictures(self, rows: Ints) -> list[Pixels]:
        pictures = []
        for row, views in groupby(self.views[rows], lambda view: int(view["frame"])):
            frame, pixels = self.frames[row], self.picture(row, panorama_px_for(self.model.input_px))
            yaws_deg = np.array([view["yaw_deg"] for view in views])
            pictures += (
                cut_views(pixels, frame["angles_deg"], yaws_deg, self.model.input_px)
                if frame["panoramic"]
                else [pixels]
            )
        return pictures

    def _encode(self, rows: Ints, output: Output) -> Iterator[tuple[Ints, Floats]]:
        """Several requests are under way at once, so that the encoder never waits for views to be cut."""

        def encode(batch: Ints) -> tuple[Ints, Floats]:
            (result,) = self.encoder.encode(self.model, self._pictures(batch), [output])
            if not np.isfinite(result).all():
                raise AlleyfixError(
                    f"{self.model.id.name} gave descriptors that are not numbers; are its weights sound?"
                )
            return batch, result

        return spread(encode, (rows[start : start + BATCH] for start in range(0, len(rows), BATCH)))

    def sample_patches(self, views: int) -> Floats:
        """Patch tokens (n, width) of views from all over the map."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self.views))[:views])
        patches: list[Floats] = []
        for _, tokens in self._encode(rows, Builtin.TOKENS):
            patches.extend(tokens[:, 1:])
            self.reporter.step("Fitting the vocabulary", len(patches), len(rows))
        return np.concatenate(patches)

    def write_descriptors(self, output: Output, folder: Path) -> None:
        """descriptors.npy, carrying on from where an interrupted attempt last saved."""
        marker = folder / "done"
        saved = int(marker.read_text()) if marker.exists() else 0
        for rows, result in self._encode(np.arange(saved, len(self.views)), output):
            done, shape = int(rows[-1]) + 1, (len(self.views), result.shape[1])
            stored = mapped_array(folder / "descriptors.npy", np.int8, shape, fresh=rows[0] == 0)
            stored[rows] = quantised(result)
            if done % SAVE_EVERY == 0:
                stored.flush()
                write_text(marker, str(done))
            self.reporter.step("Encoding views", done, len(self.views))
