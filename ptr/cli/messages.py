"""Showing the library's messages with flags instead of Python parameter names."""

import logging
from copy import copy

from ptr.utils.errors import InputError, replace_parameter_names

_FLAG_NAMES = {
    "batch_size": "contrast_batch",
    "eval_dataset": "validation_file",
    "train_dataset": "train_file",
    "unlabeled_dataset": "unlabeled_file",
}


class FlagFormatter(logging.Formatter):
    """Changes only format strings and error messages: arguments and locations are users' text."""

    def format(self, record: logging.LogRecord) -> str:
        record = copy(record)
        record.msg = insert_flags(str(record.msg))
        if isinstance(record.args, tuple):
            record.args = tuple(map(_convert_argument, record.args))
        return super().format(record)


def _convert_argument(value: object) -> object:
    if isinstance(value, InputError):
        return InputError(insert_flags(value.message), value.location)
    return value


def insert_flags(message: str) -> str:
    return replace_parameter_names(message, lambda name: f"--{_FLAG_NAMES.get(name, name)}")
