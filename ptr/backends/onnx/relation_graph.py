"""A relation model as a graph. Its inputs and outputs are a stored format."""

from collections.abc import Sequence
from typing import Any

import torch
from onnx import TensorProto

from ptr.backends.onnx.attention import GraphAttention
from ptr.backends.onnx.builder import GraphBuilder, Value
from ptr.backends.onnx.encoders import add_encoder_layers
from ptr.backends.onnx.quantization import FloatWeights, Int8Weights
from ptr.batching import DISTANCE_CLASS_COUNT
from ptr.modeling import PTRModel
from ptr.modeling.calibration import build_negative_indicator
from ptr.modeling.encoder_adapters import list_packed_architectures
from ptr.modeling.pair_features import (
    ATTENTION_EPSILON,
    DISTANCE_SCALE,
    MEAN_LOG_ATTENTION,
)
from ptr.utils.errors import LimitError, ModelError

_MAX_FILE_SIZE = 2**31


@torch.no_grad()
def build_relation_graph(model: PTRModel, precision: str) -> bytes:
    """The graph takes `batching.pack`, and returns `logits`, `word_logits_N` and `cues`."""
    b, mask_count = GraphBuilder(), len(model.rules.mask_words)
    weights = create_weights(b, model.eval(), precision)
    attention = GraphAttention(b, model.config.encoder, model.config.shares_context)
    states = embed_words(weights, model)
    mask_positions = b.add_input("mask_positions", "prompts", mask_count)
    indices = b.Reshape(mask_positions, [-1])
    states = add_encoder_layers(weights, attention, model.adapter, states, indices)[-1]
    states = add_mask_states(b, model, states)
    if model.pair_cues is None:
        features = b.Expand(0.0, b.Concat(b.Shape(mask_positions, end=1), [0], axis=0))
    else:
        features = add_pair_features(b, b.Concat(*attention.sum_mention_attention(), axis=1))
        states = b.Add(states, project_pair_features(b, model, features))
    word_logits, label_count = add_word_logits(b, model, states), len(model.rules.labels)
    label_mask = b.add_input("label_mask", "pairs", label_count, dtype=TensorProto.BOOL)
    logits = b.Where(label_mask, add_label_logits(b, model, word_logits), -torch.inf)
    b.add_output("logits", logits, "pairs", label_count)
    add_word_outputs(b, model, word_logits)
    b.add_output("cues", features, "pairs", "features")
    return b.model.SerializeToString()


def create_weights(b: GraphBuilder, model: PTRModel, precision: str) -> FloatWeights:
    if not model.adapter.supports_packing:
        raise ModelError(
            "int8 and export need one of these architectures: "
            f"{', '.join(list_packed_architectures())}. Found {model.config.encoder.model_type}. "
            "Predict with it in fp32 or bf16."
        )
    if precision == "int8":
        return Int8Weights(b, model.encoder, model.text_tokenizer)
    if 4 * model.num_parameters() > _MAX_FILE_SIZE:
        raise LimitError("in fp32, the model exceeds the 2 GB of an ONNX file. Export it in int8.")
    return FloatWeights(b)


def embed_words(weights: FloatWeights, model: PTRModel) -> Value:
    table = model.get_input_embeddings().weight
    if model.soft_tokens is not None:
        # Their ids are negative, and so index from the end of the table.
        table = torch.cat([table, model.soft_tokens.weight.flip(0)])
    return weights.embed(table, weights.builder.add_input("input_ids", "tokens"))


def add_mask_states(b: GraphBuilder, model: PTRModel, states: Value) -> Value:
    """From the last layer's output at the masks to shape (pairs, masks, size)."""
    dense, activation, norm = model.adapter.get_mlm_head()
    states = b.norm(b.activation(b.linear(states, dense.weight, dense.bias), activation), norm)
    return b.Reshape(states, [-1, len(model.rules.mask_words), dense.out_features])


def add_pair_features(b: GraphBuilder, attention_sums: Value) -> Value:
    return b.Sub(b.Log(b.Add(b.Flatten(attention_sums), ATTENTION_EPSILON)), MEAN_LOG_ATTENTION)


def project_pair_features(b: GraphBuilder, model: Any, features: Value) -> Value:
    weight = model.pair_cues.weight
    feature_weight, distance_weight = weight.tensor_split([-2 * DISTANCE_CLASS_COUNT], dim=1)
    distance_classes = b.add_input("distance_classes", "pairs")
    distances = b.Gather(DISTANCE_SCALE * distance_weight.T, distance_classes)
    return b.Unsqueeze(b.Add(b.MatMul(features, feature_weight.T), distances), [1])


def add_word_logits(b: GraphBuilder, model: Any, states: Value) -> list[Value]:
    return [
        b.linear(b.Gather(states, index, axis=1), layer.weight, layer.bias)
        for index, layer in enumerate(model.head.masks)
    ]


def add_word_outputs(b: GraphBuilder, model: PTRModel, word_logits: Sequence[Value]) -> None:
    for index, words in enumerate(model.rules.mask_words):
        b.add_output(f"word_logits_{index}", word_logits[index], "pairs", len(words))


def add_label_logits(b: GraphBuilder, model: PTRModel, word_logits: Sequence[Value]) -> Value:
    masks = zip(word_logits, model.head.label_words, strict=True)
    return _calibrate(b, model, b.Sum(*(b.Gather(each, words, axis=1) for each, words in masks)))


def _calibrate(b: GraphBuilder, model: PTRModel, logits: Value) -> Value:
    calibration = model.calibration
    is_negative = torch.tensor(build_negative_indicator(model.rules))
    shifted = b.Add(logits, calibration.negative_shift * is_negative)
    if calibration.negative_floor is not None:
        mean = b.MatMul(logits, torch.full((len(is_negative), 1), 1 / len(is_negative)))
        deficit = b.Relu(b.Sub(b.Add(mean, calibration.negative_floor), shifted))
        shifted = b.Add(shifted, b.Mul(deficit, is_negative))
    return b.Div(shifted, calibration.temperature)
