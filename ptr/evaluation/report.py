"""The HTML report that training and `score` write."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ptr.evaluation.alignment import AlignedPrediction
from ptr.evaluation.metrics import compute_metrics
from ptr.rules import Rules
from ptr.writers.html import build_loss_chart, mark_spans, shorten_runs, write_html

_MAX_SHOWN_ERRORS = 25


def write_evaluation_report(
    path: str | Path,
    rules: Rules,
    aligned_by_title: Mapping[str, Sequence[AlignedPrediction]],
    log_history: Sequence[Mapping[str, float]] = (),
    quote_examples: bool = True,
    end_to_end_by_title: Mapping[str, Mapping[str, float]] | None = None,
    match: str | None = None,
) -> None:
    """Write one section for each title, and the loss curves of the Trainer's `log_history`.

    `end_to_end_by_title` has any of the metrics of `compute_end_to_end_metrics`. `match` is the
    matching rule of `aligned_by_title`, if its predictions have their own spans.
    """
    sections = []
    for title, aligned in aligned_by_title.items():
        indices = find_most_confident_errors(rules, aligned)
        errors = [_describe_error(rules, aligned[index]) for index in indices]
        sections.append(
            {
                "title": title,
                "scores": compute_metrics(rules, aligned),
                "end_to_end": (end_to_end_by_title or {}).get(title, {}),
                "matrix": _build_confusion_matrix(rules, aligned),
                "errors": errors if quote_examples else None,
            }
        )
    write_html(
        path, "evaluation.html", sections=sections, match=match, chart=build_loss_chart(log_history)
    )


def find_most_confident_errors(rules: Rules, aligned: Sequence[AlignedPrediction]) -> list[int]:
    """Return the indices of the errors that the report shows."""
    indices = [i for i, each in enumerate(aligned) if len(set(_get_labels(rules, each))) > 1]
    return sorted(indices, key=lambda index: -(aligned[index].score or 0))[:_MAX_SHOWN_ERRORS]


def _get_labels(rules: Rules, aligned: AlignedPrediction) -> tuple[str, str]:
    default = rules.negative or "(no prediction)"
    return aligned.gold or default, aligned.predicted or default


def _build_confusion_matrix(rules: Rules, aligned: Sequence[AlignedPrediction]) -> dict[str, Any]:
    counts = Counter(_get_labels(rules, each) for each in aligned)
    present = dict.fromkeys(label for cell in counts for label in cell)
    labels = [label for label in dict.fromkeys([*rules.labels, *present]) if label in present]
    # No metric depends on true negatives, and those of documents are not counted.
    rows = [
        [None if gold == other == rules.negative else counts[gold, other] for other in labels]
        for gold in labels
    ]
    return {"labels": labels, "rows": rows}


def _describe_error(rules: Rules, aligned: AlignedPrediction) -> dict[str, Any]:
    pair, explanation = aligned.pair, aligned.prediction and aligned.prediction.explanation
    fields = pair.get_template_fields() | {"text": ""}
    marks = [(mention.offsets, role) for role, mention in pair.mentions.items()]
    return {
        "id": pair.id,
        "runs": shorten_runs(mark_spans(pair.context.text, marks)),
        "score": aligned.score,
        "rendered_labels": [
            (side, label, rules.render_template(label, fields) if label in rules.labels else "")
            for side, label in zip(("gold", "predicted"), _get_labels(rules, aligned), strict=True)
        ],
        "masks": explanation.to_record()["masks"] if explanation else [],
    }
