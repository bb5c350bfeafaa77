"""Finding a run's checkpoints, and keeping them apart from another run's."""

from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from ptr.storage.model_directory import (
    CHECKPOINT_DIRECTORIES,
    RUN_FILE,
    STATE_FILE,
    TEACHER_DIRECTORY,
    check_replaceable,
    list_checkpoints,
    list_owned_paths,
    remove_path,
)
from ptr.storage.schemas import RunInfo
from ptr.utils.errors import FileError, OutputError, TrainingError
from ptr.utils.file_io import read_json


def remove_checkpoints(directory: str | Path) -> None:
    for path in list_checkpoints(directory):
        _remove_checkpoint(path)


def rotate_checkpoints(latest: Path, limit: int, best: str | None) -> None:
    """Remove the oldest checkpoints until `limit` remain. `latest` and `best` always do."""
    retained = {latest, Path(best or latest)}
    others = [path for path in list_checkpoints(latest.parent) if path not in retained]
    others.sort(key=lambda path: path.stat().st_mtime)
    for path in others[: max(0, len(others) + len(retained) - limit)]:
        _remove_checkpoint(path)


def _remove_checkpoint(checkpoint: Path) -> None:
    # An interrupted removal must leave a checkpoint that is incomplete, and still ptr's.
    (checkpoint / STATE_FILE).unlink(missing_ok=True)
    for path in sorted(checkpoint.iterdir(), key=lambda path: path.name == RUN_FILE):
        remove_path(path)
    checkpoint.rmdir()


def remove_teacher(directory: Path) -> None:
    if directory / TEACHER_DIRECTORY in list_owned_paths(directory):
        remove_path(directory / TEACHER_DIRECTORY)


def format_digest_record(record_name: str, /, **fields: object) -> str:
    """One input of a run's digest. `record_name` and the keys of `fields` are a stored format."""
    return f"{record_name}({', '.join(f'{key}={value!r}' for key, value in fields.items())})"


def start_checkpoint(directory: Path, run: RunInfo) -> None:
    """`directory` may have an interrupted checkpoint, whose files must not count for this one."""
    (directory / STATE_FILE).unlink(missing_ok=True)
    run.save(directory / RUN_FILE)


def _is_complete(checkpoint: Path) -> bool:
    """The first rank writes the Trainer's state last, and each other rank its random state."""
    try:
        read_json(checkpoint / STATE_FILE)
        world_size = RunInfo.load(checkpoint / RUN_FILE).world_size
    except FileError:
        return False
    return sum(map(is_zipfile, checkpoint.glob("rng_state*.pth"))) >= world_size


def find_checkpoint_to_resume(request: str | bool, directory: str | Path) -> Path:
    """Return the checkpoint that `request` names or, for True, the last complete one."""
    candidates = list_checkpoints(directory) if request is True else [Path(str(request))]
    if checkpoint := next(filter(_is_complete, reversed(candidates)), None):
        return checkpoint
    raise TrainingError(
        f"`resume_from_checkpoint` found no complete checkpoint in "
        f"{directory if request is True else request}. Give a checkpoint-N directory with "
        "trainer_state.json and run.json, or start the run again with `overwrite`."
    )


def find_requested_checkpoint(args: Any, request: str | bool | None) -> Path | None:
    request = request or args.resume_from_checkpoint
    return find_checkpoint_to_resume(request, args.output_dir) if request else None


def is_checkpoint_in(checkpoint: Path, directory: Path) -> bool:
    return checkpoint.resolve().is_relative_to(directory.resolve())


def find_teacher_checkpoint(request: str | bool | None, directory: Path) -> Path | None:
    """The checkpoint to resume if self-training stopped before the student's first one."""
    if request is not True or any(map(_is_complete, list_checkpoints(directory))):
        return None
    return next(
        filter(_is_complete, reversed(list_checkpoints(directory / TEACHER_DIRECTORY))), None
    )


def prepare_checkpoint_directory(args: Any, checkpoint: Path | None, digest: str) -> None:
    """Check that `checkpoint` belongs to this run, and remove or reject those of other runs."""
    directory = Path(args.output_dir)
    overwrites, saves = getattr(args, "overwrite", False), args.save_strategy != "no"
    if saves and args.should_save:
        check_replaceable(directory, CHECKPOINT_DIRECTORIES)
    if checkpoint and RunInfo.load(checkpoint / RUN_FILE).digest != digest:
        raise TrainingError(
            f"{checkpoint} was trained with other rules or other data. Resume with the files and "
            "arguments of that run, or start a new run with `overwrite`."
        )
    if not checkpoint and saves and not overwrites and list_checkpoints(directory):
        raise OutputError(
            f"{directory} has checkpoints of another run. Choose another `output_dir`, resume "
            "that run, or set `overwrite`."
        )
    resumes_here = checkpoint and is_checkpoint_in(checkpoint, directory)
    if overwrites and not resumes_here and args.should_save:
        remove_checkpoints(directory)
