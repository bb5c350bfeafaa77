"""Parsing the records of a file, or Python rows, into examples and documents."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, tee
from os import PathLike
from typing import Any, NamedTuple

from ptr.data.formats.aliases import rename_role_aliases, rename_text_alias
from ptr.data.formats.context import ParseContext, ReadReport
from ptr.data.formats.dataset_rows import iter_dataset_rows
from ptr.data.formats.examples import has_entities, has_role
from ptr.data.formats.fields import (
    TEXT_KEYS,
    Record,
    get_text_or_tokens,
    normalize_column_name,
    normalize_row,
)
from ptr.data.formats.invalid_records import filter_errors, parse_each
from ptr.data.formats.registry import (
    DEFAULT_READ_OPTIONS,
    FORMATS,
    NATIVE_FORMATS,
    ReadOptions,
    RecordParser,
    detect_format,
    find_candidate_formats,
)
from ptr.data.formats.unread_fields import (
    check_foreign_format,
    check_name_columns,
    check_text_only_record,
)
from ptr.schema.documents import InputRecord
from ptr.utils.errors import ArgumentError, InputError, RecordError, truncate_repr

type SourceRecord = tuple[str, Any]
"""A location, such as a file and line, and the record that starts there."""
type RawRecords = Iterable[InputRecord | Mapping[str, Any]]
"""A Dataset, a DataFrame, or a list of records in any input format."""

DETECTION_SAMPLE_SIZE = 100
_EXCLUSION_NOTICE = (
    "Excluded %d texts that their export marks as rejected, skipped or not yet labeled."
)


class SourceFile(NamedTuple):
    records: Iterable[SourceRecord]
    format_name: str | None = None
    """The format, if it is known without looking at the records."""
    id_prefix: str = ""


def to_rows(inputs: Any) -> Iterable[Any]:
    """Return the rows of a DataFrame, a column batch, a single record or any other iterable."""
    if isinstance(inputs, Mapping) and (text_key := _find_text_column(inputs)):
        return _transpose_batch(inputs, text_key)
    if isinstance(inputs, str | Mapping | InputRecord):
        return [inputs]
    # A pandas object can exist only if pandas is already imported.
    if pandas := sys.modules.get("pandas"):
        if isinstance(inputs, pandas.DataFrame):
            rows = inputs.itertuples(index=False, name=None)
            return (_to_builtin(dict(zip(inputs.columns, row, strict=True))) for row in rows)
        if isinstance(inputs, pandas.Series):
            is_row = any(normalize_column_name(str(key)) in TEXT_KEYS for key in inputs.index)
            return [_to_builtin(inputs.to_dict())] if is_row else map(_to_builtin, inputs)
    datasets = sys.modules.get("datasets")
    if datasets and isinstance(inputs, datasets.Dataset | datasets.IterableDataset):
        return iter_dataset_rows(inputs)
    if isinstance(inputs, PathLike):
        raise ArgumentError(
            f"expected records or texts, found the path {str(inputs)!r}. Read the file first, "
            "such as with load_examples."
        )
    return inputs


def add_source_locations(rows: Any, noun: str) -> Iterator[SourceRecord]:
    """Locate Python rows by `noun` and index. A string becomes a record with that text."""
    for index, row in enumerate(to_rows(rows)):
        yield f"{noun} {index}", {"text": row} if isinstance(row, str) else row


def to_input_records(rows: RawRecords | Mapping[str, Any] | InputRecord | str) -> list[InputRecord]:
    return list(parse_records(add_source_locations(rows, "example"), options=None))


def parse_texts(rows: Any, raw_text: bool = True) -> Iterator[InputRecord]:
    """Parse the input of `extract`: strings, or records in any input format."""
    return parse_records(add_source_locations(rows, "text"), raw_text=raw_text, options=None)


def parse_records(
    records: Iterable[SourceRecord],
    id_prefix: str = "",
    raw_text: bool = False,
    options: ReadOptions | None = DEFAULT_READ_OPTIONS,
) -> Iterator[InputRecord]:
    """Parse the records of one file. The default id is `id_prefix` and the record's index.

    With `raw_text`, a text without entities is a document, which may be empty. `options` is None
    for Python rows, which have no options and may mix formats.
    """
    return parse_files([SourceFile(records, id_prefix=id_prefix)], raw_text, options, ReadReport())


def parse_files(
    files: Iterable[SourceFile], raw_text: bool, options: ReadOptions | None, report: ReadReport
) -> Iterator[InputRecord]:
    """Parse each file, with one error or one set of warnings for all."""
    results = (
        each for file in files for each in parse_source_file(file, raw_text, options, report)
    )
    yield from filter_errors(results, options)
    report.log_warnings()


def parse_source_file(
    file: SourceFile, raw_text: bool, options: ReadOptions | None, report: ReadReport
) -> Iterator[InputRecord | InputError]:
    """Detect the format of one file, and yield each record or its error."""
    parser, record_count = _FileParser(file, raw_text, options, report), 0
    try:
        for result in parse_each(parser.iter_records(), parser.parse):
            if result is not None:
                record_count += 1
                yield result
    finally:
        if record_count:
            report.format_counts[parser.get_format_name()] += record_count


class _FileParser:
    def __init__(
        self, file: SourceFile, raw_text: bool, options: ReadOptions | None, report: ReadReport
    ) -> None:
        self._file, self._options = file, options
        self._format_name = options.input_format if options else None
        offset_unit = options.offset_unit if options else None
        self._context = ParseContext(raw_text, offset_unit, bool(self._format_name), report)
        self._parse_in_file_format: RecordParser | None = None
        self._last_format_name = "unknown"

    def get_format_name(self) -> str:
        return self._file.format_name or self._format_name or self._last_format_name

    def iter_records(self) -> Iterator[SourceRecord]:
        """Yield the records, after the format has been detected from those that follow."""
        remaining = iter(self._file.records)
        # Sampling repeats while all records are ambiguous, as unannotated texts are.
        while not self._format_name and (sample := list(islice(remaining, DETECTION_SAMPLE_SIZE))):
            rows = list(self._normalize_rows(sample))
            raw_text = self._context.raw_text
            self._format_name = detect_format(_get_detection_fields(r, raw_text) for _, r in rows)
            has_pairs = any(has_entities(row) for _, row in rows)
            if self._format_name == "examples" and not (raw_text or has_pairs):
                check_name_columns(rows)
            if self._format_name:
                remaining = chain(sample, remaining)
            else:
                yield from sample
        if self._format_name:
            remaining, lookahead = tee(remaining)
            self._parse_in_file_format = FORMATS[self._format_name].create_parser(
                (row for _, row in self._normalize_rows(lookahead)), self._context
            )
            # Otherwise `tee` would buffer the whole file.
            del lookahead
            yield from remaining

    def parse(self, raw: Any, index: int, location: str) -> InputRecord | None:
        if isinstance(raw, InputRecord):
            return raw
        record, context = _normalize_input_row(raw), self._context
        fields = _get_detection_fields(record, context.raw_text)
        candidates = find_candidate_formats(fields)
        name = _select_format(
            fields, candidates, self._format_name, context.raw_text, self._options
        )
        is_text_only = not (has_entities(record) if name == "examples" else candidates)
        if not context.is_format_explicit:
            check_foreign_format(record)
            if is_text_only:
                check_text_only_record(fields, context.raw_text)
        if name in NATIVE_FORMATS and not candidates and "text" not in record:
            record = {**record, "text": get_text_or_tokens(record)}
        self._last_format_name = name if candidates else "text"
        parse = self._parse_in_file_format if name == self._format_name else None
        parse = parse or FORMATS[name].create_parser([record], context)
        if (parsed := parse(record, f"{self._file.id_prefix}{index}", location)) is None:
            context.report.add_notice(_EXCLUSION_NOTICE, location)
        return parsed

    @staticmethod
    def _normalize_rows(records: Iterable[SourceRecord]) -> Iterator[tuple[str, Record]]:
        for location, raw in records:
            if isinstance(raw, Mapping):
                yield location, _normalize_input_row(raw)


def _normalize_input_row(raw: Any) -> Record:
    return rename_role_aliases(rename_text_alias(normalize_row(raw)))


def _get_detection_fields(record: Record, raw_text: bool) -> Record:
    # Raw text is never classified, so its "label" is metadata.
    return {key: record[key] for key in record if key != "label"} if raw_text else record


def _select_format(
    record: Record,
    candidates: list[str],
    file_format: str | None,
    raw_text: bool,
    options: ReadOptions | None,
) -> str:
    """Return the format to parse `record` with, or raise if `file_format` would misread it."""
    is_explicit = bool(options and options.input_format)
    if file_format and file_format in candidates:
        return file_format
    if file_format and is_explicit and (not candidates or FORMATS[file_format].detect(record)):
        return file_format
    if not candidates:
        # A "subject" without an "object" is an error in an example, and metadata in a document.
        if file_format in NATIVE_FORMATS and has_role(record, "subject"):
            return file_format
        if file_format and options and file_format not in NATIVE_FORMATS:
            return file_format
        return "documents" if raw_text else "examples"
    if not (file_format and options):
        return candidates[0]
    if not is_explicit and {file_format, candidates[0]} <= NATIVE_FORMATS:
        return candidates[0]
    origin, fix = (
        ("`input_format` is", "Correct `input_format`, or convert the record.")
        if is_explicit
        else ("the file's format is", "Convert the record, or move it to a separate file.")
    )
    raise RecordError(
        f"the record has the format {candidates[0]!r}, but {origin} {file_format!r}. {fix}"
    )


def _find_text_column(inputs: Mapping[str, Any]) -> str | None:
    """Return the key that has one text per row, if `inputs` is a column batch and not a record."""
    keys = {normalize_column_name(str(key)): key for key in inputs}
    name = next((each for each in TEXT_KEYS if each in keys), None)
    if name is None or not isinstance(column := _to_builtin(inputs[keys[name]]), list | tuple):
        return None
    if name in ("sentences", "sents"):
        # One record of DyGIE or DocRED is already a list of token lists.
        column = [value for each in column if isinstance(each, list | tuple) for value in each]
    # In a tokenized corpus, one record's text is already a list of strings.
    is_tokenized = name != "text" and (name != "sentence" or "ner" in keys)
    is_column = not is_tokenized or any(isinstance(each, list | tuple) for each in column)
    return keys[name] if is_column else None


def _transpose_batch(batch: Mapping[str, Any], text_key: str) -> list[dict[str, Any]]:
    columns = _to_builtin(batch)
    row_count = len(columns[text_key])
    for name, column in columns.items():
        if not isinstance(column, list | tuple) or len(column) != row_count:
            raise RecordError(
                f"{text_key!r} is a list of {row_count} values, so expected {name!r} as a column "
                f"of the same length, found {truncate_repr(column)}. For one record, pass "
                f"{text_key!r} as a string."
            )
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _to_builtin(value: Any) -> Any:
    """Recursively convert arrays to lists, and the missing values of pandas to None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _to_builtin(element) for key, element in value.items()}
    if isinstance(value, list):
        return [_to_builtin(element) for element in value]
    pandas = sys.modules.get("pandas")
    return None if pandas and pandas.isna(value) is True else value
