"""Bundle adjustment on rays, with weighted control points and GPS, and the uncertainty that it leaves.

It is ours and not COLMAP's because the survey report needs the same normal equations: each control point's
leave-one-out error and each frame's radius come from them.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from alleyfix.arrays import Floats, Ints, unit
from alleyfix.sums import sums_by
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.sfm.rigid_pieces import RigidPieces

MIN_DAMPING = 1e-13


@dataclass(frozen=True)
class Anchors:
    """What ties a model to the ground. The control points are the model's last points."""

    positions: Floats = field(default_factory=lambda: np.empty((0, 3)))
    sigmas: Floats = field(default_factory=lambda: np.empty((0, 3)))
    ups: Floats | None = None  # (cameras, 3): the vertical, in each camera's frame.
    fixes: tuple[Floats, Floats] | None = None  # (cameras, 3) each: where GPS puts the cameras, and the deviations.


def _loss(model: Model, trusted: Ints, *, options: SfmOptions) -> tuple[Floats, Floats]:
    """Each observation's Cauchy cost, and its weight. Trusted observations count in full, however far off."""
    squared = (model.errors_rad() / model.observations["sigma_rad"]) ** 2
    costs, weights = (
        options.adjustment.robust_sigmas**2 * np.log1p(squared / options.adjustment.robust_sigmas**2),
        1 / (1 + squared / options.adjustment.robust_sigmas**2),
    )
    costs[trusted], weights[trusted] = squared[trusted], 1
    return costs, weights


def _leans(model: Model, ups: Floats, *, options: SfmOptions) -> Floats:
    """(cameras, 3) the small turn, in sigmas, by which each camera leans."""
    turns = np.cross([0, 0, 1], np.einsum("nij,nj->ni", model.world_from_cam, ups))
    return np.asarray(turns / (options.adjustment.lean_sigma_rad * np.sqrt(len(ups))))


def _counted(model: Model, anchors: Anchors, pieces: RigidPieces | None) -> Floats:
    """What each point's observations count for. Those within one rigid piece cannot move it."""
    weights = pieces.tie_weight * pieces.is_tie if pieces else np.ones(len(model.points))
    weights[len(weights) - len(anchors.positions) :] = 1
    return weights


def _cost(model: Model, anchors: Anchors, trusted: Ints, pieces: RigidPieces | None, *, options: SfmOptions) -> float:
    controls = model.points[len(model.points) - len(anchors.positions) :]
    cost = _loss(model, trusted, options=options)[0] @ _counted(model, anchors, pieces)[model.observations["point"]]
    cost += (((controls - anchors.positions) / anchors.sigmas) ** 2).sum()
    if anchors.fixes:
        cost += (((model.centres - anchors.fixes[0]) / anchors.fixes[1]) ** 2).sum()
    return float(cost + (0 if anchors.ups is None else (_leans(model, anchors.ups, options=options) ** 2).sum()))


