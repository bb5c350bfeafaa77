"""Contexts to token ids, and a pair's prompt from the tokens of its context."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from ptr.rules import Rules
from ptr.rules.template import TemplateSegment
from ptr.schema.documents import CandidatePair
from ptr.storage.schemas import JointSettings
from ptr.tokenization.prompt_encoder import is_text_segment, render_segment, select_nearest_tokens
from ptr.tokenization.tokenizer import TextTokenizer
from ptr.tokenization.words import TokenizedText, tokenize_words
from ptr.utils.errors import LimitError

_MAX_NAME_LENGTH = 24
"""A prompt repeats at most this many tokens of a mention. It attends to all of them."""
_MIN_WINDOW_LENGTH = 4
_MAX_TOKENS_PER_CHARACTER = 5
_PASSAGE_OVERLAP = 128
"""Most documents exceed a window, and an overlap of half would double their cost."""


class TokenMention(NamedTuple):
    first: int
    last: int
    type: str | None = None
    score: float | None = None
    entity_index: int | None = None
    """Equal for the mentions of one entity. None if the entity is unknown."""


class Prompt(NamedTuple):
    input_ids: list[int]
    mask_positions: list[int]


@dataclass(frozen=True, slots=True, eq=False)
class EncodedContext:
    """All positions index `input_ids`."""

    input_ids: tuple[int, ...]
    words: np.ndarray
    """Shape (words, 2): each word's first and last token."""
    mentions: Sequence[TokenMention] | None = None
    """None if the entity head is to find them."""
    pairs: np.ndarray | None = None
    """Shape (pairs, 2): indices of `mentions`. None stands for all ordered pairs."""
    select_pairs: Callable[[EncodedContext], EncodedContext] | None = None
    """Takes this context with the mentions that the entity head found, and selects its pairs."""
    shared_ids: ClassVar[tuple[int, ...]] = ()

    def __len__(self) -> int:
        return len(self.input_ids)


@dataclass(frozen=True)
class ContextEncoder:
    """Splits the template of `rules` at its text, into a context and a prompt."""

    rules: Rules
    tokenizer: TextTokenizer
    max_length: int
    settings: JointSettings

    @cached_property
    def prefix_ids(self) -> list[int]:
        segments = self.rules.segments[: self._text_index]
        return self.tokenizer.prefix_ids + self._fill(segments, {}, {}, 0).input_ids

    @cached_property
    def window_length(self) -> int:
        """The number of a text's tokens that fit into one context."""
        length = self.max_length - len(self.prefix_ids + self.tokenizer.suffix_ids)
        if length < _MIN_WINDOW_LENGTH:
            raise LimitError(f"`max_seq_length` is {self.max_length}, too short for any text.")
        return length

    def tokenize(self, texts: Sequence[str]) -> list[TokenizedText]:
        return tokenize_words(self.tokenizer, texts, self.settings.keeps_corpus_tokens)

    def check_mentions_fit(self, pairs: Iterable[CandidatePair]) -> None:
        """Raise now what scoring would, for a pair whose mentions alone exceed a window."""
        for pair in pairs:
            spans = [mention.offsets for mention in pair.mentions.values()]
            if _MAX_TOKENS_PER_CHARACTER * sum(b - a for a, b in spans) > self.window_length:
                (text,) = self.tokenize([pair.context.text])
                self.select_tokens(text, pair, list(map(text.find_tokens, spans)))

    def select_tokens(
        self, text: TokenizedText, pair: CandidatePair, spans: Sequence[tuple[int, int]]
    ) -> tuple[int, ...]:
        """Return the indices of one window's worth of tokens, nearest to the token `spans`."""
        limits = len(text.ids), self.window_length, self.max_length
        return tuple(select_nearest_tokens(pair, spans, *limits))

    @cached_property
    def stride(self) -> int:
        """The number of tokens from the start of one window to that of the next."""
        half = self.window_length // 2
        is_sentence = self.settings.max_distance is None
        return half if is_sentence else max(half, self.window_length - _PASSAGE_OVERLAP)

    def iter_windows(self, text: TokenizedText) -> Iterator[range]:
        """Yield the token indices of overlapping windows that cover `text`."""
        count, length = len(text.ids), self.window_length
        for start in range(0, max(count - length, 0) + self.stride, self.stride):
            yield range(start, min(start + length, count))

    def find_windows(self, text: TokenizedText, spans: np.ndarray) -> np.ndarray:
        """Return the index of the window in which each pair is most central, or -1 if none has it.

        `spans` has token indices, in shape (pairs, 2, 2).
        """
        first, last, length = spans.min((1, 2)), spans.max((1, 2)), self.window_length
        last_index = -(-max(len(text.ids) - length, 0) // self.stride)
        indices = ((first + last + 1 - length) / 2 / self.stride).round().clip(0, last_index)
        starts = indices * self.stride
        return np.where((starts <= first) & (last < starts + length), indices, -1).astype(int)

    def encode_window(self, text: TokenizedText, window: range) -> EncodedContext:
        """The context has the words that are entirely within `window`, and no mentions."""
        first = text.words[:, 0].searchsorted(window.start)
        words = text.words[first : text.words[:, 1].searchsorted(window.stop)]
        ids = self.add_special_tokens(text.ids[window.start : window.stop])
        return EncodedContext(ids, words + self.get_offset(window))

    def add_special_tokens(self, ids: np.ndarray) -> tuple[int, ...]:
        return *self.prefix_ids, *ids.tolist(), *self.tokenizer.suffix_ids

    def get_offset(self, window: range) -> int:
        """Return a token's position in the context of `window`, minus its index in the text."""
        return len(self.prefix_ids) - window.start

    def build_prompt(
        self, input_ids: Sequence[int], subject: TokenMention, object_: TokenMention
    ) -> Prompt:
        roles = {"subject": subject, "object": object_}
        names = {r: input_ids[m.first : m.last + 1][:_MAX_NAME_LENGTH] for r, m in roles.items()}
        types = {f"{role}_type": mention.type for role, mention in roles.items() if mention.type}
        soft_count = sum(id_ < 0 for id_ in self.prefix_ids)
        return self._fill(self.rules.segments[self._text_index + 1 :], names, types, soft_count)

    @cached_property
    def _text_index(self) -> int:
        return list(map(is_text_segment, self.rules.segments)).index(True)

    def _fill(
        self,
        segments: Sequence[TemplateSegment],
        names: dict[str, Sequence[int]],
        types: dict[str, str],
        soft_count: int,
    ) -> Prompt:
        ids: list[int] = []
        mask_positions: list[int] = []
        for segment in segments:
            if segment.kind == "sub_prompt":
                mask_count = self.rules.mask_counts[segment.value]
                mask_positions += range(len(ids), len(ids) + mask_count)
                ids += [self.tokenizer.mask_id] * mask_count
            elif segment.kind == "soft":
                soft_count += 1
                ids.append(-soft_count)
            elif segment.kind == "field" and segment.value in names:
                ids += names[segment.value]
            else:
                ids += self.tokenizer.tokenize([render_segment(segment, types)])[0].ids
        return Prompt(ids, mask_positions)
