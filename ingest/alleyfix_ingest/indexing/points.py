"""Writing the 3D points that a map is searched by, a piece at a time."""

import hashlib
import math
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from alleyfix.arrays import Floats, Ints, unit
from alleyfix.geometry.camera import Camera, in_pixels
from alleyfix.geometry.panoramas import panorama_pixels
from alleyfix.maps.pieces import LOWER, PIECES, POINT, Observations, Piece, write_piece
from alleyfix.sums import sums_by
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.parallel import spread
from alleyfix_ingest.sfm.features import Features
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.posed import posed_points
from alleyfix_ingest.sfm.reconstruction import Reconstruction


def _misfits_rad(model: Model) -> Floats:
    """For each point, how far the observations of its frames usually miss. Two views alone cannot show that."""
    seen, errors_rad = model.observations, model.errors_rad()
    telling = (np.bincount(seen["point"]) > 2)[seen["point"]]
    by_camera = [
        np.median(own) if len(own := errors_rad[telling & (seen["camera"] == camera)]) else np.nan
        for camera in range(len(model.shots))
    ]
    misfits_rad = np.fmax(np.array(by_camera)[seen["camera"]], seen["sigma_rad"] * np.isnan(by_camera)[seen["camera"]])
    return np.asarray(np.bincount(seen["point"], misfits_rad) / np.bincount(seen["point"]))


def _covariances(model: Model) -> Floats:
    offsets, seen = model.offsets(), model.observations
    rays, weights = unit(offsets), 1 / ((offsets**2).sum(1) * seen["sigma_rad"] ** 2)
    across = (np.eye(3) - rays[:, :, None] * rays[:, None]) * weights[:, None, None]
    return np.asarray(np.linalg.inv(sums_by(seen["point"], across, len(model.points)) + 1e-6 * np.eye(3)))


def _stored_pixels(survey: Survey, shot: int, rays: Floats) -> Floats:
    size = survey.stored_size(shot)
    if survey.shots[shot].panoramic:
        return panorama_pixels(rays, size[0])
    return in_pixels((survey.lens(shot) or Camera.pinhole(1)).project(rays), size)


def _observed(work: Reconstruction, features: Features, model: Model, shots: Ints) -> Iterator[Observations]:
    seen, points = model.observations[model.observations["feature"].argsort()], np.empty(len(model.points), POINT)
    # A point is named after its first feature, so two pieces that share it give it one id.
    walk = int(hashlib.sha256(features.folder.name.encode()).hexdigest()[:7], 16)
    points["id"] = (walk << 32) + seen["feature"][np.unique(seen["point"], return_index=True)[1]]
    points["position_m"], points["root_m"] = model.points, np.linalg.cholesky(_covariances(model))[:, *LOWER]
    points["misfit_rad"] = _misfits_rad(model)
    for shot in shots.tolist():
        own = seen[slice(*np.searchsorted(seen["feature"], features.starts[shot : shot + 2]))]
        pixels, descriptors = (
            _stored_pixels(work.survey, shot, own["ray"]),
            features.table["descriptor"][own["feature"]],
        )
        yield Observations(own["point"], points[own["point"]], pixels, own["sigma_rad"], descriptors)


def _write_piece(work: Reconstruction, features: Features, folder: Path, given: tuple[Ints, Model]) -> Piece:
    shots, cameras = given
    if len(cameras.shots) == 0:
        return Piece(len(shots))
    return write_piece(list(_observed(work, features, posed_points(cameras, features, work.options), shots)), folder)[0]


def write_points(work: Reconstruction, shots: Ints, whole: Model, features: Features, folder: Path) -> None:
    """pieces.json, and a folder for each piece that has points. `shots` are the published ones."""
    options, cameras, wanted = work.options.points, Model(whole.shots, whole.world_from_cam, whole.centres), []
    for rows in np.array_split(np.arange(len(shots)), math.ceil(len(shots) / options.piece_frames)):
        near = shots[max(0, rows[0] - options.margin_frames) : rows[-1] + options.margin_frames + 1]
        wanted.append((shots[rows], cameras.only(np.isin(whole.shots, near))))
    written = spread(partial(_write_piece, work, features, folder), wanted)
    pieces = list(work.reporter.track("Triangulating", written, len(wanted)))
    for unfinished in set(folder.glob("pieces/*")) - {folder / piece.folder for piece in pieces}:
        shutil.rmtree(unfinished)
    (folder / "pieces.json").write_bytes(PIECES.dump_json(pieces, indent=1))
