"""Converting tokenized documents (CoNLL04, SpERT, CrossRE, DyGIE, DocRED) to native documents."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from ptr.data.formats.documents import assign_entity_ids, build_relation_record
from ptr.data.formats.fields import (
    Record,
    get_list_field,
    get_offsets,
    get_record_list_field,
    get_required_field,
    get_string_field,
    get_string_list_field,
    has_list_field,
    parse_integer,
)
from ptr.data.offset_validation import check_span_bounds
from ptr.data.spans import Offsets, decode_tags, join_tokens
from ptr.utils.errors import RecordError, add_error_location, truncate_repr

type TokenSpan = tuple[int, int, Any]
"""The start, the exclusive end and the entity type."""


def _has_tokens(record: Record) -> bool:
    tokens = record.get("tokens", record.get("sentence"))
    # Prodigy's tokens are objects.
    return isinstance(tokens, list) and not (tokens and isinstance(tokens[0], Mapping))


def is_crossre(record: Record) -> bool:
    return has_list_field(record, "ner") and _has_tokens(record)


def is_spert(record: Record) -> bool:
    return has_list_field(record, "entities") and _has_tokens(record)


def is_conll04(record: Record) -> bool:
    return any(has_list_field(record, key) for key in ("tags", "ner_tags")) and _has_tokens(record)


def is_dygie(record: Record) -> bool:
    # Beside a text, "sentences" is usually metadata.
    has_text = "text" in record or "sentence" in record or _has_tokens(record)
    return has_list_field(record, "sentences") and (
        not has_text or (has_list_field(record, "ner") and not _has_tokens(record))
    )


def is_docred(record: Record) -> bool:
    return has_list_field(record, "sents") and ("vertexset" in record or "text" not in record)


def convert_crossre(record: Record) -> Record:
    get_required_field(record, "ner")
    spans = list(map(_parse_entity_row, get_list_field(record, "ner")))
    document = _build_document(record, spans)
    if text := get_string_field(record, "sentence_detokenized", "sentence-detokenized"):
        _use_natural_text(document, record, text, spans)
    if "relations" in record:
        indices = _index_spans(spans)
        document["relations"] = [
            build_relation_record(indices, *_parse_relation_row(raw))
            for raw in get_list_field(record, "relations")
        ]
    return document


def _use_natural_text(
    document: dict[str, Any], record: Record, text: str, spans: Sequence[TokenSpan]
) -> None:
    """Multi-CrossRE also has the text before tokenization, which in Chinese has no spaces."""
    offsets = get_list_field(record, "token2charspan")
    document["text"] = text
    for entity, (start, end, _) in zip(document["entities"], spans, strict=True):
        match offsets[start:end]:
            case [[first, last]] | [[first, _], *_, [_, last]] if end <= len(offsets):
                entity |= {"start": first, "end": last, "text": None}
            case _:
                raise RecordError(
                    "expected [start, end] for each token in 'token2charspan', found "
                    f"{truncate_repr(offsets)}. Correct it, or remove 'sentence-detokenized'."
                )


def convert_dygie(record: Record) -> Record:
    """Convert a document whose rows are CrossRE's, in one list per sentence."""
    tokens, starts = _flatten_sentences(record, "sentences")
    sentence_count = len(starts) - 1
    spans, relation_rows = [], []
    for location, index, raw in _iter_sentence_rows(record, "ner", sentence_count):
        with add_error_location(location):
            spans.append(_parse_entity_row(raw))
            _check_in_sentence(spans[-1], starts[index], starts[index + 1])
    for location, _, raw in _iter_sentence_rows(record, "relations", sentence_count):
        with add_error_location(location):
            relation_rows.append((location, _parse_relation_row(raw)))
    if "ner" not in record:
        arguments = {span for _, row in relation_rows for span in row[:2]}
        spans = [(start, last + 1, None) for start, last in sorted(arguments)]
    document = _build_document({**record, "tokens": tokens}, spans)
    entity_ids = assign_entity_ids(map(_parse_cluster, get_list_field(record, "clusters")))
    for entity, (start, end, _) in zip(document["entities"], spans, strict=True):
        entity["entity_id"] = entity_ids.get((start, end - 1))
    document["has_all_entities"] = "ner" in record or not spans
    if "ner" not in record and not spans:
        del document["entities"]
    if "relations" in record:
        indices, document["relations"] = _index_spans(spans), []
        for location, row in relation_rows:
            with add_error_location(location):
                document["relations"].append(build_relation_record(indices, *row))
    return document


def convert_docred(record: Record) -> Record:
    tokens, starts = _flatten_sentences(record, "sents")
    spans: list[TokenSpan] = []
    entity_ids, first_indices = [], {}
    for vertex_index, vertex in enumerate(get_list_field(record, "vertexset")):
        with add_error_location(f"vertexSet[{vertex_index}]"):
            types: dict[Offsets, str | None] = {}
            # A vertex may list a mention twice.
            for mention in get_record_list_field({"mentions": vertex}, "mentions"):
                types.setdefault(
                    _locate_mention(mention, starts), get_string_field(mention, "type")
                )
        if types:
            first_indices[vertex_index] = len(spans)
        spans += [(*offsets, types[offsets]) for offsets in sorted(types)]
        entity_ids += [str(vertex_index)] * len(types)
    id_ = get_string_field(record, "id", "title")
    document = _build_document({"id": id_ or "", "tokens": tokens}, spans)
    for entity, entity_id in zip(document["entities"], entity_ids, strict=True):
        entity["entity_id"] = entity_id
    if "vertexset" not in record:
        del document["entities"]
    if "labels" in record:
        document["relations"] = [
            build_relation_record(
                first_indices,
                parse_integer(get_required_field(label, "h", "head")),
                parse_integer(get_required_field(label, "t", "tail")),
                get_string_field(label, "r", "relation_id"),
            )
            for label in get_record_list_field(record, "labels")
        ]
    return document


