"""Finding the focal length and the distortion of a survey's flat cameras, from a short run of their own pictures."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pycolmap

from alleyfix.arrays import Records
from alleyfix.features.models import SIFT
from alleyfix.geometry.camera import Camera
from alleyfix.geometry.lens import LensOptions
from alleyfix.progress import Reporter
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.parallel import in_parallel
from alleyfix_ingest.sfm.features import Features, Learned, tie_features, write_features
from alleyfix_ingest.sfm.mapper import reconstruct
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.pairs import Matched, match_walks

FOCAL_PX, SIDE_PX = 1000.0, 4000


def lens_groups(survey: Survey, shots: Sequence[int]) -> list[list[int]]:
    """Those of one capture, size and stated focal length share a lens, whichever way up they were held."""
    groups = defaultdict(list)
    for number in shots:
        shot = survey.shots[number]
        groups[shot.capture, *sorted(shot.size), shot.focal_diagonals].append(number)
    return list(groups.values())


def _sample(survey: Survey, shots: list[int], count: int) -> list[int]:
    """A video's frames lie closest in time where it turns."""
    if len(shots) <= count:
        return shots
    times_s = np.array([survey.shots[shot].time_s for shot in shots])
    spans_s = abs(times_s[count - 1 :] - times_s[: 1 - count]).round(1)
    closest = np.flatnonzero(spans_s == spans_s.min())
    return shots[closest[len(closest) // 2] :][:count]


def _adjusted(model: Model, lens: Camera) -> Camera:
    """By COLMAP's adjuster, which is given the rays as the pixels of a made-up pinhole camera."""
    whole, seen = pycolmap.Reconstruction(), np.sort(model.observations, order="camera")
    whole.add_camera_with_trivial_rig(pycolmap.Camera.create_from_model_name(1, "RADIAL", FOCAL_PX, SIDE_PX, SIDE_PX))
    pixels = SIDE_PX / 2 + FOCAL_PX / lens.focal_diagonals * lens.project(seen["ray"])
    starts, tracks = (
        np.searchsorted(seen["camera"], np.arange(len(model.shots) + 1)),
        defaultdict[int, pycolmap.Track](pycolmap.Track),
    )
    for camera, (start, end) in enumerate(pairwise(starts.tolist())):
        cam_from_world = model.world_from_cam[camera].T
        pose = pycolmap.Rigid3d(np.column_stack([cam_from_world, -cam_from_world @ model.centres[camera]]))
        whole.add_image_with_trivial_frame(pycolmap.Image(str(camera), pixels[start:end], 1, camera + 1), pose)
        for number, point in enumerate(seen["point"][start:end].tolist()):
            tracks[point].add_element(camera + 1, number)
    for point, track in tracks.items():
        whole.add_point3D(model.points[point], track)
    settings = pycolmap.BundleAdjustmentOptions(print_summary=False)
    settings.ceres.loss_function_type, settings.ceres.solver_options.max_num_iterations = (
        pycolmap.LossFunctionType.CAUCHY,
        60,
    )
    config = pycolmap.BundleAdjustmentConfig()
    for image in whole.reg_image_ids():
        config.add_image(image)
    config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    pycolmap.create_default_bundle_adjuster(settings, config, whole).solve()  # bundle_adjustment() would print.
    return _as_ours(whole.cameras[1], lens)


def _as_ours(found: pycolmap.Camera, guess: Camera) -> Camera:
    """COLMAP's distortion takes a ray to a pixel, and ours a pixel to a ray."""
    focal = guess.focal_diagonals * found.focal_length / FOCAL_PX
    ideal = np.linspace(0.02, 0.5, 25)
    seen = ideal * np.polyval([*found.params[:2:-1], 1], (ideal / focal) ** 2)
    k1, k2 = np.linalg.lstsq(np.column_stack([(2 * seen) ** 2, (2 * seen) ** 4]), ideal / seen - 1)[0].tolist()
    return replace(guess, focal_diagonals=focal, k1=k1, k2=k2)


def _seen_through(tables: list[Records], before: Camera, lens: Camera) -> Iterator[Records]:
    for table in map(np.copy, tables):
        table["ray"] = lens.rays(before.project(table["ray"].astype(float)))
        table["sigma_rad"] *= before.focal_diagonals / lens.focal_diagonals
        yield table


def _largest_model(tables: Iterable[Records], count: int, *, options: SfmOptions) -> Model | None:
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        write_features(tables, Path(scratch))
        features = Features(Path(scratch), SIFT.width)
        match_walks(features, [range(count)], Reporter(), Path(scratch), options=options)
        pairs = Matched.load(Path(scratch)).pairs
        return max(
            reconstruct(features, pairs, Reporter(), options=options), key=lambda each: len(each.shots), default=None
        )


def find_lens(
    survey: Survey, group: list[int], learned: Learned | None, reporter: Reporter, *, options: SfmOptions
) -> Camera | None:
    """None if the pictures cannot be mapped. If they can, but give a lens that no camera has, the last guess stands."""
    own, stated = options.calibrating, survey.shots[group[0]].focal_diagonals
    shots, guess = _sample(survey, group, own.shots), Camera.pinhole(stated or LensOptions().usual_focal_diagonals)
    if len(shots) < own.least_shots:
        return None
    found = in_parallel(lambda shot: tie_features(survey, shot, guess, None, learned, options.features), shots)
    tables, lens = list(reporter.track("Finding the lens", found, len(shots))), None
    least, most = (stated / own.stated_error, stated * own.stated_error) if stated else own.focal_range
    loose = replace(options, pairs=replace(options.pairs, neighbours=2, max_error_px=2 * options.pairs.max_error_px))
    for _ in range(own.rounds):
        model = _largest_model(_seen_through(tables, guess, lens or guess), len(shots), options=loose)
        if model is None or len(model.shots) < own.least_shots:
            break
        before, adjusted = lens or guess, _adjusted(model, lens or guess)
        lens = (
            adjusted if least < adjusted.focal_diagonals < most and np.isfinite(adjusted.parameters).all() else before
        )
        if abs(lens.parameters - before.parameters).max() < own.settled:
            break
    return lens
