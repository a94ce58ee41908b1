"""Noticing a zoom. Under the old focal length, the picture still fits a part of the map, from too near a place."""

import numpy as np

from alleyfix.localisation.search import Layer, Search
from alleyfix.localisation.verification import Hypothesis


def has_jumped(search: Search, found: Hypothesis) -> bool:
    """Whether a proven track's pose is not where it was expected, or pulls at the focal length."""
    options, gap_m = search.options.zoom, np.linalg.norm(found.position_m - search.before[0].expected_m)
    return bool(gap_m > options.jump_m or found.solution.focal_pull > options.pull_sigmas)


def _is_suspect(search: Search, layer: Layer) -> bool:
    options, found = search.options.zoom, search.settled
    if not found:
        return search.was_proven or any(each.cloud is layer.cloud and search.proof(each) for each in search.found)
    if not search.was_proven or search.odometer.zoomed != 1 or has_jumped(search, found):
        return True
    return search.tracks()[0].inliers < options.poorer * search.before[0].inliers


def check_zoom(search: Search, layer: Layer) -> None:
    """If there is cause, look again with the focal length free, and keep that where it fits better."""
    options, lenses = search.options.zoom, search.options.verification.pose.lens
    is_held = search.lens.covariances[:, 0, 0].max() < lenses.settled_sigma**2
    if not (is_held and search.query.is_legible and _is_suspect(search, layer)):
        return
    other = search.afresh(search.lens.zoomed(lenses))
    own = [each for each in [*search.found, *search.rejected] if each.cloud is layer.cloud]
    other.check(layer, [search.before[0].candidate] if search.was_proven else map(search.candidate_at, own[:1]))
    most = max([search.options.tracker.solid_inliers, *(len(each.inliers) for each in own)])
    if other.found and (gain := len(other.found[0].inliers) / most) >= 1:
        lens = other.found[0].solution.lens
        least = options.step_sigmas[gain >= options.clear_gain] * lens.covariances[0, 0, 0] ** 0.5
        if abs(lens.means[0, 0] - search.lens.means[0, 0]) > max(np.log(options.least_step), least):
            search.adopt(other)
