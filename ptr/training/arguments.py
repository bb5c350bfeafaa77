"""Training arguments that record which of them are explicit, and the defaults of the others."""

import logging
import os
import sys
from copy import copy
from dataclasses import dataclass, fields
from typing import Any

from transformers import PreTrainedConfig, TrainingArguments
from transformers.trainer_utils import IntervalStrategy, SaveStrategy
from transformers.utils import is_in_notebook

from ptr.backends.distributed import DistributedContext
from ptr.backends.hardware import has_native_bf16, resolve_device, resolve_float_precision
from ptr.backends.runtime import RuntimeConfig
from ptr.modeling.encoder_adapters import get_adapter_class
from ptr.storage.schemas import TrainingPlan
from ptr.training import CONTEXTS
from ptr.training.recipes import get_recipe
from ptr.utils.environment import is_launched_on_cpu, is_launcher_default
from ptr.utils.errors import ArgumentError

logger = logging.getLogger(__name__)

DEFAULT_WARMUP_FRACTION = 0.1
_NEVER = 10**9
_PLANNED_ARGUMENTS = {
    *("per_device_train_batch_size", "max_steps", "num_train_epochs", "warmup_steps"),
    *("learning_rate", "soft_learning_rate", "lora_rank", "frozen_layers"),
}


@dataclass
class PTRArguments(TrainingArguments):
    """`TrainingArguments` whose unset values are derived from a recipe and the hardware.

    Args:
        recipe: "default", or "paper" for the published settings.
        context: "sentence", or "document" to pair mentions across sentences.
        multi_label: Whether a pair may get several relations.
        soft_learning_rate: The learning rate of `{soft}` tokens.
        overwrite: Whether to replace an earlier run in `output_dir`.
        lora_rank: The rank of the LoRA updates. 0 is full fine-tuning.
        frozen_layers: How many of the encoder's lowest layers are not trained.
    """

    recipe: str = "default"
    soft_learning_rate: float | None = None
    overwrite: bool = False
    lora_rank: int = 0
    frozen_layers: int = 0
    context: str | None = None
    multi_label: bool | None = None
    checkpoints_by_time = False
    """Set where the user gave no checkpoint schedule."""

    warmup_steps: float = DEFAULT_WARMUP_FRACTION
    weight_decay: float = 0.01
    adam_epsilon: float = 1e-6
    per_device_eval_batch_size: int = 32
    train_sampling_strategy: str = "group_by_length"
    logging_steps: float = 0.05
    metric_for_best_model: str | None = "micro_f1"

    def __new__(cls, *args: Any, **kwargs: Any) -> PTRArguments:
        self = super().__new__(cls)
        # Comparing with the defaults would miss an argument that is set to its default value.
        self._explicit_names = frozenset([*kwargs, *list(cls.__dataclass_fields__)[: len(args)]])
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if getattr(self, "_is_initialized", False):
            super().__setattr__("_explicit_names", self._explicit_names | {name})
        super().__setattr__(name, value)

    def is_explicit(self, *names: str) -> bool:
        """Whether the user set any of `names`, at construction or later."""
        return not self._explicit_names.isdisjoint(names)

    def set_defaults(self, **values: Any) -> None:
        for name, value in values.items():
            if not self.is_explicit(name):
                super().__setattr__(name, value)

    def __post_init__(self) -> None:
        get_recipe(self.recipe)
        if self.context not in (None, *CONTEXTS):
            raise ArgumentError(
                f"expected `context` to be {' or '.join(CONTEXTS)}, found {self.context!r}."
            )
        for name in (
            "per_device_train_batch_size",
            "per_device_eval_batch_size",
            "gradient_accumulation_steps",
            "num_train_epochs",
        ):
            if getattr(self, name) <= 0:
                raise ArgumentError(f"`{name}` must be above 0, found {getattr(self, name)}.")
        for name in ("lora_rank", "frozen_layers"):
            if getattr(self, name) < 0:
                raise ArgumentError(f"`{name}` must be 0 or more, found {getattr(self, name)}.")
        self._resolve_precision()
        if self.disable_tqdm is None and not (sys.stderr.isatty() or is_in_notebook()):
            self.disable_tqdm: bool | None = True
        super().__post_init__()
        self._is_initialized = True

    def _resolve_precision(self) -> None:
        device = resolve_device("cpu" if self.use_cpu or is_launched_on_cpu() else None)
        # transformers rejects bf16 on a CPU unless `use_cpu` is set.
        self.use_cpu: bool = device.type == "cpu"
        variable = "ACCELERATE_MIXED_PRECISION"
        is_default = is_launcher_default(variable, "no", "mixed_precision")
        if not self.is_explicit("bf16", "fp16") and (variable not in os.environ or is_default):
            self.bf16 = has_native_bf16(device)


