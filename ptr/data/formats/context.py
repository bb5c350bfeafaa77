"""What the parsers of one read share: their settings, and the report of what they found."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ptr.data.formats.fields import Record
from ptr.utils.errors import InputError

logger = logging.getLogger(__name__)

_MAX_NAMED_FILE_COUNT = 100


@dataclass
class ReadReport:
    """What a read left out or reinterpreted, for one warning of each kind at its end."""

    format_counts: Counter[str] = field(default_factory=Counter)
    """The number of records of each format, valid or not."""
    skipped_files: dict[str, str] = field(default_factory=dict)
    """The reason for each path."""
    _notice_counts: Counter[str] = field(default_factory=Counter)
    _first_locations: dict[str, str] = field(default_factory=dict)

    def add_notice(self, template: str, location: str, count: int = 1) -> None:
        """`template` is a sentence with %d for the total count."""
        if count:
            self._notice_counts[template] += count
            self._first_locations.setdefault(template, location)

    def list_notices(self) -> list[InputError]:
        """Notices are `InputError` objects, so that the command line shows their flags."""
        return [
            InputError(template % count, self._first_locations[template])
            for template, count in self._notice_counts.items()
        ]

    def log_warnings(self) -> None:
        for template, count in self._notice_counts.items():
            logger.warning(f"{template} The first: %s.", count, self._first_locations[template])
        if files := [f"{path} ({reason})" for path, reason in self.skipped_files.items()]:
            if len(files) > _MAX_NAMED_FILE_COUNT:
                files[_MAX_NAMED_FILE_COUNT:] = ["and more, which 'data check' lists"]
            logger.warning("Skipped %d files: %s.", len(self.skipped_files), ", ".join(files))


@dataclass(frozen=True)
class ParseContext:
    raw_text: bool = False
    """Whether a text without annotations is valid input, as in `extract`."""
    offset_unit: str | None = None
    is_format_explicit: bool = False
    report: ReadReport = field(default_factory=ReadReport)


type Converter = Callable[[Record, str], Record | None]
"""Takes a record and its location. Returns a native document, or None to exclude the record."""
type ConverterFactory = Callable[[Iterable[Record], ParseContext], Converter]
"""Decides what holds for a whole file from as many of its records as it needs."""
