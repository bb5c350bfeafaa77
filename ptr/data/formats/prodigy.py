"""Converting Prodigy's relation tasks to native documents."""

from ptr.data.formats.documents import build_relation_record
from ptr.data.formats.fields import (
    Record,
    get_list_field,
    get_offsets,
    get_record_list_field,
    get_required_field,
    get_string_field,
    has_list_field,
    normalize_record,
    parse_integer,
)
from ptr.data.spans import Offsets
from ptr.utils.errors import RecordError


def is_prodigy(record: Record) -> bool:
    return "entities" not in record and (
        has_list_field(record, "spans")
        or ("answer" in record and has_list_field(record, "relations"))
    )


def convert_prodigy(task: Record) -> Record | None:
    """Return None for a task that the annotator rejected or ignored."""
    if task.get("answer", "accept") != "accept":
        return None
    entities = get_record_list_field(task, "spans")
    indices = {get_offsets(span): index for index, span in enumerate(entities)}

    def register_span(relation: Record, role: str) -> Offsets:
        span = normalize_record(
            relation.get(f"{role}_span")
            or _find_token_span(task, parse_integer(get_required_field(relation, role)))
        )
        # A relation may refer to a plain token, which "spans" does not list.
        if indices.setdefault(get_offsets(span), len(entities)) == len(entities):
            entities.append(span)
        return get_offsets(span)

    document = dict(task)
    if "relations" in task:
        document["relations"] = [
            build_relation_record(
                indices,
                register_span(relation, "head"),
                register_span(relation, "child"),
                get_string_field(relation, "label"),
            )
            for relation in get_record_list_field(task, "relations")
        ]
    if "relations" in task or "spans" in task:
        document["entities"] = entities
    return document


def _find_token_span(task: Record, token_index: int) -> Record:
    """Return the span that contains a token of a Prodigy task, or else the token itself."""
    for span in get_record_list_field(task, "spans"):
        first, last = (parse_integer(span.get(key, -1)) for key in ("token_start", "token_end"))
        if first <= token_index <= last:
            return span
    tokens = get_list_field(task, "tokens")
    if not 0 <= token_index < len(tokens):
        raise RecordError(
            f"a relation refers to the token {token_index}, which 'tokens' lacks. Add the tokens."
        )
    return tokens[token_index]
