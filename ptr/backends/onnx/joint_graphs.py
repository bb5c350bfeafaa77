"""A joint model as four graphs. Their inputs and outputs are a stored format.

The encoder's graph runs contexts, and then prompts on the cached states of those, so its weights
are stored and loaded only once.
"""

from collections.abc import Sequence
from typing import Any

import torch
from onnx import TensorProto

from ptr.backends.onnx.attention import CachedAttention
from ptr.backends.onnx.builder import GraphBuilder, Value
from ptr.backends.onnx.encoders import add_encoder_layers
from ptr.backends.onnx.relation_graph import (
    add_label_logits,
    add_mask_states,
    add_pair_features,
    add_word_logits,
    add_word_outputs,
    create_weights,
    embed_words,
    project_pair_features,
)
from ptr.joint.packing import WORD_TOKEN_COUNT
from ptr.modeling import PTRModel
from ptr.modeling.joint_heads import (
    MAX_EXPONENT,
    POOLING_EPSILON,
    STATE_SCALE,
    Standardizer,
    count_skipped_layers,
)
from ptr.storage.model_directory import ENTITY_GRAPH, GRAPH_FILE, PAIR_GRAPH, PROMPT_GRAPH

_FLOAT = TensorProto.FLOAT


@torch.no_grad()
def build_joint_graphs(model: PTRModel, precision: str) -> dict[str, bytes]:
    """Return each graph by its file name."""
    names = GRAPH_FILE, ENTITY_GRAPH, PAIR_GRAPH, PROMPT_GRAPH
    builders = {name: GraphBuilder(renames_inputs=False) for name in names}
    _add_encoder(builders[GRAPH_FILE], model.eval(), precision)
    _add_entity_head(builders[ENTITY_GRAPH], model.joint_heads.entities)
    _add_pair_head(builders[PAIR_GRAPH], model)
    _add_prompt_head(builders[PROMPT_GRAPH], model)
    return {name: builder.model.SerializeToString() for name, builder in builders.items()}


def _add_encoder(b: GraphBuilder, model: PTRModel, precision: str) -> None:
    config, heads, weights = (
        model.config.encoder,
        model.joint_heads,
        create_weights(b, model, precision),
    )
    attention, indices = CachedAttention(b, config), b.add_input("result_indices", "results")
    _, *lower, last = add_encoder_layers(
        weights, attention, model.adapter, embed_words(weights, model), indices
    )
    lower = [b.Gather(states, indices) for states in lower[count_skipped_layers(config) :]]
    mean = b.Mul(b.Sum(*lower, last), 1 / (len(lower) + 1))
    b.add_output("last_states", last, "results", config.hidden_size)
    b.add_output("states", _standardize(b, heads.standardizer, mean), "results", config.hidden_size)
    by_token = b.Transpose(b.Concat(*attention.context_weights, axis=1), perm=[0, 2, 1, 3])
    head_count = config.num_hidden_layers * config.num_attention_heads
    rows = b.Reshape(b.Flatten(by_token, axis=2), [0, head_count, -1])
    b.add_output("attention", rows, "rows", head_count, "keys")


