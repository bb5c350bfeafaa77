"""Reading a term list: entity names, optionally with their types."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from ptr.data.formats.containers import read_source_records
from ptr.data.formats.fields import get_string_field, normalize_column_name, normalize_record
from ptr.data.formats.tables import (
    HEADER_SEARCH_ROW_COUNT,
    SourceRow,
    read_csv_rows,
    read_workbook_rows,
)
from ptr.data.gazetteer import Term
from ptr.utils.errors import FileError, RecordError, add_error_location, truncate_repr
from ptr.utils.file_io import iter_numbered_lines, read_text

logger = logging.getLogger(__name__)

type RawTerms = str | Path | Iterable[str] | Mapping[str, Any]

_NAME_KEYS = ("text", "term", "name", "entity", "pattern", "entity_name", "title")
_TYPE_KEYS = ("type", "label", "entity_type", "category", "kind", "class")
_DELIMITERS = "\t;|,"
_COMMA_IN_NAME = re.compile(
    r",(?= ?(?i:inc|ltd|llc|co|corp|jr|sr)\b(?!-)|(?:\d+|[A-Z])'?[-,]|(?<=\d,)\d)"
)
"""As in "Norvale, Inc." and "1,2-diol"."""
_TYPE_SUFFIX = re.compile(r"[;|,](?<=\S\S.)[^\W\d][\w -]{0,50}[;|,]?$")
"""Within a name, a space would follow the delimiter."""
_DECORATION = re.compile(r'^[-*•]\s+|^"([^"]+)"$')
"""A list's bullet, or quotes around the entire name."""
_USE_A_HEADER = "Put one name on each line, or add a header with the columns 'name' and 'type'."


def load_terms(source: RawTerms) -> list[Term]:
    """Load terms from a file, a list of names, or a mapping between names and types."""
    terms = list(
        _read_terms(Path(source)) if isinstance(source, str | Path) else _parse_json_terms(source)
    )
    if not terms:
        raise FileError(f"found no entity in {truncate_repr(source)}. List one name per line.")
    types_by_name = map_reduce(dict.fromkeys(terms), lambda term: term[0], lambda term: term[1])
    if repeated := [name for name, types in types_by_name.items() if len(types) > 1]:
        logger.warning(
            "%d terms are listed with several types, and get the first: %s.",
            len(repeated),
            truncate_repr(repeated),
        )
    return terms


def _read_terms(path: Path) -> Iterator[Term]:
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl"):
        for location, record in read_source_records(path, options=None):
            with add_error_location(location):
                yield from _parse_json_terms([record])
    elif suffix == ".xlsx":
        for rows in read_workbook_rows(path).values():
            yield from _parse_table_terms(rows)
    else:
        content = read_text(path)
        delimiter = _detect_delimiter(content, path)
        is_quoted = delimiter != "\t" or path.suffix.lower() == ".csv"
        yield from _parse_table_terms(read_csv_rows(content, path, delimiter, is_quoted))


def _detect_delimiter(content: str, path: Path) -> str:
    """Unlike a table of examples, a term list needs no header, so all lines are counted."""
    is_csv = path.suffix.lower() == ".csv"
    if "\t" in content and not is_csv:
        return "\t"
    lines = dict(iter_numbered_lines(content))
    separated = {
        delimiter: [n for n, line in lines.items() if delimiter in _COMMA_IN_NAME.sub("", line)]
        for delimiter in _DELIMITERS
    }
    delimiter, numbers = max(separated.items(), key=lambda item: len(item[1]))
    if not numbers:
        return "\t"
    typed_count = sum(bool(_TYPE_SUFFIX.search(lines[number])) for number in numbers)
    if is_csv or len(numbers) in (len(lines), typed_count):
        return delimiter
    location, example = f"{path}, line {numbers[0]}", truncate_repr(lines[numbers[0]])
    if typed_count or 2 * len(numbers) >= len(lines):
        raise FileError(
            f"in {example}, {delimiter!r} may separate a type or belong to the name. Put a tab "
            "before each type, or after the first name if there are no types.",
            location,
        )
    logger.warning("%s: %s is read as one name. Put a tab before a type.", location, example)
    return "\t"


def _parse_table_terms(source_rows: Iterable[SourceRow]) -> Iterator[Term]:
    rows = [(location, [cell.strip() for cell in cells]) for location, cells in source_rows]
    rows = [(location, cells) for location, cells in rows if any(cells)]
    header_index = _find_header_index(rows)
    if header_index is None:
        _check_first_column(rows)
        columns = ["name", "type"]
    else:
        columns = list(map(normalize_column_name, rows[header_index][1]))
        rows = rows[header_index + 1 :]
    for location, cells in rows:
        if any(cells[len(columns) :]):
            raise FileError(
                f"expected the cells {', '.join(columns)}, found {truncate_repr(cells)}. "
                f"{_USE_A_HEADER} Quote a name that contains the delimiter.",
                location,
            )
        record = dict(zip(columns, cells, strict=False))
        name = _DECORATION.sub(r"\1", get_string_field(record, *_NAME_KEYS) or "")
        if name.strip("`-=: "):
            yield name, get_string_field(record, *_TYPE_KEYS)


def _find_header_index(rows: Sequence[SourceRow]) -> int | None:
    """A header may follow a title. It may be a lone "name" only in the first row."""
    names = [set(map(normalize_column_name, c)) for _, c in rows[:HEADER_SEARCH_ROW_COUNT]]
    indices = [index for index, each in enumerate(names) if not each.isdisjoint(_NAME_KEYS)]
    typed_indices = [index for index in indices if not names[index].isdisjoint(_TYPE_KEYS)]
    if typed_indices or indices[:1] == [0]:
        return (typed_indices or indices)[0]
    if names and not names[0].isdisjoint(("id", "type", "entity_type")):
        raise FileError(
            f"expected a column 'name' in the header, found {truncate_repr(rows[0][1])}. Rename "
            "the column that has the names.",
            rows[0][0],
        )
    return None


def _check_first_column(rows: Sequence[SourceRow]) -> None:
    """Without a header, the names must come first. Ids or types there would match nothing."""
    pairs = [cells for _, cells in rows if any(cells[1:2])]
    first, second = ({cells[index] for cells in pairs} for index in (0, 1))
    if len(pairs) > 1 and (len(first) < len(second) or all(map(str.isdigit, first - {""}))):
        raise FileError(
            f"expected names in the first column, found {truncate_repr(sorted(first))}. "
            f"{_USE_A_HEADER}",
            rows[0][0],
        )


def _parse_json_terms(value: Any, entity_type: str | None = None) -> Iterator[Term]:
    if isinstance(value, str):
        yield value, entity_type
    elif isinstance(value, Mapping):
        record = normalize_record(value)
        if isinstance(next((record[key] for key in _NAME_KEYS if key in record), None), str):
            name, type_ = (get_string_field(record, *keys) for keys in (_NAME_KEYS, _TYPE_KEYS))
            yield name or "", type_ or entity_type
        elif any(isinstance(record.get(key), str) for key in ("type", "label", "entity_type")):
            raise RecordError(
                f"expected a 'name' string beside the type, found {truncate_repr(value)}. Rename "
                "the key that has the name."
            )
        else:
            for key, element in value.items():
                is_type = element is None or isinstance(element, str)
                yield from [(key, element)] if is_type else _parse_json_terms(element, key)
    elif isinstance(value, Iterable):
        for element in value:
            yield from _parse_json_terms(element, entity_type)
    else:
        raise RecordError(f"expected an entity name, found {truncate_repr(value)}.")
