"""The results of accuracy.py as a table and a plot."""

from pathlib import Path
from statistics import mean, stdev
from typing import Any

from more_itertools import map_reduce
from tables import Rows, print_table

type Record = dict[str, Any]

_LEGEND_LABELS = {
    "unlabeled": "self-trained",
    "default": "default recipe",
    "paper": "paper recipe",
    "marker": "classifier",
}
_AVERAGED_METRICS = ("precision", "recall", "macro_f1", "calibration_error")


def print_summary(records: list[Record]) -> None:
    rows: Rows = {}
    for name, runs in sorted(map_reduce(records, _format_run_name).items()):
        scores = [100 * run["micro_f1"] for run in sorted(runs, key=lambda run: run["seed"])]
        rows[name] = {
            "micro_f1": scores,
            "standard deviation": [stdev(scores)] if scores[1:] else None,
        }
        rows[name] |= {key: [mean(100 * run[key] for run in runs)] for key in _AVERAGED_METRICS}
    print_table("runs", rows)


def _format_run_name(record: Record) -> str:
    name = f"{record['setting']}, {record['system']}"
    if "learning_rate" in record:
        name += f" at {record['learning_rate']:g} for {record['step_factor']:g}x steps"
    return name


def draw_curves(records: list[Record], path: Path) -> None:
    """Plot SemEval's mean F1 against K. An error bar shows the range over the seeds."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    k_values = (8, 16, 32)
    scores = map_reduce(
        records, lambda run: (run["system"], run["setting"]), lambda run: 100 * run["micro_f1"]
    )
    for system, label in _LEGEND_LABELS.items():
        points = {k: runs for k in k_values if (runs := scores.get((system, f"semeval-{k}")))}
        lower_errors = [mean(runs) - min(runs) for runs in points.values()]
        upper_errors = [max(runs) - mean(runs) for runs in points.values()]
        means = [mean(runs) for runs in points.values()]
        axes.errorbar(
            list(points), means, [lower_errors, upper_errors], marker="o", capsize=3, label=label
        )
    axes.set_xscale("log", base=2)
    axes.set_xticks(k_values, map(str, k_values))
    axes.set(xlabel="examples per label", ylabel="micro-F1", title="SemEval-2010, roberta-base")
    axes.grid(alpha=0.3)
    axes.legend()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ptr"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
