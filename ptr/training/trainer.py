"""The Trainer for PTR's two-part loss."""

import json
import logging
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader
from transformers import TrainingArguments
from transformers.trainer_utils import EvalLoopOutput, TrainOutput

from ptr.backends.hardware import autocast
from ptr.backends.onnx.backend import OnnxBackend
from ptr.backends.onnx.export import convert_to_onnx
from ptr.backends.onnx.storage import save_int8_cache
from ptr.backends.runtime import RuntimeConfig
from ptr.batching import get_sort_length, sort_longest_first, to_onnx_inputs
from ptr.data.formats.records import RawRecords
from ptr.data.term_lists import RawTerms
from ptr.inference.extractor import Inputs
from ptr.inference.pair_scorer import PairScorer, list_word_logit_names
from ptr.modeling import PTRModel, PTROutput
from ptr.modeling.joint_losses import JointLosses
from ptr.modeling.loading import get_hub_name
from ptr.storage.checkpoints import find_requested_checkpoint
from ptr.storage.model_card import ModelDescription
from ptr.storage.model_directory import ENTITIES_FILE, PLAN_FILE, PRETRAINED_FILES
from ptr.tokenization.prompt_encoder import EncodedPair
from ptr.training.arguments import PTRArguments, restrict_to_one_gpu
from ptr.training.base_trainer import add_parameter_group, log_and_skip_failure
from ptr.training.context_dataset import ContextDataset
from ptr.training.dataset import IGNORED_LABEL, EvaluationDataset
from ptr.training.hub_trainer import HubTrainer
from ptr.training.joint_evaluation import evaluate_joint_model
from ptr.training.loaders import create_loader, create_training_loader
from ptr.training.metric import compute_trainer_metrics
from ptr.training.optimizations import apply_training_optimizations
from ptr.training.post_training import (
    Int8GraphCache,
    is_sharded,
    reset_post_training,
    run_post_training,
)
from ptr.training.preparation import RunPlanner
from ptr.training.probing import initialize_heads
from ptr.training.recipes import Recipe, get_recipe
from ptr.training.refitting import refit_pair_head
from ptr.training.resumption import iter_digest_inputs
from ptr.utils.errors import ArgumentError

logger = logging.getLogger(__name__)

_UNSUPPORTED_ARGUMENTS = {
    "auto_find_batch_size": "the schedule depends on the batch size",
    "batch_eval_metrics": "F1 is computed over the entire set",
    "prediction_loss_only": "the metrics need the predictions",
}
_USAGE = """\
from ptr import RelationExtractor

extractor = RelationExtractor.from_pretrained("path/to/this/model")
extractor.predict([{}])"""


