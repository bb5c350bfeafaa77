"""Renaming the other usual names of an example's fields to ptr's."""

from ptr.data.formats.examples import has_role
from ptr.data.formats.fields import TEXT_KEYS, Record, has_list_field

TEXT_ALIASES = ("senttext", "sent", "context", "content")
_LABEL_ALIASES = ("relation_type", "relation_label", "rel", "predicate")
_ROLE_ALIASES = (
    ("head", "tail"),
    ("head_entity", "tail_entity"),
    ("subject_entity", "object_entity"),
    ("subj", "obj"),
    ("sub", "obj"),
    *((f"{stem}1", f"{stem}2") for stem in ("e", "ent", "entity", "entity_", "arg", "term")),
)
_SUFFIXES = {"": "", "_name": "_text"} | {
    suffix: suffix for suffix in ("_text", "_type", "_start", "_end", "_offset")
}
_SUBJECT_KEYS = {
    f"{aliases[0]}{suffix}": aliases
    for aliases in _ROLE_ALIASES
    for suffix in ("", "_name", "_text")
} | {f"{aliases[0]}_start": aliases for aliases in _ROLE_ALIASES if aliases[0] != "subj"}


def rename_text_alias(record: Record) -> Record:
    if record.keys().isdisjoint(TEXT_KEYS):
        for alias in TEXT_ALIASES:
            if isinstance(record.get(alias), str):
                return {**record, "text": record[alias]}
    return record


def rename_role_aliases(record: Record) -> Record:
    """Rename fields such as "head", "tail" and "head_type", unless `record` is a document."""
    if any(has_list_field(record, key) and record[key] for key in ("entities", "relations")):
        return record
    aliases = next((_SUBJECT_KEYS[key] for key in record if key in _SUBJECT_KEYS), None)
    if aliases and "subject" not in record:
        subject, object_ = (
            {
                f"{role}{new_suffix}": record[f"{alias}{suffix}"]
                for suffix, new_suffix in _SUFFIXES.items()
                if f"{alias}{suffix}" in record
            }
            for role, alias in zip(("subject", "object"), aliases, strict=True)
        )
        if object_:
            record = {**record, **subject, **object_}
    label_key = next((key for key in _LABEL_ALIASES if key in record), None)
    if (
        label_key
        and has_role(record, "subject")
        and record.keys().isdisjoint(("relation", "label"))
    ):
        record = {**record, "relation": record[label_key]}
    return record
