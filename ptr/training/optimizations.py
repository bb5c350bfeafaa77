"""Applying a `TrainingPlan` to a model: the only changes that training makes to its structure."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from transformers import TrainingArguments

from ptr.backends.hardware import autocast
from ptr.modeling import PTRModel
from ptr.modeling.dropout import SlicedDropout
from ptr.storage.schemas import JointSettings, TrainingPlan
from ptr.training.context_dataset import ContextDataset
from ptr.training.dataset import TrainingDataset
from ptr.training.lora import FrozenLinear, LoRALinear, compute_input_directions

_LORA_SAMPLE_TOKEN_COUNT = 2048
_ATTENTION_DROPOUT_NAMES = ("attention.self.dropout", "attention.dropout")


def configure_model(model: PTRModel, plan: TrainingPlan, seed: int) -> None:
    """Apply the settings that are saved with the model, and which embeddings are trained."""
    model.config.use_types = plan.use_types
    model.set_shares_context(plan.shares_context)
    settings = JointSettings.model_validate(plan.joint.model_dump()) if plan.joint else None
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        model.set_joint_settings(settings)
    # The vocabulary projection never runs, and DDP would wait for its gradients.
    model.encoder.get_output_embeddings().requires_grad_(False)
    model.get_input_embeddings().requires_grad_(plan.trains_word_embeddings)


@contextmanager
def apply_training_optimizations(
    model: PTRModel,
    plan: TrainingPlan,
    dataset: TrainingDataset | ContextDataset,
    args: TrainingArguments,
) -> Iterator[None]:
    """Freeze layers and install LoRA and a faster dropout. On exit, merge and restore them."""
    base, frozen_count = model.encoder.base_model, plan.frozen_layers
    with ExitStack() as stack:

        def replace_module(name: str, module: nn.Module) -> None:
            original = base.get_submodule(name)
            stack.callback(lambda: base.set_submodule(name, original.train(base.training)))
            base.set_submodule(name, module)

        def freeze(*parameters: torch.Tensor) -> None:
            for parameter in parameters:
                stack.callback(parameter.requires_grad_, parameter.requires_grad)
                parameter.requires_grad_(False)

        if frozen_count:
            freeze(*base.embeddings.parameters(), *model.adapter.layers[:frozen_count].parameters())
        directions = (
            _initialize_lora(model, dataset, plan.lora_rank, args) if plan.lora_rank else {}
        )
        for name, module in list(base.named_modules()) if model.adapter.supports_packing else ():
            if type(module) is nn.Dropout and name.endswith(_ATTENTION_DROPOUT_NAMES):
                replace_module(name, module if plan.uses_attention_dropout else nn.Dropout(0))
            elif type(module) is nn.Dropout:
                replace_module(name, SlicedDropout(module.p))
            elif type(module) is nn.Linear and frozen_count and not module.weight.requires_grad:
                replace_module(name, FrozenLinear(module))
            elif type(module) is nn.Linear and module in directions:
                freeze(module.weight)
                replace_module(name, lora_layer := LoRALinear(module, directions[module]))
                stack.callback(lora_layer.merge)
        yield


def _initialize_lora(
    model: PTRModel, dataset: TrainingDataset | ContextDataset, rank: int, args: TrainingArguments
) -> dict[nn.Module, torch.Tensor]:
    modules = model.encoder.base_model.modules()
    layers = [each for each in modules if isinstance(each, nn.Linear) and each.weight.requires_grad]
    batch: dict[str, Any]
    if isinstance(dataset, ContextDataset):
        batch = {"contexts": dataset.sample_items(_LORA_SAMPLE_TOKEN_COUNT)}
    else:
        pairs = dataset.encoded_pairs
        sample = pairs[:: math.ceil(sum(map(len, pairs)) / _LORA_SAMPLE_TOKEN_COUNT)]
        batch = {name: value.to(model.device) for name, value in model.collate(sample).items()}
    with torch.random.fork_rng([]), autocast(model.device, "bf16" if args.bf16 else "fp32"):
        torch.default_generator.manual_seed(args.seed)
        return compute_input_directions(model.eval(), layers, batch, rank)
