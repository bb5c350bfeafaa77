"""BILOU tags. Mentions that overlap are tagged on separate levels, the longest on the first."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

OUTSIDE = 0
BEGIN, INSIDE, LAST, UNIT = POSITIONS = range(4)
MIN_SPAN_PROBABILITY = 0.4
"""F1 is highest if this is about half of it."""
_EXCLUDED_LOGIT = -1e4


class WordSpan(NamedTuple):
    first: int
    last: int
    type_id: int
    score: float = 1.0


def get_tag(type_id: int, position: int) -> int:
    return 1 + len(POSITIONS) * type_id + position


def assign_levels(spans: Iterable[WordSpan]) -> list[list[WordSpan]]:
    """Put each span on the first level where it overlaps no other."""
    levels: list[list[WordSpan]] = []
    distinct = {span[:2]: span for span in spans}.values()
    for span in sorted(distinct, key=lambda span: span.first - span.last):
        level = next((each for each in levels if not _overlaps_any(span, each)), None)
        if level is None:
            levels.append(level := [])
        level.append(span)
    return levels


def encode_tags(spans: Iterable[WordSpan], word_count: int, level_count: int) -> np.ndarray:
    """Return shape (words, levels)."""
    tags = np.full((level_count, word_count), OUTSIDE)
    for row, level in zip(tags, assign_levels(spans), strict=False):
        for first, last, type_id, _ in level:
            row[first:last] = get_tag(type_id, INSIDE)
            row[first] = get_tag(type_id, BEGIN)
            row[last] = get_tag(type_id, LAST if first < last else UNIT)
    return tags.T


def decode_spans(logits: np.ndarray, word_counts: Sequence[int]) -> list[list[WordSpan]]:
    """Return each context's spans in text order, from shape (all words, levels, tags).

    A span's score is its marginal probability over all valid sequences of tags.
    """
    is_word = np.arange(max(word_counts)) < np.array(word_counts)[:, None]
    odds = np.full((*is_word.shape, logits.shape[1], logits.shape[2] - 1), _EXCLUDED_LOGIT)
    odds[is_word] = logits[..., 1:] - logits[..., :1]
    # From here on, the shape is (words, contexts, levels, types).
    by_position = [odds[..., each :: len(POSITIONS)].swapaxes(0, 1) for each in POSITIONS]
    begin, inside, last, unit = by_position
    before = _sum_paths(begin, inside, last, unit)
    after = _sum_paths(last[::-1], inside[::-1], begin[::-1], unit[::-1])[::-1]
    before, after = before[:-1] - before[-1], after[1:]
    inside_sums = inside.cumsum(0)
    starts, ends = before + begin - inside_sums, inside_sums - inside + last + after
    units = before + unit + after
    results = []
    for index, count in enumerate(word_counts):
        spans: dict[tuple[int, int], WordSpan] = {}
        for level in range(logits.shape[1]):
            for span in _select_spans(*(x[:count, index, level] for x in (starts, ends, units))):
                spans.setdefault((span.first, span.last), span)
        results.append(sorted(spans.values()))
    return results


def _sum_paths(
    begin: np.ndarray, inside: np.ndarray, last: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """Return the log-sum of the valid sequences over the first 0, 1, 2, ... words."""
    closed = [np.zeros((*begin.shape[1:-1], 1))]
    open_ = np.full(begin.shape[1:], -np.inf)
    for index in range(len(begin)):
        previous = closed[-1]
        ending = np.logaddexp(previous + unit[index], open_ + last[index])
        open_ = np.logaddexp(previous + begin[index], open_ + inside[index])
        closed.append(np.logaddexp(previous, np.logaddexp.reduce(ending, -1, keepdims=True)))
    return np.array(closed)


def _select_spans(starts: np.ndarray, ends: np.ndarray, units: np.ndarray) -> list[WordSpan]:
    """Select the most probable spans that do not overlap. Each input is (words, types)."""
    firsts, lasts = np.triu_indices(len(starts))
    logs = starts[firsts] + ends[lasts]
    logs[firsts == lasts] = units
    probabilities = np.exp(logs.clip(-50, 0))
    # A span whose type is uncertain is still an entity.
    totals = probabilities.sum(1)
    indices = np.flatnonzero(totals >= MIN_SPAN_PROBABILITY)
    selected: list[WordSpan] = []
    for index in indices[np.argsort(-totals[indices], kind="stable")]:
        row = probabilities[index]
        span = WordSpan(int(firsts[index]), int(lasts[index]), int(row.argmax()), float(row.max()))
        if not _overlaps_any(span, selected):
            selected.append(span)
    return selected


def _overlaps_any(span: WordSpan, others: Iterable[WordSpan]) -> bool:
    return any(span.first <= other.last and other.first <= span.last for other in others)
