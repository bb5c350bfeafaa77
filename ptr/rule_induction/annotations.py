"""Collecting the annotations of labeled records, before any rules define their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from ptr.data.pairing import generate_pairs
from ptr.data.validation import check_has_label, validate_records
from ptr.rule_induction.label_names import find_canonical_labels
from ptr.schema.documents import Document, Example, InputRecord, Mention
from ptr.utils.errors import RecordError


def collect_annotated_examples(
    records: Sequence[InputRecord], skip_invalid: bool = False
) -> list[Example]:
    """Return an example for each annotated label, in that label's most frequent spelling."""
    examples: list[Example] = []
    has_entities = any(isinstance(record, Document) or record.subject for record in records)
    for record in validate_records(records, partial(_validate_record, has_entities), skip_invalid):
        examples += _generate_examples(record) if isinstance(record, Document) else [record]
    canonical_labels = find_canonical_labels([str(example.relation) for example in examples])
    return [
        replace(example, relation=canonical_labels[str(example.relation)]) for example in examples
    ]


def _generate_examples(document: Document) -> Iterator[Example]:
    """Yield the relations, also those across sentences, once for each pair of mention types."""
    mentions = document.mentions or ()
    representatives: dict[int, dict[str | None, Mention]] = {}
    for entity in document.group_entities():
        by_type = {mentions[i].type: mentions[i] for i in reversed(entity.mention_indices)}
        for index in entity.mention_indices:
            representatives[index] = by_type | {mentions[index].type: mentions[index]}
    for relation in document.relations or ():
        subjects, objects = representatives[relation.subject], representatives[relation.object]
        for pair in product(subjects.values(), objects.values()):
            yield Example(document.id, document.text, *pair, relation.label, document.source)


def _validate_record(has_entities: bool, record: InputRecord) -> None:
    for pair in generate_pairs([record]):
        check_has_label(pair)
        if has_entities and not pair.subject:
            raise RecordError("found no subject and object. Other records have them.", pair.source)
