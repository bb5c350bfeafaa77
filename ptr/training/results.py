"""What every training workflow writes beside its model, and how it ends."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ptr.storage.checkpoints import remove_checkpoints, remove_teacher
from ptr.storage.model_directory import (
    CARD_FILE,
    PREDICTIONS_FILE,
    REPORT_FILE,
    RESULTS_FILE,
    TRAIN_IDS_FILE,
    list_result_files,
)
from ptr.training.hub_trainer import HubTrainer
from ptr.utils.file_io import create_staging_directory, write_json, write_json_lines, write_text

METRIC_PREFIXES = {"train": "train", "validation": "eval", "test": "test"}


def train_and_save(
    trainer: HubTrainer, example_ids: Iterable[str], keeps_teacher: bool = False
) -> dict[str, Any]:
    directory = Path(trainer.args.output_dir)
    output = trainer.train()
    trainer.save_final_model(directory)
    # Other ranks may still be reading the best checkpoint.
    trainer.accelerator.wait_for_everyone()
    if trainer.args.should_save:
        if not keeps_teacher:
            remove_teacher(directory)
        trainer.save_state()
        write_json(directory / TRAIN_IDS_FILE, list(example_ids))
    return {**output.metrics, "train_steps": output.global_step}


def write_results(
    trainer: HubTrainer,
    results: Mapping[str, Any],
    predictions: Iterable[Mapping[str, Any]] | None,
    write_report: Callable[[Path], None] | None = None,
) -> None:
    """The files are replaced together, so that none describes an earlier run."""
    if not trainer.args.should_save:
        return
    directory, is_trained = Path(trainer.args.output_dir), "train_steps" in results
    obsolete_paths = [] if is_trained else list_result_files(directory)
    with create_staging_directory(directory, obsolete_paths) as staging_directory:
        write_json(staging_directory / RESULTS_FILE, results)
        if predictions is not None:
            write_json_lines(staging_directory / PREDICTIONS_FILE, predictions)
        if write_report:
            write_report(staging_directory / REPORT_FILE)
        if is_trained:
            write_text(staging_directory / CARD_FILE, trainer.render_model_card(results))


def finish_run(trainer: HubTrainer, results: Mapping[str, Any]) -> None:
    """Upload the model if requested, and remove the checkpoints that the user did not request."""
    args, directory = trainer.args, Path(trainer.args.output_dir)
    if "train_steps" in results:
        if args.push_to_hub:
            trainer.upload_model(directory, results)
        # They are kept until now, so that a run that fails in evaluation or upload can resume.
        keeps_checkpoints = args.is_explicit("save_strategy", "save_steps", "save_total_limit")
        if args.should_save and not keeps_checkpoints:
            remove_checkpoints(directory)
            remove_teacher(directory)
    trainer.accelerator.wait_for_everyone()
