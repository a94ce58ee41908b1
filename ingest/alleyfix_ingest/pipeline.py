"""A whole build: sources in, a published map version out."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from alleyfix.calls import Call, Priority, acting_for, current_call
from alleyfix.errors import InputError
from alleyfix.formats.control_points import read_control_points
from alleyfix.formats.gpx import read_gpx
from alleyfix.formats.poses import read_poses
from alleyfix.maps.manifest import PLAIN, Capture, EncoderId, Manifest
from alleyfix.maps.store import MapFolder
from alleyfix.maps.version import Geometry, MapVersion
from alleyfix.maps.views import FOV_DEG, PITCH_DEG
from alleyfix.media.video import RATE_HZ
from alleyfix.progress import Reporter
from alleyfix.rpc.encoding import EncoderClient
from alleyfix_ingest.capture.gps import gps_fixes
from alleyfix_ingest.capture.survey import IMAGERY, Survey
from alleyfix_ingest.georeference import methods
from alleyfix_ingest.georeference.control import MIN_CONTROLS
from alleyfix_ingest.georeference.given_poses import poses_from_rows
from alleyfix_ingest.georeference.marks import unsampled_times
from alleyfix_ingest.georeference.placement import Placement
from alleyfix_ingest.indexing.describe import Describer, plan_views
from alleyfix_ingest.indexing.descriptor_sets import describe, digest, landmark_set, view_set
from alleyfix_ingest.indexing.signs import write_signs
from alleyfix_ingest.indexing.tables import write_tables
from alleyfix_ingest.job import BuildJob
from alleyfix_ingest.report.page import summary
from alleyfix_ingest.sfm.reconstruction import Reconstruction
from alleyfix_ingest.stages import Stages, outputs
from alleyfix_ingest.update.merging import Merge
from alleyfix_ingest.update.overlap import overlap_of
from alleyfix_ingest.update.registration import by_map


@contextmanager
def placed(job: BuildJob, folder: MapFolder, reporter: Reporter) -> Iterator[tuple[Reconstruction, Placement]]:
    """The first half of a build, which needs no encoder. Faults in the text files show before any long work."""
    rows = read_poses(job.poses) if job.poses else None
    track = read_gpx(job.gpx, job.gpx_offset_s) if job.gpx else None
    controls = read_control_points(job.gcp) if job.gcp else None
    marked_s = unsampled_times(controls, job.sources) if controls else {}
    if controls and len(controls.points) < MIN_CONTROLS:
        names = " and ".join(point.name for point in controls.points)
        raise InputError(f"{controls.label}: at least three control points are needed, and it has only {names}")
    if job.update:
        folder.open()
    stages = Stages(folder.work)
    with folder.building(), Survey(job.sources, stages, reporter, marked_s, job.options.capture) as survey:
        work, base = (
            Reconstruction(survey, stages, reporter, job.options.sfm, job.options.masks),
            folder.open() if job.update else None,
        )
        origin = base.origin if base else None
        if base and job.encoder not in ("", base.manifest.encoder.name):
            raise InputError(f"the map is for {base.manifest.encoder.name}, so it cannot be updated with {job.encoder}")
        if track and (rows or controls or (base and base.has_points)):
            better = "the poses" if rows else "the control points" if controls else "the map's own points"
            reporter.note(f"{track.label} is not used: {better} are more accurate")
        if rows:
            yield work, methods.by_poses(work, poses_from_rows(survey, rows), origin)
        elif controls:
            yield work, methods.by_control_points(work, controls, job.gcp_accuracy_m, origin)
        elif base and base.has_points:
            yield work, by_map(work, base)
        else:
            yield work, methods.by_gps(work, gps_fixes(survey, track, reporter), origin)


def build_map(job: BuildJob, folder: MapFolder, encoder: EncoderClient, reporter: Reporter) -> MapVersion:
    """The folder's current version stays as it is unless the whole build succeeds."""
    options = job.options
    with acting_for(Call(current_call().id, Priority.BULK)), placed(job, folder, reporter) as (work, placement):
        for line in summary(placement):
            reporter.note(line)
        base, stages, frames = folder.open() if job.update else None, work.stages, placement.frames
        if base and not (job.poses or job.gcp) and np.isin(frames["id"], base.frames["id"]).all():
            reporter.note("The map already has this walk")
            return base
        model = encoder.load(base.manifest.encoder if base else EncoderId(name=job.encoder))
        reporter.note(f"Encoder: {model.id.name}, {model.precision} on {model.provider}")
        is_large = (
            placement.model
            and frames["panoramic"].sum() + (len(base.frames) if base else 0) > options.views.most_fully_cut
        )
        spacing_m = options.views.spacing_m if is_large and not job.all_views else 0.0
        views = plan_views(frames, spacing_m)
        describer = Describer(
            frames, lambda row: work.picture(int(placement.shots[row])), views, encoder, model, reporter
        )
        stored_head = base and base.manifest.descriptor_sets[PLAIN].head
        head = base.path(stored_head) if base and stored_head else None
        descriptors, head = describe(describer, stages, work.masks.folder, options, head)
        inputs = [work.survey.folders, digest(frames, views), placement.findings, base and base.version]
        tables = stages.run(
            "tables",
            inputs,
            partial(write_tables, work, placement, views, base, options),
            options.alleys,
            options.landmarks,
        )
        signs = (
            stages.run(
                "signs", inputs, partial(write_signs, describer, placement, options=options.signs), options.signs
            )
            / "signs.json"
        )
        files = outputs(tables) | {signs.name: signs}
        captures = []
        for number, stored in enumerate(work.survey.folders):
            video = work.survey.video(number)
            captures.append(Capture(video=video.name if video else "", imagery=f"imagery/{stored.name}.zip"))
            files[captures[-1].imagery] = stored / IMAGERY
        if base:
            reporter.step("Merging with the map", 0, 0)
            merge = Merge(base, Geometry(tables), overlap_of(base, Geometry(tables), options=options.alleys), options)
            reporter.note(
                f"{len(frames)} new frames replace {merge.overlap.replaced.sum()} of the map's {len(base.frames)}"
            )
            tables = stages.run(
                "merged", [tables, descriptors.parent], partial(merge.write, descriptors, signs), options
            )
            kept = [base.manifest.captures[number] for number in merge.captures]
            files |= outputs(tables) | {each.imagery: base.path(each.imagery) for each in kept}
            descriptors, captures = files.pop("descriptors.npy"), kept + captures
        whole = Geometry(tables)
        places_m = whole.frames["position_m"][whole.views["frame"], :2]
        described, descriptor_sets = view_set(model.id.name, descriptors, head, places_m, stages, options, base)
        manifest = Manifest(
            origin=placement.origin,
            heading_sigma_deg=max(placement.findings.heading_sigma_deg, base.manifest.heading_sigma_deg if base else 0),
            encoder=model.id,
            options=_options(job, placement, spacing_m)
            | {"precision": model.precision}
            | ({"updates": base.version} if base else {}),
            captures=captures,
            descriptor_sets=descriptor_sets | landmark_set(files),
        )
        version = folder.publish(manifest, files | described)
        stages.drop_unused()
        return version


def _options(job: BuildJob, placement: Placement, spacing_m: float) -> dict[str, str | float | bool]:
    return {
        "placed_by": placement.findings.placed_by,
        "gcp_accuracy_m": job.gcp_accuracy_m,
        "gpx_offset_s": job.gpx_offset_s,
        "sample_rate_hz": RATE_HZ,
        "view_fov_deg": FOV_DEG,
        "view_pitch_deg": PITCH_DEG,
        "view_spacing_m": spacing_m,
    }
