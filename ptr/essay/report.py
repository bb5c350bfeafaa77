"""The HTML report and the CSV rows of scored essays."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from ptr.data.formats.fields import normalize_column_name
from ptr.essay.data import Prediction, ScoredEssay
from ptr.essay.metrics import Rating, collect_ratings, compute_agreement
from ptr.essay.scales import Scale, Scales
from ptr.writers.html import build_loss_chart, write_html

_MAX_MATRIX_SIZE = 61
_COARSE_STEP_COUNT = 10


def write_essay_report(
    path: str | Path,
    essays_by_title: Mapping[str, Sequence[ScoredEssay]],
    score_columns: Sequence[str],
    scales: Scales,
    group_columns: Sequence[str],
    log_history: Sequence[Mapping[str, float]] = (),
) -> None:
    sections = [
        _build_section(f"{title}: {column}", ratings, len(scored_essays), group_columns)
        for title, scored_essays in essays_by_title.items()
        for index, column in enumerate(score_columns)
        if (ratings := collect_ratings(scored_essays, scales, index))
    ]
    write_html(path, "essays.html", sections=sections, chart=build_loss_chart(log_history))


def _build_section(
    title: str, ratings: Sequence[Rating], essay_count: int, group_columns: Sequence[str]
) -> dict[str, Any]:
    groups_by_column = {"prompt": map_reduce(ratings, lambda rating: rating.essay.prompt)}
    for column in group_columns:
        groups_by_column[column] = map_reduce(ratings, partial(_get_group_name, column))
    by_scale = map_reduce(ratings, lambda rating: rating.scale)
    return {
        "title": title,
        "overall": compute_agreement(ratings),
        "count": len(ratings),
        "excluded_count": essay_count - len(ratings),
        "tables": {
            column: [(k, len(groups[k]), compute_agreement(groups[k])) for k in sorted(groups)]
            for column, groups in groups_by_column.items()
        },
        "matrices": {str(s): _build_confusion_matrix(s, group) for s, group in by_scale.items()},
    }


def _get_group_name(column: str, rating: Rating) -> str:
    cell = rating.essay.get_cell(column)
    return "" if cell is None else str(cell).strip()


def _build_confusion_matrix(scale: Scale, ratings: Sequence[Rating]) -> dict[str, Any]:
    span = scale.high - scale.low
    if span / scale.step >= _MAX_MATRIX_SIZE:
        scale = Scale(scale.low, scale.high, span / _COARSE_STEP_COUNT)
    counts = Counter((scale.round_score(r.gold), scale.round_score(r.predicted)) for r in ratings)
    step_indices = range(round(span / scale.step) + 1)
    scale_scores = {scale.round_score(scale.low + index * scale.step) for index in step_indices}
    scores = sorted(scale_scores.union(*counts))
    rows = [[counts[gold, predicted] for predicted in scores] for gold in scores]
    return {"labels": [f"{score:g}" for score in scores], "rows": rows}


def build_csv_rows(scored_essays: Iterable[ScoredEssay]) -> Iterator[list[Any]]:
    """Yield the header, and each essay's input columns followed by its prediction."""
    rows = [(_index_cells(e.cells), _flatten_prediction(p)) for e, p in scored_essays]
    # JSON records may each have different keys.
    input_keys = list(dict.fromkeys(key for cells, _ in rows for key in cells))
    header = [name for name, _ in input_keys]
    input_names = set(map(normalize_column_name, header))
    for name in rows[0][1]:
        while normalize_column_name(name) in input_names:
            name = f"ptr_{name}"
        header.append(name)
    yield header
    for cells, prediction in rows:
        yield [_format_cell(cells.get(key)) for key in input_keys] + list(prediction.values())


def _index_cells(cells: Sequence[tuple[str, Any]]) -> dict[tuple[str, int], Any]:
    """A table may have several unnamed columns, which their indices distinguish."""
    return {(name, 0 if name.strip() else i): value for i, (name, value) in enumerate(cells)}


def _format_cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _flatten_prediction(prediction: Prediction) -> dict[str, Any]:
    trait_scores = prediction["scores"] if len(prediction["scores"]) > 1 else {}
    scalars = {key: value for key, value in prediction.items() if key not in ("id", "scores")}
    return scalars | {f"score_{column}": score for column, score in trait_scores.items()}
