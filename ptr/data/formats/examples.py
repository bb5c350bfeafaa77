"""Formats with one example per record: ptr's native format, TACRED, OpenNRE and FewRel."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from ptr.data.formats.fields import (
    Record,
    get_label,
    get_offsets,
    get_required_field,
    get_string_field,
    get_string_list_field,
    get_text,
    get_type_field,
    has_list_field,
    normalize_record,
    parse_integer,
)
from ptr.data.offset_validation import (
    SpanAnnotation,
    build_mismatch_error,
    check_span_bounds,
    validate_span_offsets,
)
from ptr.data.spans import (
    Offsets,
    find_mentions,
    find_nearest_pair,
    has_tags,
    join_tokens,
    strip_tags,
)
from ptr.schema.documents import Example, Mention
from ptr.utils.errors import RecordError, add_error_location, truncate_repr

_TACRED_ROLES = ("subj", "obj")
_TACRED_SAMPLE_SIZE = 100
_MIN_SPAN_COUNT_WITHOUT_CASE = 20


def has_role(record: Record, role: str) -> bool:
    return role in record or f"{role}_start" in record or f"{role}_text" in record


def is_pair(record: Record) -> bool:
    """Whether `record` has a subject and an object, as fields or as tags in a labeled text."""
    if has_role(record, "subject") and has_role(record, "object"):
        return True
    return _is_labeled_text(record) and has_tags(_peek_text(record))


def has_entities(record: Record) -> bool:
    """Whether an example names an entity in any way, even if it lacks the other one."""
    return has_role(record, "subject") or has_role(record, "object") or has_tags(_peek_text(record))


def is_example(record: Record) -> bool:
    if is_pair(record) or _is_labeled_text(record):
        return True
    return has_tags(_peek_text(record)) and not any(
        has_list_field(record, key) for key in ("entities", "relations", "spans")
    )


def is_tacred(record: Record) -> bool:
    return "subj_start" in record or "subj_end" in record


def is_fewrel(record: Record) -> bool:
    return _has_fewrel_entity(record, "h", "head") and _has_fewrel_entity(record, "t", "tail")


def is_opennre(record: Record) -> bool:
    entities = [record[role] for role in ("h", "t") if role in record]
    if any(isinstance(entity, Mapping) and "pos" in entity for entity in entities):
        return True
    return len(entities) == 2 and not has_list_field(record, "entities")


def get_entity_fields(record: Record, role: str) -> dict[str, Any]:
    """Collect an entity's fields from a nested object, or from columns such as `subject_type`."""
    keys = ("text", "start", "end", "type", "offset")
    columns = {key: record[f"{role}_{key}"] for key in keys if f"{role}_{key}" in record}
    entity = record.get(role, {})
    with add_error_location(role):
        nested = normalize_record({"text": entity} if isinstance(entity, str | int) else entity)
    if name := nested.get("name", nested.get("word")):
        columns["text"] = name
    return {**columns, **nested}


def parse_example(record: Record, default_id: str, location: str) -> Example:
    if isinstance(record.get("label"), list) and "relation" not in record:
        raise RecordError(
            "expected one label, found a list. If these are spans, the export has no "
            "relations: choose JSON in Label Studio, or JSONL(relation) in Doccano."
        )
    text = get_text(record)
    entities = {role: get_entity_fields(record, role) for role in ("subject", "object")}
    if has_tags(text) and not any("start" in entity for entity in entities.values()):
        text, *tagged_spans = strip_tags(text)
        for entity, (start, end) in zip(entities.values(), tagged_spans, strict=True):
            entity.update(
                start=start, end=end, text=get_string_field(entity, "text") or text[start:end]
            )
    mentions = _locate_entities(text, entities) if any(entities.values()) else []
    return _build_example(record, text, mentions, default_id, location)


def has_exclusive_ends(records: Iterable[Record]) -> bool:
    """Whether TACRED's keys have exclusive ends, as in the Hub's copy, and not inclusive ones."""
    votes, span_count = Counter[bool](), 0
    for record in islice(records, _TACRED_SAMPLE_SIZE):
        # The error of an invalid record is raised when it is parsed.
        with suppress(RecordError):
            tokens = get_string_list_field(record, "tokens", "token")
            for start, end in (get_offsets(record, f"{role}_") for role in _TACRED_ROLES):
                if start == end:
                    return False
                span_count += 1
                # A capitalized name rarely ends in a lower-case word or in punctuation.
                if 0 <= start < end <= len(tokens) and tokens[end - 1][:1].isupper():
                    votes[end == len(tokens) or not tokens[end][:1].isupper()] += 1
    if votes:
        return votes[True] > votes[False]
    # With inclusive ends, some of that many entities would be one token long.
    return span_count >= _MIN_SPAN_COUNT_WITHOUT_CASE


