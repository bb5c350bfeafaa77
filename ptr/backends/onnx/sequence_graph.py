"""A pretrained encoder in int8, with a classification head or with mean pooling."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from onnx import TensorProto
from transformers import PreTrainedModel

from ptr.backends.onnx.attention import GraphAttention
from ptr.backends.onnx.builder import GraphBuilder
from ptr.backends.onnx.encoders import add_encoder_layers
from ptr.backends.onnx.quantization import FloatWeights, Int8Weights
from ptr.backends.onnx.sequence_model import TYPE_EMBEDDINGS, WORD_EMBEDDINGS, SequenceModel
from ptr.modeling.encoder_adapters import get_adapter
from ptr.tokenization.tokenizer import TextTokenizer

type SequenceOutput = Literal["sequence_logits", "token_logits", "pooled_states"]


def convert_sequence_model(
    model: PreTrainedModel,
    tokenizer: TextTokenizer,
    output: SequenceOutput,
    settings: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray] | None = None,
) -> SequenceModel:
    """`settings` and `arrays` are kept with the model, for its user."""
    graph = build_sequence_graph(model, Int8Weights(GraphBuilder(), model, tokenizer), output)
    tables = {WORD_EMBEDDINGS: model.get_input_embeddings().weight.detach().numpy()}
    if get_adapter(model).uses_type_ids:
        table = model.base_model.embeddings.token_type_embeddings.weight.detach()
        tables[TYPE_EMBEDDINGS] = (table - table[0]).numpy()
    arrays = {**tables, **(arrays or {})}
    return SequenceModel(graph, tokenizer, model.config.hidden_size, arrays, settings)


@torch.no_grad()
def build_sequence_graph(
    model: PreTrainedModel, weights: FloatWeights, output: SequenceOutput
) -> bytes:
    b, adapter = weights.builder, get_adapter(model.eval())
    attention, size = GraphAttention(b, model.config), model.get_input_embeddings().embedding_dim
    states = b.add_input("embeddings", "tokens", size, dtype=TensorProto.FLOAT)
    token_indices = attention.token_indices
    first_tokens = b.Gather(token_indices, 0, axis=1) if output == "sequence_logits" else None
    states = add_encoder_layers(weights, attention, adapter, states, first_tokens)[-1]
    if output == "pooled_states":
        axes = "sequences", "vectors"
        pooling = b.add_input("pooling_weights", *axes, "tokens", dtype=TensorProto.FLOAT)
        b.add_output(output, b.MatMul(pooling, states), *axes, "hidden_size")
    elif output == "token_logits":
        logits = b.linear(states, model.classifier.weight, model.classifier.bias)
        b.add_output("logits", b.Gather(logits, token_indices), "sequences", "length", "labels")
    else:
        pooler, classifier = adapter.get_head_layers()
        states = b.activation(
            b.linear(states, pooler.weight, pooler.bias), adapter.pooler_activation
        )
        logits = b.linear(states, classifier.weight, classifier.bias)
        b.add_output("logits", logits, "sequences", "labels")
    return b.model.SerializeToString()
