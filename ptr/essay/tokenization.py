"""Splitting an essay into windows of the form `[CLS] prompt [SEP] essay tokens [SEP]`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ptr.batching import Batch, pack_sequences
from ptr.essay.data import Essay
from ptr.essay.repeats import remove_repeats
from ptr.tokenization.tokenizer import EncodedSequence, TextTokenizer, normalize_text


@dataclass(frozen=True, slots=True)
class Window(EncodedSequence):
    essay_start: int
    """The index of the first essay token. The suffix is pooled with the essay."""


class WindowEncoder:
    def __init__(
        self, tokenizer: TextTokenizer, max_essay_tokens: int, max_prompt_tokens: int
    ) -> None:
        self.tokenizer, self._layout = tokenizer, tokenizer.get_pair_layout()
        self._max_essay_tokens, self._max_prompt_tokens = max_essay_tokens, max_prompt_tokens

    def encode(self, essays: Sequence[Essay]) -> list[list[Window]]:
        """Return each essay's windows, which have nearly equal lengths."""
        texts = [normalize_text(remove_repeats(normalize_text(essay.text))) for essay in essays]
        return [
            self._split_into_windows(essay.prompt, tokens.ids)
            for essay, tokens in zip(essays, self.tokenizer.tokenize(texts), strict=True)
        ]

    def replace_prompt(self, window: Window, prompt: str) -> Window:
        return self._build_window(prompt, window.input_ids[window.essay_start :])

    def _split_into_windows(self, prompt: str, ids: list[int]) -> list[Window]:
        count = max(1, math.ceil(len(ids) / self._max_essay_tokens))
        return [
            self._build_window(prompt, ids[start:end] + self._layout.suffix_ids)
            for start, end in pairwise(len(ids) * index // count for index in range(count + 1))
        ]

    def _build_window(self, prompt: str, essay_ids: list[int]) -> Window:
        layout, (tokens,) = self._layout, self.tokenizer.tokenize([normalize_text(prompt)])
        prompt_ids = (
            layout.prefix_ids + tokens.ids[: self._max_prompt_tokens] + layout.separator_ids
        )
        type_ids = [layout.type_ids[0]] * len(prompt_ids) + [layout.type_ids[1]] * len(essay_ids)
        return Window(prompt_ids + essay_ids, type_ids, list(range(len(type_ids))), len(prompt_ids))


def pack_windows(windows: Sequence[Window], bucketed: bool = False) -> Batch:
    """`pooling_weights` average each window's prompt tokens, and its essay tokens."""
    batch = pack_sequences(windows, bucketed)
    offsets = np.array([[0, window.essay_start, len(window)] for window in windows])
    boundaries = (batch["token_indices"][:, :1] + offsets)[..., None]
    positions = np.arange(len(batch["input_ids"]))
    is_inside = (boundaries[:, :2] <= positions) & (positions < boundaries[:, 1:])
    return batch | {
        "pooling_weights": (is_inside / is_inside.sum(2, keepdims=True)).astype(np.float32)
    }
