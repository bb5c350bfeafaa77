"""Adjusting the summed word logits, so that their softmax estimates probabilities."""

import torch

from ptr.rules import Rules
from ptr.storage.schemas import StoredModel


class Calibration(StoredModel):
    """`calibration` in config.json."""

    temperature: float = 1.0
    negative_shift: float = 0.0
    """Added to the negative label's logit."""
    negative_floor: float | None = None
    """The negative label's logit is at least this far above the mean of all labels' logits."""

    def apply(self, logits: torch.Tensor, rules: Rules) -> torch.Tensor:
        if rules.negative is not None:
            is_negative = logits.new_tensor(build_negative_indicator(rules))
            shifted = logits + self.negative_shift * is_negative
            if self.negative_floor is not None:
                floor = logits.mean(1, keepdim=True) + self.negative_floor
                shifted = shifted + is_negative * (floor - shifted).relu()
            logits = shifted
        return logits / self.temperature


def build_negative_indicator(rules: Rules) -> list[float]:
    return [float(label == rules.negative) for label in rules.labels]
