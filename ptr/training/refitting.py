"""Training the pair head further, on the finished encoder's outputs.

An epoch of the head alone costs a small part of one through the encoder.
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn
from transformers import TrainingArguments, get_linear_schedule_with_warmup, set_seed

from ptr.backends.hardware import autocast
from ptr.batching import batch_by_token_count
from ptr.modeling import PTRModel
from ptr.modeling.joint_heads import JointHeads, TensorBatch
from ptr.modeling.joint_losses import encode_batch
from ptr.modeling.pair_losses import PairTargets, compute_pair_loss, run_pair_head
from ptr.storage.schemas import JointPlan
from ptr.training.arguments import DEFAULT_WARMUP_FRACTION
from ptr.training.context_dataset import TYPE_DROPOUT, ContextDataset

logger = logging.getLogger(__name__)

_BATCH_TOKEN_COUNT = 160
_CACHE_TYPE = torch.float16
_MAX_CACHE_BYTES = 1.5e9
"""A larger set has already given the head many steps."""


class _CachedBatch(NamedTuple):
    states: torch.Tensor
    chunks: Sequence[TensorBatch]
    targets: PairTargets


def refit_pair_head(model: PTRModel, dataset: ContextDataset, args: TrainingArguments) -> None:
    """Every rank does the same work, from the same seed."""
    if not dataset.plan.refit_epochs or _estimate_cache_bytes(model, dataset) > _MAX_CACHE_BYTES:
        return
    logger.info("Training the pair head alone for %d epochs.", dataset.plan.refit_epochs)
    with autocast(model.device, "bf16" if args.bf16 else "fp32"):
        batches = _encode_dataset(model.eval(), dataset)
    set_seed(args.seed)
    try:
        _train_head(model.joint_heads.train(), batches, dataset.plan)
    finally:
        model.eval()


def _estimate_cache_bytes(model: PTRModel, dataset: ContextDataset) -> float:
    token_count, config = sum(dataset.lengths), model.config.encoder
    pair_count = sum(len(context.pairs) for context in dataset.contexts)
    feature_count = 4 * config.num_hidden_layers * config.num_attention_heads
    pair_size = feature_count + 2 * token_count / len(dataset)
    return _CACHE_TYPE.itemsize * (token_count * config.hidden_size + pair_count * pair_size)


@torch.no_grad()
def _encode_dataset(model: PTRModel, dataset: ContextDataset) -> list[_CachedBatch]:
    items, batches = list(map(dataset.encode_item, range(len(dataset)))), []
    for indices in batch_by_token_count([item.context for item in items], _BATCH_TOKEN_COUNT):
        batch = encode_batch(model, [items[index] for index in indices])
        if batch.has_pairs:
            chunks = [_convert_floats(chunk, _CACHE_TYPE) for chunk in batch.chunks]
            batches.append(
                _CachedBatch(batch.encoding.states.to(_CACHE_TYPE), chunks, batch.targets)
            )
    return batches


def _convert_floats(batch: TensorBatch, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    return {name: x.to(dtype) if x.is_floating_point() else x for name, x in batch.items()}


def _train_head(heads: JointHeads, batches: list[_CachedBatch], plan: JointPlan) -> None:
    step_count, parameters = plan.refit_epochs * len(batches), list(heads.pairs.parameters())
    optimizer = torch.optim.AdamW(parameters, plan.refit_learning_rate, fused=True)
    warmup_steps = int(DEFAULT_WARMUP_FRACTION * step_count)
    schedule = get_linear_schedule_with_warmup(optimizer, warmup_steps, step_count)
    for _ in range(plan.refit_epochs):
        for index in torch.randperm(len(batches)).tolist():
            states, cached, targets = batches[index]
            chunks = [_convert_floats(chunk, torch.float32) for chunk in cached]
            for chunk in chunks:
                ids = chunk["type_ids"]
                chunk["type_ids"] = ids * (torch.rand(ids.shape) >= TYPE_DROPOUT).to(ids.device)
            optimizer.zero_grad()
            outputs = run_pair_head(heads.pairs, heads.dropout(states.float()), chunks)
            compute_pair_loss(outputs, targets).backward()
            nn.utils.clip_grad_norm_(parameters, 1)
            optimizer.step()
            schedule.step()
    optimizer.zero_grad()
