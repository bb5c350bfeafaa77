"""Splitting a file into records: JSON, JSON Lines, tables, corpus files and `id<TAB>label`."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import msgspec

from ptr.data.formats.bioc import parse_bioc_xml
from ptr.data.formats.fields import TEXT_KEYS
from ptr.data.formats.pubtator import is_pubtator, parse_pubtator
from ptr.data.formats.records import SourceFile, SourceRecord
from ptr.data.formats.registry import ReadOptions
from ptr.data.formats.tables import (
    HEADER_SEARCH_ROW_COUNT,
    HeaderNames,
    describe_header,
    detect_delimiter,
    parse_delimited,
    read_workbook,
)
from ptr.data.formats.unsupported import check_first_line, check_suffix
from ptr.data.spans import has_tags
from ptr.utils.errors import FileError, InputError, RecordError, truncate_repr
from ptr.utils.file_io import convert_parser_errors, iter_numbered_lines, parse_json, read_lines

RECORD_FILE_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".xlsx")
_JSON_START = re.compile(r'\{\s*("|$)|\[\s*(\{|$)')
_XML_START = re.compile(r"<(\?xml|!DOCTYPE collection|collection)\b")
_JSON_KEY_LINE = re.compile(r'\s*"[^"]*"\s*:')
_JSON_DECODER = json.JSONDecoder()
_JSON_SAMPLE_LINE_COUNT = 10
_SEMEVAL_SENTENCE = re.compile(r'(\S+)\s+"(.*)"')
_NON_WHITESPACE = re.compile(r"\S")
_ID_LABEL_LINE = re.compile(r'"?([^\t"]+(?=\t)|[^\s,;"]+)"?[\s,;]+"?([^\t"]+)"?')


def read_source_records(
    path: str | Path,
    allow_id_labels: bool = False,
    columns: HeaderNames = (),
    options: ReadOptions | None = None,
) -> Iterator[SourceRecord]:
    """Yield the location and value of each record. `allow_id_labels` allows `id<TAB>label` lines.

    With `options`, a malformed record is yielded as its `InputError`, for `parse_or_skip`.
    """
    input_format = options.input_format if options else None
    source = split_records(read_lines(path), path, input_format, allow_id_labels, columns)
    for location, record in source.records:
        if isinstance(record, InputError) and options is None:
            raise record
        yield location, record


def split_records(
    lines: Iterator[str],
    path: str | Path,
    input_format: str | None = None,
    allow_id_labels: bool = False,
    columns: HeaderNames = (),
) -> SourceFile:
    """Split the `lines` of `path` into records. A malformed record is its `InputError`."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        return SourceFile(read_workbook(path, columns))
    check_suffix(path)
    if input_format == "text" and suffix not in RECORD_FILE_SUFFIXES:
        text = "".join(lines)
        return SourceFile([(str(path), {"text": text})] if text.strip() else [])
    first_line, lines = peek_first_line(lines)
    name = input_format if input_format in ("semeval", "pubtator") else detect_container(first_line)
    if name:
        parse = {"semeval": _parse_semeval, "pubtator": parse_pubtator, "bioc": parse_bioc_xml}[
            name
        ]
        return SourceFile(parse("".join(lines), path), name)
    sample = list(islice(lines, HEADER_SEARCH_ROW_COUNT))
    lines = chain(sample, lines)
    # A table's title may start with a bracket too.
    if first_line.startswith(("{", "[")) and (
        suffix not in (".csv", ".tsv") or is_json_start(first_line)
    ):
        parse_records = _parse_json_lines if first_line.startswith("{") else _parse_json_array
        return SourceFile(_expand_collections(parse_records(lines, path)))
    # Either the first record is malformed, or the extension is wrong.
    if suffix in (".json", ".jsonl") and any(map(is_json_start, sample[:_JSON_SAMPLE_LINE_COUNT])):
        return SourceFile(_parse_json_lines(lines, path))
    if delimiter := detect_delimiter("".join(sample), columns):
        return SourceFile(parse_delimited(lines, path, delimiter, columns))
    content = "".join(lines)
    line_number, line = next(iter_numbered_lines(content), (1, ""))
    if allow_id_labels or not line:
        return SourceFile(_parse_id_labels(content, path))
    location = f"{path}, line {line_number}"
    check_first_line(line, location)
    raise FileError(
        f"expected JSON, SemEval, PubTator, BioC or a table with {describe_header(columns)}; "
        f"found {truncate_repr(line)}. Add a header row, or convert the file.",
        location,
    )


def detect_container(first_line: str) -> str | None:
    """Return the format of a file that is neither JSON nor a table."""
    if is_json_start(first_line):
        return None
    if _XML_START.match(first_line):
        return "bioc"
    # A lone carriage return ends a line too.
    line = first_line.partition("\r")[0]
    if _SEMEVAL_SENTENCE.fullmatch(line) and has_tags(line):
        return "semeval"
    return "pubtator" if is_pubtator(line) else None


