"""Reading the shop signs and door plates along a survey, and placing them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from alleyfix.arrays import Floats, Pixels, unit
from alleyfix.geometry.panoramas import cut_view, focal_for, pinhole_rays
from alleyfix.geometry.rotations import rotation_from
from alleyfix.media.photos import shrink
from alleyfix.signs import SIGNS, Sign, plain_text
from alleyfix_ingest.georeference.placement import Placement
from alleyfix_ingest.indexing.describe import Describer, spaced_rows
from alleyfix_ingest.parallel import spread


@dataclass(frozen=True)
class SignOptions:
    """Reading signs. Two wide views that face the walls read more than all eight, for a quarter of the work."""

    size_px: tuple[int, int] = (576, 416)  # Of each view.
    fov_deg: float = 105.0  # Across it.
    pitch_deg: float = 3.0  # Signs hang a little above the camera.
    photo_side_px: int = 640  # For a flat photo.
    spacing_m: float = 1.1  # Between the frames that are read.
    edge_px: int = 6  # Text this near to a view's edge may be cut short.
    usual_range_m: float = 2.0  # To a sign, where there are no 3D points to say.
    same_sign_m: float = 2.0  # Readings of one text this near are one sign.


def _side_views(describer: Describer, row: int, *, options: SignOptions) -> Iterator[tuple[Pixels, Floats]]:
    """Each picture, and world_from_view."""
    frames = describer.frames
    angles_deg, around = frames["angles_deg"][row], frames["position_m"][max(0, row - 1) : row + 2]
    east, north, _ = around[-1] - around[0]
    knows_the_way = np.isfinite(angles_deg[0]) and np.hypot(east, north) > 0.1
    panorama = describer.picture(row, 2 * round(1.5 * np.pi * focal_for(options.size_px[0], options.fov_deg)))
    for turn_deg in (90, 270) if knows_the_way else (0, 90, 180, 270):
        world_from_view = rotation_from([np.degrees(np.arctan2(east, north)) + turn_deg, options.pitch_deg, 0])
        yield (
            cut_view(
                panorama,
                rotation_from(angles_deg).T @ world_from_view,
                options.size_px,
                focal_for(options.size_px[0], options.fov_deg),
            ),
            world_from_view,
        )


def _read_at(describer: Describer, row: int, *, options: SignOptions) -> Iterator[tuple[str, Floats]]:
    """Each text, and the ray to it from the frame."""
    frame = describer.frames[row]
    if frame["panoramic"]:
        views, focal_px = (
            list(_side_views(describer, row, options=options)),
            focal_for(options.size_px[0], options.fov_deg),
        )
    else:
        photo = shrink(describer.picture(row, 0), options.photo_side_px)
        views, focal_px = (
            [(photo, rotation_from(frame["angles_deg"]))],
            frame["focal_diagonals"] * np.hypot(*photo.shape[:2]),
        )
    for picture, world_from_view in views:
        size_px = picture.shape[1], picture.shape[0]
        for reading in describer.encoder.read_text(picture):
            left, top, right, bottom = reading.box_px
            if left < options.edge_px or right > size_px[0] - options.edge_px:  # No. 12 may be the end of No. 112.
                continue
            ray = world_from_view @ pinhole_rays(np.array([left + right, top + bottom]) / 2, size_px, focal_px)
            yield reading.text, ray


def _offset_m(placement: Placement, row: int, ray: Floats, *, options: SignOptions) -> Floats:
    """The way from a frame to what it sees along a ray."""
    frame, offsets_m = placement.frames[row], np.empty((0, 3))
    if model := placement.model:
        camera, cameras = model.cameras_of(placement.shots[[row]])[0], model.observations["camera"]
        seen = model.observations["point"][bisect_left(cameras, camera) : bisect_right(cameras, camera)]
        offsets_m = model.points[seen] - frame["position_m"]
    nearest = offsets_m[np.argsort(-unit(offsets_m) @ ray)[:7]]
    guess_m = options.usual_range_m * frame["panoramic"]  # A photo mostly looks along the alley, at any range.
    range_m = np.median(np.linalg.norm(nearest, axis=1)) if len(nearest) else guess_m
    return np.asarray(np.nan_to_num(ray * range_m) * np.isfinite(frame["angles_deg"][0]))


def merged(readings: list[tuple[Sign, float]], *, options: SignOptions) -> list[Sign]:
    """One sign for each text at each place, from readings and their ranges. A part of a longer text gives way to it."""
    if not readings:
        return []
    readings = sorted(readings, key=lambda each: (-len(plain_text(each[0].text)), each[1]))
    tree, texts = KDTree([sign.position_m for sign, _ in readings]), [plain_text(sign.text) for sign, _ in readings]
    signs, taken = [], set[int]()
    for number, (sign, _) in enumerate(readings):
        if number not in taken:
            same = {
                other
                for other in tree.query_ball_point(sign.position_m, options.same_sign_m)
                if texts[other] in texts[number]
            }
            signs.append(
                Sign(sign.text, sign.position_m, sign.frame, sum(readings[at][0].readings for at in same - taken))
            )
            taken |= same
    return sorted(signs, key=lambda sign: sign.frame)


def write_signs(describer: Describer, placement: Placement, folder: Path, *, options: SignOptions) -> None:
    rows, readings = spaced_rows(describer.frames, options.spacing_m), []
    found = spread(lambda row: list(_read_at(describer, row, options=options)), rows, batch=4)
    for row, texts in zip(rows, describer.reporter.track("Reading signs", found, len(rows)), strict=True):
        for text, ray in texts:
            if len(plain_text(text)) >= 2:
                offset_m = _offset_m(placement, row, ray, options=options)
                east, north, up = (describer.frames["position_m"][row] + offset_m).round(2).tolist()
                readings.append((Sign(text, (east, north, up), row, 1), float(np.linalg.norm(offset_m))))
    (folder / "signs.json").write_bytes(SIGNS.dump_json(merged(readings, options=options)))
