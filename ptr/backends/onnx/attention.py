"""Packed attention in the graph."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from onnx import TensorProto

from ptr.backends.onnx.builder import GraphBuilder, Value

_MASKED_LOGIT = -1e9
_SLICE_TO_END = 2**62


class GraphAttention:
    """Declares the layout of `batching.pack` as inputs, and derives once what all layers need."""

    def __init__(self, builder: GraphBuilder, config: Any, shares_context: bool = False) -> None:
        b = self._builder = builder
        self._head_count, self._records_weights = config.num_attention_heads, shares_context
        self._head_dim = config.hidden_size // self._head_count
        self.position_ids = self._key_position_ids = b.add_input("position_ids", "tokens")
        self.token_indices = b.add_input("token_indices", "contexts", "context_length")
        self._blocks = self._add_blocks()
        self._gather_indices = [
            [self._index_heads(indices, part) for part, indices in enumerate((queries, keys, keys))]
            for queries, keys, _ in self._blocks
        ]
        self._biases: dict[int | None, list[Value]] = {}
        self._output_indices = self._index_outputs(b.add_input("output_indices", "tokens"))
        self.context_weights: list[Value] = []
        """With `shares_context`, each layer's attention within the contexts."""

    def __call__(
        self,
        projected: Value,
        window: int | None = None,
        relative_tables: Sequence[torch.Tensor] = (),
    ) -> Value:
        """Attend, from each token's concatenated query, key and value.

        `relative_tables` are DeBERTa's queries and keys for the distances between tokens.
        """
        b = self._builder
        heads = self._prepend_cache(b.Reshape(projected, [-1, self._head_dim]))
        outputs: list[Value] = []
        for indices, bias in zip(self._gather_indices, self._get_biases(window), strict=True):
            queries, keys, values = (b.Gather(heads, each) for each in indices)
            scores = b.MatMul(queries, b.Transpose(keys, perm=[0, 1, 3, 2]))
            if relative_tables:
                key_scores = self._score_distances(keys, relative_tables[0], 1)
                query_scores = self._score_distances(queries, relative_tables[1], -1)
                scores = b.Sum(scores, query_scores, b.Transpose(key_scores, perm=[0, 1, 3, 2]))
            scores = b.Mul(scores, (self._head_dim * (1 + len(relative_tables))) ** -0.5)
            weights = b.Softmax(b.Add(scores, bias))
            if self._records_weights and not outputs:
                unwindowed = b.Softmax(b.Add(scores, self._get_biases()[0])) if window else weights
                self.context_weights.append(unwindowed)
            outputs.append(b.Reshape(b.MatMul(weights, values), [-1, self._head_dim]))
        output = b.Concat(*outputs, axis=0) if len(outputs) > 1 else outputs[0]
        output = b.Gather(output, self._output_indices)
        return b.Reshape(output, [-1, self._head_count * self._head_dim])

    def sum_mention_attention(self) -> Iterator[Value]:
        """Yield shape (pairs, heads, 4) for each layer."""
        b = self._builder
        indices = b.add_input("mention_indices", "pairs", 4)
        mask = b.add_input("mention_mask", "pairs", 4, "context_length", dtype=TensorProto.BOOL)
        mask = b.Cast(mask, to=TensorProto.FLOAT)
        for weights in self.context_weights:
            by_token = b.Flatten(b.Transpose(weights, perm=[0, 2, 1, 3]), axis=2)
            rows = b.Reshape(b.Gather(by_token, indices), [0, 0, self._head_count, -1])
            sums = b.ReduceSum(b.Mul(rows, b.Unsqueeze(mask, [2])), [3], keepdims=0)
            yield b.Transpose(sums, perm=[0, 2, 1])

    def set_relative_indices(self, indices: torch.Tensor) -> None:
        """`indices` has the table's row for each distance, with that of zero in the middle."""
        b = self._builder
        self._length = b.Shape(self.token_indices, start=1)
        distances = b.Range(b.Neg(b.Squeeze(self._length)), b.Squeeze(self._length), 1)
        self._relative_indices = {
            sign: b.Gather(indices, b.Add(b.Mul(distances, sign), len(indices) // 2))
            for sign in (1, -1)
        }

    def _score_distances(self, tokens: Value, table: torch.Tensor, sign: int) -> Value:
        """Element (i, j) is token i times the table's row for the distance sign * (j - i)."""
        b, length = self._builder, self._length
        by_head = table.unflatten(1, (self._head_count, -1)).transpose(0, 1)
        rows = b.Gather(by_head, self._relative_indices[sign], axis=1)
        products = b.MatMul(tokens, b.Transpose(rows, perm=[0, 2, 1]))
        # Reshaping to rows that are one shorter shifts each row by one more than the previous.
        flat = b.Slice(b.Reshape(products, [0, 0, -1]), length, [_SLICE_TO_END], [2])
        shifted = b.Reshape(flat, b.Concat([0, 0], length, [-1], axis=0))
        return b.Slice(shifted, [0], length, [3])

    def _add_blocks(self) -> list[tuple[Value, Value, Value]]:
        """Return the query indices, key indices and key mask of the contexts and any prompts."""
        b, contexts = self._builder, self.token_indices
        mask = b.add_input("token_mask", "contexts", "context_length", dtype=TensorProto.BOOL)
        if not self._records_weights:
            return [(contexts, contexts, mask)]
        prompts = b.add_input("prompt_token_indices", "prompts", "prompt_length")
        return [(contexts, contexts, mask), (prompts, *self._add_keys("prompts"))]

    def _add_keys(self, axis: str) -> tuple[Value, Value]:
        b = self._builder
        keys = b.add_input("key_indices", axis, "keys")
        return keys, b.add_input("key_mask", axis, "keys", dtype=TensorProto.BOOL)

    def _prepend_cache(self, heads: Value) -> Value:
        return heads

    def _index_heads(self, token_indices: Value, part: int) -> Value:
        """Return indices that select queries, keys or values with the heads first, in one copy."""
        b, head_count = self._builder, self._head_count
        offsets = part * head_count + np.arange(head_count)[:, None]
        return b.Add(b.Mul(b.Unsqueeze(token_indices, [1]), 3 * head_count), offsets)

    def _index_outputs(self, output_indices: Value) -> Value:
        """Return the index of each token's heads in the outputs, which have the heads first."""
        b = self._builder
        start, parts = b.add_constant(0), []
        for query_indices, *_ in self._gather_indices:
            end = b.Add(start, b.Size(query_indices))
            indices = b.Reshape(b.Range(start, end, 1), b.Shape(query_indices))
            parts.append(b.Reshape(b.Transpose(indices, perm=[0, 2, 1]), [-1, self._head_count]))
            start = end
        return b.Gather(b.Concat(*parts, axis=0), output_indices)

    def _get_biases(self, window: int | None = None) -> list[Value]:
        b = self._builder
        if window not in self._biases:
            self._biases[window] = []
            for queries, keys, key_mask in self._blocks:
                mask = b.Unsqueeze(key_mask, [1, 2])
                if window:
                    query_positions = b.Unsqueeze(b.Gather(self._key_position_ids, queries), [1, 3])
                    key_positions = b.Unsqueeze(b.Gather(self._key_position_ids, keys), [1, 2])
                    mask = b.And(mask, b.Less(b.Abs(b.Sub(query_positions, key_positions)), window))
                self._biases[window].append(b.Where(mask, 0.0, _MASKED_LOGIT))
        return self._biases[window]


class CachedAttention(GraphAttention):
    """One kind of block per run, whose indices count the cached tokens before the input's.

    Layer N takes `cache_N`, and returns its own queries, keys and values as `new_cache_N`.
    """

    def __init__(self, builder: GraphBuilder, config: Any) -> None:
        super().__init__(builder, config, shares_context=True)
        self._key_position_ids = builder.add_input("key_position_ids", "all_tokens")

    def _add_blocks(self) -> list[tuple[Value, Value, Value]]:
        return [(self.token_indices, *self._add_keys("contexts"))]

    def _prepend_cache(self, heads: Value) -> Value:
        b, name = self._builder, f"cache_{len(self.context_weights)}"
        cache = b.add_input(name, "cached_heads", self._head_dim, dtype=TensorProto.FLOAT)
        b.add_output(f"new_{name}", heads, "heads", self._head_dim)
        return b.Concat(cache, heads, axis=0)
