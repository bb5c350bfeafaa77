"""The Trainer for the loss alpha * score + beta * prompt prediction + gamma * prompt matching."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader
from transformers import TrainingArguments
from transformers.trainer_utils import TrainOutput

from ptr.backends.hardware import autocast
from ptr.backends.runtime import MIN_INT8_HIDDEN_SIZE
from ptr.essay.activation_cache import ActivationCache
from ptr.essay.data import Columns, RawEssays, check_has_columns, to_essays
from ptr.essay.dataset import EssayBatch, EssayDataset, filter_scored_essays, normalize_scores
from ptr.essay.defaults import ALPHA, BETA, ENCODER, GAMMA
from ptr.essay.heads import WindowGroups
from ptr.essay.loading import wrap_essay_model
from ptr.essay.model import EssayModel
from ptr.essay.outputs import MATCH, MISMATCH
from ptr.essay.scales import canonicalize_prompt, infer_scales, parse_ranges
from ptr.essay.scorer import EssayScorer
from ptr.modeling.loading import get_hub_name
from ptr.storage.checkpoints import find_requested_checkpoint, format_digest_record
from ptr.storage.model_card import ModelDescription
from ptr.training.arguments import (
    PTRArguments,
    get_data_seed,
    resolve_base_arguments,
    restrict_to_one_gpu,
)
from ptr.training.base_trainer import add_parameter_group, log_and_skip_failure
from ptr.training.hub_trainer import HubTrainer
from ptr.training.loaders import create_training_loader
from ptr.utils.errors import ArgumentError

logger = logging.getLogger(__name__)

LEARNING_RATE = 3e-5
MIN_EPOCH_COUNT, MAX_EPOCH_COUNT = 2, 10
MIN_TRAINING_SAMPLE_COUNT = 1500
"""Essays times epochs. The matching head learns little from fewer."""
GLOBAL_BATCH_SIZE = 8
TRAINABLE_LAYER_COUNT = 2
_AUXILIARY_HEAD_LEARNING_RATE = 5e-4
"""These heads start at zero, and would barely move at the encoder's learning rate."""
_MIN_RESCALING_VALIDATION_COUNT = 100
"""With fewer validation essays, the rescaling is less noisy if fitted on training essays."""
_MAX_RESCALING_SAMPLE_SIZE = 500
_MAX_RESCALING_FACTOR = 2
_EPSILON = 1e-6
_USAGE = """\
from ptr.essay import EssayScorer

scorer = EssayScorer.from_pretrained("path/to/this/model")
scorer.predict([{"text": "...", "prompt": "..."}])"""


