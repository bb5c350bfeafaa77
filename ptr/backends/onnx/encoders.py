"""An encoder's layers in the graph, from word embeddings to the last hidden states."""

from typing import Any

import numpy as np
import torch

from ptr.backends.onnx.attention import GraphAttention
from ptr.backends.onnx.builder import GraphBuilder, Value
from ptr.backends.onnx.quantization import FloatWeights
from ptr.modeling.encoder_adapters import BertAdapter, DebertaV3Adapter, ModernBertAdapter


def add_encoder_layers(
    weights: FloatWeights,
    attention: GraphAttention,
    adapter: BertAdapter,
    embeddings: Value,
    output_indices: Value | None,
) -> list[Value]:
    """Return the embeddings and each layer's output, the last only at any `output_indices`."""
    add_layers = _add_modernbert if isinstance(adapter, ModernBertAdapter) else _add_bert
    return add_layers(weights, attention, adapter, embeddings, output_indices)


def _add_bert(
    weights: FloatWeights,
    attention: GraphAttention,
    adapter: BertAdapter,
    states: Value,
    output_indices: Value | None,
) -> list[Value]:
    b, base, relative_embeddings = weights.builder, adapter.base, None
    if isinstance(adapter, DebertaV3Adapter):
        relative_embeddings = base.encoder.get_rel_embedding()
        attention.set_relative_indices(_compute_relative_indices(base, len(relative_embeddings)))
    else:
        table = base.embeddings.position_embeddings.weight[adapter.first_position :]
        if types := getattr(base.embeddings, "token_type_embeddings", None):
            table = table + types.weight[0]
        states = b.Add(states, b.Gather(table, attention.position_ids))
    states = b.norm(states, base.embeddings.LayerNorm)
    if projection := getattr(base, "embeddings_project", None):
        states = weights.apply(states, [projection])
    outputs = [states]
    for layer in adapter.layers:
        projections = list(map(layer.get_submodule, adapter.query_key_value_names))
        output, attention_norm = map(layer.get_submodule, adapter.attention_output_names)
        up, down, output_norm = map(layer.get_submodule, adapter.feed_forward_names)
        tables = (
            [] if relative_embeddings is None else [f(relative_embeddings) for f in projections[:2]]
        )
        attended = attention(weights.apply(states, projections), relative_tables=tables)
        if output_indices and layer is adapter.layers[-1]:
            attended, states = b.Gather(attended, output_indices), b.Gather(states, output_indices)
        states = b.norm(b.Add(weights.apply(attended, [output]), states), attention_norm)
        activation = getattr(adapter.config, adapter.activation_key)
        inner = b.activation(weights.apply(states, [up]), activation)
        states = b.norm(b.Add(weights.apply(inner, [down], follows_gelu=True), states), output_norm)
        outputs.append(states)
    return outputs


def _compute_relative_indices(base: Any, row_count: int) -> torch.Tensor:
    """Return the row of DeBERTa's table for each distance, in ascending order of distance."""
    buckets = base.encoder.get_rel_pos(torch.zeros(base.config.max_position_embeddings + 1, 0))[0]
    indices = torch.cat([buckets[0].flip(0), buckets[1:, 0]]) + row_count // 2
    return indices.clamp(0, row_count - 1)


def _add_modernbert(
    weights: FloatWeights,
    attention: GraphAttention,
    adapter: BertAdapter,
    states: Value,
    output_indices: Value | None,
) -> list[Value]:
    b, base, config = weights.builder, adapter.base, adapter.config
    rotations = {t: _add_rotation(b, attention, base, t) for t in sorted({*config.layer_types})}
    states = b.norm(states, base.embeddings.norm)
    outputs = [states]
    for layer, layer_type in zip(base.layers, config.layer_types, strict=True):
        projected = weights.apply(b.norm(states, layer.attn_norm), [layer.attn.Wqkv])
        halves = b.Reshape(projected, [0, 3, config.num_attention_heads, 2, -1])
        cos, sin = rotations[layer_type]
        rotated = b.Add(b.Mul(halves, cos), b.Mul(b.Gather(halves, [1, 0], axis=3), sin))
        attended = attention(rotated, layer.attn.sliding_window)
        if output_indices and layer is base.layers[-1]:
            attended, states = b.Gather(attended, output_indices), b.Gather(states, output_indices)
        states = b.Add(weights.apply(attended, [layer.attn.Wo]), states)
        up = weights.apply(b.norm(states, layer.mlp_norm), [layer.mlp.Wi])
        inner, gate = (b.Gather(b.Reshape(up, [0, 2, -1]), half, axis=1) for half in (0, 1))
        inner = b.Mul(b.activation(inner, config.hidden_activation), gate)
        states = b.Add(weights.apply(inner, [layer.mlp.Wo]), states)
        outputs.append(states)
    return [*outputs[:-1], b.norm(states, base.final_norm)]


def _add_rotation(
    b: GraphBuilder, attention: GraphAttention, base: Any, layer_type: str
) -> tuple[Value, Value]:
    """Return the factors for each half of a head and for the other half. Values are not rotated."""
    positions = torch.arange(base.config.max_position_embeddings, device=base.device)[None]
    cos, sin = (
        b.Gather(table[0].unflatten(1, (1, 1, 2, -1)), attention.position_ids)
        for table in base.rotary_emb(positions.float(), positions, layer_type)
    )
    is_rotated = np.array([1, 1, 0], np.float32).reshape(3, 1, 1, 1)
    signs = np.array([[-1], [1]], np.float32)
    return b.Add(b.Mul(cos, is_rotated), 1 - is_rotated), b.Mul(sin, is_rotated * signs)
