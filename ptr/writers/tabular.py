"""Writing CSV files that are safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ptr.utils.errors import OutputError
from ptr.utils.file_io import open_atomic_file

_FORMULA = re.compile(r"(?![+-]\d+([.,]\d+)?\Z)[=+\-@\t\r]")


def resolve_output_format(output: str | None, requested_format: str | None) -> str:
    suffix = Path(output or "").suffix.lower()
    if suffix in (".xlsx", ".tsv") and requested_format is None:
        raise OutputError(f"cannot write {suffix} files. End `output` with .csv or .jsonl.", output)
    return requested_format or ("csv" if suffix == ".csv" else "jsonl")


def write_csv(path: str | Path | None, rows: Iterable[Sequence[object]]) -> None:
    with open_atomic_file(path) as stream:
        # Without the byte order mark, Excel reads UTF-8 as the local code page.
        stream.write("" if path is None else "\ufeff")
        csv.writer(stream).writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(value: object) -> object:
    """A spreadsheet would evaluate a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def join_lines(values: Iterable[str]) -> str:
    """Return a cell with one of `values` per line."""
    return "\n".join(" ".join(value.split()) for value in values)
