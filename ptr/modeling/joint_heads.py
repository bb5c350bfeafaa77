"""The entity head and the pair head, which read one encoding of a context."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedConfig

from ptr.batching import DISTANCE_CLASS_COUNT
from ptr.joint.packing import WORD_TOKEN_COUNT
from ptr.joint.tags import POSITIONS
from ptr.modeling.dropout import SlicedDropout
from ptr.modeling.heads import VerbalizerHead
from ptr.modeling.pair_features import to_pair_features
from ptr.rules import Rules
from ptr.storage.schemas import JointSettings

type TensorBatch = Mapping[str, torch.Tensor]

_PAIR_SIZE, _POOLED_SIZE = 256, 128
MAX_EXPONENT = 30.0
POOLING_EPSILON = 1e-8
STATE_SCALE = 0.3
"""At full scale, the pair head memorizes words before it learns from types and attention."""
_JOINT_TAG_WEIGHT = 0.5
_NEW_TAG_BIAS, _NEGATIVE_BIAS = -5.0, 3.0


def count_skipped_layers(config: PreTrainedConfig) -> int:
    """The heads read the mean of the other layers, which know more of names than the last alone."""
    return config.num_hidden_layers // 4


def _get_dropout(config: PreTrainedConfig) -> float:
    return getattr(config, "hidden_dropout_prob", 0.1)


class Standardizer(nn.Module):
    """A few of an encoder's channels are far larger than the rest, which would slow learning."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, size: int, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def fit(self, rows: torch.Tensor) -> None:
        self.mean.copy_(rows.mean(0))
        self.deviation.copy_(rows.std(0, correction=0) + self.epsilon)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows - self.mean) / self.deviation


class JointHeads(nn.Module):
    """The names of the attributes, here and in the submodules, are keys of stored weights."""

    def __init__(self, config: PreTrainedConfig, rules: Rules, settings: JointSettings) -> None:
        super().__init__()
        self.standardizer = Standardizer(config.hidden_size, epsilon=1e-3)
        self.dropout = SlicedDropout(_get_dropout(config))
        type_count = len(settings.entity_types)
        self.entities = EntityHead(config.hidden_size, type_count, settings.level_count)
        self.pairs = PairHead(config, rules, settings)

    @property
    def is_initialized(self) -> bool:
        return bool(self.standardizer.mean.any())

    def matches(self, settings: JointSettings) -> bool:
        shape = settings.level_count, len(settings.entity_types)
        has_links = self.pairs.links is not None
        return self.entities.types.shape[1:] == shape and has_links == settings.links_mentions

    @torch.no_grad()
    def copy_weights(self, source: JointHeads) -> None:
        """Take the weights of heads that may have fewer types and levels."""
        self.entities.bias[:, 1:] = _NEW_TAG_BIAS
        tensors = self.state_dict()
        for name, tensor in source.state_dict().items():
            if name in tensors:
                tensors[name][tuple(map(slice, tensor.shape))] = tensor


class EntityHead(nn.Module):
    """A tag's logit is a sum of terms for its position, its type and both, so tags share data."""

    def __init__(self, hidden_size: int, type_count: int, level_count: int) -> None:
        super().__init__()
        tag_count = 1 + len(POSITIONS) * type_count
        self.positions, self.types, self.tags = (
            nn.Parameter(torch.zeros(WORD_TOKEN_COUNT * hidden_size, level_count, count))
            for count in (len(POSITIONS), type_count, tag_count)
        )
        self.bias = nn.Parameter(torch.zeros(level_count, tag_count))

    def compose_weight(self) -> torch.Tensor:
        """Return shape (WORD_TOKEN_COUNT * hidden_size, levels * tags)."""
        shared = (self.types[..., None] + self.positions[..., None, :]).flatten(-2)
        return (nn.functional.pad(shared, (1, 0)) + _JOINT_TAG_WEIGHT * self.tags).flatten(1)

    def forward(self, states: torch.Tensor, word_indices: torch.Tensor) -> torch.Tensor:
        """Return shape (words, levels, tags), for the `word_indices` of `pack_contexts`."""
        with torch.autocast(states.device.type, enabled=False):
            logits = states[word_indices].flatten(1) @ self.compose_weight()
        return logits.unflatten(1, self.bias.shape) + self.bias


