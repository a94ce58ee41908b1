"""The global step of a large survey: short runs of cameras keep their shapes, and are turned, shifted and scaled whole.

The mapper has already adjusted each run within a longer piece. So only the points that two runs share have a say,
and the unknowns are seven a run, in place of six a camera and three a point.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Bools, Floats, Ints
from alleyfix.sums import sums_by
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import AdjustmentOptions

UNKNOWNS = 7  # A small turn, a shift, and the logarithm of a scale.


@dataclass(frozen=True)
class RigidPieces:
    of_camera: Ints
    of_point: Ints  # One of the pieces that see it.
    is_tie: Bools  # Whether another does too.
    # What a tie's observation counts for. All of a piece's give is put into its joints, so they are made softer.
    tie_weight: float

    @classmethod
    def of(cls, model: Model, options: AdjustmentOptions) -> "RigidPieces | None":
        """None where the model is small enough for every camera to be free."""
        if len(model.shots) <= options.most_free_cameras:
            return None
        cameras, points = model.observations["camera"], model.observations["point"]
        seen = sparse.csr_array((np.ones(len(points), bool), (cameras, points)), (len(model.shots), len(model.points)))
        is_break = (seen[:-1] * seen[1:]).sum(1) == 0
        of_camera = np.append(0, np.cumsum(is_break | (np.diff(model.shots // options.rigid_cameras) > 0)))
        of_point, is_tie = np.zeros(len(model.points), int), np.zeros(len(model.points), bool)
        of_point[points] = of_camera[cameras]
        is_tie[points[of_point[points] != of_camera[cameras]]] = True
        return cls(of_camera, of_point, is_tie, min(1.0, options.tie_cameras / options.rigid_cameras))

    def _middles(self, model: Model) -> Floats:
        counts = np.bincount(self.of_camera)
        return sums_by(self.of_camera, model.centres, len(counts)) / counts[:, None]

    def basis(self, model: Model) -> sparse.bsr_array:
        """(6 × cameras, 7 × pieces): how each camera turns and shifts as its piece moves."""
        arms, blocks = model.centres - self._middles(model)[self.of_camera], np.zeros((len(model.shots), 6, UNKNOWNS))
        blocks[:, :, :6], blocks[:, 3:, 6] = np.eye(6), arms
        blocks[:, 3:, :3] = np.cross(arms[:, None], np.eye(3))
        return sparse.bsr_array((blocks, self.of_camera, np.arange(len(arms) + 1)))

    def moved(self, model: Model, step: Floats) -> Model:
        """With every point carried along by its piece."""
        steps, middles = step.reshape(-1, UNKNOWNS), self._middles(model)
        turns = Rotation.from_rotvec(steps[:, :3]).as_matrix()
        linear = turns * np.exp(steps[:, 6].clip(-1, 1))[:, None, None]

        def carried(places: Floats, pieces: Ints) -> Floats:
            arms = np.einsum("nij,nj->ni", linear[pieces], places - middles[pieces])
            return np.asarray(middles[pieces] + steps[pieces, 3:6] + arms)

        return replace(
            model,
            world_from_cam=turns[self.of_camera] @ model.world_from_cam,
            centres=carried(model.centres, self.of_camera),
            points=carried(model.points, self.of_point),
        )
