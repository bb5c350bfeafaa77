"""Keeping a command's output files off its inputs and off saved models."""

import io
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from ptr.data.loading import is_brat, is_data_file, is_raw_document
from ptr.storage.model_directory import (
    CARD_FILE,
    ENTITIES_FILE,
    ONNX_FILES,
    PRETRAINED_FILES,
    TASK_FILE,
    TOKENIZER_CONFIG_FILE,
    list_owned_paths,
)
from ptr.utils.errors import ArgumentError, OutputError
from ptr.utils.file_io import STANDARD_INPUT

_MODEL_FILES = (
    *(*PRETRAINED_FILES, *ONNX_FILES, ENTITIES_FILE, TASK_FILE, CARD_FILE),
    *("*.safetensors", "*.bin", "*.model", "*.index.json", "vocab.*", "merges.txt"),
    *("special_tokens_map.json", "added_tokens.json"),
)
"""What a model from any source may be loaded from."""


def check_outputs(
    outputs: Sequence[str | Path | None],
    inputs: Sequence[str | Path | None],
    models: Sequence[str | Path | None] = (),
) -> None:
    """Reject `outputs` that would replace an input file, or a file of a model."""
    sources = [Path(name) for name in inputs if name and Path(name).exists()]
    sources += [path.with_suffix(s) for path in sources if is_brat(path) for s in (".ann", ".txt")]
    targets = [Path(name) for name in outputs if name]
    if len({target.resolve() for target in targets}) < len(targets):
        raise OutputError(f"{targets[0]} is given for two outputs. Give each its own file.")
    source_stats = [source.stat() for source in sources if source.is_file()]
    if STANDARD_INPUT in inputs:
        source_stats += _stat_redirected_file(sys.stdin)
    target_stats = [(f"the output {path}", path.stat()) for path in targets if path.is_file()]
    target_stats += [("standard output", each) for each in _stat_redirected_file(sys.stdout)]
    for name, target_stat in target_stats:
        if any(os.path.samestat(target_stat, each) for each in source_stats):
            raise OutputError(f"{name} is the input file. Give another name.")
    for target in targets:
        if target.is_dir():
            raise OutputError(
                f"the output {target} is a directory. Give the name of a file to write."
            )
        check_outside_models(target, models)
        # A rule file can be an input through `extends` or through its built-in name.
        if target.suffix.lower() == ".toml" and target.is_file():
            raise OutputError(f"the output {target} is a rule or task file. Give another name.")
        if target.is_file() or not target.exists():
            check_writable(target.resolve().parent)
        if (is_data_file(target) or is_raw_document(target)) and any(
            target.resolve().is_relative_to(source.resolve()) for source in sources
        ):
            raise OutputError(
                f"the output {target} is in the input directory, where it would be read as "
                "input. Write it elsewhere."
            )


def check_outside_models(target: Path, models: Sequence[str | Path | None] = ()) -> None:
    """Reject a `target` that is part of a directory that ptr wrote, or of one of `models`."""
    model_directories = {Path(name).resolve() for name in models if name}
    # A file in the Hub's cache is a link, and only its unresolved path shows its model.
    for path in {target.parent.resolve() / target.name, target.resolve()}:
        is_model = (
            path.parent in model_directories or (path.parent / TOKENIZER_CONFIG_FILE).is_file()
        )
        owned_paths = (each for parent in path.parents[:3] for each in list_owned_paths(parent))
        if (is_model and any(map(path.match, _MODEL_FILES))) or any(
            map(path.is_relative_to, owned_paths)
        ):
            raise OutputError(
                f"the output {target} belongs to a saved model or its results. Give another name."
            )


def check_writable(directory: Path) -> None:
    """Reject a `directory` that cannot be created or written to, before any work is done."""
    existing = next(path for path in (directory, *directory.parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise OutputError(
            f"cannot write to {directory}: {existing} is not a writable directory. "
            "Choose another output path."
        )


def _stat_redirected_file(stream: TextIO | None) -> Iterator[os.stat_result]:
    with suppress(io.UnsupportedOperation):
        if stream and stat.S_ISREG((result := os.fstat(stream.fileno())).st_mode):
            yield result


def check_has_output_directory(output_dir: str | None) -> None:
    if output_dir is None:
        raise ArgumentError("training needs `output_dir`, the directory to save the model in.")
