"""Micro-F1 without the negative label, macro-F1 over groups, and calibration error."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ptr.evaluation.alignment import AlignedPrediction
from ptr.rules import Rules

_CALIBRATION_BIN_COUNT = 10


def compute_metrics(rules: Rules, aligned: Sequence[AlignedPrediction]) -> dict[str, Any]:
    return _score_aligned(rules, aligned) | compute_further_metrics(rules, aligned)


def compute_further_metrics(rules: Rules, aligned: Sequence[AlignedPrediction]) -> dict[str, Any]:
    """Return the calibration error and, if any triple crosses sentences, the F1 of both kinds."""
    metrics = {"calibration_error": compute_calibration_error(rules, aligned)}
    if any(each.crosses_sentences for each in aligned):
        for name, crosses in (("within_sentence_f1", False), ("cross_sentence_f1", True)):
            subset = [each for each in aligned if each.crosses_sentences == crosses]
            metrics[name] = _score_aligned(rules, subset)["micro_f1"]
    return metrics


def _score_aligned(rules: Rules, aligned: Sequence[AlignedPrediction]) -> dict[str, Any]:
    return compute_f1_scores(rules, [x.gold for x in aligned], [x.predicted for x in aligned])


def compute_f1_scores(
    rules: Rules, gold: Sequence[str | None], predicted: Sequence[str | None]
) -> dict[str, Any]:
    """Return scores from 0 to 1. None counts as the negative label."""
    gold_counts, predicted_counts = Counter(gold), Counter(predicted)
    correct_counts = Counter(a for a, b in zip(gold, predicted, strict=True) if a == b)

    def pool_counts(labels: Sequence[str]) -> dict[str, float]:
        correct_count, gold_count, predicted_count = (
            sum(counts[label] for label in labels)
            for counts in (correct_counts, gold_counts, predicted_counts)
        )
        return compute_scores(correct_count, gold_count, predicted_count)

    unknown_labels = [label for label in gold_counts if label and label not in rules.labels]
    relations, groups = rules.relations + unknown_labels, defaultdict(list)
    for label in relations:
        groups[label if label in unknown_labels else rules[label].group].append(label)
    # As in SemEval's official scorer, groups without a gold label are left out of the mean.
    group_f1 = [scores["f1"] for scores in map(pool_counts, groups.values()) if scores["gold"]]
    micro = pool_counts(relations)
    return {
        "micro_f1": micro["f1"],
        "macro_f1": sum(group_f1) / len(group_f1) if group_f1 else 0.0,
        "precision": micro["precision"],
        "recall": micro["recall"],
        "per_relation": {
            label: pool_counts([label])
            for label in relations
            if gold_counts[label] or predicted_counts[label]
        },
    }


def compute_scores(correct_count: int, gold_count: int, predicted_count: int) -> dict[str, float]:
    return {
        "precision": correct_count / predicted_count if predicted_count else 0.0,
        "recall": correct_count / gold_count if gold_count else 0.0,
        "f1": compute_f1(correct_count, gold_count, predicted_count),
        "gold": gold_count,
        "predicted": predicted_count,
    }


def compute_f1(correct_count: int, gold_count: int, predicted_count: int) -> float:
    return 2 * correct_count / (gold_count + predicted_count) if correct_count else 0.0


def compute_calibration_error(rules: Rules, aligned: Iterable[AlignedPrediction]) -> float | None:
    """Return the expected calibration error of the predictions that name a relation."""
    outcomes = [
        (each.score, each.predicted == each.gold)
        for each in aligned
        if each.score is not None and each.predicted != rules.negative
    ]
    if not outcomes or not all(0 <= score <= 1 for score, _ in outcomes):
        return None
    gaps: dict[int, float] = defaultdict(float)
    for score, is_correct in outcomes:
        bin_index = min(int(score * _CALIBRATION_BIN_COUNT), _CALIBRATION_BIN_COUNT - 1)
        gaps[bin_index] += score - is_correct
    return sum(map(abs, gaps.values())) / len(outcomes)


def format_metrics(metrics: dict[str, Any]) -> str:
    """Format the result of `compute_metrics` as a text table."""
    totals = [name for name, value in metrics.items() if isinstance(value, float)]
    width = max(map(len, [*totals, *metrics["per_relation"]]))
    lines = [f"{'relation':<{width}}  precision  recall      f1    gold  predicted"]
    lines += [
        f"{label:<{width}}  {row['precision']:9.4f}  {row['recall']:6.4f}  {row['f1']:6.4f}"
        f"  {row['gold']:6d}  {row['predicted']:9d}"
        for label, row in metrics["per_relation"].items()
    ]
    return "\n".join([*lines, "", *(f"{name:<{width}}  {metrics[name]:9.4f}" for name in totals)])
