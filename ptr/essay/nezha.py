"""NEZHA (Wei et al. 2019): BERT with sinusoidal relative attention and no position embeddings."""

from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModel, BertConfig, BertModel

from ptr.modeling.attention import PackedAttention


class NezhaConfig(BertConfig):
    model_type = "nezha"
    max_relative_position: int = 64


class RelativeAttention(nn.Module):
    def __init__(self, config: NezhaConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.query, self.key, self.value = (nn.Linear(size, size) for _ in range(3))
        self.dropout = nn.Dropout(config.attention_probs_dropout_prob)
        self.head_count = config.num_attention_heads
        self.max_relative_position = config.max_relative_position

    def forward(
        self,
        hidden_states: torch.Tensor,
        attention_mask: torch.Tensor | None = None,
        packed_attention: PackedAttention | None = None,
        **_: Any,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        query, key, value = (
            layer(hidden_states).unflatten(2, (self.head_count, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        layout = packed_attention.layout if packed_attention else None
        if layout:
            query, key, value = layout.gather_blocks([query, key, value])
            attention_mask = torch.where(layout.key_mask, 0, -torch.inf)[:, None, None]
        max_distance, head_dim = self.max_relative_position, query.shape[-1]
        table = _build_sinusoid_table(2 * max_distance + 1, head_dim).to(query)
        positions = torch.arange(query.shape[2], device=query.device)
        distances = (positions - positions[:, None]).clamp(-max_distance, max_distance)
        indices = (distances + max_distance).expand(len(query), self.head_count, -1, -1)
        scores = (query @ key.mT + (query @ table.T).gather(3, indices)) / head_dim**0.5
        if attention_mask is not None:
            scores = scores + attention_mask
        weights = self.dropout(scores.softmax(3))
        zeros = weights.new_zeros(*weights.shape[:3], len(table))
        output = weights @ value + zeros.scatter_add(3, indices, weights) @ table
        output = layout.gather_tokens(output) if layout else output.transpose(1, 2)
        return output.flatten(2), weights


def _build_sinusoid_table(row_count: int, size: int) -> torch.Tensor:
    angles = torch.arange(row_count)[:, None] / 10_000 ** (torch.arange(0, size, 2) / size)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


class _ZeroPositionEmbeddings(nn.Module):
    def forward(self, _: torch.Tensor) -> int:
        return 0


class NezhaModel(BertModel):
    config_class = NezhaConfig
    base_model_prefix = "nezha"
    # The attention takes the additive mask that transformers makes for eager attention.
    _supports_sdpa = _supports_flash_attn = _supports_flex_attn = False

    def __init__(self, config: NezhaConfig, add_pooling_layer: bool = True) -> None:
        super().__init__(config, add_pooling_layer)
        self.embeddings.position_embeddings = _ZeroPositionEmbeddings()
        for layer in self.encoder.layer:
            layer.attention.self = RelativeAttention(config)
        self.post_init()


AutoConfig.register(NezhaConfig.model_type, NezhaConfig)
AutoModel.register(NezhaConfig, NezhaModel)
