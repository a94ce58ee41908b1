"""Finding one new shot on a published map, by giving its views to the localiser."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from alleyfix.arrays import Floats, Ints, Pixels
from alleyfix.geometry.camera import Camera
from alleyfix.geometry.lens import Lens
from alleyfix.geometry.panoramas import cut_view
from alleyfix.geometry.rotations import angles_of, rotation_from
from alleyfix.localisation.candidates import Candidate
from alleyfix.localisation.options import LocaliserOptions
from alleyfix.localisation.query import Query
from alleyfix.localisation.search import Layer, Search, layers_of
from alleyfix.maps.search import open_index
from alleyfix.maps.site import Site
from alleyfix.maps.version import MapVersion
from alleyfix.media.photos import shrink
from alleyfix_ingest.sfm.reconstruction import Reconstruction

SIDE_PX, FOCAL_PX = 640, 320.0  # Four such views go all the way round.
CAMERA = Camera.pinhole(FOCAL_PX / SIDE_PX / 2**0.5)
FLAT_SIDE_PX, SAME_POSE_M = 1024, 0.3


@dataclass(frozen=True)
class Resection:
    shot: int
    centre_m: Floats
    world_from_cam: Floats
    rays: Floats  # The inliers, in the shot's frame.
    points_m: Floats
    proof: float  # How many of them no twin wall would give.


class Resector:
    def __init__(self, base: MapVersion, work: Reconstruction, options: LocaliserOptions) -> None:
        self.base, self._work, self._options, self._site = base, work, options, Site(base)
        self.tree = KDTree(base.frames["position_m"])
        self._layers = layers_of(base, work.provider)
        self._indexes = {cloud.landmark_set: open_index(base, cloud.landmark_set, False) for cloud in base.clouds}

    def _landmarks(self, descriptor_set: str, vectors: Floats) -> tuple[Ints, Floats]:
        rows, similarities = self._indexes[descriptor_set].search(vectors, 1)
        return rows[:, 0].clip(0), np.where(rows[:, 0] >= 0, similarities[:, 0], 0)

    def _views(self, shot: int, cam_from_level: Floats) -> Iterator[tuple[Pixels, Camera, Floats]]:
        """Each with its lens, and cam_from_view. A flat picture is its own one view."""
        picture, lens = self._work.picture(shot, 2 * round(1.3 * np.pi * FOCAL_PX)), self._work.survey.lens(shot)
        if lens and not self._work.survey.shots[shot].panoramic:
            yield shrink(picture, FLAT_SIDE_PX), lens, np.eye(3)
            return
        for yaw_deg in (0, 90, 180, 270):
            cam_from_view = cam_from_level @ rotation_from([0, 0, 0]).T @ rotation_from([yaw_deg, 0, 0])
            yield cut_view(picture, cam_from_view, (SIDE_PX, SIDE_PX), FOCAL_PX), CAMERA, cam_from_view

    def _by_view(
        self, shot: int, cam_from_level: Floats, look: Callable[[Search, Layer, Floats], None]
    ) -> Iterator[Resection]:
        for pixels, camera, cam_from_view in self._views(shot, cam_from_level):
            search = Search(self._site, Query(pixels), self._options, lens=Lens.exactly(camera))
            for layer in self._layers:
                if not search.settled:
                    look(search, layer, cam_from_view)
            for found in search.hypotheses():
                pose, rays = found.solution.pose, camera.rays(found.support.pixels) @ cam_from_view.T
                world_from_cam = pose.world_from_cam @ cam_from_view.T
                yield Resection(
                    shot, pose.centre_m, world_from_cam, rays, found.inliers.positions_m, search.proof(found)
                )

    def anywhere(self, shot: int, cam_from_level: Floats) -> list[Resection]:
        """At the few places that the map's landmarks vote for."""
        return _pooled(
            self._by_view(shot, cam_from_level, lambda search, layer, _: search.check_landmarks(layer, self._landmarks))
        )

    def at(self, shot: int, cam_from_level: Floats, centre_m: Floats, world_from_cam: Floats) -> Resection | None:
        """Where it is expected to be."""

        def look(search: Search, layer: Layer, cam_from_view: Floats) -> None:
            heading_deg = float(angles_of(world_from_cam @ cam_from_view)[0])
            search.check(
                layer, [Candidate(centre_m[:2], centre_m[2], heading_deg, self._options.candidates.spread_deg)]
            )

        return next(iter(_pooled(self._by_view(shot, cam_from_level, look))), None)


def _pooled(by_view: Iterator[Resection]) -> list[Resection]:
    """One for each place that views agree on, with the pose of the view that has most inliers. Best first."""
    left, pooled = sorted(by_view, key=lambda each: -len(each.rays)), []
    while left:
        best = left[0]
        same = [each for each in left if np.linalg.norm(each.centre_m - best.centre_m) < SAME_POSE_M]
        left = [each for each in left if np.linalg.norm(each.centre_m - best.centre_m) >= SAME_POSE_M]
        rays, points_m = np.vstack([each.rays for each in same]), np.vstack([each.points_m for each in same])
        proof = sum(each.proof for each in same)
        pooled.append(Resection(best.shot, best.centre_m, best.world_from_cam, rays, points_m, proof))
    return pooled
