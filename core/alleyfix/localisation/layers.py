"""Which of a map's clouds a frame is sought in. Each has its own kind of local features, which cost time to find."""

from collections.abc import Sequence

from alleyfix.localisation import glance
from alleyfix.localisation.search import LandmarkSearch, Layer, Search
from alleyfix.localisation.walk_state import Timers, WalkState
from alleyfix.localisation.zoom import check_zoom


def _look_everywhere(
    search: Search, layers: Sequence[Layer], used: Sequence[Layer], landmarks: LandmarkSearch, timers: Timers
) -> list[Layer]:
    """In each layer in turn, until the frame is amply settled. Returns those that were not `used` before."""
    options, added = search.options, []
    is_hard = not (search.was_proven or search.is_sharp) and timers.unproven_s < options.search.eager_s
    for number, layer in enumerate(layers):
        if number and search.is_ample:
            break
        if layer not in used:
            search.check_tracks(layer)
            added.append(layer)
        if options.switches.landmarks:
            search.check_landmarks(layer, landmarks, is_hard and (search.is_dim or (search.is_new and not number)))
    return added


def look(
    search: Search, state: WalkState, layers: Sequence[Layer], landmarks: LandmarkSearch
) -> tuple[WalkState, list[Layer]]:
    """Where the tracks expect the frame, and then where the landmarks do. Also returns any layers that were used.

    A walk keeps to the layer that last settled it. It tries the others now and then, or if it is lost in the dark.
    """
    options, (first, *others) = search.options, sorted(layers, key=lambda layer: layer.cloud.model.name != state.layer)
    state = state if search.was_proven else state.timed(unlost_s=0.0)
    if glance.is_due(search, state.timers) and glance.settles(search, first):
        return state, [first]
    is_astray = options.switches.landmarks and not state.run.proof and glance.is_astray(search, state.timers)
    if is_astray and not search.was_proven:
        if state.timers.unseen_s < options.glance.every_s:
            return state, []
        if not glance.finds_proof(search, first, landmarks):
            return state.timed(unseen_s=0.0), []
        is_astray = False
    saved_s = min(state.timers.unswitched_s, options.search.switch_burst * options.search.seek_every_s)
    if saved_s < options.search.seek_every_s and (search.was_proven or search.is_clear(first)):
        others = []
    used = [first]
    search.check_tracks(first)
    for layer in others if search.was_proven else ():
        if not (search.is_ample or (is_astray and search.is_clear(first))):
            search.check_tracks(layer)
            used.append(layer)
    # A track is never first proven without a search for its rivals.
    if not (search.was_proven and (search.settled or is_astray)):
        used += _look_everywhere(search, [first, *others], used, landmarks, state.timers)
    check_zoom(search, first)
    state = state if is_astray else state.timed(unseen_s=0.0, unsearched_s=0.0)
    return state.timed(unswitched_s=max(0.0, saved_s - options.search.seek_every_s * (len(used) > 1))), used
