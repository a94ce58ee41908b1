"""How much of a pose's support a twin wall would not give."""

import numpy as np

from alleyfix.arrays import Bools, Floats

# A twin wall gives some inliers that seem distinctive: a few by chance, and more where the survey missed their twins.
CHANCE_PROOF, TWIN_LEAK = 5.0, 0.2
# Unrelated SIFT descriptors come this near by chance. A point with none nearer has no twin, however poor the match.
CHANCE_LIKENESS = 0.95


def tell_apart(similarities: Floats, twins: Floats) -> Bools:
    """Which matches are with a point that has no twin on the map that would match as well."""
    return np.maximum(similarities, CHANCE_LIKENESS) > twins


def proof_of(distinctive: Bools, trust: float = 1.0) -> float:
    """How many of a pose's inliers a twin wall would not explain."""
    return max(0.0, trust * float(distinctive.sum()) - CHANCE_PROOF - TWIN_LEAK * float((~distinctive).sum()))