def parse_tacred(
    record: Record, default_id: str, location: str, is_end_exclusive: bool = False
) -> Example:
    tokens, token_spans = get_string_list_field(record, "tokens", "token"), []
    for role in _TACRED_ROLES:
        start, end = get_offsets(record, f"{role}_")
        span = start, end if is_end_exclusive else end + 1
        token_spans.append(check_span_bounds(span, len(tokens), role, "tokens"))
    text, spans = join_tokens(tokens, *token_spans)
    mentions = [
        Mention(*offsets, get_type_field(record, f"{role}_type"))
        for role, offsets in zip(_TACRED_ROLES, spans, strict=True)
    ]
    return _build_example(record, text, mentions, default_id, location)


def parse_opennre(record: Record, default_id: str, location: str) -> Example:
    entities = {role: normalize_record(get_required_field(record, role)) for role in ("h", "t")}
    spans = [_parse_pos_field(entity) for entity in entities.values()]
    if "token" in record or "tokens" in record:
        tokens = get_string_list_field(record, "tokens", "token")
        for role, span in zip(entities, spans, strict=True):
            check_span_bounds(span, len(tokens), role, "tokens")
        text, spans = join_tokens(tokens, *spans)
    else:
        text = get_text(record)
    mentions = []
    for (role, entity), span in zip(entities.items(), spans, strict=True):
        start, end = check_span_bounds(span, len(text), role)
        # These files' names often differ from their tokens in case, spacing and bracket escapes.
        name = join_tokens((get_string_field(entity, "name") or "").split())[0]
        if name and _normalize_name(name) != _normalize_name(text[start:end]):
            raise build_mismatch_error(role, name, text[start:end])
        mentions.append(Mention(start, end, get_type_field(entity, "type")))
    return _build_example(record, text, mentions, default_id, location)


def parse_fewrel(record: Record, default_id: str, location: str) -> Example:
    tokens, token_spans = get_string_list_field(record, "tokens", "token"), []
    for keys in (("h", "head"), ("t", "tail")):
        match get_required_field(record, *keys):
            # An entity lists the token indices of each of its mentions. The first is used.
            case [_, _, [[_, *_] as indices, *_]] | {"indices": [[_, *_] as indices, *_]}:
                span = parse_integer(indices[0]), parse_integer(indices[-1]) + 1
            case entity:
                raise RecordError(
                    f"expected {keys[0]!r} as [name, id, [[token indices]]], found "
                    f"{truncate_repr(entity)}."
                )
        token_spans.append(check_span_bounds(span, len(tokens), keys[0], "tokens"))
    text, spans = join_tokens(tokens, *token_spans)
    return _build_example(record, text, [Mention(*span) for span in spans], default_id, location)


def _has_fewrel_entity(record: Record, short_key: str, key: str) -> bool:
    entity = record.get(key)
    return isinstance(record.get(short_key), list) or (
        isinstance(entity, Mapping) and "indices" in entity
    )


def _peek_text(record: Record) -> str:
    """Return the text without validation, or an empty string if it is not a string."""
    text = record.get("text", record.get("sentence"))
    return text if isinstance(text, str) else ""


def _is_labeled_text(record: Record) -> bool:
    has_label = "relation" in record or isinstance(record.get("label"), str | int)
    return has_label and bool(_peek_text(record))


def _locate_entities(text: str, entities: Mapping[str, Record]) -> list[Mention]:
    candidate_spans, annotations = [], []
    for role, entity in entities.items():
        with add_error_location(role):
            name = get_string_field(entity, "text")
            if "start" in entity or "end" in entity:
                offsets = get_offsets(entity)
                annotations.append(SpanAnnotation(role, offsets, name))
                candidate_spans.append([offsets])
            elif name is None:
                raise RecordError("it is missing or empty. Add its text, or its start and end.")
            else:
                matches = find_mentions(text, name)
                # DeepKE's or KLUE's start offset selects one of several occurrences.
                offset = str(entity.get("offset", entity.get("start_idx")))
                candidate_spans.append(
                    [each for each in matches if str(each[0]) == offset] or matches
                )
    validate_span_offsets(text, annotations)
    spans = find_nearest_pair(*candidate_spans)
    return [
        Mention(*offsets, get_type_field(entity, "type"))
        for offsets, entity in zip(spans, entities.values(), strict=True)
    ]


def _build_example(
    record: Record, text: str, mentions: list[Mention], default_id: str, location: str
) -> Example:
    subject, object_ = mentions or (None, None)
    id_ = get_string_field(record, "id") or default_id
    return Example(id_, text, subject, object_, get_label(record), location)


def _parse_pos_field(entity: Record) -> Offsets:
    span = get_required_field(entity, "pos")
    if not isinstance(span, list | tuple) or len(span) != 2:
        raise RecordError(f"expected 'pos' as [start, end], found {truncate_repr(span)}.")
    return parse_integer(span[0]), parse_integer(span[1])


def _normalize_name(name: str) -> str:
    return "".join(name.casefold().split())
