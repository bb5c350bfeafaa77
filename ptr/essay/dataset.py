"""The training essays, and the mismatched pairs that are sampled from them."""

import logging
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from ptr.essay.data import Essay
from ptr.essay.model import EssayModel
from ptr.essay.scales import Scale, Scales, get_essay_scales, normalize_prompt, parse_scales
from ptr.essay.tokenization import Window
from ptr.training.sampler import PADDING_INDEX
from ptr.utils.errors import ArgumentError, RecordError

logger = logging.getLogger(__name__)


def filter_scored_essays(essays: Sequence[Essay]) -> list[Essay]:
    """Return the essays with a text and a score. Each prompt gets its first spelling."""
    scored = [e for e in essays if not e.is_empty and not all(map(math.isnan, e.scores))]
    if len(scored) < 2:
        raise ArgumentError(
            f"expected two or more essays with a text and a score, found {len(scored)}. Check "
            "`train_dataset` and the names of the score columns."
        )
    if skipped_count := len(essays) - len(scored):
        logger.warning("Skipped %d essays that have no text or no score.", skipped_count)
    canonical = {normalize_prompt(essay.prompt): essay.prompt for essay in reversed(scored)}
    if canonical.get("") == "" and len(canonical) > 1:
        location = next(essay.location for essay in scored if not essay.prompt)
        raise RecordError("found no prompt, though other essays have one. Add it.", location)
    return [replace(essay, prompt=canonical[normalize_prompt(essay.prompt)]) for essay in scored]


def normalize_scores(essays: Sequence[Essay], scales: Scales) -> torch.Tensor:
    """Return scores from 0 to 1, or NaN, of shape (essays, columns)."""
    return torch.tensor(
        [
            list(map(Scale.normalize, get_essay_scales(scales, e), e.scores, strict=True))
            for e in essays
        ]
    )


@dataclass(frozen=True)
class EssayBatch:
    indices: list[int]
    mismatches: list[Window]
    """Per essay, one of its windows with another prompt. Empty if matching is not trained."""
    is_padding: bool
    """Such a batch has a loss of 0, but must pass through the model to keep ranks in step."""


class EssayDataset:
    def __init__(
        self, essays: Sequence[Essay], model: EssayModel, seed: int, get_epoch: Callable[[], int]
    ) -> None:
        self.essays, self._seed, self._get_epoch = essays, seed, get_epoch
        self._encoder, prompts = model.create_window_encoder(), model.config.prompts
        self._has_mismatches = model.config.detects_off_topic
        self.windows = self._encoder.encode(essays)
        self.targets = normalize_scores(essays, parse_scales(model.config.scales))
        self.prompt_ids = torch.tensor([prompts.index(essay.prompt) for essay in essays])

    def __len__(self) -> int:
        return len(self.essays)

    def __getitem__(self, index: int) -> int:
        return index

    def collate(self, sampled_indices: list[int]) -> dict[str, EssayBatch]:
        valid_indices = [index for index in sampled_indices if index != PADDING_INDEX]
        indices = valid_indices or [0]
        mismatches = [self._sample_mismatch(index) for index in indices if self._has_mismatches]
        return {"batch": EssayBatch(indices, mismatches, is_padding=not valid_indices)}

    def _sample_mismatch(self, index: int) -> Window:
        generator = random.Random(f"{self._seed} {self._get_epoch()} {index}")
        # Prompts are sampled by frequency, so that a prompt alone does not predict a match.
        prompt = generator.choice(self.essays).prompt
        while prompt == self.essays[index].prompt:
            prompt = generator.choice(self.essays).prompt
        return self._encoder.replace_prompt(generator.choice(self.windows[index]), prompt)