class PairHead(nn.Module):
    """Scores a pair from its two mentions, the words between them, and the encoder's attention."""

    def __init__(self, config: PreTrainedConfig, rules: Rules, settings: JointSettings) -> None:
        super().__init__()
        type_count = len(settings.entity_types)
        size, self.head_count = config.hidden_size, config.num_attention_heads
        self.subject, self.object = (nn.Linear(2 * size, _PAIR_SIZE) for _ in range(2))
        self.subject_types, self.object_types = (
            nn.Embedding(1 + type_count, _PAIR_SIZE) for _ in range(2)
        )
        self.distances = nn.Embedding(2 * DISTANCE_CLASS_COUNT, _PAIR_SIZE)
        self.values = nn.Linear(size, _POOLED_SIZE)
        feature_count = 4 * config.num_hidden_layers * self.head_count
        self.hidden = nn.Linear(3 * _PAIR_SIZE + 2 * _POOLED_SIZE + feature_count, _PAIR_SIZE)
        self.dropout = SlicedDropout(min(2 * _get_dropout(config), 0.5))
        self.standardizer = Standardizer(feature_count, epsilon=0.1)
        self.verbalizer = VerbalizerHead(rules, _PAIR_SIZE)
        self.entities = self.links = None
        if settings.links_mentions:
            self.entities, self.links = (
                nn.Linear(3 * _PAIR_SIZE, _PAIR_SIZE),
                nn.Linear(_PAIR_SIZE, 1),
            )
            # A head that was trained without pooling starts from its own predictions.
            for parameter in self.entities.parameters():
                nn.init.zeros_(parameter)
            nn.init.constant_(self.links.bias, -_NEGATIVE_BIAS)
        # Most pairs are negative, so the head starts by predicting that.
        for parameter in self.verbalizer.parameters():
            nn.init.zeros_(parameter)
        masks: Any = self.verbalizer.masks
        for layer, words, word in zip(
            masks, rules.mask_words, rules.get_label_words(str(rules.negative)), strict=True
        ):
            nn.init.constant_(layer.bias[words.index(word)], _NEGATIVE_BIAS / len(masks))

    def read_attention(
        self, attention: torch.Tensor, batch: TensorBatch
    ) -> dict[str, torch.Tensor]:
        """Return what `forward` needs of the encoder's attention, for `PairTable.pack_pairs`."""
        with torch.autocast(attention.device.type, enabled=False):
            rows = attention[batch["mention_row_indices"]]
            sums = batch["mention_weights"] @ rows.flatten(1, 3).mT
            sums = sums.unflatten(2, rows.shape[1:4]).transpose(1, 2).flatten(0, 2)
            features = to_pair_features(sums[batch["pair_cells"]].flatten(1, 2).mT)
            # The tokens that both mentions attend to in the last layer (Zhou et al. 2021).
            last_layer = rows[:, :, 0, -self.head_count :].flatten(0, 1)
            subject, object_ = _select_roles((last_layer, last_layer), batch)
            shared = (subject * object_).sum(1)
            shared = shared / (shared.sum(1, keepdim=True) + POOLING_EPSILON)
        return {"pair_features": features, "shared_weights": shared}

    def forward(self, states: torch.Tensor, batch: TensorBatch) -> list[torch.Tensor]:
        """Return uncalibrated label logits and, if the head links mentions, their logits."""
        with torch.autocast(states.device.type, enabled=False):
            states = STATE_SCALE * states
            values = nn.functional.gelu(
                self.values(_select(states, batch["context_token_indices"]))
            )
            weights = torch.stack([batch["between_weights"], batch["shared_weights"]], 1)
            pooled = _select(weights, batch["context_pairs"]).flatten(1, 2) @ values
            pooled = _select(pooled.view(-1, 2 * _POOLED_SIZE), batch["pair_slots"])

            ends, type_ids = _select(states, batch["mention_token_indices"]), batch["type_ids"]
            mentions = (
                self.subject(ends.flatten(2)) + self.subject_types(type_ids),
                self.object(ends.flatten(2)) + self.object_types(type_ids),
            )
            features = self.standardizer(batch["pair_features"])
            inputs = torch.cat([*_combine_roles(mentions, batch), pooled, features], 1)
            hidden = self.hidden(self.dropout(inputs)) + self.distances(batch["distance_classes"])
            link_logits = []
            if self.links is not None and self.entities is not None:
                # Links are scored first, because pooling would give their answer away.
                link_logits = [self.links(nn.functional.gelu(hidden))]
                entities = [
                    (batch["entity_weights"] @ x.clamp(-MAX_EXPONENT, MAX_EXPONENT).exp()).log()
                    for x in mentions
                ]
                inputs = torch.cat(_combine_roles(entities, batch), 1)
                hidden = hidden + self.entities(self.dropout(inputs))
            hidden = self.dropout(nn.functional.gelu(hidden))
            word_logits = [layer(hidden) for layer in self.verbalizer.masks]
        return [self.verbalizer.sum_label_logits(word_logits), *link_logits]


def _select(rows: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """As `rows[indices]`, whose backward pass is several times slower on a CPU."""
    return rows.index_select(0, indices.flatten()).unflatten(0, indices.shape)


def _select_roles(tables: Sequence[torch.Tensor], batch: TensorBatch) -> list[torch.Tensor]:
    """Return each pair's subject from the first table, and its object from the second."""
    return list(map(_select, tables, batch["pair_mentions"].T, strict=True))


def _combine_roles(tables: Sequence[torch.Tensor], batch: TensorBatch) -> list[torch.Tensor]:
    subject, object_ = _select_roles([table.flatten(0, 1) for table in tables], batch)
    return [subject, object_, subject * object_]
