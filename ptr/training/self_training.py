"""Self-training: the teacher is a model trained on the labeled data alone."""

import logging
from collections.abc import Callable
from copy import copy
from pathlib import Path

from ptr.data.formats.registry import ReadOptions
from ptr.data.loading import has_structured_records, read_input_records
from ptr.data.validation import check_can_predict, validate_records
from ptr.modeling import PTRModel
from ptr.rules import Rules
from ptr.schema.documents import Example, InputRecord
from ptr.storage.checkpoints import find_teacher_checkpoint, remove_checkpoints
from ptr.storage.model_directory import TEACHER_DIRECTORY, list_model_files
from ptr.training.arguments import PTRArguments
from ptr.training.distillation import check_can_label
from ptr.training.trainer import PTRTrainer

logger = logging.getLogger(__name__)


def read_unlabeled_records(path: str | Path, rules: Rules, skip_invalid: bool) -> list[InputRecord]:
    """Read examples, documents, or raw text in which the teacher will recognize entities."""
    raw_text = rules.has_entity_fields and not has_structured_records(path)
    records = list(read_input_records(path, raw_text, ReadOptions(skip_invalid=skip_invalid)))

    def validate(record: InputRecord) -> None:
        if isinstance(record, Example):
            check_can_predict(rules, record)

    return list(validate_records(records, validate, skip_invalid))


def train_teacher(
    create_model: Callable[[], PTRModel],
    args: PTRArguments,
    train: list[InputRecord],
    validation: list[InputRecord] | None,
    unlabeled: list[InputRecord],
    has_terms: bool,
) -> Path:
    """Return the teacher's directory, where a resumed run finds it without training again.

    If the run stopped before the student's first checkpoint, the teacher's last one is resumed,
    and `args` is changed so that the student starts from the beginning.
    """
    directory = Path(args.output_dir, TEACHER_DIRECTORY)
    checkpoint = find_teacher_checkpoint(args.resume_from_checkpoint, directory.parent)
    if checkpoint:
        args.resume_from_checkpoint, args.overwrite = None, True
    resumes_student = bool(args.resume_from_checkpoint)
    if not (resumes_student and list_model_files(directory)):
        logger.info("Training a teacher on the labeled examples.")
        args = copy(args)
        args.output_dir, args.overwrite, args.push_to_hub = str(directory), True, False
        args.resume_from_checkpoint = checkpoint and str(checkpoint)
        trainer = PTRTrainer(create_model(), args, train, validation)
        check_can_label(trainer.create_scorer(), unlabeled, has_terms)
        if args.should_save and not resumes_student:
            # An earlier run's checkpoints would be mistaken for the student's.
            remove_checkpoints(directory.parent)
        trainer.train()
        trainer.save_model()
        trainer.accelerator.wait_for_everyone()
    return directory
