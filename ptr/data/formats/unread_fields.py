"""Rejecting annotations that no reader uses, which would otherwise be dropped silently."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ptr.data.formats.fields import TEXT_KEYS, Record
from ptr.utils.errors import FileError, RecordError

_ANNOTATION_KEY = re.compile(
    r"(?:^|_)(?:entit(?:y|ies)|ents?|mentions?|spans?|ner|relations?|rels?|triplet?s?|spo|labels"
    r"|annotations?|denotations|subj|obj|head|tail|(?:e|arg|start|end)_?[12ab])(?:[12]|_|$)"
)
_ANNOTATION_FIELD = re.compile(r"start|begin|offset|pos$|span|head|subj|^(?:text|name|type|label)$")
_SERIALIZED_LIST = re.compile(r"\s*\[\s*[\[{(]")
_ENTITY_MARKER = re.compile(r"[<\[]/(?:e1|ent1|entity1|arg1|head|subj|subject)[>\]]", re.IGNORECASE)
_READ_KEYS = (*TEXT_KEYS, "id", "label", "relation")
_MAX_NAME_LENGTH = 60
_MIN_NAME_ROW_FRACTION = 0.8
_EXAMPLE_FIX = "Name the entity fields 'subject' and 'object'."


def check_foreign_format(record: Record) -> None:
    if "passages" in record and "entities" in record and record.keys().isdisjoint(TEXT_KEYS):
        raise RecordError(
            "found BigBio's schema, which ptr does not read. Use the corpus's original files."
        )


def check_text_only_record(record: Record, raw_text: bool) -> None:
    """Reject a record that would be read without entities, but seems to have some."""
    if "denotations" in record:
        raise RecordError(
            "found PubAnnotation's format, which ptr does not read. Convert it to BioC."
        )
    if "annotation_id" in record and any(map(_is_annotation, record.values())):
        raise RecordError(
            "found Label Studio's JSON-MIN or CSV export, which has no relations. Export the "
            "project as JSON."
        )
    if isinstance(label := record.get("label"), str) and _SERIALIZED_LIST.match(label):
        raise RecordError("found a list of spans as the 'label'. Export the project as JSON.")
    keys = [key for key in record if key not in _READ_KEYS and _ANNOTATION_KEY.search(key)]
    unread_keys = [key for key in keys if _is_annotation(record[key])]
    fix = "Convert them to ptr's 'entities' and 'relations', which are JSON lists."
    scalar_keys = [key for key in keys if isinstance(record[key], str | int | float)]
    # One such name alone, as in "head", is usually metadata.
    if not (unread_keys or raw_text) and len(scalar_keys) + ("relation" in record) > 1:
        unread_keys, fix = scalar_keys, _EXAMPLE_FIX
    if unread_keys:
        raise RecordError(
            f"no reader uses the fields {', '.join(map(repr, unread_keys))}, which seem to be "
            f"annotations. {fix} {_describe_override(raw_text)}"
        )
    text = record.get("text", record.get("sentence"))
    if not raw_text and isinstance(text, str) and (marker := _ENTITY_MARKER.search(text)):
        raise RecordError(
            f"found the entity marker {marker[0]!r} in the text. Mark the subject as "
            f"<e1>...</e1> and the object as <e2>...</e2>. {_describe_override(raw_text)}"
        )


def check_name_columns(rows: Sequence[tuple[str, Record]]) -> None:
    """Reject labeled texts that have two further columns with names from their text."""
    counts = Counter(key for _, row in rows for key in _find_name_columns(row))
    keys = [key for key, count in counts.items() if count >= _MIN_NAME_ROW_FRACTION * len(rows)]
    if len(keys) > 1:
        raise FileError(
            f"no reader uses the fields {', '.join(map(repr, keys))}, whose values occur in the "
            f"text as entities do. {_EXAMPLE_FIX} {_describe_override(raw_text=False)}",
            rows[0][0],
        )


def _find_name_columns(row: Record) -> list[str]:
    text = str(row.get("text", row.get("sentence", ""))).casefold()
    return [
        key
        for key, value in row.items()
        if key not in _READ_KEYS and isinstance(value, str) and not value.isdigit()
        if 1 < len(value) < min(len(text), _MAX_NAME_LENGTH) and value.casefold() in text
    ]


def _describe_override(raw_text: bool) -> str:
    return f"Otherwise remove them, or set `input_format` to {'text' if raw_text else 'examples'}."


def _is_annotation(value: Any) -> bool:
    match value:
        case str():
            return _SERIALIZED_LIST.match(value) is not None
        case Mapping():
            return any(_ANNOTATION_FIELD.search(str(key).lower()) for key in value)
        case [[_, _, *_], *_]:
            return True
        case [Mapping() as first, *_]:
            return bool(first)
    return False
