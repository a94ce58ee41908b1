"""What an answer says of a verified pose, beside its position."""

import numpy as np

from alleyfix.arrays import Ints, Records
from alleyfix.earth.geodesy import turn_deg
from alleyfix.fixes import Attitude
from alleyfix.localisation.retrieval import REPORTED_MATCHES, Neighbours
from alleyfix.localisation.verification import Hypothesis
from alleyfix.maps.site import Site


def attitude_of(site: Site, hypothesis: Hypothesis) -> Attitude:
    pose = hypothesis.solution.pose
    _, pitch_deg, roll_deg = pose.angles_deg.tolist()
    return Attitude(float(site.version.origin.geodetic(pose.centre_m)[2]), pitch_deg, roll_deg)


def supporting_views(site: Site, hypothesis: Hypothesis) -> Neighbours:
    """The nearest views that face a pose's way, with the share of its points that each frame sees."""
    version, (places, walks_m) = site.version, site.around(hypothesis.place)
    views, shares = list[int](), []
    fitted = np.sort(hypothesis.inliers.points["id"])

    def rows_fitted(points: Records) -> Ints:
        return np.flatnonzero(fitted.take(np.searchsorted(fitted, points["id"]), mode="clip") == points["id"])

    for place in places[walks_m.argsort()].tolist():
        if len(views) < REPORTED_MATCHES and (own := site.views_of(place)):
            views.append(own[int(abs(turn_deg(hypothesis.heading_deg, version.view_headings_deg[own])).argmin())])
            shares.append(len(hypothesis.cloud.observations(place, rows_fitted)) / len(fitted))
    order = np.argsort(shares)[::-1]
    return Neighbours(np.array(views, int)[order], np.array(shares)[order])
