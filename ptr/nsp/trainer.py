"""NSP-tuning: binary cross-entropy over the text pairs of each labeled example."""

import math
import random
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import TrainingArguments
from transformers.trainer_utils import TrainOutput

from ptr.inference.text_pair_model import TextPairModel, compute_log_odds
from ptr.modeling.loading import get_hub_name, save_model_files
from ptr.nsp.classifier import NSPClassifier
from ptr.nsp.data import NSPExample, RawExamples, to_examples
from ptr.nsp.task import Task, resolve_model_and_task
from ptr.storage.checkpoints import find_requested_checkpoint, format_digest_record
from ptr.storage.model_card import ModelDescription
from ptr.storage.model_directory import PRETRAINED_FILES, TASK_FILE
from ptr.training.arguments import PTRArguments, get_data_seed, resolve_base_arguments
from ptr.training.hub_trainer import HubTrainer
from ptr.utils.diagnostics import Diagnostics
from ptr.utils.errors import ArgumentError

LEARNING_RATE = 2e-5
EPOCH_COUNT = 10
GLOBAL_BATCH_SIZE = 8
_USAGE = """\
from ptr.nsp import NSPClassifier

classifier = NSPClassifier.from_pretrained("path/to/this/model")
classifier.predict([{"text": "..."}])"""


class NSPTrainer(HubTrainer):
    """Fine-tunes a next-sentence or an entailment head, and its encoder, on a task.

    Args:
        task: The prompts and labels. With None, `model` must be fine-tuned and have its own.
        train_dataset: Labeled records, a DataFrame or a column batch.
        args: The training arguments. `PTRArguments` get this trainer's defaults.
        model: A directory or a name on the Hub. The default is the task's model.
        **kwargs: Passed to `transformers.Trainer`.
    """

    saved_files = uploaded_files = (*PRETRAINED_FILES, TASK_FILE)

    def __init__(
        self,
        task: Task | None,
        train_dataset: RawExamples,
        args: TrainingArguments | None = None,
        model: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        args = resolve_base_arguments(args, GLOBAL_BATCH_SIZE)
        if isinstance(args, PTRArguments):
            args.set_defaults(learning_rate=LEARNING_RATE, num_train_epochs=EPOCH_COUNT)
            args.set_defaults(train_sampling_strategy="random")
        name, task = resolve_model_and_task(model, task)
        self._base_model = get_hub_name(name)
        self._pair_model = TextPairModel.load(name, str(args.device))
        self.task = replace(
            task, thresholds=_compute_midpoint_thresholds(len(task.ranking)), model=""
        )
        if not (examples := list(to_examples(train_dataset))):
            raise ArgumentError("`train_dataset` is empty. Give labeled examples.")
        for example in examples:
            task.resolve_label(example)
            task.build_pairs(example, self._pair_model.is_entailment)
        self._pair_model.model.get_input_embeddings().requires_grad_(False)
        super().__init__(
            self._pair_model.model, args, self._collate, train_dataset=examples, **kwargs
        )
        # The loss is a mean, which the Trainer must divide among accumulated batches.
        self.model_accepts_loss_kwargs = False
        self._diagnostics = Diagnostics()

    def train(self, resume_from_checkpoint: str | bool | None = None, **kwargs: Any) -> TrainOutput:
        """Train the model.

        Args:
            resume_from_checkpoint: A checkpoint directory, or True for the last one.
            **kwargs: Passed to `transformers.Trainer.train`.

        Returns:
            The step count, the mean loss and the training metrics.
        """
        checkpoint = find_requested_checkpoint(self.args, resume_from_checkpoint)
        with (
            self.start_run(checkpoint, self._iter_digest_inputs()),
            Diagnostics() as self._diagnostics,
        ):
            return super().train(checkpoint and str(checkpoint), **kwargs)

    def create_classifier(self) -> NSPClassifier:
        """Return a classifier with the current weights."""
        return NSPClassifier(self._pair_model.create_scorer(self.runtime), self.task)

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, torch.Tensor],
        return_outputs: bool = False,
        num_items_in_batch: torch.Tensor | None = None,
    ) -> Any:
        outputs = model(**{name: value for name, value in inputs.items() if name != "targets"})
        scores = compute_log_odds(outputs.logits, self._pair_model.entailment_index)
        loss = nn.functional.binary_cross_entropy_with_logits(scores, inputs["targets"])
        return (loss, outputs) if return_outputs else loss

    def write_model(self, directory: Path) -> None:
        state_dict = self.accelerator.get_state_dict(self.model) if self.is_fsdp_enabled else None
        if self.args.should_save:
            save_model_files(
                self.model.save_pretrained,
                self._pair_model.tokenizer,
                directory,
                state_dict=state_dict,
            )
            self.task.save(directory / TASK_FILE)

    def describe_model(self) -> ModelDescription:
        title, tags = "Text classifier (NSP-tuning)", ["text-classification", "prompt-tuning"]
        return ModelDescription(title, tags, self._base_model, _USAGE)

    def _iter_digest_inputs(self) -> Iterable[str]:
        """The record names and keys are a stored format."""
        task = self.task
        yield format_digest_record(
            "Task",
            prompts=task.prompts,
            labels=task.labels,
            ranking=task.ranking,
            thresholds=task.thresholds,
            pointer=task.pointer,
            prompt_first=task.prompt_first,
            soft_positions=task.soft_positions,
            model=task.model,
            hypotheses=task.hypotheses,
        )
        for example in self.train_dataset:
            yield format_digest_record(
                "Row",
                id=example.id,
                text=example.text,
                text_pair=example.text_pair,
                target=example.target,
                candidates=example.candidates,
                label=example.label,
                focus=example.focus_offset,
                has_blank=example.has_blank,
                source="",
            )

    def _collate(self, examples: list[NSPExample]) -> dict[str, torch.Tensor]:
        """Sample one pair per label, so that more prompts and words do not slow a step."""
        pair_model, epoch = self._pair_model, int(self.state.epoch or 0)
        # The global generator would have a different state in a resumed run.
        generator = random.Random(f"{get_data_seed(self.args)} {epoch} {examples[0].id}")
        pairs = [
            generator.choice(label_pairs)
            for example in examples
            for label_pairs in self.task.build_pairs(example, pair_model.is_entailment)
        ]
        targets = [target for example in examples for target in self._compute_targets(example)]
        sequences = pair_model.encoder.encode(pairs, self._diagnostics)
        return pair_model.collate(sequences) | {"targets": torch.tensor(targets)}

    def _compute_targets(self, example: NSPExample) -> list[float]:
        gold, labels = self.task.resolve_label(example), self.task.get_allowed_labels(example)
        if self.task.ranking:
            return [labels.index(gold) / (len(labels) - 1)]
        return [float(label == gold) for label in labels]


def _compute_midpoint_thresholds(label_count: int) -> list[float]:
    """Return the log-odds halfway between the targets of adjacent labels in a ranking."""
    return [math.log((i + 0.5) / (label_count - 1.5 - i)) for i in range(label_count - 1)]
