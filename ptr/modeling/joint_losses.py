"""A joint model's forward pass in training: all stages, and their losses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import nn

from ptr.joint.annotations import UNKNOWN_TAG, AnnotatedContext
from ptr.joint.contexts import TokenMention
from ptr.joint.packing import PairTable, decode_mentions, list_ordered_pairs, pack_contexts
from ptr.joint.tags import OUTSIDE
from ptr.modeling.calibration import build_negative_indicator
from ptr.modeling.joint_heads import TensorBatch
from ptr.modeling.pair_losses import PairTargets, compute_pair_loss, run_pair_head

if TYPE_CHECKING:
    from ptr.modeling.model import ContextEncoding, PTRModel

_MAX_ADDED_MENTIONS = 3


class JointLosses(NamedTuple):
    """Each is a sum over the batch. The first two are the prompt's."""

    mask_loss: torch.Tensor
    label_loss: torch.Tensor
    entity_loss: torch.Tensor
    pair_loss: torch.Tensor


class EncodedBatch(NamedTuple):
    """Annotated contexts after the encoder and the entity head."""

    encoding: ContextEncoding
    tag_logits: torch.Tensor
    table: PairTable
    chunks: list[TensorBatch]
    """The inputs of the pair head."""
    targets: PairTargets
    has_pairs: bool
    """If not, `table` has one pair, whose loss is to be ignored."""


def encode_batch(model: PTRModel, items: Sequence[AnnotatedContext]) -> EncodedBatch:
    heads, encoder = model.joint_heads, model.create_context_encoder()
    contexts = [item.context for item in items]
    tensors = model.to_device(batch := pack_contexts(contexts, bucketed=True))
    encoding = model.encode_contexts(tensors)
    tag_logits = heads.entities(encoding.states, tensors["word_indices"])
    types = encoder.settings.entity_types
    found = decode_mentions(tag_logits.detach().cpu().numpy(), contexts, types)
    is_negative = np.array(build_negative_indicator(model.rules), np.float32)
    items = [_add_wrong_mentions(*each, is_negative) for each in zip(items, found, strict=True)]
    if not (has_pairs := any(len(item.targets) for item in items)):
        items[0] = _add_ignored_pair(items[0], is_negative)
    labels = np.vstack([item.targets for item in items])
    table = PairTable([item.context for item in items], batch, encoder)
    chunks: list[TensorBatch] = []
    for indices in table.iter_chunks(np.arange(len(labels))):
        inputs = model.to_device(table.pack_pairs(indices))
        chunks.append(inputs | heads.pairs.read_attention(encoding.attention, inputs))
    targets = PairTargets.from_table(model, table, labels)
    return EncodedBatch(encoding, tag_logits, table, chunks, targets, has_pairs)


def compute_joint_losses(
    model: PTRModel, items: Sequence[AnnotatedContext], smoothing: float = 0.0
) -> JointLosses:
    """Every parameter takes part in every call, as DistributedDataParallel requires."""
    encoding, tag_logits, table, chunks, targets, has_pairs = encode_batch(model, items)
    outputs = run_pair_head(model.joint_heads.pairs, encoding.states, chunks)
    pair_loss = compute_pair_loss(outputs, targets, smoothing) * has_pairs

    selected = _select_prompts(items, table, outputs[0], targets) if has_pairs else []
    indices = selected or [0]
    features = torch.cat([chunk["pair_features"] for chunk in chunks])[indices]
    prompts = model.to_device(table.pack_prompts(np.array(indices), bucketed=True))
    word_logits = model.score_prompts(encoding, prompts | {"pair_features": features})
    labels = targets.labels[targets.group_indices[indices]]
    losses = model.head.compute_losses(word_logits, labels / labels.sum(1, True), smoothing)
    mask_loss, label_loss = (loss.sum() * bool(selected) for loss in losses)
    return JointLosses(mask_loss, label_loss, _compute_entity_loss(tag_logits, items), pair_loss)


def _compute_entity_loss(logits: torch.Tensor, items: Sequence[AnnotatedContext]) -> torch.Tensor:
    tags = torch.from_numpy(np.vstack([item.tags for item in items])).to(logits.device)
    is_partial = np.repeat([not x.has_all_entities for x in items], [len(x.tags) for x in items])
    # An unannotated word that the head itself takes for an entity may well be one.
    is_likely = logits.detach().softmax(-1)[..., OUTSIDE] < 0.5
    is_unknown = is_likely & (tags == OUTSIDE) & torch.from_numpy(is_partial).to(is_likely)[:, None]
    tags = tags.masked_fill(is_unknown, UNKNOWN_TAG)
    return nn.functional.cross_entropy(
        logits.flatten(0, 1), tags.flatten(), ignore_index=UNKNOWN_TAG, reduction="sum"
    )


def _add_wrong_mentions(
    item: AnnotatedContext, found: Sequence[TokenMention], is_negative: np.ndarray
) -> AnnotatedContext:
    """Add the negative pairs of the spans that the entity head finds and the data lacks."""
    context, mentions = item.context, item.context.mentions or ()

    def get_name(mention: TokenMention) -> tuple[int, ...]:
        return context.input_ids[mention.first : mention.last + 1]

    # Another mention of an annotated name may well have the same relations.
    names = set(map(get_name, mentions))
    added = [mention for mention in found if get_name(mention) not in names]
    if not (added and item.has_all_relations):
        return item
    added.sort(key=lambda mention: -(mention.score or 0))
    extended = [*mentions, *added[:_MAX_ADDED_MENTIONS]]
    pairs = list_ordered_pairs(len(extended))
    pairs = pairs[pairs.max(1) >= len(mentions)]
    return replace(
        item,
        context=replace(context, mentions=extended, pairs=np.vstack([context.pairs, pairs])),
        targets=np.vstack([item.targets, np.tile(is_negative, (len(pairs), 1))]),
    )


def _add_ignored_pair(item: AnnotatedContext, is_negative: np.ndarray) -> AnnotatedContext:
    context = replace(item.context, mentions=[TokenMention(0, 0)], pairs=np.zeros((1, 2), int))
    return replace(item, context=context, targets=is_negative[None])


def _select_prompts(
    items: Sequence[AnnotatedContext], table: PairTable, logits: torch.Tensor, targets: PairTargets
) -> list[int]:
    """Select positives, and the negatives that the pair head would most likely call positive."""
    index, groups = targets.negative_index, targets.group_indices.cpu().numpy()
    scores = -logits.detach().log_softmax(1)[:, index].cpu().numpy()
    is_negative = (targets.labels[:, index] >= 0.5).cpu().numpy()[groups]
    # Of an entity pair's mentions, the best scored are the likeliest to state its relation.
    np.maximum.at(maxima := np.full(len(targets.labels), -np.inf), groups, scores)
    is_positive = ~is_negative & (scores == maxima[groups])
    selected: list[int] = []
    is_possible = table.label_masks.sum(1) > 1
    for item, indices in zip(items, table.split_by_context(np.arange(len(scores))), strict=True):
        positives = indices[is_positive[indices]][: item.prompt_count // 2]
        negatives = indices[is_negative[indices] & is_possible[indices]]
        count = min(item.prompt_count // 2, max(len(positives), 1))
        selected += [*positives, *negatives[np.argsort(-scores[negatives], kind="stable")][:count]]
    return list(map(int, selected))
