"""How well predicted scores agree with the raters'."""

import math
from collections.abc import Iterable, Sequence
from statistics import StatisticsError, correlation, fmean, pvariance, stdev
from typing import NamedTuple

from more_itertools import map_reduce

from ptr.essay.data import Essay, ScoredEssay
from ptr.essay.scales import Scale, Scales, get_essay_scales

METRIC_NAMES = ("qwk", "pearson", "exact", "adjacent", "smd")


class Rating(NamedTuple):
    gold: float
    predicted: float
    scale: Scale
    essay: Essay


def collect_ratings(
    scored_essays: Iterable[ScoredEssay], scales: Scales, index: int
) -> list[Rating]:
    """Return the ratings in score column `index`, of the essays that have both scores."""
    return [
        Rating(
            essay.scores[index],
            list(prediction["scores"].values())[index],
            get_essay_scales(scales, essay)[index],
            essay,
        )
        for essay, prediction in scored_essays
        if prediction["score"] is not None and not math.isnan(essay.scores[index])
    ]


def compute_quadratic_kappa(gold: Sequence[float], predicted: Sequence[float]) -> float | None:
    """The weights are squared distances, so scores that no essay has still count."""
    observed = fmean((a - b) ** 2 for a, b in zip(gold, predicted, strict=True))
    expected = pvariance(gold) + pvariance(predicted) + (fmean(gold) - fmean(predicted)) ** 2
    return 1 - observed / expected if expected else None


def compute_agreement(ratings: Sequence[Rating]) -> dict[str, float | None]:
    """Over several scales, a metric is the mean of each scale's, weighted by essay count."""
    groups = map_reduce(ratings, lambda rating: rating.scale).values()
    by_scale = [(_compute_scale_metrics(group), len(group)) for group in groups]
    metrics: dict[str, float | None] = {}
    for name in METRIC_NAMES:
        defined = [(value, count) for each, count in by_scale if (value := each[name]) is not None]
        metrics[name] = fmean(*zip(*defined, strict=True)) if defined else None
    return metrics


def _compute_scale_metrics(ratings: Sequence[Rating]) -> dict[str, float | None]:
    gold, predicted = [r.gold for r in ratings], [r.predicted for r in ratings]
    distances = [round(abs(r.gold - r.predicted) / r.scale.step, 3) for r in ratings]
    try:
        pearson = correlation(gold, predicted)
    except StatisticsError:
        pearson = None
    return {
        "qwk": compute_quadratic_kappa(gold, predicted),
        "pearson": pearson,
        "exact": fmean(distance == 0 for distance in distances),
        "adjacent": fmean(distance <= 1 for distance in distances),
        "smd": (fmean(predicted) - fmean(gold)) / stdev(gold) if len(set(gold)) > 1 else None,
    }
