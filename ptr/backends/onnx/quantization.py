"""The encoder's large matrices in the graph, in fp32 or int8."""

from collections.abc import Sequence

import numpy as np
import torch
from onnx import TensorProto
from torch import nn
from transformers import PreTrainedModel

from ptr.backends.onnx.builder import ONNXRUNTIME_DOMAIN, GraphBuilder, Value
from ptr.modeling.encoder_adapters import get_adapter
from ptr.tokenization.tokenizer import TextTokenizer

_SAMPLE_COUNT, _SAMPLE_LENGTH = 4, 48
_EPSILON = 1e-6
_GELU_ZERO_POINT = 16
_GELU_MIN_MAGNITUDE = 0.17
"""The magnitude of GELU's minimum."""


class FloatWeights:
    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder

    def embed(self, table: torch.Tensor, ids: Value) -> Value:
        return self.builder.Gather(table, ids)

    def apply(
        self, states: Value, layers: Sequence[nn.Linear], follows_gelu: bool = False
    ) -> Value:
        """Return the concatenated outputs of `layers`."""
        return self.builder.linear(states, *_concatenate_layers(layers))


class Int8Weights(FloatWeights):
    """Each token gets its own scale, so that no output depends on the rest of its batch."""

    def __init__(
        self, builder: GraphBuilder, model: PreTrainedModel, tokenizer: TextTokenizer
    ) -> None:
        super().__init__(builder)
        self._input_statistics = _collect_input_statistics(model, tokenizer)

    def embed(self, table: torch.Tensor, ids: Value) -> Value:
        half_table = table.detach().half().cpu().numpy()
        return self.builder.Cast(self.builder.Gather(half_table, ids), to=TensorProto.FLOAT)

    def apply(
        self, states: Value, layers: Sequence[nn.Linear], follows_gelu: bool = False
    ) -> Value:
        b, (weight, bias) = self.builder, _concatenate_layers(layers)
        if follows_gelu:
            zero_point = _GELU_ZERO_POINT
            scale = b.Mul(b.ReduceMax(states, [1]), 1 / (255 - zero_point))
            scale = b.Max(scale, _GELU_MIN_MAGNITUDE / zero_point)
        else:
            # A few outlier channels would take up all of a token's range. Part of their
            # magnitude moves into the weights (SmoothQuant, Xiao et al. 2023).
            mean, max_deviation = self._input_statistics[layers[0]]
            smoothing = (
                max_deviation.clamp(min=_EPSILON) / weight.abs().amax(0).clamp(min=_EPSILON)
            ).sqrt()
            states = b.Mul(b.Sub(states, mean), 1 / smoothing)
            weight, bias = weight * smoothing, bias + weight @ mean
            zero_point = 128
            scale = b.Max(b.Mul(b.ReduceMax(b.Abs(states), [1]), 1 / 127), _EPSILON)
        zero_points = b.Expand(np.uint8(zero_point), b.Shape(states, end=1))
        quantized = b.QuantizeLinear(states, b.Squeeze(scale, [1]), zero_points, axis=0)
        quantized_weight, weight_scales = _quantize_rows(weight)
        inputs = quantized, quantized_weight.T, scale, weight_scales, np.uint8(zero_point)
        return b.Add(b.MatMulIntegerToFloat(*inputs, domain=ONNXRUNTIME_DOMAIN), bias)


def _concatenate_layers(layers: Sequence[nn.Linear]) -> tuple[torch.Tensor, torch.Tensor]:
    weights: list[torch.Tensor] = [layer.weight for layer in layers]
    biases: list[torch.Tensor] = [
        x.weight.new_zeros(x.out_features) if x.bias is None else x.bias for x in layers
    ]
    return torch.cat(weights).float(), torch.cat(biases).float()


def _quantize_rows(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return `weight` in int8, and the scale of each row."""
    # A CPU without VNNI adds the products of neighbouring weights in 16 bits. Those cannot
    # overflow if no two neighbours add up to more than 128.
    pair_sums = weight[:, :-1:2] + weight[:, 1::2]
    max_magnitude = torch.maximum(weight.abs().amax(1), pair_sums.abs().amax(1))
    weight_scales = max_magnitude.clamp(min=_EPSILON) / 127
    return (weight / weight_scales[:, None]).round_().to(torch.int8), weight_scales


def _collect_input_statistics(
    model: PreTrainedModel, tokenizer: TextTokenizer
) -> dict[nn.Module, tuple[torch.Tensor, torch.Tensor]]:
    """Return each linear layer's mean input, and each channel's maximum deviation from it.

    Which channels are large hardly depends on the text, so random tokens suffice, and no user
    data enters the graph.
    """
    statistics: dict[nn.Module, tuple[torch.Tensor, torch.Tensor]] = {}

    def record_input(layer: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        rows = inputs[0].flatten(0, -2).float()
        mean = rows.mean(0)
        # DeBERTa's projections are called a second time, on its table of distances.
        statistics.setdefault(layer, (mean, (rows - mean).abs().amax(0)))

    generator = torch.Generator().manual_seed(0)
    vocabulary_size = tokenizer.backend.get_vocab_size(with_added_tokens=False)
    length = min(_SAMPLE_LENGTH, get_adapter(model).max_length // 2)
    ids = torch.randint(vocabulary_size, (_SAMPLE_COUNT, length), generator=generator)
    ids[:, ::8] = tokenizer.mask_id
    sequences = [tokenizer.prefix_ids + row + tokenizer.suffix_ids for row in ids.tolist()]
    layers = [m for m in model.base_model.modules() if isinstance(m, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(record_input) for layer in layers]
    try:
        model.base_model(torch.tensor(sequences, device=model.device))
    finally:
        for hook in hooks:
            hook.remove()
    return statistics
