"""How good given poses are, as far as the pictures can tell."""

import math

import numpy as np
import pycolmap

from alleyfix.arrays import Floats
from alleyfix.maps.site import UNSTATED_RADIUS_M
from alleyfix_ingest.georeference.control import RADIUS_SIGMAS
from alleyfix_ingest.sfm.adjust import adjust
from alleyfix_ingest.sfm.features import Features
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.posed import posed_points


def _disagreement_m(given: Model, options: SfmOptions) -> float:
    """The deviation, along one axis, between the given centres and where the pictures alone would put them."""
    if len(given.points) == 0:
        return 0.0
    sample = given.keeping(given.observations["point"] % (1 + len(given.points) // options.given.stretch_points) == 0)
    free = adjust(sample, rounds=options.given.adjustment_rounds, options=options).centres
    fit = pycolmap.estimate_sim3d(free, given.centres)  # None if they lie on one line.
    gaps_m = np.linalg.norm(((fit * free if fit else free) - given.centres)[:, :2], axis=1)
    return float(np.median(gaps_m) / math.sqrt(2 * math.log(2)))


def implied_radii_m(cameras: Model, features: Features, options: SfmOptions) -> Floats:
    """Each camera's 95% radius. It is judged a short stretch at a time, over which the pictures drift little.

    An error that a whole stretch shares does not show, so the rest is widened, and has a floor.
    """
    count = len(cameras.shots)
    stretches = np.arange(count) * math.ceil(count / options.given.stretch_cameras) // count
    models = (posed_points(cameras.only(stretches == each), features, options) for each in np.unique(stretches))
    sigmas_m = np.array([_disagreement_m(model, options) for model in models])
    return np.asarray(RADIUS_SIGMAS * options.adjustment.drift_factor * sigmas_m[stretches]).clip(UNSTATED_RADIUS_M)
