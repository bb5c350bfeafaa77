"""The pair head's loss. A label belongs to a pair of entities, not to one pair of mentions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import nn

from ptr.joint.packing import PairTable
from ptr.modeling.joint_heads import TensorBatch

if TYPE_CHECKING:
    from ptr.modeling.model import PTRModel


@dataclass(frozen=True)
class PairTargets:
    negative_index: int
    is_multi_label: bool
    group_indices: torch.Tensor
    """Shape (pairs,). A group has the mention pairs of one pair of entities."""
    labels: torch.Tensor
    """Shape (groups, labels)."""
    is_link: torch.Tensor
    link_weights: torch.Tensor
    """Shape (pairs,): 1 where `is_link` is known and is to be learned."""

    @classmethod
    def from_table(cls, model: PTRModel, table: PairTable, targets: np.ndarray) -> Self:
        entities = table.get_entity_indices()
        groups, group_indices = np.unique(entities, axis=0, return_inverse=True)
        negative_index = model.rules.labels.index(str(model.rules.negative))
        # A teacher labels each pair of mentions. The group takes the most related one.
        order = np.argsort(-targets[:, negative_index], kind="stable")
        labels = np.zeros((len(groups), targets.shape[1]), np.float32)
        labels[group_indices[order]] = targets[order]
        link_weights = table.have_known_entities() & table.have_equal_types()
        arrays = {
            "group_indices": group_indices,
            "labels": labels,
            "is_link": np.equal(*entities.T).astype(np.float32),
            "link_weights": link_weights.astype(np.float32),
        }
        return cls(negative_index, model.joint_settings.is_multi_label, **model.to_device(arrays))


def run_pair_head(
    head: nn.Module, states: torch.Tensor, chunks: Sequence[TensorBatch]
) -> list[torch.Tensor]:
    return list(map(torch.cat, zip(*(head(states, chunk) for chunk in chunks), strict=True)))


def compute_pair_loss(
    outputs: Sequence[torch.Tensor], targets: PairTargets, smoothing: float = 0.0
) -> torch.Tensor:
    """Return the sum over the groups, and over the links if `outputs` has their logits."""
    (logits, *link_logits), labels, index = outputs, targets.labels, targets.negative_index
    margins = _pool_margins(logits - logits[:, index, None], targets.group_indices, len(labels))
    if targets.is_multi_label:
        smoothed = (1 - smoothing) * labels + smoothing / labels.shape[1]
        is_relation = torch.arange(labels.shape[1], device=labels.device) != index
        loss = _sum_binary_losses(margins, smoothed, is_relation.float())
    else:
        labels = labels / labels.sum(1, keepdim=True)
        loss = nn.functional.cross_entropy(
            margins, labels, reduction="sum", label_smoothing=smoothing
        )
    for each in link_logits:
        loss = loss + _sum_binary_losses(each[:, 0], targets.is_link, targets.link_weights)
    return loss


def _pool_margins(margins: torch.Tensor, groups: torch.Tensor, count: int) -> torch.Tensor:
    """Return each group's maximum, as in prediction, with the gradient of its log-sum-exp."""
    values, zeros = margins.detach(), margins.new_zeros(count, margins.shape[1])
    indices = groups[:, None].expand_as(values)
    maxima = zeros.scatter_reduce(0, indices, values, "amax", include_self=False)
    weights = (values - maxima[groups]).exp()
    weights = weights / zeros.index_add(0, groups, weights)[groups]
    return maxima.index_add(0, groups, weights * (margins - values))


def _sum_binary_losses(
    logits: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    return nn.functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
