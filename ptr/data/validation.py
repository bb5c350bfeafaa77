"""Validating records and pairs against the rules that they are used with."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ptr.data.formats.invalid_records import parse_or_skip
from ptr.data.formats.registry import ReadOptions
from ptr.data.pairing import (
    build_contexts,
    check_context_length,
    count_unknown_labels,
    generate_pairs,
    group_by_sentence,
)
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, Document, Example, InputRecord, to_document
from ptr.utils import limits
from ptr.utils.errors import InputError, LabelError, RecordError, add_error_location


def validate_records(
    records: Iterable[InputRecord], validate: Callable[[InputRecord], object], skip_invalid: bool
) -> Iterator[InputRecord]:
    """Yield the records that pass `validate`. Raise for any other, or skip and count it."""

    def validate_and_return(record: InputRecord, *_: object) -> InputRecord:
        validate(record)
        return record

    located = ((record.source, record) for record in records)
    return parse_or_skip(located, validate_and_return, ReadOptions(skip_invalid=skip_invalid))


def generate_valid_pairs(
    records: list[InputRecord],
    generate: Callable[[list[InputRecord]], list[CandidatePair]],
    skip_invalid: bool,
) -> tuple[list[InputRecord], list[CandidatePair]]:
    """Return the records for which `generate` raises no error, and its result for those."""
    # Pairs are expensive, so records are tried one by one only if one is invalid.
    with suppress(InputError):
        return records, generate(records)
    records = list(validate_records(records, lambda record: generate([record]), skip_invalid))
    return records, generate(records)


def check_size_limits(record: InputRecord) -> None:
    """Reject a document that has a sentence too large for a model."""
    if isinstance(record, Document):
        with add_error_location(record.source):
            if record.mentions:
                list(build_contexts(record, 0))
            elif len(record.text) > limits.MAX_CONTEXT_LENGTH:
                for context, _ in group_by_sentence(record, 0):
                    check_context_length(context)


def check_can_predict(rules: Rules, record: InputRecord) -> None:
    check_template_fields(generate_pairs([record]), rules)


def check_can_extract(rules: Rules, record: InputRecord) -> None:
    if (document := to_document(record)).mentions:
        check_can_predict(rules, document)
    else:
        check_size_limits(document)


def check_template_fields(pairs: Iterable[CandidatePair], rules: Rules) -> None:
    for pair in pairs:
        if missing := sorted(rules.fields - pair.get_template_fields().keys()):
            raise RecordError(
                f"the template needs {' and '.join(missing)}, which this example lacks. Add what "
                "is missing, or use a template without it.",
                pair.source,
            )


def resolve_labels(
    pairs: Iterable[CandidatePair], rules: Rules, allow_unlabeled: bool = False
) -> list[CandidatePair]:
    """Spell each label as its rule does, and reject a missing or unknown label.

    With `allow_unlabeled`, `pairs` may have no labels at all.
    """
    resolved = list(pairs)
    if allow_unlabeled and not any(pair.labels for pair in resolved):
        return resolved
    for index, pair in enumerate(resolved):
        check_has_label(pair)
        with add_error_location(pair.source):
            if (labels := tuple(map(rules.resolve_label, pair.labels))) != pair.labels:
                resolved[index] = replace(pair, labels=labels)
    return resolved


def check_has_label(pair: CandidatePair) -> None:
    if not pair.labels:
        raise LabelError(
            "found no 'relations'. Give an empty list for a document that has none."
            if pair.is_from_document
            else "found no 'relation' or 'label'. Label every example.",
            pair.source,
        )


def separate_unknown_labels(records: Iterable[InputRecord], rules: Rules) -> list[InputRecord]:
    """Move the relations that have no rule to their document's `unknown_label_relations`."""

    def separate(record: InputRecord) -> InputRecord:
        if isinstance(record, Example) or not record.relations:
            return record
        known = tuple(each for each in record.relations if rules.find_label(each.label))
        unknown = tuple(each for each in record.relations if not rules.find_label(each.label))
        unknown = record.unknown_label_relations + unknown
        return replace(record, relations=known, unknown_label_relations=unknown)

    return list(map(separate, records))


def prepare_evaluation_records(records: Sequence[InputRecord], rules: Rules) -> list[InputRecord]:
    """Allow for rare relations that the training set, and so the rules, did not have."""
    separated = separate_unknown_labels(records, rules)
    documents = (record for record in separated if isinstance(record, Document))
    known_count = sum(len(document.relations or ()) for document in documents)
    # Mostly unknown labels mean the wrong rules, which pairing will reject.
    return list(records) if count_unknown_labels(separated).total() > known_count else separated


def validate_unique_ids(records: Iterable[InputRecord], skip_invalid: bool) -> list[InputRecord]:
    """A record is invalid if an earlier one has its id."""
    return list(validate_records(records, partial(_register_id, {}), skip_invalid))


def check_unique_ids(records: Iterable[InputRecord]) -> None:
    sources_by_id: dict[str, str] = {}
    for record in records:
        _register_id(sources_by_id, record)


def _register_id(sources_by_id: dict[str, str], record: InputRecord) -> None:
    if record.id in sources_by_id:
        raise RecordError(
            f"the id {record.id!r} is also used at {sources_by_id[record.id]}. Give each record "
            "a unique id.",
            record.source,
        )
    sources_by_id[record.id] = record.source


def find_type_violations(pairs: Iterable[CandidatePair], rules: Rules) -> list[CandidatePair]:
    """Return the pairs whose entity types the rule of their own label excludes."""
    return [
        pair for pair in pairs if pair.label and not rules[pair.label].allows_types(*pair.types)
    ]
