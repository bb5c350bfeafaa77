"""The range and the steps of each score column, for each prompt."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from more_itertools import map_reduce

from ptr.data.formats.fields import normalize_column_name
from ptr.essay.data import Essay
from ptr.utils.errors import ArgumentError, RecordError, suggest_closest_name

_NUMBER = r"-?\d+(?:\.\d+)?"
_RANGE = re.compile(rf"(?:(.+)=)?({_NUMBER})[:, -]+?({_NUMBER})(?:[:, ]({_NUMBER}))?")
_MIN_STEP = 0.01
_TOP_SCORE_RATIO, _TOP_SCORE_RATIO_MARGIN = 1.8, 6
"""A prompt with n essays gets its own scale if the top score of the others is over RATIO +
MARGIN / n times its own. The margin allows for a small sample missing the top of its rubric."""


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    step: float
    """0 until it is inferred from the scores."""

    def normalize(self, score: float) -> float:
        return (score - self.low) / (self.high - self.low)

    def denormalize(self, normalized_score: float) -> float:
        return self.low + min(max(normalized_score, 0), 1) * (self.high - self.low)

    def round_score(self, score: float) -> float:
        step_count = math.floor((score - self.low) / self.step + 0.5)
        return round(min(self.low + step_count * self.step, self.high), 6)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g} in steps of {self.step:g}"


type Scales = list[dict[str, Scale]]
"""For each score column, each prompt's scale."""


def get_essay_scales(scales: Scales, essay: Essay) -> list[Scale]:
    """Return a scale per column. An unseen prompt takes the column's scale, if it has only one."""
    if essay.prompt in scales[0]:
        return [by_prompt[essay.prompt] for by_prompt in scales]
    if any(len(set(by_prompt.values())) > 1 for by_prompt in scales):
        raise RecordError(
            "the model's prompts have different scales, and it was not trained on the prompt "
            f"{essay.prompt!r}. {suggest_closest_name(essay.prompt, scales[0])}",
            essay.location,
        )
    return [next(iter(by_prompt.values())) for by_prompt in scales]


def normalize_prompt(prompt: str) -> str:
    return unicodedata.normalize("NFKC", prompt).casefold().rstrip(" .?!。")


def canonicalize_prompt(scales: Scales, essay: Essay) -> Essay:
    """Return `essay` with its prompt spelled as in `scales`. Raise if it has no scale."""
    prompts = scales[0]
    if not essay.prompt and len(prompts) == 1:
        essay = replace(essay, prompt=next(iter(prompts)))
    elif essay.prompt not in prompts:
        canonical = {normalize_prompt(prompt): prompt for prompt in prompts}
        essay = replace(essay, prompt=canonical.get(normalize_prompt(essay.prompt), essay.prompt))
    if not essay.is_empty:
        get_essay_scales(scales, essay)
    return essay


def parse_ranges(values: Sequence[str]) -> dict[str, Scale]:
    """Parse each [NAME=]LOW:HIGH[:STEP]. The key of a range without a name is ""."""
    if all(re.fullmatch(_NUMBER, value) for value in values):
        values = [":".join(values)] if values else []
    ranges = {}
    for value in values:
        match = _RANGE.fullmatch(value.strip())
        scale = match and Scale(*(float(number or 0) for number in match.groups()[1:]))
        if not match or not scale or not 0 <= scale.step <= scale.high - scale.low > 0:
            raise ArgumentError(
                "expected `score_range` as LOW:HIGH or LOW:HIGH:STEP, after an optional PROMPT= "
                f"or COLUMN=, such as 1:5:0.5; found {value!r}."
            )
        ranges[normalize_column_name(match[1] or "")] = scale
    return ranges


