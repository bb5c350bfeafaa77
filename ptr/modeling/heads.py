"""The verbalizer: word logits, label logits and PTR's two losses."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import nn

from ptr.rules import Rules


def build_label_word_indices(rules: Rules) -> torch.Tensor:
    """Return shape (masks, labels): the index of each label's word among its mask's words."""
    indices = [{word: index for index, word in enumerate(words)} for words in rules.mask_words]
    words_by_mask = zip(*map(rules.get_label_words, rules.labels), strict=True)
    return torch.tensor(
        [[each[word] for word in words] for each, words in zip(indices, words_by_mask, strict=True)]
    )


class VerbalizerHead(nn.Module):
    """`masks` and `label_words` are keys of stored weights."""

    label_words: torch.Tensor

    def __init__(self, rules: Rules, input_size: int) -> None:
        super().__init__()
        self.masks = nn.ModuleList(nn.Linear(input_size, len(words)) for words in rules.mask_words)
        self.register_buffer("label_words", build_label_word_indices(rules))

    def forward(self, mask_states: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return each mask's logits over its words, from shape (pairs, masks, input_size)."""
        # Label logits are sums of large numbers with small differences, which bf16 would lose.
        with torch.autocast(mask_states.device.type, enabled=False):
            return tuple(
                layer(states.type_as(cast(nn.Linear, layer).weight))
                for layer, states in zip(self.masks, mask_states.unbind(1), strict=True)
            )

    def sum_label_logits(self, word_logits: Sequence[torch.Tensor]) -> torch.Tensor:
        masks = zip(word_logits, self.label_words, strict=True)
        return torch.stack([logits[:, words] for logits, words in masks]).sum(0)

    def compute_losses(
        self, word_logits: Sequence[torch.Tensor], labels: torch.Tensor, smoothing: float = 0.0
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each pair's cross-entropy summed over the masks, and that over the labels.

        `labels` has label ids, or a probability for each label. A word's target is then the sum
        over the labels that have it.
        """
        loss = nn.CrossEntropyLoss(reduction="none", label_smoothing=smoothing)
        mask_losses = [
            loss(logits, words[labels])
            if labels.ndim == 1
            else loss(logits, torch.zeros_like(logits).index_add_(1, words, labels.type_as(logits)))
            for logits, words in zip(word_logits, self.label_words, strict=True)
        ]
        return torch.stack(mask_losses).sum(0), loss(self.sum_label_logits(word_logits), labels)
