"""The backend for bf16 and fp32."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import PreTrainedModel

from ptr.backends.base import Backend
from ptr.backends.hardware import autocast, configure_threads
from ptr.backends.runtime import RuntimeConfig
from ptr.batching import EncodedInput
from ptr.utils.environment import is_forked_process

_CPU_BATCH_TOKEN_COUNT, _GPU_BATCH_TOKEN_COUNT = 1024, 8192


class TorchBackend[Input: EncodedInput](Backend[Input]):
    """`collate` returns the keyword arguments of `forward`, which returns outputs by name."""

    def __init__(
        self,
        model: nn.Module,
        collate: Callable[..., Mapping[str, torch.Tensor]],
        runtime: RuntimeConfig,
    ) -> None:
        self.model, self.runtime, self.collate = model, runtime, collate
        is_cpu = runtime.device == "cpu"
        self.batch_token_count = _CPU_BATCH_TOKEN_COUNT if is_cpu else _GPU_BATCH_TOKEN_COUNT

    @torch.no_grad()
    def _run_batches(
        self, batches: Sequence[Sequence[Input]], output_names: Sequence[str], **options: bool
    ) -> Iterator[Sequence[np.ndarray]]:
        if is_forked_process():
            configure_threads()
        device = next(self.model.parameters()).device
        self.model.eval()
        for inputs in batches:
            with autocast(device, self.runtime.precision):
                outputs = self._run_inputs(inputs, output_names, **options)
            yield outputs

    def _run_inputs(
        self, inputs: Sequence[Input], output_names: Sequence[str], **options: bool
    ) -> Sequence[Any]:
        device = next(self.model.parameters()).device
        batch = {k: v.to(device) for k, v in self.collate(inputs, **options).items()}
        outputs = dict(self.model(**batch))
        for index, logits in enumerate(outputs.get("word_logits", ())):
            outputs[f"word_logits_{index}"] = logits
        return [outputs[name].float().cpu().numpy() for name in output_names]


def cast_for_inference(model: PreTrainedModel, runtime: RuntimeConfig) -> None:
    """Cast once what autocast would cast in every batch. `model` cannot be trained afterwards."""
    if runtime.precision == "bf16":
        for module in model.base_model.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                module.bfloat16()


class Float32Linear(nn.Linear):
    """A classifier that ignores autocast. In bf16, logits of about 10 would often be tied."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, hidden_states: torch.Tensor) -> torch.Tensor:
        with torch.autocast(hidden_states.device.type, enabled=False):
            return super().forward(hidden_states.float())
