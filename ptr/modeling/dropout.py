"""A faster dropout for CPUs."""

import torch
from torch import nn

_LEVEL_COUNT = 2**16


class SlicedDropout(nn.Dropout):
    """torch draws a random number for each element, on one core. This splits each into four."""

    def forward(self, hidden_states: torch.Tensor) -> torch.Tensor:
        if not (self.training and hidden_states.is_cpu and 0 < self.p < 1):
            return super().forward(hidden_states)
        count = hidden_states.numel()
        bits = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None)
        is_kept = bits.view(torch.int16)[:count] >= round((self.p - 0.5) * _LEVEL_COUNT)
        factors = is_kept.view(torch.uint8).view(hidden_states.shape).to(hidden_states.dtype)
        return hidden_states * factors.mul_(1 / (1 - self.p))
