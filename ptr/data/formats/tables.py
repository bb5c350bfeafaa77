"""CSV, TSV and Excel tables as records, keyed by their header row."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from threading import Lock

from ptr.data.formats.aliases import TEXT_ALIASES
from ptr.data.formats.fields import normalize_column_name
from ptr.utils.errors import FileError, RecordError, truncate_repr
from ptr.utils.file_io import read_bytes

type SourceRow = tuple[str, list[str]]
"""The location of a row, and its cells."""
type HeaderNames = Collection[str]
"""The column names that identify the header row. Empty for the columns of examples."""


class TableRow(dict[str, str]):
    """The non-blank cells of a row, by normalized column name."""

    original_cells: list[tuple[str, str]]


type TableRecord = tuple[str, TableRow | RecordError]

_EXAMPLE_COLUMNS = (
    "id",
    "text",
    "sentence",
    *TEXT_ALIASES,
    "subject",
    "object",
    "relation",
    "label",
)
_DELIMITERS = "\t,;|"
HEADER_SEARCH_ROW_COUNT = 50
_MAX_FIELD_SIZE = 2**31 - 1
_FIELD_SIZE_LOCK = Lock()


def detect_delimiter(content: str, columns: HeaderNames = ()) -> str | None:
    """Return the delimiter that splits one of the first lines into a header, if any does."""
    lines = list(islice(io.StringIO(content, newline=""), HEADER_SEARCH_ROW_COUNT))
    scores = {
        delimiter: max((_score_header(line.split(delimiter), columns) for line in lines), default=0)
        for delimiter in _DELIMITERS
    }
    best_delimiter = max(scores, key=scores.__getitem__)
    return best_delimiter if scores[best_delimiter] else None


def parse_delimited(
    lines: Iterable[str], path: str | Path, delimiter: str, columns: HeaderNames = ()
) -> Iterable[TableRecord]:
    if delimiter != "\t":
        return _build_records(_iter_csv_rows(lines, path, delimiter, quoted=True), columns)
    content = "".join(lines)

    def parse(quoted: bool) -> list[TableRecord]:
        return list(_build_records(read_csv_rows(content, path, delimiter, quoted), columns))

    # Spreadsheets quote the cells of a TSV file, but most other programs do not.
    try:
        records = parse(quoted=True)
    except FileError:
        return parse(quoted=False)
    # Two stray quotation marks join the rows between them into one cell.
    values = (value for _, row in records if isinstance(row, TableRow) for value in row.values())
    if any("\t" in value and "\n" in value.replace("\r", "\n") for value in values):
        unquoted = parse(quoted=False)
        if not _count_errors(unquoted):
            return unquoted
    if _count_errors(records):
        return min(records, parse(quoted=False), key=_count_errors)
    return records


def read_workbook_rows(path: str | Path) -> dict[str, list[SourceRow]]:
    # Imported here, because the import takes longer than most commands that read a file.
    import openpyxl
    from openpyxl.utils.escape import unescape

    stream = io.BytesIO(read_bytes(path))
    try:
        workbook = openpyxl.load_workbook(stream, data_only=True)
    # Damage surfaces as any error of the ZIP, XML or workbook parser.
    except Exception:
        raise FileError(
            "not an Excel workbook, or a damaged or encrypted one. Save it again as .xlsx.", path
        ) from None
    return {
        sheet.title: [
            # Excel stores a carriage return as _x000D_.
            (
                f"{path}, row {number}",
                ["" if cell is None else unescape(str(cell)) for cell in cells],
            )
            for number, cells in enumerate(sheet.iter_rows(values_only=True), 1)
        ]
        for sheet in workbook.worksheets
    }


def read_workbook(path: str | Path, columns: HeaderNames = ()) -> list[TableRecord]:
    sheets = read_workbook_rows(path)
    tables = {name: list(_build_records(rows, columns)) for name, rows in sheets.items()}
    sheet_names = [name for name, records in tables.items() if records]
    if len(sheet_names) != 1:
        raise FileError(
            f"expected one sheet with {describe_header(columns)} and rows under it, found "
            f"{', '.join(sheet_names) or 'none'}. Put the records on one sheet, below a header.",
            path,
        )
    return tables[sheet_names[0]]


def read_csv_rows(content: str, path: str | Path, delimiter: str, quoted: bool) -> list[SourceRow]:
    return list(_iter_csv_rows([content], path, delimiter, quoted))


def _iter_csv_rows(
    lines: Iterable[str], path: str | Path, delimiter: str, quoted: bool
) -> Iterator[SourceRow]:
    reader = csv.reader(
        # A lone carriage return ends a line too.
        chain.from_iterable(io.StringIO(line, newline="") for line in lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=delimiter != "\t",
        strict=True,
    )
    while True:
        location = f"{path}, line {reader.line_num + 1}"
        # A cell may contain an entire article. csv's limit is process-wide, so it is restored.
        with _FIELD_SIZE_LOCK:
            previous_limit = csv.field_size_limit(_MAX_FIELD_SIZE)
            try:
                cells = next(reader, None)
            except csv.Error as error:
                raise FileError(
                    f"not valid CSV ({error}). Close every quoted cell, and double the quotes "
                    "in it.",
                    location,
                ) from None
            finally:
                csv.field_size_limit(previous_limit)
        if cells is None:
            return
        yield location, cells


def describe_header(columns: HeaderNames) -> str:
    return f"a {' or '.join(map(repr, columns or ['text']))} column"


def _build_records(rows: Iterable[SourceRow], columns: HeaderNames) -> Iterator[TableRecord]:
    first_rows = list(islice(rows := iter(rows), HEADER_SEARCH_ROW_COUNT))
    scores = [_score_header(cells, columns) for _, cells in first_rows]
    if not any(scores):
        return
    header_index = scores.index(max(scores))
    location, header = first_rows[header_index]
    names = [normalize_column_name(cell) for cell in header]
    for name in filter(None, names):
        if names.count(name) > 1:
            raise FileError(f"the column {name!r} is repeated. Rename or remove one.", location)
    for location, cells in chain(first_rows[header_index + 1 :], rows):
        if any(cell.strip() for cell in cells[len(names) :]):
            message = (
                f"expected {len(names)} cells as in the header, found {len(cells)}: "
                f"{truncate_repr(cells)}. Quote any cell that contains the delimiter."
            )
            yield location, RecordError(message, location)
            continue
        record = TableRow(pair for pair in zip(names, cells, strict=False) if pair[1].strip())
        if columns:
            record.original_cells = list(zip_longest(header, cells[: len(header)], fillvalue=""))
        if record and cells != header:
            yield location, record


def _count_errors(records: list[TableRecord]) -> int:
    return sum(isinstance(record, RecordError) for _, record in records)


def _score_header(cells: list[str], columns: HeaderNames) -> int:
    """Score a row as the header, as opposed to a title above it. 0 means that it cannot be."""
    names = {normalize_column_name(cell.strip().strip('"')) for cell in cells}
    if columns:
        # Every delimiter fits a one-column file, so one that splits the line scores higher.
        match_count = len(names.intersection(columns))
        return match_count and 2 * match_count + (len(cells) > 1)
    match_count = sum(name.partition("_")[0] in _EXAMPLE_COLUMNS for name in names)
    has_id_and_label = "id" in names and not names.isdisjoint(("relation", "label"))
    # Alone, a word such as "Content" is more often a title than a header.
    has_text_alias = match_count > 1 and not names.isdisjoint(TEXT_ALIASES)
    if not (has_id_and_label or has_text_alias) and names.isdisjoint(("text", "sentence")):
        return 0
    return 2 * match_count + (len(cells) > 1)
