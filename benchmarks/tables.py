"""Printing measurements as a Markdown table."""

from statistics import mean
from typing import Any

type Rows = dict[str, dict[str, Any]]
"""The values by row name and column name. A list has one score per seed."""

BASELINE_ROW = "transformers"


def print_table(title: str, rows: Rows) -> None:
    """Print `rows`. Each time is followed by its speedup over `BASELINE_ROW`, if there is one."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    baseline = rows.get(BASELINE_ROW, {})
    print(f"\n| {title} | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for name, row in rows.items():
        cells = [_format_cell(column, row.get(column), baseline.get(column)) for column in columns]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _format_cell(column: str, value: Any, baseline: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        per_seed = f" ({', '.join(f'{score:.1f}' for score in value)})" if value[1:] else ""
        return f"{mean(value):.1f}{per_seed}"
    text = f"{value:,.{0 if value >= 100 else 1 if value >= 2 else 2}f}"
    if baseline and column.endswith((" s", " ms")):
        return f"{text} ({baseline / value:.{2 if baseline < value else 1}f}x)"
    return text