class Linearised:
    """The normal equations with the points eliminated. A camera has a small turn, then a shift, in world axes.

    In a large model the unknowns are those of its rigid pieces, which their cameras follow.
    """

    def __init__(
        self, whole: Model, anchors: Anchors, trusted: Ints, damping: float = MIN_DAMPING, *, options: SfmOptions
    ) -> None:
        self._whole, self._pieces = whole, RigidPieces.of(whole, options.adjustment)
        counted = _counted(whole, anchors, self._pieces)
        weights = _loss(whole, trusted, options=options)[1] * counted[whole.observations["point"]]
        self._free, seen = counted > 0, whole.observations[weights > 0]
        seen["point"] = (self._free.cumsum() - 1)[seen["point"]]
        model = replace(whole, points=whole.points[self._free], observations=seen)
        self._first_control, cameras, points = len(model.points) - len(anchors.positions), seen["camera"], seen["point"]
        camera_count, point_count = len(model.shots), len(model.points)
        offsets = model.offsets()
        directions, scales = unit(offsets), np.sqrt(weights[weights > 0]) / seen["sigma_rad"]
        residuals = (directions - model.world_rays()) * scales[:, None]
        across = np.eye(3) - directions[:, :, None] * directions[:, None, :]
        by_point = across * (scales / np.linalg.norm(offsets, axis=1))[:, None, None]
        by_turn = np.cross(np.eye(3), directions[:, None, :]) * scales[:, None, None]
        by_camera = np.concatenate([by_turn, -by_point], axis=2)

        camera_blocks = sums_by(cameras, by_camera.mT @ by_camera, camera_count)
        camera_slopes = sums_by(cameras, np.einsum("nij,ni->nj", by_camera, residuals), camera_count)
        point_blocks = sums_by(points, by_point @ by_point, point_count)
        point_slopes = sums_by(points, np.einsum("nij,ni->nj", by_point, residuals), point_count)
        point_blocks[self._first_control :] += np.eye(3) / anchors.sigmas[:, None] ** 2
        point_slopes[self._first_control :] += (
            model.points[self._first_control :] - anchors.positions
        ) / anchors.sigmas**2
        if anchors.ups is not None:
            stiffness = 1 / (options.adjustment.lean_sigma_rad * np.sqrt(camera_count))
            camera_blocks[:, :2, :2] += np.eye(2) * stiffness**2
            camera_slopes[:, :3] += _leans(model, anchors.ups, options=options) * stiffness
        if anchors.fixes:
            camera_blocks[:, 3:, 3:] += np.eye(3) / anchors.fixes[1][:, None] ** 2
            camera_slopes[:, 3:] += (model.centres - anchors.fixes[0]) / anchors.fixes[1] ** 2
        point_blocks += np.eye(3) * (damping * point_blocks + 1e-9)

        self._roots = np.linalg.cholesky(np.linalg.inv(point_blocks))
        order = np.lexsort((points, cameras))
        blocks = (by_camera.mT @ by_point @ self._roots[points])[order]
        rows = np.searchsorted(cameras[order], np.arange(camera_count + 1))
        coupling = sparse.bsr_array((blocks, points[order], rows), (6 * camera_count, 3 * point_count))
        diagonal = sparse.bsr_array((camera_blocks, np.arange(camera_count), np.arange(camera_count + 1)))
        self._basis = sparse.eye_array(6 * camera_count, format="csr")
        if self._pieces:
            basis = self._pieces.basis(model)
            coupling, diagonal, self._basis = basis.T @ coupling, basis.T @ diagonal @ basis, basis.tocsr()
        reduced = (diagonal - coupling @ coupling.T).tocsc() + sparse.diags_array(damping * diagonal.diagonal() + 1e-9)
        self._solver = splu(reduced.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        self._coupling, self._camera_slopes = coupling, self._basis.T @ camera_slopes.ravel()
        self._point_slopes = np.einsum("nij,ni->nj", self._roots, point_slopes).ravel()

    def step(self) -> Model:
        whole, cameras = self._whole, self._solver.solve(self._coupling @ self._point_slopes - self._camera_slopes)
        if self._pieces:
            moved = self._pieces.moved(whole, cameras)
        else:
            turns, shifts = np.split(cameras.reshape(-1, 6), 2, axis=1)
            turned = Rotation.from_rotvec(turns).as_matrix() @ whole.world_from_cam
            moved = replace(whole, world_from_cam=turned, centres=whole.centres + shifts, points=whole.points.copy())
        points = -(self._point_slopes + self._coupling.T @ cameras).reshape(-1, 3)
        moved.points[self._free] = whole.points[self._free] + np.einsum("nij,nj->ni", self._roots, points)
        return moved

    def control_covariance(self) -> Floats:
        """(3 × controls, 3 × controls), jointly."""
        coupling = self._coupling.tocsc()[:, 3 * self._first_control :].toarray()
        roots = sparse.block_diag(list(self._roots[self._first_control :])).toarray()
        return np.asarray(roots @ (np.eye(len(roots)) + coupling.T @ self._solver.solve(coupling)) @ roots.T)

    def plan_sigmas(self, cameras: Ints) -> Floats:
        """Each camera's standard deviation in plan, along its worse axis."""
        sigmas = []
        for camera in cameras:
            picker = self._basis[6 * camera + 3 : 6 * camera + 5].toarray().T
            sigmas.append(np.sqrt(np.abs(np.linalg.eigvalsh(picker.T @ self._solver.solve(picker))).max()))
        return np.array(sigmas)


def adjust(
    model: Model, anchors: Anchors | None = None, trusted: Ints | None = None, rounds: int = 20, *, options: SfmOptions
) -> Model:
    """Levenberg-Marquardt. Without anchors, the model stays roughly where it is."""
    anchors, trusted = anchors or Anchors(), np.empty(0, int) if trusted is None else trusted
    pieces = RigidPieces.of(model, options.adjustment)
    cost, damping = _cost(model, anchors, trusted, pieces, options=options), 1e-7
    for _ in range(rounds):
        trial = Linearised(model, anchors, trusted, damping, options=options).step()
        trial_cost = _cost(trial, anchors, trusted, pieces, options=options)
        if not trial_cost < cost:
            damping *= 100
            continue
        # A long walk bends so easily that only a barely damped step can show that it has settled.
        settled = cost - trial_cost < 5e-4 * cost and damping < 1e-9
        model, cost, damping = trial, trial_cost, max(damping / 100, MIN_DAMPING)
        if settled:
            break
    return model
