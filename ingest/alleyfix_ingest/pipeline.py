"""A whole build: sources in, a published map version out."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from alleyfix.calls import Call, Priority, acting_for, current_call
from alleyfix.errors import InputError
from alleyfix.features.models import LocalFeatures
from alleyfix.features.weights import prepare_features
from alleyfix.formats.control_points import read_control_points
from alleyfix.formats.gpx import read_gpx
from alleyfix.formats.poses import read_poses
from alleyfix.maps.geometry import Geometry
from alleyfix.maps.manifest import PLAIN, Capture, EncoderId, Manifest
from alleyfix.maps.store import MapFolder
from alleyfix.maps.version import MapVersion
from alleyfix.maps.views import FOV_DEG, PITCH_DEG
from alleyfix.progress import Reporter
from alleyfix.rpc.encoding import EncoderClient
from alleyfix_ingest.capture.gps import any_fix, gps_fixes, spare_fixes
from alleyfix_ingest.capture.survey import IMAGERY, Survey
from alleyfix_ingest.georeference import hemisphere, methods
from alleyfix_ingest.georeference.by_gps import by_gps, synchronised
from alleyfix_ingest.georeference.control import MIN_CONTROLS
from alleyfix_ingest.georeference.given_poses import poses_from_rows
from alleyfix_ingest.georeference.heights import heights_of
from alleyfix_ingest.georeference.marks import unsampled_times
from alleyfix_ingest.georeference.placement import Placement
from alleyfix_ingest.indexing.clouds import feature_set, landmark_files, triangulated
from alleyfix_ingest.indexing.describe import Describer, plan_views
from alleyfix_ingest.indexing.descriptor_sets import describe, landmark_sets, view_set
from alleyfix_ingest.indexing.signs import write_signs
from alleyfix_ingest.indexing.tables import write_tables
from alleyfix_ingest.job import BuildJob
from alleyfix_ingest.report.page import summary
from alleyfix_ingest.report.verdict import Verdict
from alleyfix_ingest.sfm.reconstruction import Reconstruction
from alleyfix_ingest.stages import Stages, digest, outputs
from alleyfix_ingest.update.merging import Merge
from alleyfix_ingest.update.registration import by_map


def _features_for(job: BuildJob, base: MapVersion | None, reporter: Reporter) -> tuple[LocalFeatures, str]:
    """An update keeps the map's own. Also returns a warning, if the default's weights could not be had."""
    if base is None or not base.has_points:
        return prepare_features(job.features, reporter)
    own = base.clouds[0].local_features
    if job.features not in ("", own.model.name):
        raise InputError(f"the map has {own.model.name} features, so it cannot be updated with {job.features}")
    return own, ""


@contextmanager
def placed(job: BuildJob, folder: MapFolder, reporter: Reporter) -> Iterator[tuple[Reconstruction, Placement]]:
    """The first half of a build, which needs no encoder. Faults in the text files show before any long work."""
    rows = read_poses(job.poses) if job.poses else None
    track = read_gpx(job.gpx, job.gpx_offset_s) if job.gpx else None
    controls = read_control_points(job.gcp) if job.gcp else None
    capture = replace(job.options.capture, rate_hz=job.options.capture.rate_hz * (job.time_lapse or 1))
    marked_s = unsampled_times(controls, job.sources, capture.rate_hz) if controls else {}
    if controls and len(controls.points) < MIN_CONTROLS:
        names = " and ".join(point.name for point in controls.points)
        raise InputError(f"{controls.label}: at least three control points are needed, and it has only {names}")
    if job.update:
        folder.open()
    stages, options = Stages(folder.work), job.options
    with folder.building(), ExitStack() as stack:
        if job.scheduler:
            from alleyfix_ingest.dask_cluster import on_cluster  # Dask is an extra.

            stack.enter_context(on_cluster(job.scheduler, folder.work, reporter))
        base = folder.open() if job.update else None
        if base and job.encoder not in ("", base.manifest.encoder.name):
            raise InputError(f"the map is for {base.manifest.encoder.name}, so it cannot be updated with {job.encoder}")
        features, warning = _features_for(job, base, reporter)
        survey = stack.enter_context(Survey(job.sources, stages, reporter, marked_s, capture))
        work = Reconstruction(survey, stages, reporter, options.sfm, options.masks, features, job.device)
        origin = base.origin if base else None
        if track and (rows or (base and base.has_points and not controls)):
            better = "the poses" if rows else "the map's own points"
            reporter.note(f"{track.label} is not used: {better} are more accurate")
        if rows:
            placement = methods.by_poses(work, poses_from_rows(survey, rows), origin)
        elif controls:
            if hemisphere.is_ambiguous(controls):
                controls = hemisphere.settled(controls, any_fix(survey, track), reporter)
            fixes = spare_fixes(survey, track, reporter, job.time_lapse)
            placement = methods.by_control_points(work, controls, fixes, origin, job)
        elif base and base.has_points:
            placement = by_map(work, base, options.registration)
        else:
            track = track and synchronised(work, track, job.time_lapse or 1)
            placement = by_gps(work, gps_fixes(survey, track, reporter, job.time_lapse), origin, job)
        placement.findings.features = features.model.name
        placement.findings.warnings += filter(None, [warning])
        yield work, placement


def build_map(job: BuildJob, folder: MapFolder, encoder: EncoderClient, reporter: Reporter) -> MapVersion:
    """The folder's current version stays as it is unless the whole build succeeds."""
    with acting_for(Call(current_call().id, Priority.BULK)), placed(job, folder, reporter) as (work, placement):
        for line in summary(placement):
            reporter.note(line)
        base, options, stages, frames = (
            folder.open() if job.update else None,
            job.options,
            work.stages,
            placement.frames,
        )
        if base and not (job.poses or job.gcp) and np.isin(frames["id"], base.frames["id"]).all():
            reporter.note("The map already has this walk")
            return base
        model = encoder.load(base.manifest.encoder if base else EncoderId(name=job.encoder))
        reporter.note(f"Encoder: {model.id.name}, {model.precision} on {model.provider}")
        size = frames["panoramic"].sum() + (len(base.frames) if base else 0)
        is_thinned = placement.model and size > options.views.most_fully_cut and not job.all_views
        views = plan_views(frames, options.views.spacing_m if is_thinned else 0.0)
        shots = placement.shots
        describer = Describer(
            frames, lambda row, width_px: work.picture(int(shots[row]), width_px), views, encoder, model, reporter
        )
        stored_head = base and base.manifest.descriptor_sets[PLAIN].head
        head = base.path(stored_head) if base and stored_head else None
        descriptors, head = describe(describer, stages, work.masks.folder, options, head)

        inputs = [work.survey.folders, digest(frames, views), options.sfm]
        site = folder.path.resolve().name
        write = partial(write_tables, work.survey, placement, views, site, base, options.alleys)
        tables = stages.run("tables", [inputs, placement.findings, site, base and base.version], write, options.alleys)
        write = partial(write_signs, describer, placement, options=options.signs)
        signs = stages.run("signs", inputs, write, options.signs)
        feature_sets, points = triangulated(work, placement)
        captures, imagery = _captures(work.survey)
        files = outputs(tables) | outputs(signs) | points | imagery

        if base:
            reporter.step("Merging with the map", 0, 0)
            merge = Merge(base, Geometry(files, feature_sets), options)
            reporter.note(
                f"{len(frames)} new frames replace {merge.overlap.replaced.sum()} of the map's {len(base.frames)}"
            )
            inputs = [tables, descriptors.parent, [path.parent for path in points.values() if path.suffix == ".json"]]
            merged = merge.result(stages.run("merged", inputs, partial(merge.write, descriptors), options))
            files, feature_sets = dict(merged.files), [cloud.features for cloud in merged.clouds]
            descriptors, captures = files.pop("descriptors.npy"), merge.kept_captures + captures
        else:
            files |= landmark_files(work, Geometry(files, feature_sets), options.landmarks)

        whole = Geometry(files, feature_sets)
        view_features, network = (None, {}) if feature_sets else feature_set(work, work.local_features.model, np.nan)
        places_m = whole.frames["position_m"][whole.views["frame"], :2]
        described, descriptor_sets = view_set(model.id.name, descriptors, head, places_m, stages, options, base)
        manifest = Manifest(
            origin=placement.origin,
            heading_sigma_deg=max(placement.findings.heading_sigma_deg, base.manifest.heading_sigma_deg if base else 0),
            heights=base.manifest.heights if base and job.geoid_height_m is None else heights_of(job, frames),
            encoder=model.id,
            features=feature_sets,
            view_features=view_features,
            options=_recorded(job, placement)
            | {"precision": model.precision}
            | ({"updates": base.version} if base else {}),
            captures=captures,
            descriptor_sets=descriptor_sets | landmark_sets(whole),
        )
        version = folder.publish(manifest, files | described | network)
        stages.drop_unused()
        reporter.note(str(Verdict.on(version)))
        return version


def _captures(survey: Survey) -> tuple[list[Capture], dict[str, Path]]:
    imagery = {f"imagery/{stored.name}.zip": stored / IMAGERY for stored in survey.folders}
    videos = [video.name if (video := survey.video(number)) else "" for number in range(len(survey.folders))]
    names = [f"imagery/{stored.name}.zip" for stored in survey.folders]
    return [Capture(video=video, imagery=name) for video, name in zip(videos, names, strict=True)], imagery


def _recorded(job: BuildJob, placement: Placement) -> dict[str, JsonValue]:
    return {
        "placed_by": placement.findings.placed_by,
        "gcp_accuracy_m": job.gcp_accuracy_m,
        "gps_accuracy_m": job.gps_accuracy_m,
        "gpx_offset_s": job.gpx_offset_s,
        "all_views": job.all_views,
        "view_fov_deg": FOV_DEG,
        "view_pitch_deg": PITCH_DEG,
        "algorithms": to_jsonable_python(job.options),
    }
