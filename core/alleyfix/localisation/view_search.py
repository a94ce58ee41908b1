"""The two-view checks made on one frame, and what they say of each place."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from alleyfix.localisation.place_filter import Evidence, Peak
from alleyfix.localisation.query import Query
from alleyfix.localisation.retrieval import Neighbours
from alleyfix.localisation.two_view import TwoViewOptions, ViewMatch, ViewMatcher
from alleyfix.maps.site import Site


@dataclass(frozen=True)
class ViewSearchOptions:
    retrieved: int = 3  # The most alike views are checked, and the filter's peaks,
    around: int = 7  # and so many places round the likeliest peak and round the best match.
    rivals: int = 5  # So are the most alike views of other places,
    rival_spacings: float = 11.0  # which are this many of the map's steps away. Nearer ones see the same things.
    inlier_power: float = 3.0  # A place's likelihood goes as this power of its inliers.
    two_view: TwoViewOptions = TwoViewOptions()


@dataclass
class ViewSearch:
    site: Site
    matcher: ViewMatcher
    query: Query
    neighbours: Neighbours
    options: ViewSearchOptions
    matches: dict[int, ViewMatch] = field(default_factory=dict)  # By view.

    def _check(self, views: Iterable[int]) -> None:
        for view in views:
            if view not in self.matches:
                self.matches[view] = self.matcher.match(self.query, view, self.options.two_view)

    def _check_around(self, place: int, count: int) -> None:
        """Of a panorama, only the view that looks most like the frame, if any was retrieved."""
        places, walks_m = self.site.around(place)
        for near in places[np.argsort(walks_m)[:count]].tolist():
            own = self.site.views_of(near)
            retrieved = (view for view in self.neighbours.views.tolist() if view in own)
            self._check(own if len(own) == 1 else islice(retrieved, 1))

    def _is_far(self, view: int, place: int) -> bool:
        gap_m = np.linalg.norm(self.site.places_m[self.site.version.views["frame"][view]] - self.site.places_m[place])
        return bool(gap_m > self.options.rival_spacings * self.site.spacing_m)

    def look(self, peaks: Sequence[Peak]) -> None:
        self._check(self.neighbours.views[: self.options.retrieved].tolist())
        for rank, peak in enumerate(peaks):
            self._check_around(peak.place, 1 if rank else self.options.around)
        self._check_around(self.best.place, self.options.around)

    @property
    def best(self) -> ViewMatch:
        return max(self.matches.values(), key=lambda match: match.inliers)

    def best_near(self, place: int) -> ViewMatch | None:
        places, walks_m = self.site.around(place)
        near = places[walks_m <= self.options.around / 2 * self.site.spacing_m]
        return max(
            (each for each in self.matches.values() if each.place in near),
            key=lambda match: match.inliers,
            default=None,
        )

    def rival_inliers(self, place: int, named: Collection[int]) -> int:
        """The most that the frame has with a view of somewhere else. A door plate rules out all but the `named`."""
        far = (view for view in self.neighbours.views.tolist() if self._is_far(view, place))
        self._check(islice(far, self.options.rivals))
        rivals = (each for each in self.matches.values() if place not in named or each.place in named)
        return max((match.inliers for match in rivals if self._is_far(match.view, place)), default=0)

    def evidence(self, weight: float) -> Evidence:
        places, owners = np.unique([match.place for match in self.matches.values()], return_inverse=True)
        ratios = np.ones(len(places))
        np.maximum.at(
            ratios, owners, [each.inliers / self.matcher.model.chance_inliers for each in self.matches.values()]
        )
        return Evidence(places, weight * self.options.inlier_power * np.log(ratios), 0.0)
