"""Choosing a joint model's context and decision rule from its training data."""

import logging
from collections.abc import Sequence

from ptr.data.pairing import find_multi_label_pairs
from ptr.data.passages import (
    compute_crossing_fraction,
    compute_max_distance,
    measure_fact_spans,
    needs_document_context,
)
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, Document, InputRecord
from ptr.storage.schemas import PairSettings

logger = logging.getLogger(__name__)

_MIN_MULTI_LABEL_FRACTION = 0.05


def resolve_context(
    records: Sequence[InputRecord], rules: Rules, context: str | None, previous: PairSettings
) -> PairSettings:
    """`context` is the user's choice. `previous` is what a trained model or a teacher has."""
    spans = list(measure_fact_spans(records, rules))
    fraction = compute_crossing_fraction(spans)
    if context is None:
        is_needed = needs_document_context(spans) or previous.max_distance is not None
        context = "document" if is_needed else "sentence"
    reason = f"{fraction:.0%} of the training facts join entities that share no sentence."
    if context == "sentence":
        if fraction:
            logger.info("The context is the sentence. %s", reason)
        return PairSettings()
    distance = max(compute_max_distance(spans), previous.max_distance or 0)
    message = "The context is the document, and mentions pair within %d characters. %s"
    logger.info(message, distance, reason)
    links_mentions = previous.links_mentions or any(map(_has_cluster, records))
    return PairSettings(max_distance=distance, links_mentions=links_mentions)


def resolve_multi_label(
    pairs: Sequence[CandidatePair], rules: Rules, choice: bool | None, previous: bool
) -> bool:
    related = (pair for pair in pairs if pair.label != rules.negative)
    sources, related_count = find_multi_label_pairs(related)
    fraction = len(sources) / max(related_count, 1)
    if choice is None:
        choice = previous or fraction > _MIN_MULTI_LABEL_FRACTION
    if choice:
        message = "A pair may get several labels. %.0f%% of the related training pairs have them."
        logger.info(message, 100 * fraction)
    return choice


def log_multi_label_pairs(pairs: Sequence[CandidatePair]) -> None:
    """For a model that predicts one label."""
    if sources := find_multi_label_pairs(pairs)[0]:
        logger.warning(
            "%d pairs have more than one label. Each label is learned and scored, but a "
            "prediction has only one. The first: %s.",
            len(sources),
            sources[0],
        )


def _has_cluster(record: InputRecord) -> bool:
    indices = record.list_entity_indices() if isinstance(record, Document) else []
    return len(set(indices)) < len(indices)
