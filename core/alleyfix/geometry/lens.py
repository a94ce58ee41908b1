"""What is believed about a camera's lens: before any picture, and as a walk sharpens it."""

from dataclasses import dataclass

import numpy as np

from alleyfix.arrays import Floats
from alleyfix.geometry.camera import Camera

Sigmas = tuple[float, float, float, float, float, float]  # In the order of Camera.parameters.


@dataclass(frozen=True)
class LensOptions:
    usual_focal_diagonals: float = 0.62  # A phone's main camera.
    # A phone corrects its own distortion. Its focal length may be that of its ultra-wide camera, or of a cropped video.
    plain_sigmas: Sigmas = (0.35, 0.005, 0.005, 0.001, 0.01, 0.003)
    # Each other kind of picture: how often it comes, and how far it leaves the plain lens.
    distorted: tuple[float, Sigmas] = (0.15, (0.4, 0.01, 0.01, 0.001, 0.2, 0.06))
    cropped: tuple[float, Sigmas] = (0.03, (0.45, 0.2, 0.2, 0.001, 0.01, 0.003))
    squeezed: tuple[float, Sigmas] = (0.01, (0.35, 0.005, 0.005, 0.25, 0.01, 0.003))
    anything: tuple[float, Sigmas] = (0.005, (0.45, 0.2, 0.2, 0.25, 0.2, 0.06))
    barrel_is_wide: float = 0.7  # The correlation between a shorter focal length and more barrel distortion.
    # A stated value is trusted this far. Stabilised video and cropped photos keep their lens's EXIF.
    stated_sigmas: Sigmas = (0.1, 0.005, 0.005, 0.002, 0.02, 0.01)
    # From one frame to the next, focusing and stabilising move a lens a little.
    drift_sigmas: Sigmas = (0.002, 0.0003, 0.0003, 0.0001, 0.0005, 0.0002)
    memory: float = 0.85  # The share of its information that a belief keeps each frame, as errors repeat along a walk.
    settled_sigma: float = 0.06  # Of every parameter, for a lens to count as known.
    loosening: float = 1.15  # Of the focal length's deviation, for each frame with no fix: the user may have zoomed.


@dataclass(frozen=True)
class Lens:
    """A mixture of normal distributions over Camera.parameters. The first is the likeliest, the last the widest."""

    weights: Floats  # (n,)
    means: Floats  # (n, 6)
    covariances: Floats  # (n, 6, 6)

    @classmethod
    def normal(cls, mean: Floats, covariance: Floats) -> "Lens":
        return cls(np.ones(1), mean[None], covariance[None])

    @classmethod
    def exactly(cls, camera: Camera) -> "Lens":
        return cls.normal(camera.parameters, 1e-10 * np.eye(6))

    @classmethod
    def prior(cls, stated: Camera, options: LensOptions) -> "Lens":
        """What is stated is believed, except of the rare picture that has been cropped or squeezed since."""
        others = options.distorted, options.cropped, options.squeezed, options.anything
        weights = np.array([1 - sum(weight for weight, _ in others), *(weight for weight, _ in others)])
        sigmas, known = np.array([options.plain_sigmas, *(each for _, each in others)]), ~np.isnan(stated.parameters)
        sigmas[:2, known] = np.array(options.stated_sigmas)[known]
        mean = np.where(known, stated.parameters, Camera.pinhole(options.usual_focal_diagonals).parameters)
        covariances = sigmas[:, None] ** 2 * np.eye(6)
        if not known[[0, 4]].any():
            covariances[1, 0, 4] = covariances[1, 4, 0] = -options.barrel_is_wide * sigmas[1, 0] * sigmas[1, 4]
        return cls(weights, np.tile(mean, (len(weights), 1)), covariances)

    @property
    def camera(self) -> Camera:
        return Camera.of(self.means[0])

    def is_settled(self, options: LensOptions) -> bool:
        return bool(self.covariances.max() < options.settled_sigma**2)

    def predict(self, options: LensOptions) -> "Lens":
        """What to expect of the frame after a fix."""
        return Lens(self.weights, self.means, self.covariances / options.memory + np.diag(options.drift_sigmas) ** 2)

    def loosened(self, options: LensOptions) -> "Lens":
        """What to expect of the frame after one with no fix."""
        covariances = self.covariances.copy()
        variances = covariances[:, 0, 0]
        variances[:] = np.maximum(variances, np.minimum(options.loosening**2 * variances, options.plain_sigmas[0] ** 2))
        return Lens(self.weights, self.means, covariances)
