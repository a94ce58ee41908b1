"""What an answer says of a verified pose, beside its position."""

from bisect import bisect_left, bisect_right

import numpy as np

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
    views, shares, frames = list[int](), [], version.views["frame"]
    fitted = set(hypothesis.inliers.points["id"].tolist())
    for place in places[walks_m.argsort()].tolist():
        first, end = bisect_left(frames, place), bisect_right(frames, place)
        if first < end and len(views) < REPORTED_MATCHES:
            views.append(
                first + int(abs(turn_deg(hypothesis.heading_deg, version.view_headings_deg[first:end])).argmin())
            )
            seen = hypothesis.cloud.observations(place).points["id"].tolist()
            shares.append(len(fitted.intersection(seen)) / len(fitted))
    order = np.argsort(shares)[::-1]
    return Neighbours(np.array(views, int)[order], np.array(shares)[order])
