"""The files that ptr owns in an output directory. No other file there is replaced or removed.

Ownership is inferred from marker files, so it also holds for a directory that was copied,
downloaded or written by an earlier release.
"""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ptr.storage.model_card import is_unedited_card
from ptr.utils.errors import InputError, OutputError
from ptr.utils.file_io import create_staging_directory, find_temporary_paths, read_json, read_toml

CONFIG_FILE, ENTITIES_FILE, TASK_FILE = "config.json", "entities.json", "task.toml"
SETTINGS_FILE, GRAPH_FILE, TOKENIZER_FILE = "graph.json", "model.onnx", "tokenizer.json"
RESULTS_FILE, PREDICTIONS_FILE = "all_results.json", "test_predictions.jsonl"
REPORT_FILE, CARD_FILE, TRAIN_IDS_FILE = "report.html", "README.md", "train_ids.json"
STATE_FILE, ARGUMENTS_FILE, RUN_FILE = "trainer_state.json", "training_args.bin", "run.json"
CACHE_DIRECTORY, TEACHER_DIRECTORY = "int8", "checkpoint-teacher"
PLAN_FILE = "training_plan.json"
TOKENIZER_CONFIG_FILE, LOCK_FILE = "tokenizer_config.json", ".ptr.lock"

PRETRAINED_FILES = (
    CONFIG_FILE,
    "model.safetensors",
    "model-*-of-*.safetensors",
    "model.safetensors.index.json",
    TOKENIZER_FILE,
    TOKENIZER_CONFIG_FILE,
)
"""Glob patterns of what `save_pretrained` writes for a model and its tokenizer."""
ENTITY_GRAPH, PAIR_GRAPH, PROMPT_GRAPH = HEAD_GRAPHS = (
    "entity_head.onnx",
    "pair_head.onnx",
    "prompt_head.onnx",
)
"""A joint model has these too. Its `GRAPH_FILE` is then only the encoder."""
ONNX_FILES = (SETTINGS_FILE, GRAPH_FILE, TOKENIZER_FILE, *HEAD_GRAPHS)
RESULT_FILES = (RESULTS_FILE, PREDICTIONS_FILE, REPORT_FILE, CARD_FILE, TRAIN_IDS_FILE, STATE_FILE)
CHECKPOINT_DIRECTORIES = ("checkpoint-[0-9]*", TEACHER_DIRECTORY)

_SPLIT_PREFIXES = ("train_", "eval_", "test_")
_REPORT_TITLE = re.compile(rb"<title>(Relation|Essay scoring) report</title>")


def find_paths(directory: Path, patterns: Iterable[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in directory.glob(pattern)})


def list_model_files(directory: Path) -> list[Path]:
    """The files of the trained model or the export in `directory`, if ptr wrote one there."""
    patterns: list[str] = []
    model_type = _read_table(read_json, directory / CONFIG_FILE).get("model_type")
    if model_type == "ptr":
        if "recipe" in _read_table(read_json, directory / PLAN_FILE):
            patterns += [PLAN_FILE]
        patterns += [ENTITIES_FILE, *(f"{CACHE_DIRECTORY}/{name}" for name in ONNX_FILES)]
    elif model_type and "format_version" in _read_table(read_toml, directory / TASK_FILE):
        patterns += [TASK_FILE]
    if patterns or model_type == "ptr_essay":
        patterns += [*PRETRAINED_FILES, ARGUMENTS_FILE]
    if (directory / SETTINGS_FILE).is_file() and (directory / GRAPH_FILE).is_file():
        patterns += [*ONNX_FILES, ENTITIES_FILE]
    if (
        patterns
        and ENTITIES_FILE not in patterns
        and "mentions" in _read_table(read_json, directory / ENTITIES_FILE)
    ):
        # Left by a relation model that an earlier release overwrote with another kind.
        patterns += [ENTITIES_FILE]
    return find_paths(directory, patterns)