class EssayTrainer(HubTrainer):
    """Trains an essay scorer.

    Args:
        train_dataset: A file, records, a DataFrame or a column batch of scored essays.
        columns: The column names of both data sets.
        args: The training arguments. `PTRArguments` get this trainer's defaults.
        model: The directory or Hub name of a pretrained encoder.
        eval_dataset: Validation essays. With enough of them, they fit the score rescaling.
        score_range: One or more of "[PROMPT=|COLUMN=]LOW:HIGH[:STEP]". By default it is inferred.
        alpha: The weight of the score loss.
        beta: The weight of the prompt prediction loss.
        gamma: The weight of the prompt matching loss.
        **kwargs: Passed to `transformers.Trainer`.
    """

    def __init__(
        self,
        train_dataset: RawEssays,
        columns: Columns | None = None,
        args: TrainingArguments | None = None,
        model: str | Path = ENCODER,
        eval_dataset: RawEssays | None = None,
        *,
        score_range: str | Sequence[str] = (),
        alpha: float = ALPHA,
        beta: float = BETA,
        gamma: float = GAMMA,
        **kwargs: Any,
    ) -> None:
        if not (0 < alpha < math.inf and 0 <= beta < math.inf and 0 <= gamma < math.inf):
            raise ArgumentError(
                "expected `alpha` above 0, and `beta` and `gamma` of 0 or more; found "
                f"{alpha}, {beta} and {gamma}."
            )
        columns, self._loss_weights = columns or Columns(), (alpha, beta, gamma)
        if essays := to_essays(train_dataset, columns):
            check_has_columns(essays, [columns.text, columns.prompt, columns.id, *columns.scores])
        essays = filter_scored_essays(essays)
        args = _resolve_arguments(args or PTRArguments(), len(essays))
        ranges = parse_ranges([score_range] if isinstance(score_range, str) else score_range)
        scales = infer_scales(essays, columns.scores, ranges)
        for column, by_prompt in zip(columns.scores, scales, strict=True):
            logger.info("%s: %s.", column, "; ".join(sorted({*map(str, by_prompt.values())})))
        logger.info("Found %d essays on %d prompts.", len(essays), len(scales[0]))
        validation = [] if eval_dataset is None else to_essays(eval_dataset, columns)
        self._validation_essays = [canonicalize_prompt(scales, essay) for essay in validation]
        has_multiple_prompts = len(scales[0]) > 1
        essay_model = EssayModel.from_encoder(
            model,
            columns,
            scales,
            detects_off_topic=has_multiple_prompts and gamma > 0,
            predicts_prompt=not has_multiple_prompts or beta > 0,
        )
        self._base_model = get_hub_name(model)
        frozen_layer_count = _resolve_frozen_layer_count(essay_model, args)
        self._cache = ActivationCache(essay_model, frozen_layer_count, args.world_size)
        dataset = EssayDataset(essays, essay_model, get_data_seed(args), self.get_epoch)
        super().__init__(essay_model, args, train_dataset=dataset, **kwargs)
        # The loss is a mean, which the Trainer must divide among accumulated batches.
        self.model_accepts_loss_kwargs = False

    def train(self, resume_from_checkpoint: str | bool | None = None, **kwargs: Any) -> TrainOutput:
        """Initialize the heads, train the model, and fit the score rescaling.

        Args:
            resume_from_checkpoint: A checkpoint directory, or True for the last one.
            **kwargs: Passed to `transformers.Trainer.train`.

        Returns:
            The step count, the mean loss and the training metrics.
        """
        digest_inputs = [repr(self._loss_weights), repr(self.model.config.scales)] + [
            format_digest_record("Essay", id=e.id, text=e.text, prompt=e.prompt, scores=e.scores)
            for e in self.train_dataset.essays
        ]
        checkpoint = find_requested_checkpoint(self.args, resume_from_checkpoint)
        with self.start_run(checkpoint, digest_inputs):
            if checkpoint is None:
                self._initialize_heads()
            output = super().train(checkpoint and str(checkpoint), **kwargs)
        with log_and_skip_failure("score rescaling"):
            self._fit_score_rescaling()
        return output

    def describe_model(self) -> ModelDescription:
        return ModelDescription("Essay scorer", ["essay-scoring"], self._base_model, _USAGE)

    def create_scorer(self) -> EssayScorer:
        """Return a scorer with the current weights."""
        return EssayScorer(wrap_essay_model(self.model, self.runtime))

    def get_train_dataloader(self) -> DataLoader[int]:
        lengths = [len(windows[0]) for windows in self.train_dataset.windows]
        return self.accelerator.prepare(
            create_training_loader(self.train_dataset, lengths, self.args, self.get_epoch)
        )

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        is_new, heads = self.optimizer is None, self.model.heads
        optimizer = super().create_optimizer(*args, **kwargs)
        if is_new:
            parameters = [*heads.prompt.parameters(), *heads.match.parameters()]
            learning_rate = max(_AUXILIARY_HEAD_LEARNING_RATE, self.args.learning_rate)
            add_parameter_group(optimizer, parameters, learning_rate)
        return optimizer

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, EssayBatch],
        return_outputs: bool = False,
        num_items_in_batch: torch.Tensor | None = None,
    ) -> torch.Tensor:
        batch, dataset, device = inputs["batch"], self.train_dataset, self.args.device
        essay_count, essay_windows = len(batch.indices), [dataset.windows[i] for i in batch.indices]
        # The heads see each mismatched window as one more essay.
        groups = WindowGroups.from_windows(essay_windows + [[w] for w in batch.mismatches], device)
        keyed_windows = [*zip(batch.indices, essay_windows, strict=True), (None, batch.mismatches)]
        with self._autocast():
            outputs = model(groups, **self._cache.prepare_inputs(keyed_windows))

        # A mismatched pair trains no score, and its prompt target is still the essay's prompt.
        scores, targets = outputs["scores"], dataset.targets[batch.indices].to(device)
        errors = (scores[:essay_count] - targets.nan_to_num()).square() * targets.isfinite()
        prompt_ids = dataset.prompt_ids[batch.indices].to(device)[
            groups.essay_indices % essay_count
        ]
        match_ids = torch.where(groups.essay_indices < essay_count, MATCH, MISMATCH)
        prompt_loss, match_loss = (
            nn.functional.cross_entropy(outputs[name], ids, reduction="none") @ groups.weights
            for name, ids in (("prompt_logits", prompt_ids), ("match_logits", match_ids))
        )
        alpha, beta, gamma = self._loss_weights
        pairs_per_essay = len(scores) / essay_count
        auxiliary_loss = (beta * prompt_loss + gamma * match_loss) / pairs_per_essay
        loss = alpha * errors.mean(1).sum() + auxiliary_loss
        return (not batch.is_padding) * loss / self.args.train_batch_size

    def _autocast(self) -> torch.autocast:
        return autocast(self.args.device, "bf16" if self.args.bf16 else "fp32")

    @torch.no_grad()
    def _initialize_heads(self) -> None:
        model, dataset, pooled_states = self.model, self.train_dataset, []
        with self.runtime.start_call("essay") as diagnostics, self._autocast():
            diagnostics.update_progress(added=len(dataset))
            for index, windows in enumerate(dataset.windows):
                outputs = model(**self._cache.prepare_inputs([(index, windows)]))
                pooled_states.append(outputs["pooled_states"])
                diagnostics.update_progress(1)
        groups = WindowGroups.from_windows(dataset.windows, model.device)
        model.heads.initialize_weights(torch.cat(pooled_states), groups, dataset.targets)

    def _fit_score_rescaling(self) -> None:
        """Regression shrinks scores to the mean. Restore the raters' mean and variance."""
        scorer, essays = (
            self.create_scorer(),
            [e for e in self._validation_essays if not e.is_empty],
        )
        score_count = np.isfinite([e.scores for e in essays]).sum(0).min() if essays else 0
        if score_count < _MIN_RESCALING_VALIDATION_COUNT:
            essays = self.train_dataset.essays
        sample = essays[:: math.ceil(len(essays) / _MAX_RESCALING_SAMPLE_SIZE)]
        scores = np.array(
            [out.normalized_scores for _, out in scorer.compute_outputs(sample) if out]
        )
        for index, targets in enumerate(normalize_scores(sample, scorer.scales).numpy().T):
            if (is_scored := np.isfinite(targets)).any():
                predicted, gold = scores[is_scored, index], targets[is_scored]
                std_ratio = gold.std() / max(predicted.std(), _EPSILON)
                factor = np.clip(std_ratio, 1, _MAX_RESCALING_FACTOR)
                offset = gold.mean() - factor * predicted.mean()
                self.model.config.score_rescaling[index] = [float(factor), float(offset)]


def _resolve_arguments(args: TrainingArguments, essay_count: int) -> TrainingArguments:
    args = resolve_base_arguments(restrict_to_one_gpu(args), GLOBAL_BATCH_SIZE)
    if isinstance(args, PTRArguments):
        epoch_count = max(MIN_EPOCH_COUNT, math.ceil(MIN_TRAINING_SAMPLE_COUNT / essay_count))
        args.set_defaults(
            learning_rate=LEARNING_RATE,
            num_train_epochs=min(epoch_count, MAX_EPOCH_COUNT),
            adam_epsilon=1e-8,
        )
    return args


def _resolve_frozen_layer_count(model: EssayModel, args: TrainingArguments) -> int:
    layer_count = model.config.encoder.num_hidden_layers
    if not (isinstance(args, PTRArguments) and args.is_explicit("frozen_layers")):
        is_small = model.config.encoder.hidden_size < MIN_INT8_HIDDEN_SIZE
        return 0 if is_small else max(0, layer_count - TRAINABLE_LAYER_COUNT)
    if args.frozen_layers >= layer_count:
        raise ArgumentError(
            f"expected `frozen_layers` below the {layer_count} retained layers, found "
            f"{args.frozen_layers}."
        )
    return args.frozen_layers
