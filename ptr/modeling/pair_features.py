"""How two mentions relate within a context that was encoded without their prompt.

From few examples, a prompt learns which entity types go together, but not which two entities of a
list. The encoder's attention between the mentions, and their distance, show that directly.
"""

from collections.abc import Iterable, Iterator, Mapping

import torch
from torch import nn
from transformers import PreTrainedConfig

from ptr.batching import DISTANCE_CLASS_COUNT
from ptr.modeling.attention import AttentionLayout, AttentionStates

ATTENTION_EPSILON = 1e-3
MEAN_LOG_ATTENTION = -5.0
DISTANCE_SCALE = 100
"""The weights start at zero, at a low learning rate, and one input competes with hundreds."""


def compute_pair_features(
    layers: Iterable[AttentionStates], batch: Mapping[str, torch.Tensor]
) -> torch.Tensor:
    """Return shape (pairs, layers * heads * 4), roughly centered on zero.

    Each feature is the log attention from a mention's first or last token to the other mention.
    """
    sums = [
        (weights[batch["mention_indices"]] * batch["mention_mask"][:, :, None]).sum(-1).mT
        for weights in iter_attention_weights(layers, batch)
    ]
    return to_pair_features(torch.cat(sums, dim=1))


def iter_attention_weights(
    layers: Iterable[AttentionStates], batch: Mapping[str, torch.Tensor]
) -> Iterator[torch.Tensor]:
    """Yield shape (contexts * length, heads, length) for each layer, without gradients."""
    layout = AttentionLayout.for_sequences(batch)
    for states in layers:
        queries, keys = layout.gather_blocks([each.detach() for each in states[:2]])
        with torch.autocast("cpu", enabled=False):
            scores = queries @ keys.mT / queries.shape[-1] ** 0.5
        scores = scores.masked_fill(~layout.key_mask[:, None, None], -torch.inf)
        yield scores.softmax(-1).transpose(1, 2).flatten(0, 1).float()


def to_pair_features(sums: torch.Tensor) -> torch.Tensor:
    return (sums.flatten(1) + ATTENTION_EPSILON).log() - MEAN_LOG_ATTENTION


class PairFeatureProjection(nn.Module):
    def __init__(self, encoder_config: PreTrainedConfig, output_size: int) -> None:
        super().__init__()
        feature_count = 4 * encoder_config.num_hidden_layers * encoder_config.num_attention_heads
        self.weight = nn.Parameter(
            torch.zeros(output_size, feature_count + 2 * DISTANCE_CLASS_COUNT)
        )

    def forward(self, features: torch.Tensor, distance_classes: torch.Tensor) -> torch.Tensor:
        """Return the vector that is added to the hidden state at each of a pair's masks."""
        distances = nn.functional.one_hot(distance_classes, 2 * DISTANCE_CLASS_COUNT)
        features = torch.cat([features, DISTANCE_SCALE * distances], dim=1)
        with torch.autocast(features.device.type, enabled=False):
            return nn.functional.linear(features.type_as(self.weight), self.weight)