def list_result_files(directory: Path) -> list[Path]:
    """The files in which a training or evaluation run describes its model."""
    results, report = _read_table(read_json, directory / RESULTS_FILE), directory / REPORT_FILE
    has_model = bool(list_model_files(directory))
    has_report = report.is_file() and _REPORT_TITLE.search(report.read_bytes())
    names = [TRAIN_IDS_FILE, STATE_FILE] if has_model else []
    if (has_model or has_report) and any(key.startswith(_SPLIT_PREFIXES) for key in results):
        # `Trainer.save_metrics` also writes a file for each split.
        names += [RESULTS_FILE, *(f"{prefix}results.json" for prefix in _SPLIT_PREFIXES)]
        names += [REPORT_FILE] if has_report else []
        names += [PREDICTIONS_FILE] if "test_samples" in results else []
    if is_unedited_card(directory / CARD_FILE):
        names += [CARD_FILE]
    return find_paths(directory, names)


def list_checkpoints(directory: str | Path) -> list[Path]:
    """The checkpoints that ptr started in `directory`, oldest first."""
    steps = {
        path: int(match[1])
        for path in Path(directory).glob("checkpoint-*")
        if (match := re.fullmatch("checkpoint-([0-9]+)", path.name))
        and not path.is_symlink()
        and _is_own_checkpoint(path)
    }
    return sorted(steps, key=steps.__getitem__)


def list_owned_paths(directory: Path) -> list[Path]:
    paths = list_model_files(directory) + list_result_files(directory) + list_checkpoints(directory)
    teacher = directory / TEACHER_DIRECTORY
    if teacher.is_dir() and (is_unused(teacher) or list_owned_paths(teacher)):
        paths.append(teacher)
    return paths


def is_unused(directory: Path) -> bool:
    """Whether `directory` is absent, or has only the temporary files of a killed process."""
    if not directory.is_dir():
        return not directory.exists()
    return set(directory.iterdir()) <= {directory / LOCK_FILE, *find_temporary_paths(directory)}


def check_replaceable(directory: Path, patterns: Iterable[str]) -> None:
    """Reject `directory` if a path that matches `patterns` exists and ptr does not own it."""
    owned_paths = list_owned_paths(directory)
    if conflicts := [path for path in find_paths(directory, patterns) if path not in owned_paths]:
        raise OutputError(
            f"{conflicts[0]} would be replaced, but ptr did not write it, or it was edited. "
            "Move it, or choose another output directory."
        )


@contextmanager
def replace_model(directory: Path, obsolete_paths: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a staging directory whose files replace the model in `directory`, once complete.

    Files that only the earlier model had are removed, and so are `obsolete_paths`.
    """
    for path in find_temporary_paths(directory):
        remove_path(path)
    with create_staging_directory(
        directory, [*list_model_files(directory), *obsolete_paths]
    ) as staging_directory:
        yield staging_directory
        check_replaceable(directory, [path.name for path in staging_directory.iterdir()])
    with suppress(OSError):
        (directory / CACHE_DIRECTORY).rmdir()


def remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and exclude other writers from it. The lock is reentrant."""
    # Commands that write no model start sooner without this import.
    from filelock import FileLock, Timeout

    path = directory.resolve() / LOCK_FILE
    lock = FileLock(path, is_singleton=True, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise OutputError(
            f"another run is writing to {directory}. Wait until it ends, or choose another "
            "output directory."
        ) from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            # Windows cannot unlink an open file; there, `release` does it.
            with suppress(OSError):
                path.unlink()
        lock.release()


def _is_own_checkpoint(directory: Path) -> bool:
    # Until the first rank writes the run file, there are only the other ranks' random states.
    return "digest" in _read_table(read_json, directory / RUN_FILE) or (
        directory.is_dir()
        and set(directory.iterdir())
        <= {*directory.glob("rng_state_*.pth"), *find_temporary_paths(directory)}
    )


def _read_table(read: Callable[[Path], Any], path: Path) -> dict[str, Any]:
    """The top-level table of a marker file, or an empty one if it is absent or invalid."""
    with suppress(InputError):
        if path.is_file() and isinstance(table := read(path), dict):
            return table
    return {}
