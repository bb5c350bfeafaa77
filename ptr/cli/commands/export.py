"""`export`: a model in ONNX, in a directory that runs without torch."""

import argparse
import logging
from pathlib import Path
from typing import Any

from ptr.storage.model_directory import (
    CONFIG_FILE,
    GRAPH_FILE,
    SETTINGS_FILE,
    is_unused,
    list_model_files,
    lock_directory,
)
from ptr.utils.errors import ModelError, OutputError

logger = logging.getLogger(__name__)


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("export", help="convert a model to ONNX, for deployment")
    add = parser.add_argument
    add("--model", required=True, help="a directory that training wrote")
    add("--output", "--output_dir", required=True, help="the directory to write")
    add("--overwrite", action="store_true", help="replace an earlier export")
    add(
        "--precision",
        choices=("auto", "int8", "fp32"),
        default="auto",
        help="default: int8 if the model passed its int8 check, else fp32",
    )
    parser.set_defaults(run=run_export)


def run_export(arguments: argparse.Namespace) -> None:
    directory = Path(arguments.output).expanduser()
    if Path(arguments.model, SETTINGS_FILE).is_file():
        raise ModelError(f"{arguments.model} is an export. Give the directory that training wrote.")
    _check_output(directory, arguments.overwrite)

    from ptr.backends.onnx.export import export_model
    from ptr.backends.runtime import RuntimeConfig
    from ptr.modeling import PTRModel

    model = PTRModel.from_pretrained(arguments.model)
    uses_int8 = RuntimeConfig("cpu", arguments.precision).uses_int8(model.config.prefers_int8)
    precision = "int8" if uses_int8 else "fp32"
    with lock_directory(directory):
        # Another run may have written there while the model was loading.
        _check_output(directory, arguments.overwrite)
        export_model(model, directory, precision)
    logger.info("Wrote the model to %s in %s.", directory, precision)


def _check_output(directory: Path, overwrite: bool) -> None:
    if is_unused(directory):
        return
    names = {path.name for path in list_model_files(directory)}
    if GRAPH_FILE not in names or CONFIG_FILE in names:
        raise OutputError(
            f"expected a new or empty directory as `output`, but {directory} is in use."
        )
    if not overwrite:
        raise OutputError(f"{directory} holds an export. Add `overwrite` to replace it.")
