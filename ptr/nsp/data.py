"""Parsing the examples that NSP-BERT classifies."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ptr.data.formats.containers import read_source_records
from ptr.data.formats.default_ids import separate_default_ids
from ptr.data.formats.fields import (
    Record,
    get_label,
    get_offsets,
    get_string_field,
    get_text,
    normalize_record,
    normalize_row,
)
from ptr.data.formats.invalid_records import parse_or_skip
from ptr.data.formats.records import add_source_locations
from ptr.data.formats.registry import ReadOptions
from ptr.data.offset_validation import SpanAnnotation, validate_span_offsets
from ptr.utils.errors import FileError, RecordError, truncate_repr

BLANK = "[BLANK]"


@dataclass(frozen=True, slots=True)
class NSPExample:
    id: str
    text: str
    """Without its blank, if it had one."""
    text_pair: str | None = None
    target: str | None = None
    candidates: tuple[str, ...] = ()
    label: str | None = None
    focus_offset: int = 0
    """The character offset of the blank or the target, which truncation keeps."""
    has_blank: bool = False
    location: str = field(default="", compare=False)


type RawExamples = str | Mapping[str, Any] | Iterable[str | Mapping[str, Any] | NSPExample]
"""A text, a record, a column batch, a DataFrame, or an iterable of texts or records."""


def read_examples(
    path: str | Path,
    options: ReadOptions | None = None,
    validate: Callable[[NSPExample], object] | None = None,
) -> Iterator[NSPExample]:
    """Yield the examples of `path` lazily. One for which `validate` raises is invalid too."""

    def parse(raw: Any, index: int, location: str) -> NSPExample:
        # `parse_or_skip` adds the location to errors, so the example must not have it yet.
        example = _parse_example(raw, index)
        if validate:
            validate(example)
        return replace(example, location=location)

    example = None
    records = separate_default_ids(read_source_records(path, options=options))
    for example in parse_or_skip(records, parse, options):
        yield example
    if example is None:
        raise FileError("the file has no records. Check the path.", path)


def to_examples(rows: RawExamples) -> Iterator[NSPExample]:
    return parse_or_skip(add_source_locations(rows, "example"), _parse_example, options=None)


def _parse_example(raw: Any, index: int, location: str = "") -> NSPExample:
    if isinstance(raw, NSPExample):
        return raw
    record = normalize_row(raw)
    text, candidates = get_text(record), _parse_candidates(record)
    target, focus_offset = _parse_target(record, text)
    if has_blank := bool(candidates) and BLANK in text:
        if (count := text.count(BLANK)) > 1:
            raise RecordError(f"expected one {BLANK}, found {count}. Use one record for each.")
        text, focus_offset = text.replace(BLANK, ""), text.index(BLANK)
    id_ = get_string_field(record, "id") or str(index)
    text_pair, label = get_string_field(record, "text_pair"), get_label(record)
    return NSPExample(
        id_, text, text_pair, target, candidates, label, focus_offset, has_blank, location
    )


def _parse_candidates(record: Record) -> tuple[str, ...]:
    value = record.get("candidates", [])
    elements = value.split("|") if isinstance(value, str) else value
    if not isinstance(elements, list | tuple):
        raise RecordError(
            f"expected 'candidates' as a list or as a|b|c, found {truncate_repr(value)}."
        )
    names = (get_string_field({"candidates": element}, "candidates") for element in elements)
    return tuple(dict.fromkeys(filter(None, names)))


def _parse_target(record: Record, text: str) -> tuple[str | None, int]:
    """Return the target and its start offset."""
    if not isinstance(record.get("target"), Mapping):
        target = get_string_field(record, "target")
        return target, max(text.find(target or ""), 0)
    span = normalize_record(record["target"])
    start, end = get_offsets(span)
    annotation = SpanAnnotation("the target", (start, end), get_string_field(span, "text"))
    validate_span_offsets(text, [annotation])
    return text[start:end], start
