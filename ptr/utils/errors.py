"""The errors that users can cause, and helpers for their messages.

A message puts the Python name of a parameter, and nothing else, in backticks. The command line
shows the flag in its place.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# Quoted values are matched first, so that backticks in a user's text are not read as parameters.
_PARAMETER = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(?<![^\s(])`(\w+)`""")
_MAX_LISTED_NAMES = 16
_MAX_REPR_LENGTH = 80


class InputError(ValueError):
    """A file, argument or record that the user must fix. Commands exit with status 2.

    Attributes:
        code: A stable identifier of the kind of error. Each subclass has its own.
        message: What was expected, what was found and the fix.
        location: The file and line, the record or the rule, if the error has one.
        parameter: The first parameter that `message` names, if any.
    """

    code = "invalid_input"

    def __init__(self, message: str, location: object = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = str(location) if location else None

    @property
    def parameter(self) -> str | None:
        return next(filter(None, _PARAMETER.findall(self.message)), None)

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message


class ArgumentError(InputError):
    """An argument has an invalid value, is missing or conflicts with another."""

    code = "invalid_argument"


class FileError(InputError):
    """A file cannot be read or parsed, or has no records."""

    code = "invalid_file"


class RecordError(InputError):
    """A record has a missing or invalid field."""

    code = "invalid_record"


class LabelError(InputError):
    """A label or an entity type is missing, or matches no rule."""

    code = "invalid_label"


class RulesError(InputError):
    """A rule file or a task file is invalid, or does not suit the operation."""

    code = "invalid_rules"


class LimitError(InputError):
    """An input is larger than a documented limit."""

    code = "limit_exceeded"


class ModelError(InputError):
    """A model is missing, incomplete, unsupported or of a newer format version."""

    code = "invalid_model"


class OutputError(InputError):
    """An output cannot be written or uploaded, or would replace a file that must stay."""

    code = "invalid_output"


class TrainingError(InputError):
    """Training diverged, or a checkpoint cannot be resumed."""

    code = "training_failed"


@contextmanager
def add_error_location(location: object) -> Iterator[None]:
    """Prepend `location` to the location of any `InputError` that the block raises."""
    try:
        yield
    except InputError as error:
        if error.location != str(location):
            error.location = f"{location}: {error.location}" if error.location else str(location)
        raise


def replace_parameter_names(message: str, format_name: Callable[[str], str]) -> str:
    return _PARAMETER.sub(lambda match: format_name(match[1]) if match[1] else match[0], message)


def check_version(key: str, version: object, latest_version: int) -> None:
    if not isinstance(version, int) or version > latest_version:
        raise ModelError(
            f"found {key} {version!r}, and this release of ptr reads up to {latest_version}. "
            "Upgrade ptr."
        )


def suggest_closest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that proposes the closest of `known_names`, or else lists them."""
    by_casefold = {known.casefold(): known for known in known_names}
    if closest := get_close_matches(name.casefold(), by_casefold, n=1):
        return f"Did you mean {by_casefold[closest[0]]!r}?"
    names = list(by_casefold.values())
    ending = ", ..." if len(names) > _MAX_LISTED_NAMES else "."
    return f"Expected one of: {', '.join(names[:_MAX_LISTED_NAMES])}{ending}"


def truncate_repr(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _MAX_REPR_LENGTH else f"{text[: _MAX_REPR_LENGTH - 3]}..."
