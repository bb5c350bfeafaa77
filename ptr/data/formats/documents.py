"""ptr's native document format, to which every other document format is converted first."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from ptr.data.formats.context import ReadReport
from ptr.data.formats.fields import (
    Record,
    get_list_field,
    get_offsets,
    get_required_field,
    get_string_field,
    get_text,
    get_text_or_tokens,
    get_type_field,
    normalize_record,
    parse_integer,
)
from ptr.data.offset_validation import SpanAnnotation, validate_span_offsets
from ptr.data.spans import trim_span
from ptr.schema.documents import Document, Mention, Relation
from ptr.utils import limits
from ptr.utils.errors import RecordError, add_error_location


def parse_document(record: Record, default_id: str, location: str) -> Document:
    text = get_text(record, allow_blank=True, max_length=limits.MAX_DOCUMENT_LENGTH)
    annotations, attributes = [], []
    for index, raw in enumerate(get_list_field(record, "entities")):
        role = f"entity {index}"
        with add_error_location(role):
            entity = normalize_record(raw)
            offsets = get_offsets(entity)
            annotations.append(SpanAnnotation(role, offsets, get_string_field(entity, "text")))
            entity_type = get_type_field(entity, "type", "label")
            attributes.append((entity_type, get_string_field(entity, "entity_id")))
    validate_span_offsets(text, annotations)
    # A mouse selection often includes the following space.
    mentions = [
        Mention(*trim_span(text, *annotation.offsets), *type_and_id)
        for annotation, type_and_id in zip(annotations, attributes, strict=True)
    ]
    relations = []
    for index, raw in enumerate(get_list_field(record, "relations")):
        with add_error_location(f"relation {index}"):
            relations.append(_parse_relation(normalize_record(raw), len(mentions)))
    return Document(
        get_string_field(record, "id") or default_id,
        text,
        tuple(mentions) if "entities" in record else None,
        tuple(relations) if "relations" in record else None,
        location,
        has_all_entities=record.get("has_all_entities") is not False,
    )


def get_first_entity(record: Record) -> Record:
    """Return the first of "entities" for format detection, or an empty record."""
    match record.get("entities"):
        case [Mapping() as entity, *_]:
            return normalize_record(entity)
    return {}


def drop_annotations(record: Record) -> Record:
    return {"id": record.get("id", ""), "text": get_text_or_tokens(record)}


def drop_blank_entities(
    document: dict[str, Any], report: ReadReport, location: str
) -> dict[str, Any]:
    """Remove and count the unused spans without text, which a stray click in a tool creates."""
    text, relations = document["text"], document.get("relations", [])
    used_indices = {relation[role] for relation in relations for role in ("subject", "object")}
    retained = {
        index: entity
        for index, entity in enumerate(document.get("entities", []))
        if index in used_indices
        or not 0 <= entity["start"] <= entity["end"] <= len(text)
        or text[entity["start"] : entity["end"]].strip()
        or get_string_field(entity, "text")
    }
    if dropped_count := len(document.get("entities", [])) - len(retained):
        notice = "Dropped %d entities that are empty or only whitespace, and in no relation."
        report.add_notice(notice, location, dropped_count)
        new_indices = {index: position for position, index in enumerate(retained)}
        document["entities"] = list(retained.values())
        relations[:] = [
            build_relation_record(new_indices, each["subject"], each["object"], each["relation"])
            for each in relations
        ]
    return document


def build_relation_record(
    entity_indices: Mapping[Any, int], subject_key: Any, object_key: Any, label: Any
) -> dict[str, Any]:
    """Build a native relation from one that refers to its entities by key."""
    for key in (subject_key, object_key):
        if key not in entity_indices:
            raise RecordError(
                f"a relation refers to the entity {key}, which the document lacks. "
                "Add the entity, or remove the relation."
            )
    return {
        "subject": entity_indices[subject_key],
        "object": entity_indices[object_key],
        "relation": label,
    }


def assign_entity_ids[Key: Hashable](clusters: Iterable[Iterable[Key]]) -> dict[Key, str]:
    """Number the coreference `clusters`, merging those that share a mention."""
    parents: dict[Key, Key] = {}

    def find_root(key: Key) -> Key:
        while (parent := parents.setdefault(key, key)) != key:
            parents[key] = parents[parent]
            key = parent
        return key

    for cluster in clusters:
        roots = list(map(find_root, cluster))
        parents.update((root, roots[0]) for root in roots)
    ids: dict[Key, str] = {}
    return {key: ids.setdefault(find_root(key), str(len(ids))) for key in parents}


def _parse_relation(relation: Record, entity_count: int) -> Relation:
    subject = parse_integer(get_required_field(relation, "subject", "head"))
    object_ = parse_integer(get_required_field(relation, "object", "tail"))
    for index in (subject, object_):
        if not 0 <= index < entity_count:
            raise RecordError(
                f"expected a zero-based index into the {entity_count} entities, found {index}."
            )
    if (label := get_string_field(relation, "relation", "label", "type")) is None:
        raise RecordError("it has no label. Add one to every relation.")
    return Relation(subject, object_, label)