class PTRTrainer(HubTrainer):
    """Trains a `PTRModel` by the sum of the per-mask losses and the label loss.

    `predict` returns calibrated label logits in input order, with metrics if there are labels.

    Args:
        model: A new or a trained model.
        args: The recipe derives what `PTRArguments` leave unset. All values of plain
            `TrainingArguments` are used as they are.
        train_dataset: Labeled examples or documents.
        eval_dataset: The same, for calibration and for `evaluate`.
        unlabeled_dataset: Examples, documents or raw texts for `teacher` to label.
        teacher: A trained model or its directory, or an entailment model. Without
            `unlabeled_dataset`, it labels the training set.
        entities: A term list that marks the entities of `unlabeled_dataset`: a file, a list, or a
            dict with their types. The model learns to find other names too.
        recipe: Overrides the recipe that `args` names.
        **kwargs: The other arguments of `transformers.Trainer`.
    """

    train_dataset: Any
    eval_dataset: EvaluationDataset | None
    saved_files = (*PRETRAINED_FILES, ENTITIES_FILE, PLAN_FILE)

    def __init__(
        self,
        model: PTRModel,
        args: TrainingArguments | None = None,
        train_dataset: RawRecords | None = None,
        eval_dataset: RawRecords | None = None,
        *,
        unlabeled_dataset: Inputs | None = None,
        teacher: PTRModel | str | Path | None = None,
        entities: RawTerms | None = None,
        recipe: Recipe | str | None = None,
        **kwargs: Any,
    ) -> None:
        args = copy(args or PTRArguments())
        for name, reason in _UNSUPPORTED_ARGUMENTS.items():
            if getattr(args, name):
                raise ArgumentError(f"`{name}` cannot be used, because {reason}. Leave it out.")
        if teacher is None and unlabeled_dataset is not None:
            raise ArgumentError(
                "`unlabeled_dataset` needs a teacher. Train one on the labeled examples and give "
                "it as `teacher`, or use run_training, which does both."
            )
        if entities is not None and unlabeled_dataset is None:
            raise ArgumentError(
                "`entities` marks the names in unlabeled text. Give `unlabeled_dataset`."
            )
        if model.adapter.supports_packing:
            args = restrict_to_one_gpu(args)
        recipe = recipe or getattr(args, "recipe", "default")
        self.recipe = recipe if isinstance(recipe, Recipe) else get_recipe(str(recipe))
        self._int8_cache, dataset = Int8GraphCache(), None
        if train_dataset is not None or teacher is not None:
            self._planner = RunPlanner(model, self.recipe, eval_dataset is not None, kwargs.keys())
            self._planner.load_data(train_dataset, unlabeled_dataset, teacher, args, entities)
            self.plan, dataset = self._planner.prepare_run(args)
        if model.config.joint and (options := args.activation_checkpointing_kwargs):
            # Reentrant checkpointing would detach the cached keys and values that prompts read.
            args.activation_checkpointing_kwargs = options | {"use_reentrant": False}
        validation = None if eval_dataset is None else EvaluationDataset(eval_dataset, model)
        super().__init__(model, args, train_dataset=dataset, eval_dataset=validation, **kwargs)
        # Makes the Trainer count each step's examples over all ranks and accumulated batches.
        self.model_accepts_loss_kwargs = True
        self.label_names = ["labels"]
        self._int8_module: nn.Module | None = None
        # The number of steps, and each of `JointLosses`, since the last log.
        self._loss_totals = torch.zeros(1 + len(JointLosses._fields), device=self.args.device)

    def train(self, resume_from_checkpoint: str | bool | None = None, **kwargs: Any) -> TrainOutput:
        if self.train_dataset is None:
            raise ArgumentError("there is nothing to train on. Give `train_dataset`.")
        model, args = self.model, self.args
        checkpoint = find_requested_checkpoint(args, resume_from_checkpoint)
        self.plan, self.train_dataset = plan, dataset = self._planner.prepare_run(args, checkpoint)
        self.eval_dataset = self.eval_dataset and self.eval_dataset.refresh(model)
        logger.info("Training plan: %s", plan.model_dump_json(exclude={"format_version"}))
        with self.start_run(checkpoint, iter_digest_inputs(model.rules, dataset)):
            reset_post_training(model)
            self._loss_totals.zero_()
            is_new = model.joint_heads is not None and not model.joint_heads.is_initialized
            if isinstance(dataset, ContextDataset) and is_new and not checkpoint:
                initialize_heads(model, dataset)
            with apply_training_optimizations(model, plan, dataset, args):
                output = super().train(checkpoint and str(checkpoint), **kwargs)
        if plan.lora_rank:
            # These still refer to the LoRA parameters, which are merged by now.
            self.optimizer, self.model_wrapped = None, model
        # A run of less than an epoch is a trial, which refitting would make many times longer.
        if isinstance(dataset, ContextDataset) and self.state.epoch >= 1 and not is_sharded(model):
            with log_and_skip_failure("refitting the pair head"):
                refit_pair_head(model, dataset, args)
        if plan.runs_post_training:
            run_post_training(model, self.recipe, dataset, self.eval_dataset, self._int8_cache)
        return output

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, torch.Tensor],
        return_outputs: bool = False,
        num_items_in_batch: torch.Tensor | None = None,
    ) -> Any:
        is_counted, smoothing = inputs["labels"] != IGNORED_LABEL, self.args.label_smoothing_factor
        if "contexts" in inputs:
            assert self.plan and self.plan.joint
            outputs = model(contexts=inputs["contexts"], label_smoothing=smoothing)
            sums = [loss * is_counted.any() for loss in outputs]
            prompt_weight = self.plan.joint.prompt_loss_weight
        else:
            outputs = model(**{k: v for k, v in inputs.items() if k not in ("labels", "targets")})
            targets = inputs.get("targets", inputs["labels"].clamp(min=0))
            losses = self.model.head.compute_losses(outputs.word_logits, targets, smoothing)
            sums, prompt_weight = [torch.where(is_counted, each, 0).sum() for each in losses], 1

        count = is_counted.sum()
        if model.training and num_items_in_batch is not None:
            count = num_items_in_batch.flatten()[0]
            if self.args.average_tokens_across_devices:
                # Ranks average their gradients, and this count already covers them all.
                count = count / self.args.world_size
        means = torch.stack([is_counted.sum(), *sums]) / count.where(count > 0, 1)
        if model.training:
            self._loss_totals[: len(means)] += means.detach()
        loss = prompt_weight * (means[1] + means[2]) + means[3:].sum()
        return (loss, outputs) if return_outputs else loss

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if "loss" in logs:
            totals = self.accelerator.reduce(self._loss_totals, "sum")
            names = JointLosses._fields[: None if self.model.config.joint else 2]
            logs |= zip(names, (totals[1:] / totals[0]).tolist(), strict=False)
            self._loss_totals.zero_()
        super().log(logs, *args, **kwargs)

    def evaluation_loop(
        self,
        dataloader: DataLoader[Any],
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        """Evaluate in the default inference precision, so that users get the reported scores."""
        dataset: Any = dataloader.dataset
        prefixed: dict[str, Any]
        if self.model.config.joint:
            output = evaluate_joint_model(
                self.create_scorer(self.runtime), dataset, self.compute_metrics
            )
            metrics, prefixed = output.metrics or {}, {}
        else:
            output = self._evaluate_pairs(dataloader, description, metric_key_prefix)
            metrics, prefixed = {}, output.metrics or {}
        if dataset.is_labeled and self.compute_metrics is None:
            aligned = dataset.align_logits(output.predictions)
            metrics = compute_trainer_metrics(dataset.rules, aligned) | metrics
        prefixed |= {f"{metric_key_prefix}_{name}": value for name, value in metrics.items()}
        return output._replace(metrics=prefixed)

    def _evaluate_pairs(
        self, dataloader: DataLoader[Any], description: str, metric_key_prefix: str
    ) -> EvalLoopOutput:
        dataset: Any = dataloader.dataset
        backend = self.create_scorer().backend
        self._int8_module = (
            _OnnxModule(backend, self.model) if isinstance(backend, OnnxBackend) else None
        )
        with autocast(self.args.device, backend.runtime.precision):
            output = super().evaluation_loop(
                dataloader, description, False, ["word_logits", "pair_features"], metric_key_prefix
            )
        order, labels = np.argsort(sort_longest_first(dataset.encoded_pairs)), output.label_ids
        return output._replace(
            predictions=output.predictions[order],
            label_ids=labels if labels is None else labels[order],
        )

    def prediction_step(self, model: nn.Module, *args: Any, **kwargs: Any) -> Any:
        return super().prediction_step(self._int8_module or model, *args, **kwargs)

    def create_scorer(self, runtime: RuntimeConfig | None = None) -> PairScorer:
        """Return a scorer for the current weights, in their default precision."""
        return self._int8_cache.create_scorer(self.model, runtime)

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        is_new, soft_tokens = self.optimizer is None, self.model.soft_tokens
        optimizer = super().create_optimizer(*args, **kwargs)
        rate = self.plan.soft_learning_rate if self.plan else None
        if is_new and soft_tokens is not None and rate is not None:
            add_parameter_group(optimizer, [soft_tokens.weight], rate)
        if is_new and self.plan and self.plan.joint:
            heads, joint = self.model.joint_heads, self.plan.joint
            add_parameter_group(
                optimizer, [*heads.entities.parameters()], joint.entity_learning_rate
            )
            add_parameter_group(optimizer, [*heads.pairs.parameters()], joint.pair_learning_rate)
        return optimizer

    def get_train_dataloader(self) -> DataLoader[Any]:
        dataset = self.train_dataset
        options = {"sampling_probabilities": dataset.sampling_probabilities}
        if isinstance(dataset, ContextDataset):
            dataset.get_epoch, lengths = self.get_epoch, dataset.lengths
        else:
            lengths = list(map(get_sort_length, dataset.encoded_pairs))
            options["group_ids"] = dataset.group_ids
        loader = create_training_loader(dataset, lengths, self.args, self.get_epoch, **options)
        return self.accelerator.prepare(loader)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader[Any]:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if dataset is None:
            raise ArgumentError("there is nothing to evaluate. Give `eval_dataset`.")
        return self._create_evaluation_loader(dataset, allow_unlabeled=False)

    def get_test_dataloader(self, test_dataset: Any) -> DataLoader[Any]:
        return self._create_evaluation_loader(test_dataset, allow_unlabeled=True)

    def write_model(self, directory: Path) -> None:
        super().write_model(directory)
        if self.plan and self.args.should_save:
            self.plan.save(directory / PLAN_FILE)

    def save_final_model(self, directory: Path) -> None:
        super().save_final_model(directory)
        if self.args.should_save and self.model.config.prefers_int8:
            with log_and_skip_failure("the int8 cache"):
                graphs = self._int8_cache.get_graphs(self.model)
                save_int8_cache(convert_to_onnx(self.model, "int8", graphs), directory)

    def describe_model(self) -> ModelDescription:
        rules = self.model.rules
        example = json.dumps(dict.fromkeys(sorted(rules.fields, reverse=True), "..."))
        return ModelDescription(
            "Relation classifier (prompt tuning with rules)",
            ["relation-extraction", "prompt-tuning"],
            get_hub_name(self.model.config.base_model),
            _USAGE.format(example),
            "\n".join(f"{label}: {rules.render_template(label)}" for label in rules.labels),
        )

    def _create_evaluation_loader(self, dataset: Any, allow_unlabeled: bool) -> DataLoader[Any]:
        if isinstance(dataset, EvaluationDataset):
            dataset = dataset.refresh(self.model)
        else:
            dataset = EvaluationDataset(dataset, self.model, allow_unlabeled)
        is_joint = self.model.config.joint
        order = range(len(dataset)) if is_joint else sort_longest_first(dataset.encoded_pairs)
        return self.accelerator.prepare(
            create_loader(dataset, self.args, order, self.args.eval_batch_size)
        )


class _OnnxModule(nn.Module):
    """Stands in for `model` in the Trainer's evaluation loop."""

    def __init__(self, backend: OnnxBackend[EncodedPair], model: PTRModel) -> None:
        super().__init__()
        self._backend = backend
        self._output_names = ["logits", *list_word_logit_names(len(model.rules.mask_words))]
        self.eval()

    def forward(self, **batch: torch.Tensor) -> PTROutput:
        inputs = to_onnx_inputs({name: value.numpy() for name, value in batch.items()})
        logits, *word_logits = map(
            torch.from_numpy, self._backend.run_batch(inputs, self._output_names)
        )
        return PTROutput(logits=logits, word_logits=tuple(word_logits))
