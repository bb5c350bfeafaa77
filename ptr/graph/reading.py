"""Reading triples: every output format of `extract`, and hand-made ones."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import starmap
from math import nan
from pathlib import Path
from typing import Any

import msgspec

from ptr.data.evidence import find_evidence
from ptr.data.formats.containers import RECORD_FILE_SUFFIXES, split_records
from ptr.data.formats.documents import parse_document
from ptr.data.formats.fields import (
    Record,
    get_record_list_field,
    get_string_field,
    has_list_field,
    normalize_record,
    normalize_row,
    parse_integer,
)
from ptr.data.formats.invalid_records import parse_or_skip
from ptr.data.formats.records import SourceRecord, to_rows
from ptr.data.formats.registry import ReadOptions
from ptr.data.formats.tables import TableRow
from ptr.data.loading import list_data_files
from ptr.data.names import select_fullest_name
from ptr.data.segmentation import split_document
from ptr.graph.triples import InputTriple, Sentence, TripleMention
from ptr.schema.predictions import SCORE_DECIMALS
from ptr.utils.errors import InputError, RecordError, add_error_location, truncate_repr
from ptr.utils.file_io import STANDARD_INPUT, read_lines
from ptr.writers.tabular import unescape_formula
from ptr.writers.triple_rows import parse_evidence_cells

type TripleSource = str | Path | Iterable[Mapping[str, Any]]
"""A file, a directory, or records."""

_SUBJECT_KEYS = ("subject", "head")
_OBJECT_KEYS = ("object", "tail")
_RELATION_KEYS = ("relation", "predicate", "label")
_MENTION_KEYS: tuple[str, ...] = ("name", "text", "type", "entity_id", "start")
_COLUMNS_BY_ROLE = {
    role: (role, *(f"{role}_{key}" for key in _MENTION_KEYS[1:]))
    for role in _SUBJECT_KEYS + _OBJECT_KEYS
}


def read_triples(
    source: TripleSource, options: ReadOptions
) -> Iterator[tuple[Hashable, list[InputTriple]]]:
    """Lazily yield each record's triples, with the key of the document that their ids hold in."""
    records = (
        (location, record if isinstance(record, InputError) else (file_index, record))
        for file_index, file_records in enumerate(_read_files(source))
        for location, record in file_records
    )
    return parse_or_skip(records, _parse_record, options)


def _read_files(source: TripleSource) -> Iterator[Iterable[SourceRecord]]:
    if not isinstance(source, str | Path):
        yield ((f"triple {index}", row) for index, row in enumerate(to_rows(source)))
        return
    is_directory = source != STANDARD_INPUT and Path(source).is_dir()
    for path in list_data_files(Path(source), RECORD_FILE_SUFFIXES) if is_directory else [source]:
        name = "standard input" if path == STANDARD_INPUT else path
        yield split_records(read_lines(path), name, columns=tuple(_COLUMNS_BY_ROLE)).records


def _parse_record(
    indexed: tuple[int, Any], index: int, location: str
) -> tuple[Hashable, list[InputTriple]]:
    file_index, raw = indexed
    try:
        # Several times faster than the general parser, which also words the errors.
        triple = msgspec.convert(raw, InputTriple)
        msgspec.msgpack.encode(triple)  # Fails on an unpaired surrogate.
    except ValueError, TypeError, OverflowError:
        record = _normalize_fields(raw)
        if has_list_field(record, "relations") and "subject" not in record:
            return index, list(_parse_document(record, location))
        triple = _parse_triple(record)
    return (file_index, triple.id), [triple]


def _normalize_fields(raw: Any) -> Record:
    if isinstance(raw, TableRow):
        return {
            key: unescape_formula(cell) if cell[0] == "'" else cell for key, cell in raw.items()
        }
    if not isinstance(raw, Mapping):
        raise RecordError(
            'expected a triple such as {"subject": "Ada", "relation": "born_in", "object": '
            f'"London"}}, found {truncate_repr(raw)}.'
        )
    return normalize_row(raw)


def _parse_triple(record: Record) -> InputTriple:
    subject, object_ = _parse_role(record, _SUBJECT_KEYS), _parse_role(record, _OBJECT_KEYS)
    if (relation := get_string_field(record, *_RELATION_KEYS)) is None:
        raise _build_missing_field_error(record, "relation")
    document_id, score = get_string_field(record, "id"), _parse_score(record)
    return InputTriple(subject, object_, relation, document_id, score, _parse_evidence(record))


