"""The three heads. They read `pooled_states` of shape (windows, 2, hidden_size).

For each window, those are the mean hidden state of its prompt and that of its essay tokens.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import nn

from ptr.essay.outputs import LENGTH_FEATURE_SCALE
from ptr.essay.tokenization import Window
from ptr.utils.linear_models import fit_ridge_regression

_RIDGE_PENALTIES_PER_FEATURE = (0.1, 0.3, 1, 3, 10, 30)
_MIN_LOG_LENGTH_STD = 0.2
"""Training essays of equal length say nothing about other lengths."""
_LOGIT_SLOPE = 4
"""The slope of the inverse sigmoid at 0.5. It is nearly linear except near 0 and 1."""
_EPSILON = 1e-4


class WindowGroups(NamedTuple):
    """For each window, its number of essay tokens and the index of its essay."""

    lengths: torch.Tensor
    essay_indices: torch.Tensor

    @classmethod
    def from_windows(cls, essay_windows: Sequence[Sequence[Window]], device: torch.device) -> Self:
        rows = [
            (len(window) - window.essay_start, index)
            for index, windows in enumerate(essay_windows)
            for window in windows
        ]
        return cls(*torch.tensor(rows, device=device).T)

    @property
    def essay_lengths(self) -> torch.Tensor:
        return self._sum_by_essay(self.lengths)

    @property
    def weights(self) -> torch.Tensor:
        """Each window's fraction of its essay."""
        return self.lengths / self.essay_lengths[self.essay_indices]

    def average_by_essay(self, values: torch.Tensor) -> torch.Tensor:
        return self._sum_by_essay(values * self.weights[:, None])

    def _sum_by_essay(self, values: torch.Tensor) -> torch.Tensor:
        zeros = values.new_zeros(int(self.essay_indices.max()) + 1, *values.shape[1:])
        return zeros.index_add(0, self.essay_indices, values)


class EssayHeads(nn.Module):
    """The names of the layers and buffers are stored safetensors keys."""

    centre: torch.Tensor
    """The mean of the training set's pooled states."""
    spread: torch.Tensor
    """Their standard deviation."""
    log_length: torch.Tensor
    """The mean, standard deviation and maximum of the training essays' log length."""

    def __init__(self, hidden_size: int, column_count: int, prompt_count: int) -> None:
        super().__init__()
        self.score = nn.Linear(hidden_size + 1, column_count)
        self.prompt = nn.Linear(hidden_size, prompt_count)
        self.match = nn.Linear(2 * hidden_size, 2)
        self.register_buffer("centre", torch.zeros(2, hidden_size))
        self.register_buffer("spread", torch.ones(2, hidden_size))
        self.register_buffer("log_length", torch.ones(3))

    def forward(self, pooled_states: torch.Tensor, groups: WindowGroups) -> dict[str, torch.Tensor]:
        """The scores are normalized, with a row per essay. The logits have a row per window."""
        with torch.autocast(pooled_states.device.type, enabled=False):
            prompt, essay = self._standardize(pooled_states).unbind(1)
            return {
                "scores": self.score(self._build_score_features(essay, groups)).sigmoid(),
                "prompt_logits": self.prompt(essay),
                "match_logits": self.match(torch.cat([prompt, prompt * essay], 1)),
            }

    @torch.no_grad()
    def initialize_weights(
        self, pooled_states: torch.Tensor, groups: WindowGroups, targets: torch.Tensor
    ) -> None:
        """Fit the standardization and the score head to the pretrained encoder.

        The gradients of a random head would distort the encoder (Kumar et al. 2022).
        """
        self.centre.copy_(pooled_states.mean(0))
        self.spread.copy_(pooled_states.std(0, correction=0) + _EPSILON)
        log_lengths = groups.essay_lengths.log()
        std = log_lengths.std(correction=0).clamp(min=_MIN_LOG_LENGTH_STD)
        self.log_length.copy_(torch.stack([log_lengths.mean(), std, log_lengths.max()]))
        essay_states = self._standardize(pooled_states)[:, 1]
        features = self._build_score_features(essay_states, groups).double().cpu()
        penalties = [penalty * features.shape[1] for penalty in _RIDGE_PENALTIES_PER_FEATURE]
        for index, column in enumerate(targets.double().T):
            is_scored = column.isfinite()
            inputs, logits = features[is_scored], _LOGIT_SLOPE * (column[is_scored] - 0.5)
            weights, bias = fit_ridge_regression(inputs.numpy(), logits.numpy(), penalties)
            self.score.weight[index], self.score.bias[index] = torch.from_numpy(weights), bias
        for parameter in (*self.prompt.parameters(), *self.match.parameters()):
            parameter.zero_()

    def _standardize(self, pooled_states: torch.Tensor) -> torch.Tensor:
        return (pooled_states - self.centre) / self.spread

    def _build_score_features(
        self, essay_states: torch.Tensor, groups: WindowGroups
    ) -> torch.Tensor:
        mean, std, maximum = self.log_length
        z_scores = (groups.essay_lengths.log().minimum(maximum) - mean) / std
        length_features = LENGTH_FEATURE_SCALE * z_scores[:, None]
        return torch.cat([groups.average_by_essay(essay_states), length_features], 1)
