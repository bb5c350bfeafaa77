"""The heads of heads.py at inference: in NumPy, so that an int8 model needs no torch."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ptr.essay.tokenization import Window
from ptr.utils.linear_models import compute_sigmoid

MATCH, MISMATCH = 0, 1
LENGTH_FEATURE_SCALE = 5
"""Compensates for the length being one feature among hundreds."""
_MIN_LENGTH_Z_SCORE = -4
"""An essay whose log length is further below the training mean is penalized."""


class EssayOutput(NamedTuple):
    normalized_scores: list[float]
    """Before score rescaling."""
    off_topic_probability: float
    prompt_index: int


def compute_essay_output(
    heads: Mapping[str, np.ndarray], windows: Sequence[Window], pooled_states: np.ndarray
) -> EssayOutput:
    """`heads` is the state dict of `EssayHeads`, and `pooled_states` are those of `windows`."""

    def apply_layer(name: str, inputs: np.ndarray) -> np.ndarray:
        return heads[f"{name}.weight"] @ inputs + heads[f"{name}.bias"]

    lengths = np.array([len(window) - window.essay_start for window in windows])
    weights, log_length = lengths / lengths.sum(), np.log(lengths.sum())
    prompt, essay = ((pooled_states - heads["centre"]) / heads["spread"]).swapaxes(0, 1)
    mean, std, maximum = heads["log_length"]
    length_feature = LENGTH_FEATURE_SCALE * (min(log_length, maximum) - mean) / std
    scores = compute_sigmoid(apply_layer("score", np.append(weights @ essay, length_feature)))
    # No training essay is as short as one good sentence, so that would get a high score.
    length_factor = min(1, np.exp(log_length - mean - _MIN_LENGTH_Z_SCORE * std))
    match_logits = apply_layer("match", weights @ np.hstack([prompt, prompt * essay]))
    return EssayOutput(
        (scores * length_factor).tolist(),
        float(compute_sigmoid(match_logits[MISMATCH] - match_logits[MATCH])),
        int(apply_layer("prompt", weights @ essay).argmax()),
    )
