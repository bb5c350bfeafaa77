"""The checks of a training run's output directory, which need no torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from ptr.storage.checkpoints import (
    find_checkpoint_to_resume,
    find_teacher_checkpoint,
    is_checkpoint_in,
)
from ptr.storage.model_directory import (
    ARGUMENTS_FILE,
    CHECKPOINT_DIRECTORIES,
    LOCK_FILE,
    PRETRAINED_FILES,
    RESULT_FILES,
    check_replaceable,
    is_unused,
    list_owned_paths,
    list_result_files,
    lock_directory,
)
from ptr.storage.output_paths import check_outputs, check_outside_models, check_writable
from ptr.utils.environment import is_first_rank
from ptr.utils.errors import OutputError

_WRITTEN_PATHS = (*PRETRAINED_FILES, ARGUMENTS_FILE, *RESULT_FILES, *CHECKPOINT_DIRECTORIES)


@dataclass(frozen=True)
class RunPaths:
    """What a training run reads and writes, other than `output_dir`. None stands for unset."""

    data_paths: Sequence[str | Path | None]
    data_dir: str | Path | None
    models: Sequence[str | Path | None]
    html: str | Path | None = None
    model_files: Sequence[str] = ()
    """The names that only this kind of model has in its directory."""


@contextmanager
def claim_output_directory(
    output_dir: str | Path | None, overwrite: bool, resume: str | bool | None, paths: RunPaths
) -> Iterator[None]:
    """Check the outputs of a run, and lock `output_dir` if there is one."""
    check_outputs([paths.html], [*paths.data_paths, paths.data_dir], paths.models)
    if output_dir is None:
        yield
        return
    directory = Path(output_dir).expanduser()
    if directory.is_file():
        raise OutputError(f"`output_dir` {directory} is a file. Give a directory.")
    check_outside_models(directory)
    check_writable(directory.resolve())
    written_paths = (*_WRITTEN_PATHS, *paths.model_files)
    reserved_paths = (directory.resolve() / name for name in written_paths)
    if paths.html and any(p.is_relative_to(Path(paths.html).resolve()) for p in reserved_paths):
        raise OutputError(f"`html` {paths.html} is a path that training writes. Give another name.")
    is_new = not directory.exists()
    try:
        # The lock comes first, so that no other run starts between the checks and the writes.
        with lock_directory(directory) if is_first_rank() else nullcontext():
            _check_may_write(directory, overwrite, resume)
            check_replaceable(directory, written_paths)
            _check_inputs_survive(directory, paths)
            yield
    finally:
        if is_new and is_first_rank():
            with suppress(OSError):
                directory.rmdir()


def check_contains_no_model(directory: Path) -> None:
    """For a run that only evaluates, and so must not replace the results of a training run."""
    if set(list_owned_paths(directory)) - set(list_result_files(directory)):
        raise OutputError(
            f"`output_dir` {directory} holds a model, and evaluation would replace its training "
            "results. Choose another directory, or leave `output_dir` out."
        )


def _check_may_write(directory: Path, overwrite: bool, resume: str | bool | None) -> None:
    if resume:
        checkpoint = find_teacher_checkpoint(resume, directory)
        if is_checkpoint_in(checkpoint or find_checkpoint_to_resume(resume, directory), directory):
            return
    if is_unused(directory):
        return
    if not list_owned_paths(directory):
        name = min(path.name for path in directory.iterdir() if path.name != LOCK_FILE)
        raise OutputError(
            f"`output_dir` {directory} is not empty (it has {name}), and ptr did not write it. "
            "`overwrite` replaces only ptr's own output. Choose a new or empty directory."
        )
    if not overwrite:
        raise OutputError(
            f"`output_dir` {directory} is not empty. Choose another directory, or add `overwrite` "
            "to replace its model, or `resume_from_checkpoint` to finish its run."
        )


def _check_inputs_survive(directory: Path, paths: RunPaths) -> None:
    owned_paths = list_owned_paths(directory.resolve())
    for name in filter(None, [*paths.data_paths, *paths.models]):
        if any(map(Path(name).resolve().is_relative_to, owned_paths)):
            raise OutputError(
                f"the input {name} would be replaced with the earlier run in {directory}. "
                "Copy it elsewhere, or choose another `output_dir`."
            )
    if paths.data_dir and Path(paths.data_dir).resolve() == directory.resolve():
        raise OutputError(
            f"`output_dir` {directory} is also `data_dir`, where the results would be read as "
            "data. Choose another directory."
        )
