"""What is believed about a camera's lens: before any picture, and as a walk sharpens it."""

from dataclasses import dataclass, replace

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.geometry.camera import FOCAL_RANGE, Camera

Sigmas = tuple[float, float, float, float, float, float]  # In the order of Camera.parameters.


@dataclass(frozen=True)
class LensOptions:
    usual_focal_diagonals: float = 0.62  # A phone's main camera.
    # A phone corrects its own distortion. Its focal length may be that of its ultra-wide camera, or of a cropped video.
    plain_sigmas: Sigmas = (0.35, 0.002, 0.002, 0.0003, 0.004, 0.001)
    # Each other kind of picture: how often it comes, and how far it leaves the plain lens.
    distorted: tuple[float, Sigmas] = (0.15, (0.4, 0.01, 0.01, 0.001, 0.2, 0.06))
    cropped: tuple[float, Sigmas] = (0.03, (0.45, 0.2, 0.2, 0.001, 0.01, 0.003))
    squeezed: tuple[float, Sigmas] = (0.01, (0.35, 0.005, 0.005, 0.25, 0.01, 0.003))
    anything: tuple[float, Sigmas] = (0.005, (0.45, 0.2, 0.2, 0.25, 0.2, 0.06))
    # Cameras give pictures of these shapes. One of any other shape has been cropped, or framed by a screen, with odds
    # that are this many times higher.
    usual_shapes: tuple[float, ...] = (1, 5 / 4, 4 / 3, 3 / 2, 16 / 9)
    oddly_cropped: float = 3000.0
    barrel_is_wide: float = 0.7  # The correlation between a shorter focal length and more barrel distortion.
    # A stated value is trusted this far. Stabilised video and cropped photos keep their lens's EXIF.
    stated_sigmas: Sigmas = (0.1, 0.005, 0.005, 0.002, 0.02, 0.01)
    # A crop can only lengthen a stated focal length, in diagonals: by about this factor, with this deviation.
    cropped_focal: tuple[float, float] = (1.4, 0.25)
    # From one frame to the next, focusing and stabilising move a lens a little.
    drift_sigmas: Sigmas = (0.002, 0.0003, 0.0003, 0.0001, 0.0005, 0.0002)
    memory: float = 0.95  # The share of what pictures taught that a belief keeps each frame, as their errors repeat.
    settled_sigma: float = 0.06  # Of every parameter, for a lens to count as known.
    zoom_sigma: float = 0.5  # Of the logarithm of the focal length, once the user has zoomed.
    stated_zoom_share: float = 0.4  # The same, as a share of the logarithm of a zoom that the handset reports.
    loosening: float = 1.15  # Of the focal length's deviation, for each frame with no fix: the user may have zoomed.


