"""Validated access to the fields of a record."""

import re
from collections.abc import Mapping
from functools import lru_cache
from math import isnan
from numbers import Integral
from typing import Any

from ptr.data.spans import Offsets, join_tokens
from ptr.utils import limits
from ptr.utils.errors import RecordError, truncate_repr
from ptr.utils.type_names import normalize_type_name

type Record = Mapping[str, Any]

TEXT_KEYS = ("text", "sentence", "token", "tokens", "sentences", "sents")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@lru_cache(maxsize=1024)
def normalize_column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lower())


def normalize_row(row: Any) -> Record:
    """Normalize a top-level record, whose keys may be a table's header, as in "Subject Type"."""
    return {normalize_column_name(key): value for key, value in normalize_record(row).items()}


def normalize_record(record: Any) -> Record:
    """Lower-case the keys, and drop nulls and NaNs, which tables use for absent values."""
    if not isinstance(record, Mapping):
        raise RecordError(
            f'expected an object such as {{"text": ...}}, found {truncate_repr(record)}.'
        )
    return {
        str(key).strip().lower(): value
        for key, value in record.items()
        if value is not None and not (isinstance(value, float) and isnan(value))
    }


def get_required_field(record: Record, *keys: str) -> Any:
    """Return the value of the first of `keys` that `record` has."""
    for key in keys:
        if key in record:
            return record[key]
    actual = f"only {', '.join(record)}" if record else "no field"
    raise RecordError(f"{keys[0]!r} is missing or null; found {actual}. Add it.")


def get_string_field(record: Record, *keys: str) -> str | None:
    """Return the first non-blank value of `keys` as a string."""
    for key in keys:
        if (value := record.get(key)) is None:
            continue
        if not isinstance(value, str):
            if isinstance(value, float) and value.is_integer():
                value = int(value)
            if not isinstance(value, Integral):
                raise RecordError(f"expected {key!r} as one string, found {truncate_repr(value)}.")
        if value != "" and (stripped := str(value).strip()):
            return stripped if stripped.isascii() else _reject_surrogates(stripped)
    return None


def get_type_field(record: Record, *keys: str) -> str | None:
    entity_type = get_string_field(record, *keys)
    return entity_type and normalize_type_name(entity_type)


def get_label(record: Record) -> str | None:
    return get_string_field(record, "relation", "label")


def parse_integer(value: Any) -> int:
    # Spreadsheets and data frames export 7 as "7" or 7.0.
    try:
        if not isinstance(value, bool) and float(value).is_integer():
            return int(float(value))
    except TypeError, ValueError, OverflowError:
        pass
    raise RecordError(f"expected an integer offset or index, found {truncate_repr(value)}.")


def get_offsets(record: Record, prefix: str = "") -> Offsets:
    start = parse_integer(get_required_field(record, f"{prefix}start"))
    return start, parse_integer(get_required_field(record, f"{prefix}end"))


def has_list_field(record: Record, key: str) -> bool:
    # A mapping counts, so that `get_list_field` rejects it and its content is not ignored.
    return key in record and isinstance(record[key], list | tuple | Mapping)


def get_list_field(record: Record, key: str) -> list[Any]:
    value = record.get(key, [])
    if not isinstance(value, list | tuple):
        raise RecordError(f"expected {key!r} as a list, found {truncate_repr(value)}.")
    return list(value)


def get_record_list_field(record: Record, key: str) -> list[Record]:
    return [normalize_record(element) for element in get_list_field(record, key)]


def get_string_list_field(record: Record, *keys: str) -> list[str]:
    strings = get_required_field(record, *keys)
    if not isinstance(strings, list) or not all(isinstance(string, str) for string in strings):
        raise RecordError(
            f"expected the {keys[0]} as a list of strings, found {truncate_repr(strings)}."
        )
    return [_reject_surrogates(string) for string in strings]


def get_text(
    record: Record, allow_blank: bool = False, max_length: int = limits.MAX_CONTEXT_LENGTH
) -> str:
    text = get_required_field(record, "text", "sentence")
    if not isinstance(text, str) or not (text.strip() or allow_blank):
        raise RecordError(
            f"expected 'text' as a non-empty string, found {truncate_repr(text)}. Add the text, "
            "or remove the record."
        )
    limits.check_size("the text", len(text), "characters", max_length, "Split it into several.")
    return _reject_surrogates(text)


def get_text_or_tokens(record: Record) -> str:
    """Return the text of a document, or its joined tokens if it has only those."""
    keys = ("text", "sentence", "tokens", "token")
    if "text" not in record and isinstance(get_required_field(record, *keys), list):
        record = {"text": join_tokens(get_string_list_field(record, *keys[1:]))[0]}
    return get_text(record, allow_blank=True, max_length=limits.MAX_DOCUMENT_LENGTH)


def _reject_surrogates(text: str) -> str:
    if match := _SURROGATE.search(text):
        raise RecordError(
            f"the text contains the unpaired surrogate {match[0]!r}, often from a truncated "
            "emoji. Remove it."
        )
    return text