def get_explicit_arguments(args: TrainingArguments) -> dict[str, Any]:
    """Plain `TrainingArguments` do not record what was set, so all of their values count."""
    values = {each.name: getattr(args, each.name) for each in fields(args)}
    if isinstance(args, PTRArguments):
        return {name: value for name, value in values.items() if args.is_explicit(name)}
    return values | {"soft_learning_rate": None}


def apply_plan(args: TrainingArguments, plan: TrainingPlan) -> None:
    if not isinstance(args, PTRArguments):
        return
    args.set_defaults(**plan.model_dump(include=_PLANNED_ARGUMENTS))
    _set_checkpoint_defaults(args)
    if steps := plan.model_selection_steps:
        args.set_defaults(eval_strategy=IntervalStrategy.STEPS, eval_steps=steps)
        args.set_defaults(save_strategy=SaveStrategy.STEPS, save_steps=steps)
        args.set_defaults(load_best_model_at_end=True)


def resolve_base_arguments(args: TrainingArguments | None, batch_size: int) -> TrainingArguments:
    """Copy `args` for NSP or essays, which evaluate only after training."""
    args = copy(args or PTRArguments())
    if args.eval_strategy != "no" or args.eval_on_start:
        raise ArgumentError("this method evaluates only after training. Leave `eval_strategy` out.")
    if isinstance(args, PTRArguments):
        device_batch_size = max(1, batch_size // count_batches_per_step(args))
        args.set_defaults(per_device_train_batch_size=device_batch_size, metric_for_best_model=None)
        _set_checkpoint_defaults(args)
    args.remove_unused_columns = False
    return args


def restrict_mixed_precision(
    args: TrainingArguments, config: PreTrainedConfig
) -> TrainingArguments:
    """Return `args`, without automatic bf16 if the architecture of `config` requires fp32."""
    if not get_adapter_class(config).requires_fp32:
        return args
    if not isinstance(args, PTRArguments) or not args.bf16 or args.is_explicit("bf16"):
        resolve_float_precision(config, args.device, args.mixed_precision)
    args = copy(args)
    args.bf16, args.mixed_precision = False, "no"
    return args


def restrict_to_one_gpu(args: TrainingArguments) -> TrainingArguments:
    """DataParallel cannot split a packed batch, and transformers has no argument to avoid it."""
    if args.n_gpu > 1:
        logger.warning("Using one GPU. To use all of them, start with `accelerate launch`.")
        args = copy(args)
        args._n_gpu = 1
    return args


def count_batches_per_step(args: TrainingArguments) -> int:
    return args.world_size * max(args.n_gpu, 1) * args.gradient_accumulation_steps


def get_data_seed(args: TrainingArguments) -> int:
    return args.seed if args.data_seed is None else args.data_seed


def get_runtime_config(args: TrainingArguments) -> RuntimeConfig:
    """Return the configuration for inference during and after a run."""
    distributed = DistributedContext(args.process_index, args.world_size)
    return RuntimeConfig(str(args.device), "auto", distributed, not args.disable_tqdm)


def _set_checkpoint_defaults(args: PTRArguments) -> None:
    has_schedule = args.is_explicit("save_strategy", "save_steps")
    if not has_schedule:
        # One rank may remove the older checkpoint before another has finished the newer.
        args.set_defaults(save_total_limit=min(args.world_size, 2))
    if not args.is_explicit("output_dir", "save_steps", "load_best_model_at_end"):
        args.set_defaults(save_strategy=SaveStrategy.NO)
    elif not has_schedule:
        args.checkpoints_by_time = True
        if not args.is_explicit("load_best_model_at_end", "save_total_limit"):
            # The Trainer still saves at the last step.
            args.set_defaults(save_steps=_NEVER)
