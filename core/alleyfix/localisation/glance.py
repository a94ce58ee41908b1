"""A cheap look at a frame, in a small picture: for a walker whose track is strong, and for one who has left the map."""

from dataclasses import replace

from alleyfix.localisation import zoom
from alleyfix.localisation.search import LandmarkSearch, Layer, Search
from alleyfix.localisation.walk_state import Timers


def is_due(search: Search, timers: Timers) -> bool:
    options, followed = search.options.glance, [track for track in search.before[:2] if track.proof > 0]
    is_strong = len(followed) == 1 and followed[0].proof >= options.proof and followed[0].uncarried_s <= options.age_s
    is_known = search.lens.is_settled(search.options.verification.pose.lens) and search.odometer.zoomed == 1
    is_known = is_known and timers.unlost_s >= options.settling_s
    return is_strong and is_known and search.sharpness >= options.sharpness and not search.is_dim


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


def is_astray(search: Search, timers: Timers) -> bool:
    """Whether the walker seems to be off the map, and was searched for a short while ago."""
    options = search.options.glance
    is_off = timers.unproven_s >= options.astray_s[not search.is_new] and not search.is_dim
    return is_off and timers.unsearched_s < min(options.longest_s, options.search_share * timers.unproven_s)


def finds_proof(search: Search, layer: Layer, landmarks: LandmarkSearch) -> bool:
    """Whether the landmarks lead to a pose with any proof, which is cause for a full search."""
    quick = search.afresh(search.lens)
    quick.is_glance = True
    quick.check_landmarks(layer, landmarks)
    return any(map(quick.proof, quick.found))
