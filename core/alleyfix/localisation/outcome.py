"""One frame on its way through the localiser."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from alleyfix.fixes import State
from alleyfix.localisation import runs
from alleyfix.localisation.place_filter import Belief, Evidence, Motion, Peak
from alleyfix.localisation.query import Query
from alleyfix.localisation.retrieval import Neighbours
from alleyfix.localisation.search import Search
from alleyfix.localisation.sign_check import Testimony
from alleyfix.localisation.two_view import ViewMatch
from alleyfix.localisation.verdicts import Verdict
from alleyfix.localisation.walk_state import WalkState
from alleyfix.signs import Reading


@dataclass
class Outcome:
    """All that has been made of one frame. Each stage adds to it."""

    query: Query
    motion: Motion
    state: WalkState
    prior: Callable[[], Belief]  # The state's, carried to this frame.
    verdict: Verdict = Verdict(State.LOST, ())
    search: Search | None = None  # If the map has 3D points.
    neighbours: Neighbours | None = None  # If the views were searched.
    readings: Sequence[Reading] = ()
    evidence: Evidence | None = None
    peaks: Sequence[Peak] = ()
    view_match: ViewMatch | None = None  # If the likeliest place has no 3D points.
    resemblance: runs.Resemblance | None = None
    testimony: Testimony = Testimony.SILENT
