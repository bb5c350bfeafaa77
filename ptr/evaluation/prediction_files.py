"""Parsing the files that are scored: labels by id, triples, and annotated documents."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ptr.data.formats.aliases import TEXT_ALIASES
from ptr.data.formats.examples import get_entity_fields
from ptr.data.formats.fields import (
    TEXT_KEYS,
    Record,
    get_label,
    get_offsets,
    get_required_field,
    get_string_field,
    normalize_record,
    normalize_row,
)
from ptr.data.formats.invalid_records import parse_or_skip
from ptr.data.formats.records import SourceRecord
from ptr.data.formats.registry import FORMATS, ReadOptions, find_candidate_formats
from ptr.rules import Rules
from ptr.schema.documents import Document, Mention, to_document
from ptr.schema.predictions import Explanation, Prediction, ScoredName, Triple
from ptr.utils.errors import LabelError, RecordError, add_error_location, truncate_repr

_EXAMPLE_FORMATS = ("examples", "tacred", "fewrel", "opennre")


def are_documents(records: list[SourceRecord]) -> bool:
    """Whether `records` are annotated documents, as `RelationExtractor.annotate` returns."""

    def is_document(record: Record) -> bool:
        # A line of `predict` may list 'relations' too, but has a label and no text.
        if record.keys().isdisjoint(TEXT_KEYS) and record.keys() & {"relation", "label"}:
            return False
        return _detect_record_format(record, "examples") not in _EXAMPLE_FORMATS

    return any(is_document(normalize_row(raw)) for _, raw in records if isinstance(raw, Mapping))


def are_triples(records: list[SourceRecord]) -> bool:
    """Whether `extract` wrote `records`. Unlike examples, triples have mentions but no text."""
    return not records or (_has_any_key(records[0], "subject") and not has_texts(records))


def has_texts(records: list[SourceRecord]) -> bool:
    """Whether `records` are examples or documents, and not only ids with labels."""
    mappings = (each for each in records if isinstance(each[1], Mapping))
    return any(
        _has_any_key(each, *TEXT_KEYS, *TEXT_ALIASES, "data", "passages") for each in mappings
    )


def parse_predictions(
    records: Iterable[SourceRecord], rules: Rules, options: ReadOptions | None = None
) -> dict[str, Prediction]:
    """Parse labeled examples, the output of `predict` or `id<TAB>label` lines, by id."""
    predictions: dict[str, Prediction] = {}

    def parse(raw: Any, index: int, _: str) -> tuple[str, Prediction]:
        record = normalize_row(raw)
        if (id_ := get_string_field(record, "id") or str(index)) in predictions:
            raise RecordError(f"the id {id_!r} is repeated. Give each record a unique id.")
        return id_, _parse_prediction(record, rules)

    for id_, prediction in parse_or_skip(records, parse, options):
        predictions[id_] = prediction
    return predictions


def parse_triples(records: Iterable[SourceRecord], rules: Rules) -> dict[str, list[Triple]]:
    """Parse the output of `extract`, by document id."""
    triples = defaultdict(list)
    for source, raw in records:
        with add_error_location(source):
            record = normalize_row(raw)
            get_required_field(record, "id")
            triples[str(get_string_field(record, "id"))].append(parse_triple(record, rules))
    return triples


def parse_triple(record: Record, rules: Rules) -> Triple:
    subject, object_ = (_parse_mention(record, role) for role in ("subject", "object"))
    return Triple(subject, object_, _parse_prediction(record, rules))


def parse_documents(
    records: Iterable[SourceRecord], rules: Rules
) -> list[tuple[Document, list[Triple]]]:
    """Parse predictions in a document format: each document, and its relations as triples."""
    results = []
    for index, (source, raw) in enumerate(records):
        with add_error_location(source):
            record = normalize_row(raw)
            name = _detect_record_format(record, "documents")
            if parsed := FORMATS[name].parse(record, str(index), source):
                # A `Document` keeps no scores or explanations, so they come from its record.
                raw_relations = record.get("relations", []) if name == "documents" else []
                document = to_document(parsed)
                results.append((document, _build_triples(document, raw_relations, rules)))
    return results


def _build_triples(document: Document, raw_relations: list[Any], rules: Rules) -> list[Triple]:
    mentions, triples = document.mentions or (), []
    for index, relation in enumerate(document.relations or ()):
        fields = normalize_record(raw_relations[index]) if raw_relations else {}
        with add_error_location(f"relation {index}"):
            prediction = _parse_prediction({**fields, "relation": relation.label}, rules)
        triples.append(Triple(mentions[relation.subject], mentions[relation.object], prediction))
    return triples


def _detect_record_format(record: Record, default: str) -> str:
    return next(iter(find_candidate_formats(record)), default)


def _has_any_key(source_record: SourceRecord, *keys: str) -> bool:
    source, raw = source_record
    with add_error_location(source):
        return not normalize_row(raw).keys().isdisjoint(keys)


def _parse_mention(record: Record, role: str) -> Mention:
    fields = get_entity_fields(record, role)
    entity_type, entity_id = (get_string_field(fields, key) for key in ("type", "entity_id"))
    return Mention(*get_offsets(fields), entity_type, entity_id)


def _parse_prediction(record: Record, rules: Rules) -> Prediction:
    if (label := get_label(record)) is None:
        raise LabelError("found no 'relation' or 'label'. Scoring needs one in every record.")
    explanation = None
    # F1 does not need it, so an invalid one is ignored.
    with suppress(KeyError, TypeError, ValueError):
        masks = [
            (mask["sub_prompt"], [ScoredName(w["word"], float(w["score"])) for w in mask["words"]])
            for mask in record["explanation"]["masks"]
        ]
        explanation = Explanation(record["explanation"]["sentence"], masks)
    relations = _parse_relations(record["relations"], rules) if "relations" in record else None
    return Prediction(rules.resolve_label(label), _parse_score(record), (), explanation, relations)


def _parse_score(record: Record) -> float | None:
    """F1 does not need a score, so an invalid one is ignored."""
    with suppress(KeyError, TypeError, ValueError):
        return float(record["score"])
    return None


def _parse_relations(items: Any, rules: Rules) -> list[ScoredName]:
    """Parse the `relations` of a multi-label model's `predict`."""
    try:
        labels = [(str(item["relation"]), _parse_score(item)) for item in items or ()]
    except KeyError, TypeError:
        raise RecordError(
            f"expected 'relations' to list objects with 'relation', found "
            f"{truncate_repr(items)}. Correct it, or remove it."
        ) from None
    return [ScoredName(rules.resolve_label(label), score or 0) for label, score in labels]
