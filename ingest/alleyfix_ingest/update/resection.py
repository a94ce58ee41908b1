"""Finding one new panorama among a published map's 3D points."""

from dataclasses import dataclass

import numpy as np
import pycolmap
from scipy.spatial import KDTree

from alleyfix.arrays import Floats, Ints
from alleyfix.features.matching import as_vectors, match
from alleyfix.localisation.proof import proof_of, tell_apart
from alleyfix.maps.manifest import LANDMARKS
from alleyfix.maps.search import open_index
from alleyfix.maps.version import MapVersion
from alleyfix_ingest.sfm.features import Features
from alleyfix_ingest.sfm.pairs import ransac_options, sphere_camera, sphere_pixels

MIN_POINTS, VOTING_FEATURES, PLACES, SAME_PLACE_M = 30, 1500, 3, 4.0


@dataclass(frozen=True)
class Resection:
    shot: int
    centre_m: Floats
    world_from_cam: Floats
    features: Ints
    points_m: Floats
    proof: float  # The inliers that no twin wall would give.


class Resector:
    def __init__(self, base: MapVersion, features: Features) -> None:
        self.base, self._features = base, features
        self.tree = KDTree(base.frames["position_m"])
        self._index = open_index(base, LANDMARKS, allow_gpu=False)
        self._landmarks, self._twins = base.array("landmarks.npy"), base.array("twins.npy")

    def at(self, shot: int, frame: int) -> Resection | None:
        """Against the points that one of the map's frames sees."""
        seen, ids = self.base.observations(frame), self._features.ids(shot)
        pairs, similarities = match(self._features.vectors(ids), as_vectors(seen["descriptor"]))
        if len(pairs) < MIN_POINTS:
            return None
        ids, points = ids[pairs[:, 0]], seen["point"][pairs[:, 1]]
        points_m, pixels = self.base.points_m[points].astype(np.float64), sphere_pixels(self._features.rays(ids))
        options = pycolmap.AbsolutePoseEstimationOptions(ransac=ransac_options(2.0))
        found = pycolmap.estimate_absolute_pose(pixels, points_m, sphere_camera(), options)
        if found is None or found["num_inliers"] < MIN_POINTS:
            return None
        pose, inliers = found["cam_from_world"].inverse().matrix(), found["inlier_mask"]
        proof = proof_of(tell_apart(similarities, self._twins[points])[inliers])
        return Resection(shot, pose[:, 3], pose[:, :3], ids[inliers], points_m[inliers], proof)

    def anywhere(self, shot: int) -> list[Resection]:
        """At the few places that the map's landmarks vote for."""
        rows, similarities = self._index.search(self._features.vectors(self._features.ids(shot)[:VOTING_FEATURES]), 1)
        landmarks = self._landmarks[rows[rows >= 0]]
        telling = landmarks[similarities[rows >= 0] > self._twins[landmarks["point"]]]
        frames, votes = np.unique(telling["frames"], return_counts=True)
        places_m, chosen = self.base.frames["position_m"], list[int]()
        for frame in frames[np.argsort(-votes)[:60]].tolist():
            if (
                len(chosen) < PLACES
                and (np.linalg.norm(places_m[chosen] - places_m[frame], axis=1) > SAME_PLACE_M).all()
            ):
                chosen.append(frame)
        return [found for frame in chosen if (found := self.at(shot, frame))]
