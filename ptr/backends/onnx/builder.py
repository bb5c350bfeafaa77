"""Writing ONNX nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from ptr.batching import get_onnx_input_name
from ptr.utils.errors import ModelError

Value = str
"""The name of a tensor in the graph."""

ONNXRUNTIME_DOMAIN = "com.microsoft"
_OPSET = 20
_IR_VERSION = 10
_NUMPY_TYPES = {float: np.float32, int: np.int64}


class GraphBuilder:
    """`builder.Add(a, b)` adds a node. An argument that is not a `Value` becomes a constant."""

    def __init__(self, renames_inputs: bool = True) -> None:
        """With `renames_inputs`, inputs get the stored names that `to_onnx_inputs` gives."""
        self._renames_inputs = renames_inputs
        self.model = helper.make_model(
            helper.make_graph([], "ptr", [], []),
            opset_imports=[
                helper.make_opsetid("", _OPSET),
                helper.make_opsetid(ONNXRUNTIME_DOMAIN, 1),
            ],
            ir_version=_IR_VERSION,
        )
        self._graph = self.model.graph

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        def add_node(*inputs: Any, name: str | None = None, **attributes: Any) -> Value:
            names = [self.add_constant(value) for value in inputs]
            name = name or f"{operator}_{len(self._graph.node)}"
            self._graph.node.append(helper.make_node(operator, names, [name], name, **attributes))
            return name

        return add_node

    def add_constant(self, value: Any) -> Value:
        if isinstance(value, Value):
            return value
        if isinstance(value, torch.Tensor):
            value = value.detach().cpu()
            value = (value.float() if value.is_floating_point() else value).numpy()
        name = f"constant_{len(self._graph.initializer)}"
        array = np.asarray(value, _NUMPY_TYPES.get(type(value)))
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def add_input(self, name: str, *axes: str | int, dtype: int = onnx.TensorProto.INT64) -> Value:
        name = get_onnx_input_name(name) if self._renames_inputs else name
        self._graph.input.append(helper.make_tensor_value_info(name, dtype, axes))
        return name

    def add_output(self, name: str, value: Value, *axes: str | int) -> None:
        self.Identity(value, name=name)
        self._graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, axes))

    def linear(self, states: Value, weight: torch.Tensor, bias: torch.Tensor | None) -> Value:
        product = self.MatMul(states, weight.T)
        return product if bias is None else self.Add(product, bias)

    def norm(self, states: Value, norm: nn.Module) -> Value:
        if not isinstance(norm, nn.LayerNorm):
            return states
        parameters = [each for each in (norm.weight, norm.bias) if each is not None]
        return self.LayerNormalization(states, *parameters, epsilon=norm.eps)

    def activation(self, states: Value, name: str) -> Value:
        if name in ("relu", "tanh"):
            return getattr(self, name.title())(states)
        if name in ("gelu", "gelu_new", "gelu_pytorch_tanh"):
            return self.Gelu(states, approximate="none" if name == "gelu" else "tanh")
        raise ModelError(f"ptr has no ONNX form of the activation {name}. Use fp32 or bf16.")