def infer_scales(
    essays: Sequence[Essay], columns: Sequence[str], ranges: Mapping[str, Scale]
) -> Scales:
    names = [*columns, *sorted({essay.prompt for essay in essays})]
    for name in ranges.keys() - {"", *map(normalize_column_name, names)}:
        raise ArgumentError(
            f"`score_range` names {name!r}, which is no prompt or score column. "
            f"{suggest_closest_name(name, names)}"
        )
    return [_infer_column_scales(essays, i, column, ranges) for i, column in enumerate(columns)]


def _infer_column_scales(
    essays: Sequence[Essay], index: int, column: str, ranges: Mapping[str, Scale]
) -> dict[str, Scale]:
    scores: dict[str, list[float]] = {essay.prompt: [] for essay in essays}
    explicit_scales = {
        prompt: ranges.get(normalize_column_name(prompt) or normalize_column_name(column))
        or ranges.get(normalize_column_name(column), ranges.get(""))
        for prompt in scores
    }
    for essay in essays:
        if not math.isnan(score := essay.scores[index]):
            scores[essay.prompt].append(score)
            if (scale := explicit_scales[essay.prompt]) and not scale.low <= score <= scale.high:
                raise RecordError(
                    f"expected {column!r} from {scale.low:g} to {scale.high:g}, found {score:g}. "
                    "Correct the score or `score_range`.",
                    essay.location,
                )
    if not any(scores.values()):
        raise RecordError(f"found no score in {column!r}. Add scores, or leave the column out.")
    prompts_by_scale = map_reduce(explicit_scales, explicit_scales.get)
    inferred_groups = _group_prompts_by_scale(
        {p: scores[p] for p in prompts_by_scale.pop(None, [])}
    )
    scales: dict[str, Scale] = {}
    for scale, group in [*prompts_by_scale.items(), *((None, group) for group in inferred_groups)]:
        group_scores = [score for prompt in group for score in scores[prompt]]
        scales |= dict.fromkeys(group, _complete_scale(scale, group_scores, column))
    return scales


def _group_prompts_by_scale(scores: Mapping[str, list[float]]) -> list[list[str]]:
    """Prompts share a scale, unless their top scores differ by more than sampling explains."""
    origin = min([0, *(score for values in scores.values() for score in values)])
    maxima = {prompt: max(values, default=math.inf) - origin for prompt, values in scores.items()}
    varying_prompts = [prompt for prompt in scores if len(set(scores[prompt])) > 1]
    groups: list[list[str]] = []
    for prompt in sorted(varying_prompts, key=lambda prompt: -maxima[prompt]):
        max_ratio = _TOP_SCORE_RATIO + _TOP_SCORE_RATIO_MARGIN / len(scores[prompt])
        if not groups or maxima[groups[-1][0]] > max_ratio * maxima[prompt]:
            groups.append([])
        groups[-1].append(prompt)
    if not groups:
        return [list(scores)] if scores else []
    # One distinct score gives no range, so its prompt takes the smallest scale that contains it.
    for prompt in scores.keys() - varying_prompts:
        containing = [group for group in groups if maxima[group[0]] >= maxima[prompt]]
        (containing[-1] if containing else groups[0]).append(prompt)
    return groups


def _complete_scale(explicit_scale: Scale | None, scores: Sequence[float], column: str) -> Scale:
    if explicit_scale is None and len(set(scores)) < 2:
        actual = f"only {scores[0]:g}" if scores else "none"
        raise ArgumentError(
            f"expected two or more different scores in {column!r}, found {actual}. Add scored "
            "essays, or give the rubric's `score_range`."
        )
    scale = explicit_scale or Scale(min(scores), max(scores), 0)
    return replace(scale, step=scale.step or _compute_common_step([scale.low, scale.high, *scores]))


def _compute_common_step(scores: Iterable[float]) -> float:
    divisor = math.gcd(*{round(score / _MIN_STEP) for score in scores})
    return round(divisor * _MIN_STEP, 6) or _MIN_STEP


def parse_scales(stored: Sequence[Mapping[str, Sequence[float]]]) -> Scales:
    return [{prompt: Scale(*row) for prompt, row in column.items()} for column in stored]
