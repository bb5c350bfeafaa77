"""After training: calibration, and the approximations that keep this model's predictions."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import xxhash
from torch.distributed.tensor import DTensor

from ptr.backends.onnx.export import build_graphs
from ptr.backends.runtime import RuntimeConfig
from ptr.inference.joint_scorer import JointScorer
from ptr.inference.loading import create_pair_scorer, resolve_model_runtime
from ptr.inference.pair_scorer import PromptPairScorer
from ptr.modeling import PTRModel
from ptr.modeling.calibration import Calibration
from ptr.training.base_trainer import log_and_skip_failure
from ptr.training.calibration import fit_calibration, fit_joint_calibration
from ptr.training.context_dataset import ContextDataset
from ptr.training.dataset import RelationDataset, TrainingDataset
from ptr.training.recipes import Recipe

logger = logging.getLogger(__name__)

_INT8_SAMPLE_SIZE, _INT8_SAMPLE_TOKEN_COUNT = 48, 768


class Int8GraphCache:
    """The int8 graph of a model that may change. Building one takes far longer than hashing."""

    def __init__(self) -> None:
        self._digest = ""
        self._graphs: dict[str, bytes] = {}

    def get_graphs(self, model: PTRModel) -> dict[str, bytes]:
        digest = xxhash.xxh3_128(repr(model.calibration).encode())
        for parameter in model.parameters():
            digest.update(parameter.detach().cpu().contiguous().view(torch.uint8).numpy())
        if digest.hexdigest() != self._digest:
            self._digest, self._graphs = digest.hexdigest(), build_graphs(model, "int8")
        return self._graphs

    def create_scorer(
        self, model: PTRModel, runtime: RuntimeConfig | None = None
    ) -> PromptPairScorer | JointScorer:
        runtime = resolve_model_runtime(model, runtime or RuntimeConfig())
        graphs = self.get_graphs(model) if runtime.precision == "int8" else None
        return create_pair_scorer(model, runtime, graphs)


def is_sharded(model: PTRModel) -> bool:
    return any(isinstance(parameter, DTensor) for parameter in model.parameters())


def reset_post_training(model: PTRModel) -> None:
    model.config.prefers_int8, model.config.pair_filter = False, None
    model.set_calibration(Calibration())


def run_post_training(
    model: PTRModel,
    recipe: Recipe,
    train: TrainingDataset | ContextDataset,
    validation: RelationDataset | None,
    cache: Int8GraphCache,
) -> None:
    if isinstance(train, TrainingDataset):
        with log_and_skip_failure("calibration"):
            backend: Any = cache.create_scorer(model).backend
            model.set_calibration(fit_calibration(model, backend, recipe, train, validation))
        _check_int8(model, recipe, train, cache)
        return
    model.set_calibration(Calibration.model_validate(train.plan.model_dump()))
    # The validation set is scored faster once int8 is allowed.
    _check_int8(model, recipe, train, cache)
    if validation:
        with log_and_skip_failure("calibration"):
            scorer = cache.create_scorer(model)
            model.set_calibration(fit_joint_calibration(scorer, model.calibration, validation))


def measure_int8_error(model: PTRModel, inputs: Sequence[Any], cache: Int8GraphCache) -> float:
    """Return the standard deviation of int8's error, relative to that of the label logits.

    `inputs` are pairs or contexts for which no label is excluded.
    """
    exact, quantized = (
        np.vstack(cache.create_scorer(model, runtime).backend.run(inputs, ["logits"])[0])
        for runtime in (RuntimeConfig(), RuntimeConfig(precision="int8"))
    )
    return math.sqrt((quantized - exact).var(1).mean() / exact.var(1).mean())


def _check_int8(
    model: PTRModel, recipe: Recipe, train: TrainingDataset | ContextDataset, cache: Int8GraphCache
) -> None:
    config = model.config
    if not model.adapter.supports_packing or config.encoder.hidden_size < recipe.min_hidden_size:
        return
    if is_sharded(model):
        logger.info("int8 is not checked on sharded weights. To use it, set `precision` to int8.")
        return
    with log_and_skip_failure("the int8 check"):
        error = measure_int8_error(model, _sample_unconstrained_inputs(train), cache)
        config.prefers_int8 = error <= recipe.max_int8_error
        verdict = "so it is" if config.prefers_int8 else "too much for it to be"
        message = "int8 changes the logits by %.1f%%, %s the default on a CPU."
        logger.info(message, 100 * error, verdict)


def _sample_unconstrained_inputs(train: TrainingDataset | ContextDataset) -> list[Any]:
    if isinstance(train, TrainingDataset):
        pairs = train.encoded_pairs[:: math.ceil(len(train) / _INT8_SAMPLE_SIZE)]
        return [replace(pair, label_mask=(True,) * len(pair.label_mask)) for pair in pairs]
    contexts = [item.context for item in train.sample_items(_INT8_SAMPLE_TOKEN_COUNT)]
    return [
        replace(each, mentions=[mention._replace(type=None) for mention in each.mentions or ()])
        for each in contexts
    ]
