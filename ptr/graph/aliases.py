"""A user's aliases: the names that stand for another name."""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from ptr.data.formats.containers import read_source_records
from ptr.data.formats.fields import get_string_field, normalize_row
from ptr.data.formats.tables import TableRow
from ptr.data.names import normalize_name
from ptr.utils.errors import FileError, RecordError, add_error_location, truncate_repr
from ptr.utils.type_names import fold_type_name

type AliasSource = str | Path | Mapping[str, str | list[str]]
"""A file, or a mapping from an alias to its name, or from a name to a list of its aliases."""

_NAME_KEYS = ("name", "canonical", "canonical_name")
_ALIAS_KEYS = ("alias", "aliases")
_ANY_TYPE = ""


class Aliases:
    def __init__(self, source: AliasSource | None) -> None:
        self._name_keys: dict[tuple[str, str], str] = {}
        """By normalized alias and type."""
        self._spellings: dict[str, str] = {}
        records: Iterable[tuple[str, Any]] = [("aliases", source)] if source else []
        if is_file := isinstance(source, str | Path):
            records = read_source_records(source, columns=_NAME_KEYS + _ALIAS_KEYS, options=None)
        for location, record in records:
            with add_error_location(location):
                for entry in _parse_entries(record):
                    self._add(*entry)
        if is_file and not self._spellings:
            raise FileError("found no alias. Add rows under the header alias,name.", source)
        with add_error_location(source if is_file else "aliases"):
            self._check_has_no_cycle()

    def find_name(self, name_key: str, type_key: str) -> str | None:
        """Return the user's name for a normalized name and type, if there is one."""
        keys = self._name_keys
        while target_key := keys.get((name_key, type_key)) or keys.get((name_key, _ANY_TYPE)):
            name_key = target_key
        return self._spellings.get(name_key)

    def _add(self, alias: str, name: str, entity_type: str | None) -> None:
        alias_key, name_key = normalize_name(alias), normalize_name(name)
        type_key = fold_type_name(entity_type or _ANY_TYPE)
        self._spellings.setdefault(name_key, name)
        if alias_key == name_key:
            return
        if (previous := self._name_keys.setdefault((alias_key, type_key), name_key)) != name_key:
            raise RecordError(
                f"{alias!r} is an alias of both {self._spellings[previous]!r} and {name!r}. "
                "Remove one, or give each its type."
            )

    def _check_has_no_cycle(self) -> None:
        sorter = TopologicalSorter[str]()
        for (alias_key, _), name_key in self._name_keys.items():
            sorter.add(alias_key, name_key)
        try:
            sorter.prepare()
        except CycleError as error:
            names = [self._spellings[key] for key in error.args[1][1:]]
            raise RecordError(
                f"the names {truncate_repr(names)} are aliases of each other. Remove one alias."
            ) from None


def _parse_entries(raw: Any) -> Iterator[tuple[str, str, str | None]]:
    """Yield each alias with its name, and the type that it is limited to."""
    if not isinstance(raw, Mapping):
        raise _build_format_error(raw)
    record, entity_type = normalize_row(raw), None
    entries: Iterable[tuple[Any, Any]] = raw.items()
    alias_key = next(filter(record.__contains__, _ALIAS_KEYS), None)
    if alias_key or isinstance(raw, TableRow):
        name, entity_type = get_string_field(record, *_NAME_KEYS), get_string_field(record, "type")
        aliases = record.get(alias_key or "")
        entries = [(name, aliases if isinstance(aliases, list) else [aliases])]
    for key, value in entries:
        for pair in [(each, key) for each in value] if isinstance(value, list) else [(key, value)]:
            if not all(isinstance(each, str) and each.strip() for each in pair):
                raise _build_format_error(raw)
            alias, name = (str(get_string_field({"name": each}, "name")) for each in pair)
            yield alias, name, entity_type


def _build_format_error(raw: Any) -> RecordError:
    return RecordError(
        f"expected an 'alias' and its 'name', found {truncate_repr(raw)}. Use a table with those "
        'two columns, or a JSON object such as {"IBM": ["Big Blue"]}.'
    )
