"""Writing a placed survey as the map's geometry files."""

import json
from pathlib import Path

import numpy as np

from alleyfix.arrays import Records
from alleyfix.maps.manifest import OBSERVATION
from alleyfix.maps.version import Geometry
from alleyfix_ingest.georeference.placement import Placement
from alleyfix_ingest.indexing.alleys import alley_edges
from alleyfix_ingest.indexing.landmarks import write_landmarks
from alleyfix_ingest.options import BuildOptions
from alleyfix_ingest.report.page import survey_report
from alleyfix_ingest.sfm.reconstruction import Reconstruction
from alleyfix_ingest.stages import mapped_array

ROWS_AT_ONCE = 100_000


def write_tables(
    work: Reconstruction,
    placement: Placement,
    views: Records,
    base: Geometry | None,
    options: BuildOptions,
    folder: Path,
) -> None:
    """With a `base`, the landmarks are left for the merged map."""
    edges = alley_edges(work.survey, placement, options=options.alleys)
    for name, table in (("frames", placement.frames), ("views", views), ("edges", edges)):
        np.save(folder / f"{name}.npy", table)
    names = [work.survey.shots[shot].name for shot in placement.shots]
    (folder / "names.json").write_text(json.dumps(names), encoding="ascii")
    (folder / "survey.json").write_text(placement.findings.model_dump_json(indent=1), encoding="utf-8")
    (folder / "survey.html").write_text(survey_report(placement, edges, base), encoding="utf-8")
    if (model := placement.model) is None or len(model.points) == 0:
        return
    seen = model.observations
    rows = np.searchsorted(placement.shots, model.shots[seen["camera"]])
    np.save(folder / "points.npy", model.points.astype(np.float32))
    np.save(
        folder / "sighting_starts.npy", np.searchsorted(rows, np.arange(len(placement.shots) + 1)).astype(np.uint64)
    )
    stored = mapped_array(folder / "sightings.npy", OBSERVATION, (len(seen),))
    for start in range(0, len(seen), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        features = work.features.table[seen["feature"][part]]
        stored["point"][part] = seen["point"][part]
        stored["size_rad"][part], stored["descriptor"][part] = features["size_rad"], features["descriptor"]
    stored.flush()
    if base is None:
        work.reporter.step("Finding landmarks", 0, 0)
        write_landmarks(Geometry(folder), folder, options=options.landmarks)
