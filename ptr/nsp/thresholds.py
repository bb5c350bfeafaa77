"""Samples-contrast: labels from the rank of an example's score among those of other examples."""

from collections.abc import Mapping, Sequence

import numpy as np

from ptr.utils.errors import ArgumentError, truncate_repr

_MIN_EXAMPLE_COUNT = 8


def normalize_priors(priors: Mapping[str, float], ranking: Sequence[str]) -> np.ndarray:
    """Return the class priors in the order of `ranking`, scaled to a sum of 1."""
    values = np.array([priors.get(label, np.nan) for label in ranking], float)
    if len(priors) != len(ranking) or not (np.isfinite(values) & (values > 0)).all():
        raise ArgumentError(
            f"expected `shares` with a number above 0 for each of {', '.join(ranking)}; found "
            f"{truncate_repr(priors)}."
        )
    return values / values.sum()


def assign_by_priors(scores: np.ndarray, priors: np.ndarray, batch_size: int | None) -> np.ndarray:
    """Return each score's index in the ranking. A short last batch joins the previous one."""
    size = len(scores) if batch_size is None else batch_size
    if (count := min(size, len(scores))) < _MIN_EXAMPLE_COUNT:
        raise ArgumentError(
            f"`shares` needs {_MIN_EXAMPLE_COUNT} or more examples to rank, found {count}. Use "
            "thresholds instead: leave `shares` out, and fit them on labeled validation examples."
        )
    batches = np.split(scores, range(size, len(scores) - size + 1, size))
    return np.concatenate(
        [np.searchsorted(compute_thresholds(batch, priors), batch) for batch in batches]
    )


def compute_thresholds(scores: np.ndarray, priors: np.ndarray) -> list[float]:
    """Return the thresholds that divide `scores` by `priors`, each midway between two scores."""
    ordered = np.sort(scores)
    counts = np.rint(np.cumsum(priors)[:-1] * len(scores)).astype(int).clip(1, len(scores) - 1)
    return list(map(float, (ordered[counts - 1] + ordered[counts]) / 2))