def is_json_start(line: str) -> bool:
    return bool(_JSON_START.match(line))


def peek_first_line(lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    """Return the first non-blank line, stripped, and an iterator over all `lines`."""
    consumed_lines = []
    for line in lines:
        consumed_lines.append(line)
        if line.strip():
            break
    return "".join(consumed_lines).strip(), chain(consumed_lines, lines)


def _parse_json_array(lines: Iterator[str], path: str | Path) -> Iterator[SourceRecord]:
    for number, record in enumerate(parse_json("".join(lines), path), 1):
        yield f"{path}, record {number}", record


def _expand_collections(records: Iterable[SourceRecord]) -> Iterator[SourceRecord]:
    """Replace a BioC collection, or FewRel's examples by relation, with the records in it."""
    for location, record in records:
        if not isinstance(record, dict) or not record.keys().isdisjoint(TEXT_KEYS):
            yield location, record
        elif isinstance(documents := record.get("documents", record.get("PubTator3")), list):
            for number, document in enumerate(documents, 1):
                yield f"{location}, document {number}", document
        elif record and all(map(_is_fewrel_list, record.values())):
            for label, examples in record.items():
                for number, example in enumerate(examples, 1):
                    yield f"{location}, {label}, record {number}", {"relation": label, **example}
        else:
            yield location, record


def _is_fewrel_list(value: object) -> bool:
    if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        return False
    return bool(value) and {"h", "t"} <= value[0].keys()


def _parse_json_lines(lines: Iterator[str], path: str | Path) -> Iterator[SourceRecord]:
    """Parse consecutive JSON values, each on one line or on several."""
    first_line_number, last_character = 1, ""
    block: list[str] = []
    for line_number, line in enumerate(lines, 1):
        stripped = line.strip()
        # A nested object always follows one of these three characters.
        if stripped.startswith("{") and last_character not in ("[", ",", ":"):
            yield from _parse_json_block(block, first_line_number, path)
            first_line_number, block = line_number, []
        block.append(line)
        last_character = stripped[-1:] or last_character
    yield from _parse_json_block(block, first_line_number, path)


def _parse_json_block(
    lines: list[str], first_line_number: int, path: str | Path
) -> list[SourceRecord]:
    content, offset, records = "".join(lines).rstrip(), 0, []
    if content.startswith("{"):
        try:
            return [(f"{path}, line {first_line_number}", msgspec.json.decode(content))]
        except msgspec.DecodeError, RecursionError:
            pass  # json is slower, but reads NaN and several values, and gives an error's line.
    line_number = first_line_number
    try:
        while match := _NON_WHITESPACE.search(content, offset):
            line_number += content.count("\n", offset, match.start())
            location = f"{path}, line {line_number}"
            with convert_parser_errors(location, first_line_number):
                record, offset = _JSON_DECODER.raw_decode(content, match.start())
            line_number += content.count("\n", match.start(), offset)
            records.append((location, record))
    except FileError as error:
        is_multiline_object = not lines[0].rstrip().endswith("}") and any(
            map(_JSON_KEY_LINE.match, lines[1:])
        )
        if len(lines) == 1 or is_multiline_object:
            return [(location, RecordError(error.message, location))]
        # One malformed line must not invalidate the adjacent ones.
        return [
            record
            for number, line in enumerate(lines, first_line_number)
            for record in _parse_json_block([line], number, path)
        ]
    return records


def _parse_semeval(content: str, path: str | Path) -> list[SourceRecord]:
    records: list[SourceRecord] = []
    unlabeled_record = None
    for line_number, line in iter_numbered_lines(content):
        location = f"{path}, line {line_number}"
        if line.lower().startswith("comment"):
            continue
        if match := _SEMEVAL_SENTENCE.fullmatch(line):
            unlabeled_record = {"id": match[1], "text": match[2]}
            records.append((location, unlabeled_record))
        elif unlabeled_record is not None and not has_tags(line):
            unlabeled_record["relation"] = line
            unlabeled_record = None
        else:
            message = (
                'expected SemEval\'s id<TAB>"sentence with <e1> and <e2> tags", then a label and '
                f"a comment; found {truncate_repr(line)}."
            )
            records.append((location, RecordError(message, location)))
            # The label of a malformed sentence is discarded with it.
            unlabeled_record = {} if has_tags(line) else None
    return records


def _parse_id_labels(content: str, path: str | Path) -> Iterator[SourceRecord]:
    for line_number, line in iter_numbered_lines(content):
        location = f"{path}, line {line_number}"
        if match := _ID_LABEL_LINE.fullmatch(line):
            yield location, {"id": match[1], "relation": match[2]}
        else:
            message = f"expected id<TAB>label, found {truncate_repr(line)}."
            yield location, RecordError(message, location)