def _parse_document(record: Record, location: str) -> Iterator[InputTriple]:
    document = parse_document(record, "", location)
    document_id, text, mentions = document.id or None, document.text, document.mentions or ()
    texts = [text[mention.start : mention.end] for mention in mentions]
    converted = {}
    for entity in document.group_entities():
        aliases = tuple(dict.fromkeys(texts[index] for index in entity.mention_indices))
        name = select_fullest_name(aliases)
        for index in entity.mention_indices:
            mention = mentions[index]
            converted[index] = TripleMention(
                texts[index], name, mention.type, entity.id, *mention.offsets, aliases
            )
    get_sentences = cache(partial(split_document, document.blank_markup()))
    raw_relations = get_record_list_field(record, "relations")
    for index, relation in enumerate(document.relations or ()):
        with add_error_location(f"relation {index}"):
            score = _parse_score(raw_relations[index])
            evidence = _parse_evidence(raw_relations[index])
        if not evidence:
            pair = mentions[relation.subject], mentions[relation.object]
            spans = find_evidence(text, get_sentences(), pair)
            evidence = tuple(Sentence(text[start:end], start, end) for start, end in spans)
        subject, object_ = converted[relation.subject], converted[relation.object]
        yield InputTriple(subject, object_, relation.label, document_id, score, evidence)


def _parse_role(record: Record, keys: tuple[str, str]) -> TripleMention:
    """Parse an object such as {"text": ..., "type": ...}, or a string and its sibling fields."""
    key = keys[1] if keys[0] not in record and keys[1] in record else keys[0]
    if isinstance(value := record.get(key), dict):
        fields, field_keys = normalize_record(value), _MENTION_KEYS
    else:
        fields, field_keys = record, _COLUMNS_BY_ROLE[key]
    name, text, entity_type, entity_id = [
        get_string_field(fields, each) if each in fields else None for each in field_keys[:-1]
    ]
    if not (mention_text := text or name):
        raise _build_missing_field_error(record, key)
    start = _parse_offset(fields, field_keys[-1])
    # A plain string is a mention, unless the record gives the mention too.
    return TripleMention(mention_text, text and name, entity_type, entity_id, start)


def _parse_offset(record: Record, key: str) -> int | None:
    return None if (offset := record.get(key)) is None else parse_integer(offset)


def _build_missing_field_error(record: Record, key: str) -> RecordError:
    return RecordError(
        f"expected a triple with 'subject', 'relation' and 'object', found no name in {key!r}: "
        f"{truncate_repr(record)}. Add it, or pass the output of extract."
    )


def _parse_score(record: Record) -> float | None:
    if (score := record.get("score")) is None:
        return None
    # A spreadsheet may save 0.93 as 0,93 or as 93%.
    if isinstance(score, str):
        try:
            number = float(score.replace(",", ".").strip().removesuffix("%"))
        except ValueError:
            number = nan
        score = round(number / 100, SCORE_DECIMALS) if "%" in score else number
    if isinstance(score, bool) or not isinstance(score, (float, int)) or not 0 <= score <= 1:
        raise RecordError(
            f"expected 'score' as a number from 0 to 1, found {truncate_repr(record['score'])}. "
            "Correct it, or remove it."
        )
    return float(score)


def _parse_evidence(record: Record) -> tuple[Sentence, ...]:
    if (evidence := record.get("evidence")) is None:
        return ()
    if isinstance(evidence, str):
        cells = get_string_field(record, "evidence"), get_string_field(record, "evidence_offsets")
        return tuple(starmap(Sentence, parse_evidence_cells(*cells)))
    sentences = []
    for raw in evidence if isinstance(evidence, list | tuple) else [evidence]:
        fields = {"text": raw} if isinstance(raw, str) else raw
        if not (isinstance(fields, dict) and "text" in fields):
            raise RecordError(
                """expected 'evidence' as a list of strings or of {"start", "end", "text"} """
                f"objects, found {truncate_repr(raw)}. Correct it, or remove it."
            )
        start, end = _parse_offset(fields, "start"), _parse_offset(fields, "end")
        if text := get_string_field(fields, "text"):
            sentences.append(Sentence(text, start, end))
    return tuple(sentences)
