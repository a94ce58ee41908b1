"""The local features on offer: where their authors publish the weights, and how their descriptors behave."""

from dataclasses import dataclass
from pathlib import Path

from alleyfix.errors import InputError
from alleyfix.features.keypoints import Extractor
from alleyfix.features.learned import Learned
from alleyfix.features.sift import sift

EDGEPOINT2 = "https://raw.githubusercontent.com/HITCSC/EdgePoint2/c589a5784b3f3fe712e77fad046cc6adf61c1aa7/weights"


@dataclass(frozen=True)
class FeatureModel:
    name: str
    summary: str
    width: int  # Of a descriptor.
    view_focal_px: float  # The resolution of a panorama's perspective views.
    photo_diagonal_px: float  # That of a flat survey photo.
    tracked_diagonal_px: int  # The most that a frame of a walk is given, which sets its cost.
    # Unrelated descriptors come this near by chance. A point with none nearer has no twin, however poor the match.
    chance_likeness: float
    chance_proof: tuple[float, float]  # Inliers with no twin that a look-alike wall gives: if blurred, and if sharp.
    url: str = ""  # Empty where there are no weights.
    file: str = ""  # Within ALLEYFIX_MODELS, or a mirror.
    sha256: str = ""
    licence: str = ""


SIFT = FeatureModel("sift", "RootSIFT, which needs no weights", 128, 240, 1000, 512, 0.95, (5, 5))
DEFAULT_FEATURES = FeatureModel(
    "edgepoint2",
    "EdgePoint2 E64, a small network",
    64,
    400,
    1400,
    704,
    0.85,
    (5, 15),
    f"{EDGEPOINT2}/E64.pth",
    "edgepoint2/E64.pth",
    "968d0bfae2c3f89a11092750160c90862b2b9c5b022e9aef12f97376b61cbdfe",
    "MIT",
)
FEATURE_MODELS = {model.name: model for model in (DEFAULT_FEATURES, SIFT)}


def find_features(name: str) -> FeatureModel:
    if name not in FEATURE_MODELS:
        raise InputError(f"there are no local features {name[:80]!r}; choose one of {', '.join(FEATURE_MODELS)}")
    return FEATURE_MODELS[name]


@dataclass(frozen=True)
class LocalFeatures:
    """A kind of local features, with its network if it has one."""

    model: FeatureModel
    network: Path | None = None

    def extractor(self, provider: str) -> Extractor:
        return Learned(self.network, provider) if self.network else sift
