"""A text and a prompt as two segments, for a next-sentence or an entailment head."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

from ptr.tokenization.tokenizer import (
    EncodedSequence,
    SpecialTokenLayout,
    TextTokenizer,
    Tokens,
    normalize_text,
)
from ptr.utils.diagnostics import Diagnostics


@dataclass(frozen=True, slots=True)
class TextPair:
    text: str
    prompt: str
    focus: int = 0
    """The offset in `text` around which a long text is truncated."""
    pointer: str = ""
    """Follows `text` in its segment."""
    prompt_first: bool = False
    soft_positions: bool = False
    """Whether the prompt's tokens take the positions that they would have at `focus`."""


@dataclass(frozen=True)
class TextPairEncoder:
    tokenizer: TextTokenizer
    max_length: int

    def encode(
        self, pairs: Sequence[TextPair], diagnostics: Diagnostics | None = None
    ) -> list[EncodedSequence]:
        layout, diagnostics = self.tokenizer.get_pair_layout(), diagnostics or Diagnostics()
        special_count = len(layout.prefix_ids + layout.separator_ids + layout.suffix_ids)
        rows = self.tokenizer.tokenize_rows(list(map(_split_strings, pairs)))
        for row in rows:
            diagnostics.count_input(special_count + sum(len(t.ids) for t in row), self.max_length)
        token_budget = self.max_length - special_count
        return [_join(p, row, layout, token_budget) for p, row in zip(pairs, rows, strict=True)]


def _split_strings(pair: TextPair) -> list[str]:
    """No token may span the blank, so the text is tokenized on each side of it."""
    split = pair.focus if pair.soft_positions else len(pair.text)
    left, right, prompt = map(normalize_text, (pair.text[:split], pair.text[split:], pair.prompt))
    return [left, right, pair.pointer and f" {normalize_text(pair.pointer)}", prompt]


def _join(
    pair: TextPair, tokens: list[Tokens], layout: SpecialTokenLayout, token_budget: int
) -> EncodedSequence:
    left, right, pointer, prompt = tokens
    text_ids, focus_offset = left.ids + right.ids, len(normalize_text(pair.text[: pair.focus]))
    focus = bisect_right(left.offsets, focus_offset, key=itemgetter(1))
    pointer_ids = pointer.ids[: token_budget // 4]
    token_budget -= len(pointer_ids)
    prompt_ids = prompt.ids[: max(token_budget - len(text_ids), token_budget // 2)]
    token_budget -= len(prompt_ids)
    start = max(0, min(focus - token_budget // 2, len(text_ids) - token_budget))
    text_ids = text_ids[start : start + token_budget] + pointer_ids

    first, second = (prompt_ids, text_ids) if pair.prompt_first else (text_ids, prompt_ids)
    first, second = layout.prefix_ids + first + layout.separator_ids, second + layout.suffix_ids
    order = list(range(len(first + second)))
    if pair.soft_positions:
        starts = len(layout.prefix_ids), len(first)
        prompt_start, text_start = starts if pair.prompt_first else starts[::-1]
        prompt_slice = slice(prompt_start, prompt_start + len(prompt_ids))
        prompt_indices = order[prompt_slice]
        del order[prompt_slice]
        blank = text_start - len(prompt_ids) * pair.prompt_first + focus - start
        order[blank:blank] = prompt_indices
    type_ids = [layout.type_ids[0]] * len(first) + [layout.type_ids[1]] * len(second)
    position_ids = sorted(range(len(order)), key=order.__getitem__)
    return EncodedSequence(first + second, type_ids, position_ids)
