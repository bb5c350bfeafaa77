"""Attention over a packed batch, which `ptr.batching` describes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import torch
from torch import nn
from transformers import AttentionInterface, AttentionMaskInterface

PACKED_ATTENTION = "ptr_packed"


class AttentionStates(NamedTuple):
    """One layer's attention inputs, each of shape (1, heads, tokens, head_dim)."""

    queries: torch.Tensor
    keys: torch.Tensor
    values: torch.Tensor


@dataclass(frozen=True)
class AttentionLayout:
    """Blocks of queries, and the keys that each block attends to."""

    position_ids: torch.Tensor
    """Shape (tokens,), from 0: of the layer's input."""
    query_indices: torch.Tensor
    """Shape (blocks, queries)."""
    output_indices: torch.Tensor
    """Where each of the blocks' tokens is in the flattened `query_indices`."""
    key_position_ids: torch.Tensor
    key_indices: torch.Tensor
    """Shape (blocks, keys). Any cached keys precede those of the layer's input."""
    key_mask: torch.Tensor

    @classmethod
    def for_sequences(cls, batch: Mapping[str, torch.Tensor]) -> Self:
        """Each sequence or context attends to itself."""
        positions, indices = batch["position_ids"], batch["token_indices"]
        return cls(
            positions, indices, batch["output_indices"], positions, indices, batch["token_mask"]
        )

    @classmethod
    def for_prompts(cls, batch: Mapping[str, torch.Tensor], is_cached: bool) -> Self:
        """Each prompt attends to itself and its context, which is cached or precedes it."""
        positions = torch.cat([batch["position_ids"], batch["prompt_position_ids"]])
        return cls(
            batch["prompt_position_ids"] if is_cached else positions,
            batch["prompt_token_indices"] + (0 if is_cached else len(batch["position_ids"])),
            batch["prompt_output_indices"],
            positions,
            batch["key_indices"],
            batch["key_mask"],
        )

    def gather_blocks(self, states: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Gather queries, and any keys and values, to shape (blocks, heads, length, head_dim)."""
        blocks = []
        all_indices = self.query_indices, self.key_indices, self.key_indices
        for each, indices in zip(states, all_indices, strict=False):
            tokens = each[0].transpose(0, 1).index_select(0, indices.flatten())
            # On a CPU, these small products of varying shapes are faster in fp32 than in bf16.
            tokens = tokens.float() if tokens.is_cpu else tokens
            blocks.append(tokens.unflatten(0, indices.shape).transpose(1, 2))
        return blocks

    def gather_tokens(self, blocks: torch.Tensor) -> torch.Tensor:
        """From shape (blocks, heads, queries, head_dim) to (1, tokens, heads, head_dim)."""
        return blocks.transpose(1, 2).flatten(0, 1).index_select(0, self.output_indices)[None]


@dataclass
class PackedAttention:
    """The attention of one layer in one forward pass. It reaches the layer as a keyword."""

    layout: AttentionLayout
    cache: AttentionStates | None = None
    context_layout: AttentionLayout | None = None
    """Set if the layer's input has the contexts too, before the prompts of `layout`."""
    states: AttentionStates = field(init=False)
    """What the layer passed in. A later stage may take it as its `cache`."""

    def __call__(self, states: AttentionStates, options: Mapping[str, Any]) -> torch.Tensor:
        self.states = states
        if cache := self.cache:
            keys, values = _append(cache.keys, states.keys), _append(cache.values, states.values)
            states = AttentionStates(states.queries, keys, values)
        output = _attend_blocks(self.layout, states, options)
        if self.context_layout:
            return torch.cat([_attend_blocks(self.context_layout, states, options), output], dim=1)
        return output


def _attend_blocks(
    layout: AttentionLayout, states: AttentionStates, options: Mapping[str, Any]
) -> torch.Tensor:
    mask = layout.key_mask[:, None]
    if window := options.get("sliding_window"):
        query_positions = layout.position_ids[layout.query_indices][:, :, None]
        key_positions = layout.key_position_ids[layout.key_indices][:, None]
        mask = mask & ((query_positions - key_positions).abs() < window)
    queries, keys, values = layout.gather_blocks(states)
    dropout, scale = options.get("dropout", 0.0), options.get("scaling")
    with torch.autocast("cpu", enabled=False):
        output = nn.functional.scaled_dot_product_attention(
            queries, keys, values, mask[:, None], dropout, scale=scale
        )
    return layout.gather_tokens(output.to(states.values.dtype))


def _append(cached: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
    # Tokens stay the outermost dimension in memory, which `gather_blocks` copies fastest.
    return torch.cat([cached.transpose(1, 2), states.transpose(1, 2)], dim=1).transpose(1, 2)


def _attend(
    module: nn.Module,
    *inputs: torch.Tensor,
    packed_attention: PackedAttention | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if packed_attention is None:
        return AttentionInterface()["sdpa"](module, *inputs, **options)
    return packed_attention(AttentionStates(*inputs[:3]), options), None


AttentionInterface.register(PACKED_ATTENTION, _attend)
AttentionMaskInterface.register(PACKED_ATTENTION, AttentionMaskInterface()["sdpa"])
