"""Ridge regression, and the logistic function."""

from collections.abc import Sequence

import numpy as np


def fit_ridge_regression(
    features: np.ndarray, targets: np.ndarray, penalties: Sequence[float]
) -> tuple[np.ndarray, float]:
    """Return the weights and bias for the penalty with the least leave-one-out error."""
    feature_mean, target_mean = features.mean(0), targets.mean()
    centered, residuals = features - feature_mean, targets - target_mean
    eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered)
    rotated = centered @ eigenvectors
    correlations = rotated.T @ residuals

    def compute_error(penalty: float) -> float:
        inverse = 1 / (eigenvalues + penalty)
        leverage = rotated**2 @ inverse + 1 / len(targets)
        return (((residuals - rotated @ (inverse * correlations)) / (1 - leverage)) ** 2).sum()

    weights = eigenvectors @ (correlations / (eigenvalues + min(penalties, key=compute_error)))
    return weights, float(target_mean - feature_mean @ weights)


def compute_sigmoid(logits: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
