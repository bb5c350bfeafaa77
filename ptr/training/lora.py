"""Linear layers whose own weight is frozen during training.

LoRA (Hu et al. 2021) saves a CPU the weight's gradient, which is a third of the matrix
multiplications, and its cast to bf16, and almost all of the optimizer's work.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

_SCALE = 1.5
"""Lets the updates use the learning rates of full fine-tuning. Stored checkpoints depend on it."""
_OVERSAMPLING = 8
_NOISE_SCALE = 0.1


class FrozenLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.cast_weight: torch.Tensor | None = None

    def forward(self, hidden_states: torch.Tensor) -> torch.Tensor:
        device, dtype = hidden_states.device.type, self.weight.dtype
        if torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
        if self.cast_weight is None or self.cast_weight.dtype != dtype:
            self.cast_weight = self.weight.detach().to(dtype)
        rows = hidden_states.flatten(0, -2).to(dtype)
        output = self._add_update(nn.functional.linear(rows, self.cast_weight, self.bias), rows)
        return output.unflatten(0, hidden_states.shape[:-1])

    def _add_update(self, output: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        return output


class LoRALinear(FrozenLinear):
    """Its state dict has the merged weight, so a checkpoint also loads as a plain model.

    `lora_down` and `lora_up` are keys of stored checkpoints.
    """

    def __init__(self, linear: nn.Linear, down: torch.Tensor) -> None:
        super().__init__(linear)
        self.lora_down = nn.Parameter(down.to(self.weight))
        self.lora_up = nn.Parameter(self.weight.new_zeros(linear.out_features, len(down)))
        self.scale = _SCALE * min(self.weight.shape) / len(down)
        self.register_state_dict_post_hook(_save_merged_weight)
        self.register_load_state_dict_pre_hook(_load_merged_weight)

    @torch.no_grad()
    def compute_merged_weight(self) -> torch.Tensor:
        return self.weight.addmm(self.lora_up, self.lora_down, alpha=self.scale)

    def merge(self) -> None:
        self.weight.detach().copy_(self.compute_merged_weight())

    def _add_update(self, output: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        up = (self.scale * self.lora_up).to(output.dtype)
        return output.addmm_(rows @ self.lora_down.T, up.T)


@torch.no_grad()
def compute_input_directions(
    model: nn.Module, layers: Sequence[nn.Linear], batch: dict[str, Any], rank: int
) -> dict[nn.Module, torch.Tensor]:
    """Return the directions in which each layer's inputs vary most on `batch`.

    Updates that start from these (as in EVA, Paischer et al. 2024) learn as much per step as full
    fine-tuning does. From random directions they learn less.
    """
    directions = {}

    def record_directions(layer: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        # A joint model runs each layer again, on a few prompts.
        if layer in directions:
            return
        rows = inputs[0].flatten(0, -2).float()
        with torch.autocast(rows.device.type, enabled=False):
            directions[layer] = _compute_principal_directions(rows, rank)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(record_directions))
        model(**batch)
    return directions


def _compute_principal_directions(rows: torch.Tensor, rank: int) -> torch.Tensor:
    mean, magnitude = rows.mean(0), rows.square().mean().sqrt()
    # With the noise, even one short example spans enough directions.
    noise = torch.randn(rank + _OVERSAMPLING, len(mean), device=rows.device)
    rows = torch.cat([rows - mean, _NOISE_SCALE * magnitude * noise])
    _, singular_values, axes = torch.svd_lowrank(rows, min(len(noise), len(mean)), niter=1)
    deviations, axes = singular_values[:rank] / len(rows) ** 0.5, axes.T[:rank]
    # The mean would dominate the other directions, and the bias learns it anyway.
    axes = axes - (axes @ mean).outer(mean) / mean.square().sum().clamp(min=1e-12)
    return (axes * (magnitude / (deviations * deviations.mean()).sqrt())[:, None]).contiguous()


def _save_merged_weight(layer: LoRALinear, state: dict[str, Any], prefix: str, _: Any) -> None:
    state[f"{prefix}weight"] = layer.compute_merged_weight()


def _load_merged_weight(layer: LoRALinear, state: dict[str, Any], prefix: str, *_: Any) -> None:
    weight, up, down = (state[prefix + name] for name in ("weight", "lora_up", "lora_down"))
    state[f"{prefix}weight"] = weight.addmm(up, down, alpha=-layer.scale)
    layer.cast_weight = None
