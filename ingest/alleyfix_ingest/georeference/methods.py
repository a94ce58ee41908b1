"""Giving a survey its place on Earth by given poses, or by control points."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.earth.geodesy import LocalFrame
from alleyfix.errors import InputError
from alleyfix.formats.control_points import ControlList
from alleyfix.formats.poses import Pose
from alleyfix_ingest.georeference import control
from alleyfix_ingest.georeference.finishing import finish
from alleyfix_ingest.georeference.gps_priors import Fixes
from alleyfix_ingest.georeference.marks import marked_rays
from alleyfix_ingest.georeference.placement import Placement, poses_of
from alleyfix_ingest.georeference.pose_check import implied_radii_m
from alleyfix_ingest.georeference.stretches import list_stretches, loitering
from alleyfix_ingest.job import BuildJob
from alleyfix_ingest.report.findings import ControlCheck, Findings
from alleyfix_ingest.sfm.loops import close_loops
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.pairs import Matched
from alleyfix_ingest.sfm.pieces import Pieces
from alleyfix_ingest.sfm.reconstruction import Reconstruction
from alleyfix_ingest.sfm.tracks import agrees


def by_poses(work: Reconstruction, poses: Mapping[int, Pose], origin: LocalFrame | None) -> Placement:
    """The poses stand as given. Points are triangulated where they agree with what the pictures show."""
    options = work.options
    survey = work.survey
    placement = Placement.of(survey, poses, Findings(placed_by="poses", frames=len(survey.shots)), origin)
    cameras = placement.cameras()
    usable = [shot for shot in cameras.shots.tolist() if survey.has_rays(shot)] if cameras else []
    features = (
        work.chosen_features(cameras, options.view_features)
        if cameras and len(usable) >= options.tracks.min_views
        else None
    )
    matched = work.matched(features, usable) if features else None

    def write(folder: Path) -> None:
        result, still = placement, set[int]()
        if cameras and features and matched:
            found = Matched.load(matched)
            pairs = [
                pair
                for pair in found.pairs
                if agrees(cameras, features, pair, options.given.tolerance_rad).mean() > options.given.min_agreeing
            ]
            still = set(found.still) & loitering(survey, cameras, options=options.stretches)
            result = Placement.of(
                survey, {shot: poses[shot] for shot in poses.keys() - still}, placement.findings, placement.origin
            )
            if len(pairs) > len(found.pairs) / 2:
                pieces = Pieces(cameras, features, pairs, options.given.sigmas, options=options)
                result, rows = result.with_points(pieces), cameras.cameras_of(result.shots)
                unstated = np.isnan(result.frames["radius_m"]) & (rows >= 0)
                if unstated.any():
                    result.frames["radius_m"][unstated] = implied_radii_m(cameras, features, options)[rows[unstated]]
        causes = dict.fromkeys(set(range(len(survey.shots))) - poses.keys(), "the poses do not cover it")
        result.findings.still_frames, result.findings.stretches = (
            len(still),
            list_stretches(survey, result, still, causes, options=options.stretches),
        )
        result.save(folder)

    return Placement.load(
        work.stages.run("placement", [survey.folders, matched, sorted(poses.items()), origin], write, options)
    )


def by_control_points(
    work: Reconstruction, listed: ControlList, fixes: Mapping[int, Pose], given: LocalFrame | None, job: BuildJob
) -> Placement:
    """Any GPS `fixes` help to take out the drift between the points."""
    sigma_m = job.gcp_accuracy_m or listed.accuracy_m
    usable, options, rays = work.usable, work.options, marked_rays(listed, work.survey)
    geodetic = np.array([(point.place.lat, point.place.lon, point.height_m) for point in listed.points])
    origin = given or LocalFrame.around(geodetic)
    positions_m = origin.local(geodetic)
    positions_m[np.isnan(geodetic[:, 2]), 2] = np.nan
    matched = work.matched(work.ties, usable, {ray.shot for ray in rays})
    floating = work.floating(matched)
    controls = control.Controls([point.name for point in listed.points], positions_m, sigma_m, rays, work.ups(floating))

    def stands_alone(model: Model) -> bool:
        return len(control.triangulate_marks(model, controls, options=options).numbers) >= control.MIN_CONTROLS

    def write(folder: Path) -> None:
        parts = work.joined(matched, floating, stands_alone)
        if not parts.models:
            raise InputError(
                "no stretch of the walk could be reconstructed: its frames are too dark, blurred or far apart"
            )
        if not (anchored := list(filter(stands_alone, parts.models))):
            seen = max(
                (control.triangulate_marks(model, controls, options=options).numbers for model in parts.models), key=len
            )
            raise InputError(
                f"{listed.label}: no unbroken part of the walk has three control points with marks that agree in two"
                f" frames; the best of {len(parts.models)} has {', '.join(controls.names[at] for at in seen) or 'none'}"
            )
        try:
            screened = [control.place_and_screen(model, controls, options=options) for model in anchored]
        except InputError as error:
            raise InputError(f"{listed.label}: {error}") from None
        rejected = {number: error_m for _, errors_m in screened for number, error_m in errors_m.items()}
        sound = [number for number in range(len(positions_m)) if number not in rejected]
        work.reporter.step("Adjusting to the control points", 0, 0)
        held = [control.constrain(model, controls, sound, options=options) for model, _ in screened]
        model, tying = Model.union(held), control.vetted(held, controls, options=options)
        if len(held) > 1:
            model = control.constrain(model, tying, sound, options=options)
        findings = Findings(placed_by="control points")
        logged = Fixes.of(work.survey, fixes, origin, job.gps_accuracy_m, job.time_lapse or 1)
        if fixes.keys() & set(model.shots.tolist()):
            tying = replace(tying, fixes=logged.beside_controls(model, options=options))
            if not tying.fixes:
                findings.warnings.append("GPS was not used: it is far from where the control points put the walk")
        # With the drift gone, revisits that were out of reach may have come within it.
        model, loops = close_loops(model, work.ties, parts.pairs, work.reporter, options=options)
        parts = replace(parts, pairs=parts.pairs + loops, loop_pairs=parts.loop_pairs + len(loops))
        model = control.constrain(
            Pieces(model, work.ties, parts.pairs, options=options).skeleton(options.tracks.final_per_camera)[0],
            tying,
            sound,
            options=options,
        )
        marked = control.triangulate_marks(model, controls, sound, options=options)
        checks = control.leave_one_out(model, marked, controls, options=options)
        known = replace(controls, fixes=tying.fixes if logged.are_stated(model) else None)
        poses = poses_of(model, origin, control.plan_radii_m(model, marked, known, checks, options=options))
        _record_controls(findings, controls, marked, checks.errors_m, rejected)
        finish(work, parts, model, poses, origin, findings, "too few control points to anchor it").save(folder)

    logging = fixes and [sorted(fixes.items()), job.gps_accuracy_m, job.time_lapse]
    inputs = [floating, listed, sigma_m, *filter(None, [given, logging])]
    return Placement.load(work.stages.run("placement", inputs, write, options))


def _record_controls(
    findings: Findings,
    controls: control.Controls,
    marked: control.MarkedPoints,
    errors_m: Floats,
    rejected: Mapping[int, Floats],
) -> None:
    used = dict(zip(marked.numbers.tolist(), errors_m, strict=True))
    for number, (name, (east_m, north_m, _)) in enumerate(zip(controls.names, controls.positions_m, strict=True)):
        marks = sum(ray.point == number for ray in controls.rays)
        check = ControlCheck(name=name, position_m=(east_m, north_m), marks=marks, used=number in used)
        if (error_m := used.get(number, rejected.get(number))) is not None:
            check.plan_error_m = float(np.hypot(*error_m[:2]))
            check.height_error_m = None if np.isnan(error_m[2]) else abs(float(error_m[2]))
        if number in rejected:
            gap_m = np.linalg.norm(np.nan_to_num(rejected[number]))
            check.remark = f"it is {gap_m:.1f} m from where the others put it; is it mistyped?"
        elif number not in used:
            check.remark = "it needs marks that agree in two published frames, some steps apart"
        if check.remark:
            findings.warnings.append(f"Control point {name} was not used: {check.remark}")
        findings.controls.append(check)
    for mark in marked.stray_marks:
        findings.warnings.append(
            f"{mark.where}: this mark of {controls.names[mark.point]} misses its other marks, and was not used"
        )