@dataclass(frozen=True)
class Lens:
    """A mixture of normal distributions over Camera.parameters. The first is the plainest, the last the widest."""

    weights: Floats  # (n,)
    means: Floats  # (n, 6)
    covariances: Floats  # (n, 6, 6)
    home: "Lens | None" = None  # Once pictures have chosen the kind of lens: that kind's prior.

    @classmethod
    def normal(cls, mean: Floats, covariance: Floats) -> "Lens":
        return cls(np.ones(1), mean[None], covariance[None])

    @classmethod
    def exactly(cls, camera: Camera) -> "Lens":
        return cls.normal(camera.parameters, 1e-10 * np.eye(6))

    @classmethod
    def prior(cls, stated: Camera, shape: float, options: LensOptions) -> "Lens":
        """What is stated is believed, except of the rare picture that has been cropped or squeezed since."""
        is_usual = np.isclose(max(shape, 1 / shape), options.usual_shapes, 0.02).any()
        others = options.distorted, options.cropped, options.squeezed, options.anything
        weights = np.array([1 - sum(weight for weight, _ in others), *(weight for weight, _ in others)])
        weights[[2, 4]] *= 1 if is_usual else options.oddly_cropped
        sigmas, known = np.array([options.plain_sigmas, *(each for _, each in others)]), ~np.isnan(stated.parameters)
        sigmas[:2, known] = np.array(options.stated_sigmas)[known]
        mean = np.where(known, stated.parameters, Camera.pinhole(options.usual_focal_diagonals).parameters)
        covariances = sigmas[:, None] ** 2 * np.eye(6)
        if not known[[0, 4]].any():
            covariances[1, 0, 4] = covariances[1, 4, 0] = -options.barrel_is_wide * sigmas[1, 0] * sigmas[1, 4]
        means = np.tile(mean, (len(weights), 1))
        if known[0]:
            means[[2, 4], 0] += np.log(options.cropped_focal[0])
            covariances[2, 0, 0] = options.cropped_focal[1] ** 2
        return cls(weights / weights.sum(), means, covariances)

    def first(self, kinds: int) -> "Lens":
        weights = self.weights[:kinds]
        return Lens(weights / weights.sum(), self.means[:kinds], self.covariances[:kinds], self.home)

    def packed(self) -> Floats:
        """A row for each kind, and then one with no weight for the home."""
        rows = np.column_stack([self.weights, self.means, self.covariances.reshape(-1, 36)])
        return np.vstack([rows, self.home.packed() * (np.arange(43) > 0)]) if self.home else rows

    @classmethod
    def unpacked(cls, rows: Floats) -> "Lens":
        own, home = rows[rows[:, 0] > 0], rows[rows[:, 0] == 0]
        lens = cls(own[:, 0], own[:, 1:7], own[:, 7:].reshape(-1, 6, 6))
        return replace(lens, home=cls.normal(home[0, 1:7], home[0, 7:].reshape(6, 6))) if len(home) else lens

    @property
    def camera(self) -> Camera:
        return Camera.of(self.means[0])

    def is_settled(self, options: LensOptions) -> bool:
        """The two terms of distortion stand in for each other, so it is judged by its stretch near a side's middle."""
        judged = np.vstack([np.eye(4, 6), [0, 0, 0, 0, 0.5, 0.25]])
        return bool(np.einsum("ai,nij,aj->na", judged, self.covariances, judged).max() < options.settled_sigma**2)

    def predict(self, options: LensOptions) -> "Lens":
        """What to expect of the frame after a fix. What is forgotten gives way to the prior, and not to nothing."""
        own = options.memory * np.linalg.inv(self.covariances[0])
        home = self.home or self
        prior = (1 - options.memory) * np.linalg.inv(home.covariances[0])
        covariance = np.linalg.inv(own + prior)
        mean = covariance @ (own @ self.means[0] + prior @ home.means[0])
        return replace(Lens.normal(mean, covariance + np.diag(options.drift_sigmas) ** 2), home=home)

    def updated(self, chances: Floats, mean: Floats, covariance: Floats) -> "Lens":
        """After a picture, which gives each of these kinds a chance."""
        home = self.home or Lens.normal(chances @ self.means, np.tensordot(chances, self.covariances, 1))
        return replace(Lens.normal(mean, covariance), home=home)

    def zoomed(self, options: LensOptions) -> "Lens":
        """The same kind of lens, at any focal length."""
        covariances = self.covariances.copy()
        covariances[:, 0, 0] += options.zoom_sigma**2
        return replace(self, covariances=covariances)

    def magnified(self, factor: float, options: LensOptions) -> "Lens":
        """After a reported zoom. It cuts out the middle of the picture, where there is less distortion."""
        covariances = self.covariances.copy()
        covariances[:, 0, 0] += (options.stated_zoom_share * np.log(factor)) ** 2
        means = self.means / max(factor, 1) ** np.array([0, 0, 0, 0, 2, 4])
        means[:, 0] = np.clip(means[:, 0] + np.log(factor), *np.log(FOCAL_RANGE))
        return replace(self, means=means, covariances=covariances)

    def loosened(self, options: LensOptions) -> "Lens":
        """What to expect of the frame after one with no fix."""
        covariances = self.covariances.copy()
        variances = covariances[:, 0, 0]
        variances[:] = np.maximum(variances, np.minimum(options.loosening**2 * variances, options.plain_sigmas[0] ** 2))
        return replace(self, covariances=covariances)
