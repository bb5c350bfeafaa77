"""The flags that several commands share. Nothing here imports torch."""

import argparse
import json
import re
from typing import Any

from ptr.data.formats.registry import INPUT_FORMATS, ReadOptions
from ptr.data.offset_units import OFFSET_UNITS
from ptr.utils.environment import PRECISIONS
from ptr.utils.errors import FileError, truncate_repr
from ptr.utils.file_io import read_json

TRAINING_EPILOG = """Every flag of transformers' TrainingArguments is accepted too, and overrides
the recipe: --learning_rate, --per_device_train_batch_size, --num_train_epochs, --max_steps, --bf16
and so on. A JSON file of flags may come first; flags after it override it."""


def add_reader_flags(parser: argparse.ArgumentParser, has_formats: bool = True) -> None:
    add = parser.add_argument
    if has_formats:
        add("--input_format", help=f"{', '.join(INPUT_FORMATS)} (default: detected per file)")
        units = ", ".join(OFFSET_UNITS)
        add("--offset_unit", help=f"what Doccano's offsets count: {units} (default: detected)")
    add("--skip_invalid", action="store_true", help="skip and count invalid records")


def get_read_options(arguments: argparse.Namespace, is_streaming: bool = False) -> ReadOptions:
    input_format = getattr(arguments, "input_format", None)
    offset_unit = getattr(arguments, "offset_unit", None)
    return ReadOptions(input_format, arguments.skip_invalid, offset_unit, is_streaming)


def add_runtime_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", help="such as cpu or cuda:1 (default: the best available)")
    add("--precision", choices=PRECISIONS, default="auto")
    _add_progress_flag(parser)


def add_training_parser(commands: Any, help_text: str) -> argparse.ArgumentParser:
    """Add a `train` command with the flags that all three have."""
    parser = commands.add_parser(
        "train", help=help_text, epilog=TRAINING_EPILOG, allow_abbrev=False
    )
    add = parser.add_argument
    add("--train_file", help="examples to train on")
    add("--validation_file", help="examples to evaluate as eval_*")
    add("--test_file", help="examples to predict, and to evaluate as test_* if they have labels")
    add("--data_dir", help="a directory with train, validation and test files")
    add("--output_dir", help="the directory for the model and the results")
    add("--overwrite", action="store_true", help="replace what ptr wrote in --output_dir")
    add("--data_seed", type=int, help="seeds the sample and the batch order (default: --seed)")
    add(
        "--resume_from_checkpoint",
        nargs="?",
        const=True,
        metavar="DIR",
        help="continue from this checkpoint (default: the last one in --output_dir)",
    )
    _add_progress_flag(parser)
    return parser


def add_k_shot_flag(parser: argparse.ArgumentParser) -> None:
    help_text = "draw this many examples per label from the training set and the validation set"
    parser.add_argument("--k_shot", type=int, help=help_text)


def expand_training_argv(argv: list[str]) -> list[str]:
    """Spell the flags with underscores, and replace a leading JSON file with its flags."""
    argv = [re.sub(r"(?<=^--)[\w-]+", lambda match: match[0].replace("-", "_"), x) for x in argv]
    if not argv or argv[0].startswith("-"):
        return argv
    table = read_json(argv[0])
    if not isinstance(table, dict):
        raise FileError(f"expected a JSON object of flags, found {truncate_repr(table)}.", argv[0])
    flags, switches = [], ("overwrite", "resume_from_checkpoint", "skip_invalid", "no_progress")
    for name, value in table.items():
        if isinstance(value, bool) and name in switches:
            flags += [f"--{name}"] if value else []
        elif value not in (None, []):
            values = value if isinstance(value, list) else [value]
            flags += [f"--{name}", *(v if isinstance(v, str) else json.dumps(v) for v in values)]
    return flags + argv[1:]


def _add_progress_flag(parser: argparse.ArgumentParser) -> None:
    help_text = "show no progress bar (default: show one on a terminal)"
    parser.add_argument("--no_progress", dest="show_progress", action="store_false", help=help_text)
