"""Keeping the default id of a record, its index, apart from the ids that other records have."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from ptr.data.formats.fields import get_string_field
from ptr.utils.errors import RecordError

_SAMPLE_SIZE = 100


def separate_default_ids(records: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Give a record without an id the id "#index" if another record's id is that index."""
    remaining = iter(records)
    sample = list(islice(remaining, _SAMPLE_SIZE))
    remaining = chain(sample, remaining)
    if not any(_get_id(record) for _, record in sample):
        yield from remaining
        return
    numeric_ids: set[str | None] = set()
    for first_index, source_record in enumerate(remaining):
        if (id_ := _get_id(source_record[1])) == "":
            # Any later id may collide, so only a file that lacks some ids is read at once.
            rest = [source_record, *remaining]
            numeric_ids.update(_get_id(record) for _, record in rest)
            for index, (_, record) in enumerate(rest, first_index):
                if str(index) in numeric_ids and _get_id(record) == "":
                    record["id"] = f"#{index}"
            yield from rest
            return
        if id_ and id_.isdigit():
            numeric_ids.add(id_)
        yield source_record


def _get_id(record: Any) -> str | None:
    """Return "" for a record without an id, and None for an invalid record."""
    if isinstance(record, dict):
        value = next((value for key, value in record.items() if key.lower() == "id"), None)
        with suppress(RecordError):
            return get_string_field({"id": value}, "id") or ""
    return None
