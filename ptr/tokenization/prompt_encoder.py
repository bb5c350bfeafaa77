"""Candidate pairs to token ids.

Each segment of the template is tokenized separately and masks are inserted by position, so no
text of a user's can act as a mask, a separator or a template field.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, batched
from operator import itemgetter

import numpy as np
from more_itertools import flatten

from ptr.data.entity_types import LabelMask, compute_label_masks
from ptr.data.spans import Offsets
from ptr.data.validation import check_template_fields
from ptr.rules import Rules
from ptr.rules.template import TemplateSegment
from ptr.schema.documents import CandidatePair, Mention
from ptr.tokenization.tokenizer import TextTokenizer, Tokens, normalize_text
from ptr.utils.diagnostics import Diagnostics
from ptr.utils.errors import LimitError

_CHUNK_SIZE = 1024
"""The tokenizer's output is large, so it is held for only this many pairs at a time."""
_TEXT_PART = re.compile(r".{1000,}?\s(?=\w)|.+", re.DOTALL)
"""A part of a text that is normalized independently of the others."""


@dataclass(frozen=True, slots=True)
class EncodedPair:
    """One pair as the model reads it: `context_ids`, then `prompt_ids`."""

    context_ids: tuple[int, ...]
    """The tokens that attend only to each other. Pairs with equal ids share one tuple."""
    prompt_ids: tuple[int, ...]
    """Empty unless contexts are shared. Otherwise `context_ids` has the entire template."""
    mask_positions: tuple[int, ...]
    label_mask: LabelMask
    mention_positions: tuple[int, ...] = ()
    """In a shared context, the subject's first and last token, then the object's."""

    def __len__(self) -> int:
        return len(self.context_ids) + len(self.prompt_ids)

    @property
    def input_ids(self) -> tuple[int, ...]:
        """The template's n-th soft token has the id -n."""
        return self.context_ids + self.prompt_ids

    @property
    def shared_ids(self) -> tuple[int, ...]:
        return self.context_ids if self.prompt_ids else ()

    @property
    def has_multiple_allowed_labels(self) -> bool:
        return sum(self.label_mask) > 1


class _TokenizedContext:
    """A context's tokens. A long one may have many pairs, so no pair reads all of its text."""

    def __init__(self, text: str, tokens: Tokens, leading_space: str) -> None:
        self.text, self.tokens = text, tokens
        parts = _TEXT_PART.findall(text)[:-1]
        self._part_starts = [0, *accumulate(map(len, parts))]
        lengths = (len(normalize_text(part + "x")) - 1 for part in parts)
        self._normalized_starts = list(accumulate(lengths, initial=len(leading_space)))
        self._spans: dict[Offsets, tuple[int, int]] = {}

    def find_tokens(self, mention: Mention) -> tuple[int, int]:
        """Return the first and last token of `mention`."""
        if mention.offsets not in self._spans:
            start, end = self._map_offset(mention.start, "x") - 1, self._map_offset(mention.end)
            first = bisect_right(self.tokens.offsets, start, key=itemgetter(1))
            last = max(bisect_left(self.tokens.offsets, end, key=itemgetter(0)) - 1, 0)
            # A tokenizer may drop an entire mention.
            self._spans[mention.offsets] = min(first, last), last
        return self._spans[mention.offsets]

    def _map_offset(self, offset: int, suffix: str = "") -> int:
        """Return the normalized length of the text before `offset`, followed by `suffix`."""
        index = max(bisect_left(self._part_starts, offset) - 1, 0)
        remainder = self.text[self._part_starts[index] : offset] + suffix
        return self._normalized_starts[index] + len(normalize_text(remainder))


def can_share_context(rules: Rules) -> bool:
    """Whether the template's text precedes everything that differs between pairs."""
    first = next(each for each in rules.segments if each.kind in ("field", "sub_prompt"))
    return rules.has_entity_fields and is_text_segment(first)


