"""What a pose's agreement with the survey's picture adds to its support."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from alleyfix.localisation.agreement import Agreement, agreement_of
from alleyfix.localisation.proof import off_one_surface, spans_picture
from alleyfix.localisation.query import Query
from alleyfix.localisation.verification import Hypothesis, VerificationOptions, fault_of
from alleyfix.maps.site import Site
from alleyfix.timing import timed


def _agreement(
    site: Site, query: Query, found: Hypothesis, others: Iterable[Hypothesis], options: VerificationOptions
) -> Agreement:
    """With the nearest of the survey's pictures that it has inliers in."""
    pose, frames = found.solution.pose, np.unique(found.frames)
    for other in others:
        is_same = np.linalg.norm(other.solution.pose.centre_m - pose.centre_m) < options.same_agreement_m
        if is_same and other.agreement and len(other.inliers) >= options.worthwhile * len(found.inliers):
            return other.agreement
    frame = frames[np.linalg.norm(site.version.frames["position_m"][frames] - pose.centre_m, axis=1).argmin()]
    with timed("agreement"):
        return agreement_of(query, site.version, int(frame), pose, options.agreement)


def compared(
    site: Site, query: Query, found: Hypothesis, others: Iterable[Hypothesis], options: VerificationOptions
) -> Hypothesis:
    """With the support that the rest of the picture gives it. `others` are the frame's earlier poses."""
    seen, own = _agreement(site, query, found, others, options), options.proof
    found = replace(found, support=replace(found.support, patches=seen.patches), agreement=seen)
    area = 1 / (query.shape + 1 / query.shape)
    whole = min(1.0, seen.patches / own.whole_patches)
    if (marks := whole * (len(seen.pixels) - own.twin_leak * seen.common)) <= own.chance_marks:
        return found
    if found.is_framed and not spans_picture(found.support.pixels, seen.pixels, area, own):
        return found
    marks = min(marks, own.marks_a_surface + off_one_surface(seen.points_m, own))
    support = replace(found.support, marks=marks - own.chance_marks, trust=max(found.support.trust, whole))
    return replace(found, support=support, is_framed=False, fault=fault_of(site, found.place, found.solution, options))
