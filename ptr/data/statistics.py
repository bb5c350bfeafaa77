"""How the labels of a data set compare with the rules."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ptr.data.pairing import (
    count_unknown_labels,
    generate_pairs,
    log_unknown_labels,
    log_unpaired_relations,
    split_labels,
)
from ptr.data.passages import compute_max_distance, measure_fact_spans, needs_document_context
from ptr.data.validation import (
    check_template_fields,
    find_type_violations,
    generate_valid_pairs,
    resolve_labels,
    separate_unknown_labels,
)
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, InputRecord


def summarize_labels(
    records: Iterable[InputRecord], rules: Rules, skip_invalid: bool = False
) -> dict[str, Any]:
    """Return the `counts` per label, the `unknown_labels` and the ids of `type_violations`."""

    def generate(records: list[InputRecord]) -> list[CandidatePair]:
        pairs = list(generate_pairs(records, rules, max_distance))
        check_template_fields(pairs, rules)
        return pairs

    records = separate_unknown_labels(records, rules)
    # These are the pairs that training would use by default.
    spans = list(measure_fact_spans(records, rules))
    max_distance = compute_max_distance(spans) if needs_document_context(spans) else None
    records, pairs = generate_valid_pairs(records, generate, skip_invalid)
    log_unpaired_relations(records, pairs, max_distance)
    log_unknown_labels(records)
    unknown = Counter(
        pair.label for pair in pairs if pair.label and not rules.find_label(pair.label)
    )
    known = split_labels(
        resolve_labels((p for p in pairs if p.label and p.label not in unknown), rules)
    )
    counts = Counter(pair.label for pair in known)
    return {
        "counts": {label: counts[label] for label in rules.labels},
        "unknown_labels": unknown + count_unknown_labels(records),
        "type_violations": [pair.id for pair in find_type_violations(known, rules)],
    }
