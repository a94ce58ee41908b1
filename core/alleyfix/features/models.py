"""The local features on offer: where their authors publish the weights, and how their descriptors behave."""

from dataclasses import dataclass
from pathlib import Path

from alleyfix.errors import InputError
from alleyfix.features.keypoints import Extractor
from alleyfix.features.learned import Learned
from alleyfix.features.sift import quick_sift

EDGEPOINT2 = "https://raw.githubusercontent.com/HITCSC/EdgePoint2/c589a5784b3f3fe712e77fad046cc6adf61c1aa7/weights"


@dataclass(frozen=True)
class FeatureModel:
    name: str
    summary: str
    width: int  # Of a descriptor.
    # A frame's diagonal is brought to the map's resolution, but to no less than the first of these, and to no more
    # than the second once its lens is known, which sets a walk's cost. The third is the most for a photo.
    least_diagonal_px: int
    tracked_diagonal_px: int
    photo_diagonal_px: int
    glance_share: float  # Of that diagonal, for a glance at a frame whose track is strong.
    ratio: float  # Lowe's, for a match with a map's points.
    # Whether it sees the faint stains that tell twin walls apart. If not, a twin fits it well, so a pose that has no
    # proof of its own continues no track.
    tells_twins: bool
    # Unrelated descriptors come this near by chance. A point with none nearer has no twin, however poor the match.
    chance_likeness: float
    chance_proof: tuple[float, float]  # Inliers with no twin that a look-alike wall gives: if blurred, and if sharp.
    # For two-view geometry: the pictures' diagonal; how many neighbours must bear a match out, within how many
    # diagonals; and the inliers that a view of another place gives. At night, finer detail is mostly noise.
    view_diagonal_px: int
    neighbourhood: tuple[int, float]
    chance_inliers: float
    # The median similarity of the inliers on a wall that is only built alike, and on the very same wall.
    wall_likeness: tuple[float, float] = (-1, 0)
    url: str = ""  # Empty where there are no weights.
    file: str = ""  # Within ALLEYFIX_MODELS, or a mirror.
    sha256: str = ""
    licence: str = ""


SIFT = FeatureModel(
    name="sift",
    summary="RootSIFT alone, which needs no weights",
    width=128,
    least_diagonal_px=512,
    tracked_diagonal_px=512,
    photo_diagonal_px=960,
    glance_share=0.56,
    ratio=0.95,
    tells_twins=True,
    chance_likeness=0.95,
    chance_proof=(3, 5),
    view_diagonal_px=704,
    neighbourhood=(3, 0.1),
    chance_inliers=8,
)
DEFAULT_FEATURES = FeatureModel(
    name="edgepoint2",
    summary="EdgePoint2 E64, a small network, with SIFT beside it for look-alike walls",
    width=64,
    least_diagonal_px=448,
    tracked_diagonal_px=704,
    photo_diagonal_px=1408,
    glance_share=0.75,
    ratio=0.99,
    tells_twins=False,
    chance_likeness=0.85,
    chance_proof=(10, 15),
    view_diagonal_px=480,
    neighbourhood=(4, 0.07),
    chance_inliers=12,
    wall_likeness=(0.92, 0.95),
    url=f"{EDGEPOINT2}/E64.pth",
    file="edgepoint2/E64.pth",
    sha256="968d0bfae2c3f89a11092750160c90862b2b9c5b022e9aef12f97376b61cbdfe",
    licence="MIT",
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
        return Learned(self.network.read_bytes(), provider) if self.network else quick_sift
