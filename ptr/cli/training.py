"""What the three training commands share: early checks, `PTRArguments` and their output."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ptr.utils.errors import ArgumentError, InputError, suggest_closest_name

if TYPE_CHECKING:
    from ptr.training.arguments import PTRArguments

_DATA_FLAGS = (
    *("train_file", "validation_file", "test_file", "unlabeled_file"),
    *("entities", "rules", "task"),
)
_MODEL_FLAGS = ("model_name_or_path", "model", "teacher")
_NON_FLAG_ATTRIBUTES = ("command", "action", "run", "training_argv", "show_progress")


def run_training_command(
    arguments: argparse.Namespace,
    train: Callable[[PTRArguments], dict[str, Any]],
    model_files: Sequence[str] = (),
) -> None:
    """Check and lock the output directory before torch is imported, and print the results."""
    from ptr.storage.output_directory import RunPaths, claim_output_directory

    values = vars(arguments)
    data_paths, models = (list(map(values.get, names)) for names in (_DATA_FLAGS, _MODEL_FLAGS))
    paths = RunPaths(data_paths, arguments.data_dir, models, values.get("html"), model_files)
    request = arguments.output_dir, arguments.overwrite, arguments.resume_from_checkpoint
    with claim_output_directory(*request, paths):
        args = _parse_training_arguments(arguments)
        # The Trainer prints its logs.
        with redirect_stdout(sys.stderr):
            results = train(args)
    if args.process_index == 0:
        print(json.dumps(results, indent=2))
    if args.world_size > 1:
        args.distributed_state.destroy_process_group()


def find_split_paths(arguments: argparse.Namespace) -> dict[str, Path]:
    from ptr.data.splits import SPLIT_NAMES, find_split_files

    paths = {split: path for split in SPLIT_NAMES if (path := getattr(arguments, f"{split}_file"))}
    if arguments.data_dir:
        paths |= find_split_files(arguments.data_dir, SPLIT_NAMES.keys() - paths.keys())
    if "train" not in paths:
        raise ArgumentError("found no training data. Give `train_file` or `data_dir`.")
    return paths


def _parse_training_arguments(arguments: argparse.Namespace) -> PTRArguments:
    from transformers import HfArgumentParser

    from ptr.training.arguments import PTRArguments

    parser = HfArgumentParser(
        PTRArguments, prog="ptr-re train", usage=argparse.SUPPRESS, allow_abbrev=False
    )
    # argparse applies no default to an attribute that exists, which shows what is explicit.
    unset, names = object(), [each.name for each in fields(PTRArguments)]
    namespace = argparse.Namespace(**dict.fromkeys(names, unset))
    parsed, unknown = parser.parse_known_args(arguments.training_argv, namespace)
    if unknown:
        flag = unknown[0].split("=")[0]
        flag_names = (*vars(arguments), "no_progress", *names)
        known = [f"--{name}" for name in flag_names if name not in _NON_FLAG_ATTRIBUTES]
        raise ArgumentError(f"unknown argument {flag}. {suggest_closest_name(flag, known)}")
    explicit = {name: value for name, value in vars(parsed).items() if value is not unset}
    explicit |= {k: v for k, v in vars(arguments).items() if k in names and v is not None}
    if not arguments.show_progress:
        explicit["disable_tqdm"] = True
    try:
        return PTRArguments(**explicit)
    except InputError:
        raise
    except ValueError as error:
        raise ArgumentError(str(error)) from None
