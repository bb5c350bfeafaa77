"""Converting texts whose entities and triples are names without offsets to native documents."""

from collections.abc import Mapping, Sequence
from typing import Any

from ptr.data.formats.documents import get_first_entity
from ptr.data.formats.fields import (
    Record,
    get_list_field,
    get_offsets,
    get_required_field,
    get_string_field,
    get_text_or_tokens,
    has_list_field,
    normalize_record,
)
from ptr.data.spans import Offsets, find_mentions
from ptr.utils.errors import RecordError, add_error_location, truncate_repr

_TRIPLE_KEYS = (
    "triples",
    "triple_list",
    "triplets",
    "spo_list",
    "relation_list",
    "relationmentions",
)
_NAME_KEYS = ("text", "name", "@value")
_ROLE_KEYS = (("subject", "head", "sub", "em1text"), ("object", "tail", "obj", "em2text"))
_LABEL_KEYS = ("relation", "predicate", "rel", "label", "type")


def has_named_annotations(record: Record) -> bool:
    """Whether `record` has a triple or an entity that only a name identifies."""
    match record.get("entities"):
        case [str(), *_]:
            return True
    entity = get_first_entity(record)
    has_offsets = any(key.startswith(("start", "end")) for key in entity)
    return has_named_triples(record) or (
        not has_offsets and not entity.keys().isdisjoint(_NAME_KEYS)
    )


def has_named_triples(record: Record) -> bool:
    match record.get("relations"):
        case [[str(), str(), str()], *_]:
            return True
        case [Mapping() as relation, *_]:
            fields = normalize_record(relation)
            subject = next((fields[key] for key in _ROLE_KEYS[0] if key in fields), 0)
            if isinstance(subject, Mapping) or (isinstance(subject, str) and not subject.isdigit()):
                return True
    return any(has_list_field(record, key) for key in _TRIPLE_KEYS)


def is_triple_list(record: Record) -> bool:
    is_empty = not get_first_entity(record) and record.get("relations") == []
    return has_named_annotations(record) or (is_empty and "text" in record)


def convert_triple_list(record: Record) -> Record:
    text = get_text_or_tokens(record)
    table = _EntityTable(text)
    listed_indices, listed_ids = [], {}
    for index, raw in enumerate(get_list_field(record, "entities")):
        with add_error_location(f"entity {index}"):
            listed_indices.append(table.add_entity(raw))
            if isinstance(raw, Mapping) and (id_ := get_string_field(normalize_record(raw), "id")):
                listed_ids[id_] = listed_indices[-1]
    document: dict[str, Any] = {
        "id": record.get("id", ""),
        "text": text,
        "entities": table.mentions,
        "has_all_entities": "entities" in record,
    }
    if key := next((key for key in (*_TRIPLE_KEYS, "relations") if key in record), None):
        document["relations"] = []
        for index, raw in enumerate(get_list_field(record, key)):
            with add_error_location(f"{key}[{index}]"):
                document["relations"].append(
                    _convert_triple(raw, table, listed_indices, listed_ids)
                )
    return document


class _EntityTable:
    """The mentions of one text. All occurrences of a name are one entity."""

    def __init__(self, text: str) -> None:
        self.mentions: list[dict[str, Any]] = []
        self._text = text
        self._indices_by_name: dict[str, list[int]] = {}
        self._indices_by_span: dict[Offsets, int] = {}

    def add_entity(self, raw: Any, default_type: str | None = None) -> int:
        """Return the index of the first mention of an entity, given as a name or an object."""
        entity = normalize_record(raw if isinstance(raw, Mapping) else {"text": raw})
        entity_type = get_string_field(entity, "type", "label") or default_type
        name = get_string_field(entity, *_NAME_KEYS)
        if "start" in entity:
            span = get_offsets(entity)
            if span not in self._indices_by_span:
                self._add_mention(span, entity_type, name)
            return self._indices_by_span[span]
        if name is None:
            raise RecordError(f"expected an entity's name, found {truncate_repr(raw)}. Add it.")
        if name not in self._indices_by_name:
            spans = find_mentions(self._text, name)
            # The text's spelling is the id, so names that differ only in case are one entity.
            name = self._text[slice(*spans[0])]
            for span in spans if name not in self._indices_by_name else ():
                self._add_mention(span, entity_type, name)
        indices = self._indices_by_name[name]
        for index in indices:
            self.mentions[index]["entity_id"] = name
        return indices[0]

    def _add_mention(self, span: Offsets, entity_type: str | None, name: str | None) -> None:
        actual = self._text[slice(*span)]
        self._indices_by_span.setdefault(span, len(self.mentions))
        self._indices_by_name.setdefault(name or actual, []).append(len(self.mentions))
        # A name that differs in more than case is kept, for the error that it causes.
        text = actual if name is None or name.casefold() == actual.casefold() else name
        self.mentions.append({"start": span[0], "end": span[1], "type": entity_type, "text": text})


def _convert_triple(
    raw: Any, table: _EntityTable, listed_indices: Sequence[int], listed_ids: Mapping[str, int]
) -> Record:
    if isinstance(raw, list | tuple):
        if len(raw) != 3:
            raise RecordError(f"expected [subject, relation, object], found {truncate_repr(raw)}.")
        raw = dict(zip(("subject", "relation", "object"), raw, strict=True))
    triple = normalize_record(raw)
    relation: dict[str, Any] = {"relation": get_string_field(triple, *_LABEL_KEYS)}
    for keys in _ROLE_KEYS:
        entity = get_required_field(triple, *keys)
        if isinstance(entity, str) and entity in listed_ids:
            relation[keys[0]] = listed_ids[entity]
        elif listed_indices and isinstance(entity, int):
            if not 0 <= entity < len(listed_indices):
                raise RecordError(
                    f"expected a zero-based index into the {len(listed_indices)} entities, "
                    f"found {entity}."
                )
            relation[keys[0]] = listed_indices[entity]
        else:
            relation[keys[0]] = table.add_entity(entity, _get_role_type(triple, keys))
    return relation


def _get_role_type(triple: Record, role_keys: Sequence[str]) -> str | None:
    value = next((triple[f"{key}_type"] for key in role_keys if f"{key}_type" in triple), "")
    # DuIE 2.0 nests an object, and its type, under "@value".
    return get_string_field(value if isinstance(value, Mapping) else {"@value": value}, "@value")
