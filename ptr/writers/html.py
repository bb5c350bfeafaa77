"""Shared by the HTML reports: rendering, highlighted spans and the loss chart."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ptr.data.spans import Offsets
from ptr.utils.file_io import open_atomic_file

_CONTEXT_LENGTH = 160
_NON_WHITESPACE = re.compile(r"\S")
_ENVIRONMENT = Environment(
    loader=PackageLoader("ptr.writers"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_html(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(**values)


def write_html(path: str | Path, template: str, **values: Any) -> None:
    with open_atomic_file(path) as stream:
        stream.writelines(_ENVIRONMENT.get_template(template).generate(**values))


def mark_spans(text: str, marks: Iterable[tuple[Offsets, str]]) -> Iterator[tuple[str, str]]:
    """Split `text` into runs, each with the CSS classes of the `marks` that overlap it."""
    pending = sorted(set(marks), reverse=True)
    boundaries = sorted({0, len(text), *(offset for offsets, _ in pending for offset in offsets)})
    active: list[tuple[Offsets, str]] = []
    for start, end in pairwise(boundaries):
        while pending and pending[-1][0][0] <= start:
            active.append(pending.pop())
        active = [mark for mark in active if mark[0][1] > start]
        yield text[start:end], " ".join(sorted({name for _, name in active}))


def shorten_runs(runs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Replace unmarked text that is far from any mark with an ellipsis."""
    runs = list(runs)
    for index, (text, classes) in enumerate(runs):
        if not classes and len(text) > 3 * _CONTEXT_LENGTH:
            head = text[:_CONTEXT_LENGTH] if index > 0 or len(runs) == 1 else ""
            tail = text[-_CONTEXT_LENGTH:] if index < len(runs) - 1 else ""
            runs[index] = f"{head} … {tail}", classes
    return runs


def mark_sentences(
    text: str, sentences: Sequence[Offsets], marks: Sequence[tuple[Offsets, str]]
) -> list[tuple[str, str]]:
    """Return the runs of `sentences`, with an ellipsis for any text between two of them."""
    runs, previous_end = [], None
    for start, end in sentences:
        if previous_end is not None:
            is_adjacent = not _NON_WHITESPACE.search(text, previous_end, start)
            runs.append((" " if is_adjacent else " […] ", ""))
        sentence_marks = [
            ((max(mark_start, start) - start, min(mark_end, end) - start), name)
            for (mark_start, mark_end), name in marks
            if mark_start < end and start < mark_end
        ]
        runs += shorten_runs(mark_spans(text[start:end], sentence_marks))
        previous_end = end
    return runs


def build_loss_chart(log_history: Sequence[Mapping[str, float]]) -> dict[str, Any] | None:
    """Return the loss curves, with coordinates as fractions of the two axes."""
    curves = {
        name: [(entry["step"], entry[name]) for entry in log_history if name in entry]
        for name in ("loss", "mask_loss", "label_loss", "eval_loss")
    }
    points = [point for curve in curves.values() for point in curve]
    if not points:
        return None
    max_step, max_loss = (max(values) or 1 for values in zip(*points, strict=True))
    return {
        "max_step": max_step,
        "max_loss": max_loss,
        "curves": {
            name: [(step / max_step, loss / max_loss) for step, loss in curve]
            for name, curve in curves.items()
            if curve
        },
    }
