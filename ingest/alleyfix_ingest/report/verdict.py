"""What a map is fit for, in a sentence or two."""

from dataclasses import dataclass

import numpy as np

from alleyfix.arrays import Records
from alleyfix.maps.geometry import Geometry
from alleyfix.messages import say
from alleyfix_ingest.report.findings import Findings

GOOD_M = 1.5  # Up to this radius, a listed door is the right one.


@dataclass(frozen=True)
class Verdict:
    sentences: list[tuple[str, dict[str, object]]]  # Keys of the catalogue, with their fields.
    is_good: bool

    @classmethod
    def of(cls, frames: Records, has_points: bool, findings: Findings) -> "Verdict":
        radii_m = frames["radius_m"][np.isfinite(frames["radius_m"])]
        radius_m = float(np.percentile(radii_m, 90)) if len(radii_m) else 0.0
        fit = (
            "for streets"
            if not has_points
            else "as posed"
            if not radius_m
            else "for all"
            if radius_m <= GOOD_M
            else "for doors"
        )
        poor = sum(bool(stretch.remark) for stretch in findings.stretches)
        sentences: list[tuple[str, dict[str, object]]] = [
            (f"fit {fit}", {"metres": f"{radius_m:.2f}" if radius_m < 3 else round(radius_m)}),
            ("walk again" if poor else "all walked", {"count": poor}),
        ]
        if doubted := sum(not check.used and check.plan_error_m is not None for check in findings.controls):
            sentences.insert(0, ("doubted", {"count": doubted}))
        return cls(sentences, has_points and radius_m <= GOOD_M and not poor and not findings.warnings)

    @classmethod
    def on(cls, version: Geometry) -> "Verdict":
        return cls.of(
            version.frames, version.has_points, Findings.model_validate_json(version.path("survey.json").read_bytes())
        )

    def __str__(self) -> str:
        return " ".join(say("en", f"report.{key}", **values) for key, values in self.sentences)
