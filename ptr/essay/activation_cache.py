"""The output of the encoder's frozen lower layers, which is computed only once per essay."""

from collections.abc import Sequence
from typing import Any

import psutil
import torch
from torch import nn

from ptr.essay.model import EssayModel, collate_windows
from ptr.essay.tokenization import Window
from ptr.modeling.encoder_adapters import get_adapter

_MEMORY_FRACTION = 0.4
"""Of the available memory. Essays beyond it are encoded again in each epoch."""


class ActivationCache:
    """Freezes the lowest `frozen_layer_count` layers of `model`, and runs them."""

    def __init__(self, model: EssayModel, frozen_layer_count: int, world_size: int) -> None:
        self._model, self._frozen_layer_count = model, frozen_layer_count
        if frozen_layer_count:
            model.encoder.embeddings.requires_grad_(False)
            get_adapter(model.encoder).layers[:frozen_layer_count].requires_grad_(False)
        self._hidden_states: dict[int, torch.Tensor] = {}
        self._byte_budget = _MEMORY_FRACTION * psutil.virtual_memory().available / world_size

    def prepare_inputs(
        self, keyed_windows: Sequence[tuple[int | None, Sequence[Window]]]
    ) -> dict[str, Any]:
        """Return the model's inputs for all the windows. Those with the key None are not cached."""
        batch = self._collate([window for _, windows in keyed_windows for window in windows])
        if not self._frozen_layer_count:
            return batch
        hidden_states = torch.cat(
            [self._run_frozen_layers(key, windows) for key, windows in keyed_windows if windows]
        )
        padding = 0, 0, 0, len(batch["input_ids"]) - len(hidden_states)
        hidden_states = nn.functional.pad(hidden_states, padding).to(self._model.device)
        return {**batch, "hidden_states": hidden_states, "start_layer": self._frozen_layer_count}

    def _collate(self, windows: Sequence[Window]) -> dict[str, torch.Tensor]:
        return {k: v.to(self._model.device) for k, v in collate_windows(windows).items()}

    @torch.no_grad()
    def _run_frozen_layers(self, key: int | None, windows: Sequence[Window]) -> torch.Tensor:
        if key in self._hidden_states:
            return self._hidden_states[key]
        padded = self._model.encode(self._collate(windows), stop_layer=self._frozen_layer_count)
        hidden_states = padded[: sum(map(len, windows))].cpu()
        if key is not None and self._byte_budget > 0:
            self._hidden_states[key] = hidden_states
            self._byte_budget -= hidden_states.nbytes
        return hidden_states
