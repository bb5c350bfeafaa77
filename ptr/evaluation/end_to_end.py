"""Scoring what is extracted from raw text: the entities, and the triples between them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ptr.data.spans import Offsets
from ptr.evaluation.alignment import align_documents
from ptr.evaluation.matching import get_type_key
from ptr.evaluation.metrics import compute_metrics, compute_scores
from ptr.evaluation.prediction_files import parse_triple
from ptr.rules import Rules
from ptr.schema.documents import Document, Mention


def compute_end_to_end_metrics(
    rules: Rules,
    gold: Sequence[Document],
    results: Sequence[tuple[Document, Sequence[Mapping[str, Any]]]],
) -> dict[str, float]:
    """Score the `results` of `extract_stream`, which are in the order of `gold`.

    Matching is strict. If no mention of `results` has a type, only spans are compared.
    """
    mentions = [document.mentions or () for document, _ in results]
    triples = [[parse_triple(record, rules) for record in records] for _, records in results]
    match = "strict" if has_types(mentions) else "boundaries"
    metrics = compute_metrics(rules, align_documents(gold, triples, rules, match))
    return compute_entity_metrics(gold, mentions) | {
        "end_to_end_f1": metrics["micro_f1"],
        "end_to_end_precision": metrics["precision"],
        "end_to_end_recall": metrics["recall"],
    }


def compute_entity_metrics(
    gold: Sequence[Document], predicted: Sequence[Sequence[Mention]]
) -> dict[str, float]:
    """Score the mentions of each document by span and type, or by span if none has a type."""
    use_types = has_types(predicted)

    def collect_keys(mentions: Iterable[Mention]) -> set[tuple[Offsets, str]]:
        return {(each.offsets, get_type_key(each) if use_types else "") for each in mentions}

    correct_count = gold_count = predicted_count = 0
    for document, mentions in zip(gold, predicted, strict=True):
        expected, actual = collect_keys(document.mentions or ()), collect_keys(mentions)
        # A gold mention without a type matches one remaining mention of its span.
        untyped = {(offsets, "") for offsets, _ in actual - expected}
        correct_count += len(expected & (actual | untyped))
        gold_count += len(expected)
        predicted_count += len(actual)
    scores = compute_scores(correct_count, gold_count, predicted_count)
    return {f"entity_{name}": scores[name] for name in ("f1", "precision", "recall")}


def has_types(mentions_by_document: Iterable[Iterable[Mention]]) -> bool:
    return any(mention.type for mentions in mentions_by_document for mention in mentions)
