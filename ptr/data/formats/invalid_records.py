"""Reporting the invalid records of a file, or skipping and counting them."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ptr.data.formats.registry import ReadOptions
from ptr.utils.errors import FileError, InputError, RulesError, add_error_location

logger = logging.getLogger(__name__)

MAX_REPORTED_ERROR_COUNT = 20


def parse_each[Parsed](
    source_records: Iterable[tuple[str, Any]], parse: Callable[[Any, int, str], Parsed]
) -> Iterator[Parsed | InputError]:
    """Yield `parse(record, index, location)` for each record, or its error with the location.

    `index` counts invalid records too, so default ids do not shift. A record that is itself an
    `InputError` is invalid.
    """
    for index, (location, record) in enumerate(source_records):
        if isinstance(record, InputError):
            yield record
            continue
        try:
            with add_error_location(location):
                parsed = parse(record, index, location)
        except RulesError:
            raise
        except InputError as error:
            yield error
        else:
            yield parsed


def parse_or_skip[Parsed](
    source_records: Iterable[tuple[str, Any]],
    parse: Callable[[Any, int, str], Parsed],
    options: ReadOptions | None,
) -> Iterator[Parsed]:
    return filter_errors(parse_each(source_records, parse), options)


def filter_errors[Parsed](
    results: Iterable[Parsed | InputError], options: ReadOptions | None
) -> Iterator[Parsed]:
    """Yield the valid `results`, and raise or skip the errors as `options` say.

    `options` is None where the user cannot set `skip_invalid`.
    """
    errors: list[InputError] = []
    error_count = record_count = 0
    for result in results:
        record_count += 1
        if not isinstance(result, InputError):
            if not errors or (options and options.skip_invalid):
                yield result
            continue
        if options is None:
            raise result
        error_count += 1
        if len(errors) < MAX_REPORTED_ERROR_COUNT:
            errors.append(result)
        if options.is_streaming and not options.skip_invalid:
            break
    if not errors:
        return
    if not (options and options.skip_invalid):
        raise _summarize_errors(errors, error_count, record_count)
    if error_count == record_count:
        raise FileError(
            f"{errors[0].message} No record is valid ({record_count} in total).", errors[0].location
        )
    logger.warning(
        "Skipped %d of %d records as invalid. The first: %s", error_count, record_count, errors[0]
    )


def _summarize_errors(
    errors: Sequence[InputError], error_count: int, record_count: int
) -> InputError:
    """Return one error with the class and the location of the first."""
    first, *others = errors
    lines = [f"{first.message} To skip invalid records, set `skip_invalid`.", *map(str, others)]
    if others:
        shown = f" These are the first {len(errors)}." if error_count > len(errors) else ""
        lines.append(f"{error_count} of {record_count} records are invalid.{shown}")
    return type(first)("\n".join(lines), first.location)