def _add_entity_head(b: GraphBuilder, head: Any) -> None:
    states = b.add_input("states", "tokens", len(head.types) // WORD_TOKEN_COUNT, dtype=_FLOAT)
    words = b.Flatten(b.Gather(states, b.add_input("word_indices", "words", WORD_TOKEN_COUNT)))
    logits = b.Reshape(b.MatMul(words, head.compose_weight()), [-1, *head.bias.shape])
    b.add_output("logits", b.Add(logits, head.bias), "words", *head.bias.shape)


def _add_pair_head(b: GraphBuilder, model: PTRModel) -> None:
    head, config = model.joint_heads.pairs, model.config.encoder
    table = "contexts", "mentions"
    pair_mentions = b.add_input("pair_mentions", "pairs", 2)
    roles = [b.Gather(pair_mentions, index, axis=1) for index in range(2)]

    def apply(layer: Any, states: Value) -> Value:
        return b.linear(states, layer.weight, layer.bias)

    def combine_roles(tables: Sequence[Value]) -> list[Value]:
        rows = [b.Flatten(each, axis=2) for each in tables]
        subject, object_ = map(b.Gather, rows, roles, strict=True)
        return [subject, object_, b.Mul(subject, object_)]

    features, shared = _read_attention(b, config, roles)
    states = b.Mul(b.add_input("states", "tokens", config.hidden_size, dtype=_FLOAT), STATE_SCALE)
    tokens = b.Gather(states, b.add_input("context_token_indices", "contexts", "length"))
    between = b.Unsqueeze(b.add_input("between_weights", "pairs", "length", dtype=_FLOAT), [1])
    weights = b.Concat(between, shared, axis=1)
    weights = b.Gather(weights, b.add_input("context_pairs", "contexts", "slots"))
    weights = b.Reshape(weights, b.Concat([0, -1], b.Shape(between, start=2), axis=0))
    pooled = b.MatMul(weights, b.activation(apply(head.values, tokens), "gelu"))
    pooled = b.Reshape(pooled, [-1, 2 * head.values.out_features])
    pooled = b.Gather(pooled, b.add_input("pair_slots", "pairs"))

    ends = b.Gather(states, b.add_input("mention_token_indices", *table, 2))
    ends, type_ids = b.Reshape(ends, [0, 0, -1]), b.add_input("type_ids", *table)
    mentions = [
        b.Add(apply(layer, ends), b.Gather(types.weight, type_ids))
        for layer, types in ((head.subject, head.subject_types), (head.object, head.object_types))
    ]
    standardized = _standardize(b, head.standardizer, features)
    inputs = b.Concat(*combine_roles(mentions), pooled, standardized, axis=1)
    distances = b.Gather(head.distances.weight, b.add_input("distance_classes", "pairs"))
    hidden = local = b.Add(apply(head.hidden, inputs), distances)
    if head.entities is not None:
        weights = b.add_input("entity_weights", *table, "mentions", dtype=_FLOAT)
        clipped = (b.Clip(each, -MAX_EXPONENT, MAX_EXPONENT) for each in mentions)
        entities = [b.Log(b.MatMul(weights, b.Exp(each))) for each in clipped]
        hidden = b.Add(local, apply(head.entities, b.Concat(*combine_roles(entities), axis=1)))
    hidden = b.activation(hidden, "gelu")
    word_logits = [apply(layer, hidden) for layer in head.verbalizer.masks]
    b.add_output("logits", add_label_logits(b, model, word_logits), "pairs", "labels")
    b.add_output("pair_features", features, "pairs", "features")
    if head.links is not None:
        b.add_output("link_logits", apply(head.links, b.activation(local, "gelu")), "pairs", 1)


def _read_attention(b: GraphBuilder, config: Any, roles: Sequence[Value]) -> tuple[Value, Value]:
    """As `PairHead.read_attention`. The shared weights have shape (pairs, 1, length)."""
    layer_heads, table = config.num_attention_heads, ("contexts", "mentions")
    head_count = config.num_hidden_layers * layer_heads
    attention = b.add_input("attention", "rows", head_count, "length", dtype=_FLOAT)
    rows = b.Gather(attention, b.add_input("mention_row_indices", *table, 2))
    length = b.Shape(attention, start=2)
    flat_rows = b.Transpose(b.Reshape(rows, b.Concat([0, -1], length, axis=0)), perm=[0, 2, 1])
    sums = b.MatMul(b.add_input("mention_weights", *table, "length", dtype=_FLOAT), flat_rows)
    sums = b.Transpose(b.Reshape(sums, [0, 0, -1, 2 * head_count]), perm=[0, 2, 1, 3])
    sums = b.Gather(b.Flatten(sums, axis=3), b.add_input("pair_cells", "pairs", 2))
    features = add_pair_features(b, b.Transpose(b.Reshape(sums, [0, 4, -1]), perm=[0, 2, 1]))
    last_layer = b.Slice(rows, [0, head_count - layer_heads], [1, head_count], [2, 3])
    last_layer = b.Reshape(last_layer, b.Concat([-1, layer_heads], length, axis=0))
    shared = b.ReduceSum(b.Mul(*(b.Gather(last_layer, role) for role in roles)), [1])
    return features, b.Div(shared, b.Add(b.ReduceSum(shared, [2]), POOLING_EPSILON))


def _add_prompt_head(b: GraphBuilder, model: PTRModel) -> None:
    states = b.add_input("last_states", "masks", model.config.encoder.hidden_size, dtype=_FLOAT)
    features = b.add_input("pair_features", "pairs", "features", dtype=_FLOAT)
    states = b.Add(add_mask_states(b, model, states), project_pair_features(b, model, features))
    word_logits = add_word_logits(b, model, states)
    b.add_output("logits", add_label_logits(b, model, word_logits), "pairs", "labels")
    add_word_outputs(b, model, word_logits)


def _standardize(b: GraphBuilder, standardizer: Standardizer, rows: Value) -> Value:
    return b.Div(b.Sub(rows, standardizer.mean), standardizer.deviation)