def convert_spert(record: Record) -> Record:
    get_required_field(record, "entities")
    spans = [
        (*get_offsets(entity), get_string_field(entity, "type", "label"))
        for entity in get_record_list_field(record, "entities")
    ]
    return _build_document(record, spans)


def convert_conll04(record: Record) -> Record:
    tokens = get_string_list_field(record, "tokens", "sentence")
    tags = get_string_list_field(record, "tags", "ner_tags")
    if len(tags) != len(tokens):
        raise RecordError(
            f"expected a tag for each of the {len(tokens)} tokens, found {len(tags)}."
        )
    return _build_document(record, decode_tags(tags))


def _build_document(record: Record, spans: Sequence[TokenSpan]) -> dict[str, Any]:
    tokens = get_string_list_field(record, "tokens", "sentence")
    text, offsets = join_tokens(
        tokens,
        *(
            check_span_bounds(span[:2], len(tokens), f"entity {index}", "tokens")
            for index, span in enumerate(spans)
        ),
    )
    document = {
        "id": get_string_field(record, "id", "doc_key", "orig_id") or "",
        "text": text,
        "entities": [
            {"start": start, "end": end, "type": span[2], "text": text[start:end]}
            for (start, end), span in zip(offsets, spans, strict=True)
        ],
    }
    if "relations" in record:
        document["relations"] = record["relations"]
    return document


def _flatten_sentences(record: Record, key: str) -> tuple[list[str], list[int]]:
    """Return all tokens, and the index at which each sentence starts or the last one ends."""
    get_required_field(record, key)
    sentences = [
        get_string_list_field({f"tokens of sentence {index}": raw}, f"tokens of sentence {index}")
        for index, raw in enumerate(get_list_field(record, key))
    ]
    tokens = [token for sentence in sentences for token in sentence]
    return tokens, [0, *accumulate(map(len, sentences))]


def _locate_mention(mention: Record, sentence_starts: Sequence[int]) -> Offsets:
    """Return a DocRED mention's token span in its document. Its "name" may differ from that."""
    index = parse_integer(get_required_field(mention, "sent_id"))
    if not 0 <= index < len(sentence_starts) - 1:
        raise RecordError(
            f"expected 'sent_id' as a zero-based index into the {len(sentence_starts) - 1} "
            f"sentences, found {index}."
        )
    offset, sentence_end = sentence_starts[index : index + 2]
    start, end = map(parse_integer, _unpack_row(get_required_field(mention, "pos"), "start", "end"))
    check_span_bounds((start, end), sentence_end - offset, "a mention", "tokens")
    return offset + start, offset + end


def _parse_cluster(raw: Any) -> list[Offsets]:
    rows = (_unpack_row(row, "start", "end") for row in get_list_field({"cluster": raw}, "cluster"))
    return [(parse_integer(start), parse_integer(last)) for start, last in rows]


def _iter_sentence_rows(
    record: Record, key: str, sentence_count: int
) -> Iterator[tuple[str, int, Any]]:
    """Yield the location, the sentence index and the value of each row of `key`."""
    groups = get_list_field(record, key)
    if groups and (len(groups) != sentence_count or not all(isinstance(g, list) for g in groups)):
        raise RecordError(
            f"expected {key!r} as one list of rows for each of the {sentence_count} sentences, "
            f"found {truncate_repr(groups)}. Give [] for a sentence that has none."
        )
    for sentence_index, rows in enumerate(groups):
        for row_index, raw in enumerate(rows):
            yield f"{key}[{sentence_index}][{row_index}]", sentence_index, raw


def _check_in_sentence(span: TokenSpan, sentence_start: int, sentence_end: int) -> None:
    start, end, _ = span
    if not sentence_start <= start < end <= sentence_end:
        raise RecordError(
            f"expected {sentence_start} <= start <= end <= {sentence_end - 1}, the tokens of its "
            f"sentence; found {start} to {end - 1}. Count tokens from the start of the document, "
            "with the end inclusive."
        )


def _index_spans(spans: Sequence[TokenSpan]) -> dict[Offsets, int]:
    """Map the first and last token of each span to its index."""
    return {(start, end - 1): index for index, (start, end, _) in enumerate(spans)}


def _parse_entity_row(raw: Any) -> TokenSpan:
    start, last, entity_type = _unpack_row(raw, "start", "end", "type")
    return parse_integer(start), parse_integer(last) + 1, entity_type


def _parse_relation_row(raw: Any) -> tuple[Offsets, Offsets, Any]:
    *boundaries, label = _unpack_row(raw, "start", "end", "start", "end", "label")
    subject_start, subject_last, object_start, object_last = map(parse_integer, boundaries)
    return (subject_start, subject_last), (object_start, object_last), label


def _unpack_row(raw: Any, *names: str) -> list[Any]:
    if not isinstance(raw, list) or len(raw) < len(names):
        raise RecordError(f"expected [{', '.join(names)}], found {truncate_repr(raw)}.")
    return raw[: len(names)]
