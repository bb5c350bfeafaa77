"""Parsing essays from records with configurable column names."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ptr.data.formats.containers import read_source_records
from ptr.data.formats.default_ids import separate_default_ids
from ptr.data.formats.fields import (
    Record,
    get_string_field,
    get_text,
    normalize_column_name,
    normalize_row,
)
from ptr.data.formats.invalid_records import parse_or_skip
from ptr.data.formats.records import add_source_locations
from ptr.data.formats.registry import ReadOptions
from ptr.data.formats.tables import TableRow
from ptr.essay.defaults import COLUMN_NAMES
from ptr.utils import limits
from ptr.utils.errors import (
    ArgumentError,
    FileError,
    RecordError,
    suggest_closest_name,
    truncate_repr,
)

_MISSING_SCORE_VALUES = ("", "na", "n/a", "nan")


@dataclass(frozen=True)
class Columns:
    """The column names of a data set. The fields are stored keys of config.json.

    Args:
        text: The essay. If a record lacks it, "text", "essay" and "full_text" are tried.
        prompt: The assignment. If a record lacks it, "prompt" is tried.
        scores: One column for each trait.
        id: The identifier. If a record lacks it, "id" is tried, and then the index is used.
    """

    text: str | None = None
    prompt: str | None = None
    scores: Sequence[str] = ("score",)
    id: str | None = None

    def __post_init__(self) -> None:
        scores = [self.scores] if isinstance(self.scores, str) else list(self.scores)
        if not 0 < len(scores) == len(set(map(normalize_column_name, scores))):
            raise ArgumentError(f"expected each score column once, found {truncate_repr(scores)}.")
        object.__setattr__(self, "scores", scores)

    def list_names(self, role: str) -> list[str]:
        """Return the normalized names to try for "text", "prompt" or "id", in order."""
        explicit = [normalize_column_name(name)] if (name := getattr(self, role)) else []
        return list(dict.fromkeys([*explicit, *COLUMN_NAMES[role]]))

    def find_name(self, role: str, available_names: Collection[str]) -> str:
        return next((name for name in self.list_names(role) if name in available_names), "")


@dataclass(frozen=True, slots=True)
class Essay:
    id: str
    text: str
    prompt: str
    """Empty if the record has none."""
    scores: tuple[float, ...]
    """One per score column. NaN if missing."""
    location: str = field(default="", repr=False)
    cells: Sequence[tuple[str, Any]] = field(default=(), repr=False)
    """The column names and values of the original record."""

    @property
    def is_empty(self) -> bool:
        return not any(map(str.isalnum, self.text))

    def get_cell(self, column: str) -> Any:
        key = normalize_column_name(column)
        return next((cell for name, cell in self.cells if normalize_column_name(name) == key), None)


type RawEssays = str | Path | Mapping[str, Any] | Iterable[Essay | Mapping[str, Any] | str]
"""A file, a record, a column batch, a DataFrame, or an iterable of texts or records."""
type Prediction = dict[str, Any]
type ScoredEssay = tuple[Essay, Prediction]


def read_essays(
    path: str | Path,
    columns: Columns,
    options: ReadOptions | None = None,
    reads_scores: bool = True,
) -> list[Essay]:
    header_names = [*columns.list_names("text"), columns.list_names("prompt")[0]]
    records = separate_default_ids(read_source_records(path, columns=header_names, options=options))
    essays = list(parse_or_skip(records, partial(_parse_essay, columns, reads_scores), options))
    if not essays:
        raise FileError("the file has no records. Check the path.", path)
    return essays


def to_essays(rows: RawEssays, columns: Columns, reads_scores: bool = True) -> list[Essay]:
    if isinstance(rows, str | Path):
        return read_essays(rows, columns, reads_scores=reads_scores)
    if isinstance(rows, Mapping):
        # `to_rows` recognizes a column batch by its "text" key.
        keys = {normalize_column_name(str(key)): key for key in rows}
        if text_column := columns.find_name("text", keys):
            rows = {"text": rows[keys[text_column]], **rows}
    parse = partial(_parse_essay, columns, reads_scores)
    return list(parse_or_skip(add_source_locations(rows, "essay"), parse, options=None))


def check_has_columns(essays: Sequence[Essay], required_names: Iterable[str | None]) -> None:
    actual = {normalize_column_name(name): name for essay in essays for name, _ in essay.cells}
    for name in filter(None, required_names):
        if normalize_column_name(name) not in actual:
            raise RecordError(
                f"found no column {name!r}. {suggest_closest_name(name, actual.values())}",
                essays[0].location,
            )


def _parse_essay(
    columns: Columns, reads_scores: bool, raw: Any, index: int, location: str
) -> Essay:
    if isinstance(raw, Essay):
        return raw
    record = normalize_row(raw)
    cells = (
        raw.original_cells if isinstance(raw, TableRow) else [(str(k), v) for k, v in raw.items()]
    )
    names = [normalize_column_name(name) for name, _ in cells]
    text_column, prompt_column, id_column = (columns.find_name(r, names) for r in COLUMN_NAMES)
    if not text_column:
        raise RecordError(
            f"found no column {columns.text or 'text'!r} for the essay, only "
            f"{', '.join(name for name, _ in cells)}. Give the name of the text column."
        )
    text = get_text({"text": record.get(text_column, "")}, True, limits.MAX_ESSAY_LENGTH)
    return Essay(
        get_string_field(record, id_column) or str(index),
        text,
        " ".join((get_string_field(record, prompt_column) or "").split()),
        tuple(_parse_score(record, name) if reads_scores else math.nan for name in columns.scores),
        location,
        cells,
    )


def _parse_score(record: Record, column: str) -> float:
    cell = str(record.get(normalize_column_name(column), "")).strip()
    if cell.lower() in _MISSING_SCORE_VALUES:
        return math.nan
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise RecordError(
            f"{column!r} has {cell}, whose comma may mark thousands or decimals. Write it "
            "without one."
        )
    try:
        # Many locales use a decimal comma.
        if math.isfinite(score := float(cell.replace(",", "."))):
            return score
    except ValueError:
        pass
    raise RecordError(
        f"expected a number in {column!r}, found {truncate_repr(cell)}. Correct it, or leave it "
        "blank."
    )
