"""Micro-F1 and macro-F1 as an `evaluate.Metric`, defined here so that it needs no network."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from ptr.evaluation.alignment import AlignedPrediction
from ptr.evaluation.metrics import compute_f1_scores, compute_further_metrics
from ptr.rules import Rules


class RelationF1(evaluate.Metric):
    """Takes `predictions` and `references` as label names."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        super().__init__(keep_in_memory=True)

    def _info(self) -> evaluate.MetricInfo:
        label = datasets.Value("string")
        return evaluate.MetricInfo(
            description="Micro-F1 without the negative label, and macro-F1 over groups.",
            citation="",
            features=datasets.Features({"predictions": label, "references": label}),
        )

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, Any]:
        return compute_f1_scores(self.rules, list(references), list(predictions))


def compute_trainer_metrics(rules: Rules, aligned: Sequence[AlignedPrediction]) -> dict[str, float]:
    # `evaluate` rejects an empty set, and one true negative changes no score.
    labels = [(each.predicted, each.gold) for each in aligned] or [(None, None)]
    metrics = RelationF1(rules).compute(
        predictions=[predicted or rules.negative for predicted, _ in labels],
        references=[gold or rules.negative for _, gold in labels],
    )
    metrics |= compute_further_metrics(rules, aligned)
    return {name: value for name, value in metrics.items() if isinstance(value, float)}