@dataclass(frozen=True)
class PromptEncoder:
    """Fills the template of `rules` for each pair, within `max_length` tokens."""

    rules: Rules
    tokenizer: TextTokenizer
    max_length: int
    use_types: bool = True
    shares_context: bool = False

    def encode(
        self, pairs: Sequence[CandidatePair], diagnostics: Diagnostics | None = None
    ) -> list[EncodedPair]:
        check_template_fields(pairs, self.rules)
        label_masks = iter(compute_label_masks(pairs, self.rules, self.use_types, diagnostics))
        diagnostics, segments = diagnostics or Diagnostics(), self.rules.segments
        if any(segment.fallback for segment in segments):
            diagnostics.untyped_count += sum(None in pair.types for pair in pairs)
        fixed_length = len(self.tokenizer.prefix_ids + self.tokenizer.suffix_ids)
        fixed_length += len(self.rules.mask_words) + sum(each.kind == "soft" for each in segments)
        contexts: dict[tuple[int, ...], tuple[int, ...]] = {}
        encoded, text_index = [], list(map(is_text_segment, segments)).index(True)
        texts: dict[str, _TokenizedContext] = {}
        for chunk in batched(pairs, _CHUNK_SIZE, strict=False):
            texts = self._tokenize_contexts({pair.context.text for pair in chunk}, texts)
            strings = [
                [render_segment(segment, fields | {"text": ""}) for segment in segments]
                for fields in map(CandidatePair.get_template_fields, chunk)
            ]
            for pair, tokens in zip(chunk, self.tokenizer.tokenize_rows(strings), strict=True):
                text = texts[pair.context.text]
                tokens[text_index] = text.tokens
                length = fixed_length + sum(len(each.ids) for each in tokens)
                diagnostics.count_input(length, self.max_length)
                context, prompt, masks, mentions = self._join(pair, text, tokens, length)
                context = contexts.setdefault(context, context)
                encoded.append(EncodedPair(context, prompt, masks, next(label_masks), mentions))
        return encoded

    def _tokenize_contexts(
        self, texts: set[str], previous: dict[str, _TokenizedContext]
    ) -> dict[str, _TokenizedContext]:
        """Reuse those of `previous`, since the pairs of one text may fill several chunks."""
        segment = next(filter(is_text_segment, self.rules.segments))
        new_texts = list(texts - previous.keys())
        tokens = self.tokenizer.tokenize([render_segment(segment, {"text": t}) for t in new_texts])
        return {text: previous[text] for text in texts & previous.keys()} | {
            text: _TokenizedContext(text, each, segment.leading_space)
            for text, each in zip(new_texts, tokens, strict=True)
        }

    def _join(
        self,
        pair: CandidatePair,
        text: _TokenizedContext,
        segment_tokens: list[Tokens],
        length: int,
    ) -> tuple[tuple[int, ...], ...]:
        """Return the context ids, prompt ids, mask positions and mention positions."""
        tokenizer, excess = self.tokenizer, length - self.max_length
        ids, soft_token_count, context_length = list(tokenizer.prefix_ids), 0, 0
        mask_positions: list[int] = []
        mention_positions: list[int] = []
        for segment, tokens in zip(self.rules.segments, segment_tokens, strict=True):
            if segment.kind == "sub_prompt":
                mask_count = self.rules.mask_counts[segment.value]
                mask_positions += range(len(ids), len(ids) + mask_count)
                ids += [tokenizer.mask_id] * mask_count
            elif segment.kind == "soft":
                soft_token_count += 1
                ids.append(-soft_token_count)
            elif is_text_segment(segment) and (excess > 0 or self.shares_context):
                spans, start = list(map(text.find_tokens, pair.mentions.values())), len(ids)
                retained: Sequence[int] = range(len(tokens.ids))
                if excess > 0:
                    limits = len(retained), len(retained) - excess, self.max_length
                    retained = select_nearest_tokens(pair, spans, *limits)
                ids += [tokens.ids[index] for index in retained] if excess > 0 else tokens.ids
                if self.shares_context:
                    mention_positions = [start + bisect_left(retained, i) for i in flatten(spans)]
                    ids += tokenizer.suffix_ids
                    context_length = len(ids)
            else:
                ids += tokens.ids
        if not self.shares_context:
            ids += tokenizer.suffix_ids
            context_length = len(ids)
        parts = ids[:context_length], ids[context_length:], mask_positions, mention_positions
        return tuple(map(tuple, parts))


def select_nearest_tokens(
    pair: CandidatePair,
    spans: Sequence[tuple[int, int]],
    length: int,
    token_budget: int,
    max_length: int,
) -> list[int]:
    """Return the indices of the `token_budget` tokens nearest to a mention, or to the start."""
    # No other token can be selected, and a long text may have many pairs.
    ranges, stop = [], 0
    for first, last in sorted(spans or [(0, 0)]):
        start, stop = max(first - token_budget, stop), max(last + token_budget + 1, stop)
        ranges.append(np.arange(start, min(stop, length)))
    positions = np.concatenate(ranges)
    distances = [np.maximum(a - positions, positions - b).clip(min=0) for a, b in spans]
    distance = np.min(distances, axis=0) if distances else positions
    required_count = max(len({i for a, b in spans for i in range(a, b + 1)}), 1)
    if required_count > token_budget:
        raise LimitError(
            f"the prompt and the entities alone take {max_length - token_budget + required_count} "
            f"tokens, and the limit is {max_length}. Shorten the entities or the template, or "
            "train with a larger `max_seq_length`.",
            pair.source,
        )
    return np.sort(positions[np.argsort(distance, kind="stable")[:token_budget]]).tolist()


def is_text_segment(segment: TemplateSegment) -> bool:
    return segment.kind == "field" and segment.value == "text"


def render_segment(segment: TemplateSegment, fields: dict[str, str]) -> str:
    if segment.kind == "field":
        return segment.leading_space + normalize_text(fields.get(segment.value, segment.fallback))
    return segment.value if segment.kind == "literal" else ""
