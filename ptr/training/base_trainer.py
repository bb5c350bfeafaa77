"""What all of ptr's trainers share: no run destroys a file, or resumes another's work."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from uuid import uuid4

import xxhash
from transformers import Trainer, TrainingArguments

from ptr.backends.hardware import configure_threads
from ptr.storage.checkpoints import (
    prepare_checkpoint_directory,
    rotate_checkpoints,
    start_checkpoint,
)
from ptr.storage.model_directory import (
    PRETRAINED_FILES,
    check_replaceable,
    list_result_files,
    lock_directory,
    replace_model,
)
from ptr.storage.schemas import RunInfo, TrainingPlan
from ptr.training.arguments import get_runtime_config, restrict_mixed_precision
from ptr.training.checkpoint_timer import CheckpointTimer
from ptr.utils.errors import InputError, OutputError, TrainingError

logger = logging.getLogger(__name__)


class BaseTrainer(Trainer):
    saved_files: tuple[str, ...] = PRETRAINED_FILES
    """Glob patterns of what `write_model` writes."""
    plan: TrainingPlan | None = None
    """The settings of a relation model's run. They are saved with each checkpoint."""

    def __init__(self, model: Any, args: TrainingArguments, *more: Any, **kwargs: Any) -> None:
        configure_threads()
        args = restrict_mixed_precision(args, getattr(model.config, "encoder", model.config))
        super().__init__(model, args, *more, **kwargs)
        # The filter would log an earlier loss in place of one that is not finite.
        self.args.logging_nan_inf_filter = False
        self.runtime = get_runtime_config(self.args)
        self._run_digest = ""
        self._start_time = time.time()
        if getattr(self.args, "checkpoints_by_time", False):
            self.add_callback(CheckpointTimer(self.accelerator))

    @contextmanager
    def start_run(self, checkpoint: Path | None, digest_inputs: Iterable[str]) -> Iterator[None]:
        """Lock `output_dir` for one call of `train`.

        `checkpoint` is accepted only if its run had the same `digest_inputs`.
        """
        digest = xxhash.xxh3_128()
        for value in digest_inputs:
            digest.update(value.encode())
        self._run_digest, self._start_time = digest.hexdigest(), time.time()
        directory = Path(self.args.output_dir)
        with self._lock(directory) if self.args.save_strategy != "no" else nullcontext():
            if self.args.save_strategy != "no" and self.args.should_save:
                # Otherwise the conflict would show only when the trained model is saved.
                check_replaceable(directory, self.saved_files)
            prepare_checkpoint_directory(self.args, checkpoint, self._run_digest)
            yield

    def get_epoch(self) -> int:
        return int(self.state.epoch or 0)

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if not all(math.isfinite(logs.get(name, 0)) for name in ("loss", "train_loss")):
            raise self._build_divergence_error()
        super().log(logs, *args, **kwargs)

    def _build_divergence_error(self) -> TrainingError:
        return TrainingError(
            f"the loss is no longer finite at step {self.state.global_step}. "
            "Lower the learning rate, or train without fp16."
        )

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """An earlier model in the directory is replaced only once this one is complete."""
        directory = Path(output_dir or self.args.output_dir)
        if _internal_call and output_dir:
            self._save_checkpoint_model(directory)
        else:
            self.save_final_model(directory)

    def save_final_model(self, directory: Path) -> None:
        """Save without uploading."""
        is_trained, source = self.state.global_step > 0, self.model.name_or_path
        is_same_model = not is_trained and source and Path(source).resolve() == directory.resolve()
        with ExitStack() as lock:
            try:
                lock.enter_context(self._lock(directory))
                if self.args.should_save:
                    check_replaceable(directory, self.saved_files)
            except InputError as error:
                if not is_trained:
                    raise
                # The exception may end the program, and the trained weights with it.
                rescue_directory = Path(f"{directory.resolve()}-{uuid4().hex[:8]}")
                self._replace_model(rescue_directory)
                raise OutputError(f"{error} The model is saved in {rescue_directory}.") from None
            # The results of an earlier model must not be mistaken for this one's.
            results = (
                list_result_files(directory) if self.args.should_save and not is_same_model else []
            )
            self._replace_model(
                directory, [path for path in results if path.stat().st_mtime < self._start_time]
            )

    def write_model(self, directory: Path) -> None:
        """Called on every rank, because all of them take part in gathering sharded weights."""
        super().save_model(str(directory), _internal_call=True)

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        # The Trainer's own rotation removes any `checkpoint-*` directory, whoever wrote it.
        # A plain assignment would mark the limit as explicit.
        limit = self.args.save_total_limit
        object.__setattr__(self.args, "save_total_limit", None)
        try:
            super()._save_checkpoint(*args, **kwargs)
        finally:
            object.__setattr__(self.args, "save_total_limit", limit)
        if limit and limit > 0 and self.args.should_save:
            latest = Path(self.args.output_dir, f"checkpoint-{self.state.global_step}")
            rotate_checkpoints(latest, limit, self.state.best_model_checkpoint)

    def _save_checkpoint_model(self, directory: Path) -> None:
        self._check_weights_are_finite()
        if self.args.should_save:
            run = RunInfo(digest=self._run_digest, ranks=self.args.world_size, plan=self.plan)
            start_checkpoint(directory, run)
        self.write_model(directory)

    def _replace_model(self, directory: Path, obsolete_paths: Iterable[Path] = ()) -> None:
        self._check_weights_are_finite()
        if self.args.should_save:
            with replace_model(directory, obsolete_paths) as staging_directory:
                self.write_model(staging_directory)
        else:
            self.write_model(directory)

    def _check_weights_are_finite(self) -> None:
        if not all(each.detach().sum().isfinite() for each in self.model.parameters()):
            raise self._build_divergence_error()

    def _lock(self, directory: Path) -> AbstractContextManager[None]:
        return lock_directory(directory) if self.is_world_process_zero() else nullcontext()


@contextmanager
def log_and_skip_failure(name: str) -> Iterator[None]:
    """Log a failure of a step that follows training, so that the trained weights are not lost."""
    try:
        yield
    except Exception as error:
        logger.warning("Skipped %s, which failed with %r.", name, error)


def add_parameter_group(optimizer: Any, parameters: list[Any], learning_rate: float) -> None:
    moved_ids = set(map(id, parameters))
    for group in optimizer.param_groups:
        group["params"] = [each for each in group["params"] if id(each) not in moved_ids]
    optimizer.add_param_group({"params": parameters, "lr": learning_rate, "weight_decay": 0.0})
