"""A cheap look at a frame whose track is strong: a small picture, against the few points that lie ahead."""

from dataclasses import replace

from alleyfix.localisation import zoom
from alleyfix.localisation.search import Layer, Search


def is_due(search: Search) -> bool:
    options, followed = search.options.glance, [track for track in search.before[:2] if track.proof > 0]
    is_strong = len(followed) == 1 and followed[0].proof >= options.proof and followed[0].uncarried_s <= options.age_s
    is_known = search.lens.is_settled(search.options.verification.pose.lens) and search.odometer.zoomed == 1
    return is_strong and is_known and search.sharpness >= options.sharpness and search.query.weight == 1


def settles(search: Search, layer: Layer) -> bool:
    """Whether the glance leaves no doubt. The search then has its pose, and is otherwise as it was."""
    options, quick = search.options.glance, search.afresh(search.lens)
    quick.is_glance = True
    quick.check(layer, [replace(search.before[0].candidate, spread_deg=search.options.search.ahead_deg)])
    found = quick.settled
    if not found or len(found.inliers) < options.inliers or not quick.proof(found) or zoom.has_jumped(quick, found):
        return False
    if found.solution.sigma_m > options.sigma_m:
        return False
    search.adopt(quick)
    return True
