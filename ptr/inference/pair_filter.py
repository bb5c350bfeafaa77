"""The stored filter of a format 2 or 3 model: a linear function of the pair features.

It skips, from its context alone, a pair that the model would almost certainly call negative.
"""

from collections.abc import Sequence

import numpy as np

from ptr.backends.base import Backend
from ptr.batching import DISTANCE_CLASS_COUNT, compute_distance_classes
from ptr.tokenization.prompt_encoder import EncodedPair

_DISTANCE_SCALE = 10


def apply_pair_filter(
    backend: Backend[EncodedPair], weights: Sequence[float], pairs: Sequence[EncodedPair]
) -> np.ndarray:
    """Return whether each of `pairs` passes."""
    (features,) = backend.run(pairs, ["pair_features"], contexts_only=True)
    classes = compute_distance_classes(np.array([pair.mention_positions for pair in pairs]))
    one_hot = np.eye(2 * DISTANCE_CLASS_COUNT, dtype=np.float32)[classes]
    inputs = np.hstack([features, _DISTANCE_SCALE * one_hot])
    # BLAS threads would keep spinning on the cores that the model needs, so this avoids them.
    return np.einsum("ij,j", inputs, weights[:-1]) + weights[-1] >= 0
