"""`score`: compare predictions, triples or documents with gold labels."""

import argparse
import json
from functools import partial
from typing import Any

from ptr.cli.arguments import add_reader_flags


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("score", help="score predictions against gold labels")
    add = parser.add_argument
    add("--rules", required=True, help="a built-in name or a TOML file")
    add("--gold", required=True, help="labeled examples or documents, or id<TAB>label lines")
    add("--predictions", required=True, help="what predict or extract wrote, or id<TAB>label lines")
    add(
        "--match",
        choices=("strict", "boundaries", "overlap"),
        default="boundaries",
        help="a triple needs exact spans and types, exact spans (default), or overlapping spans",
    )
    add("--json", action="store_true", help="print JSON instead of a table")
    add("--html", help="also write a report with a confusion matrix and the worst errors")
    add_reader_flags(parser)
    parser.set_defaults(run=run_score)


def run_score(arguments: argparse.Namespace) -> None:
    from ptr.evaluation.metrics import format_metrics
    from ptr.evaluation.scoring import score_files

    names = "rules", "gold", "predictions", *(score_files.__kwdefaults__ or ())
    metrics = score_files(**{name: getattr(arguments, name) for name in names})
    as_json = partial(json.dumps, ensure_ascii=False, indent=2)
    print(as_json(metrics) if arguments.json else format_metrics(metrics))
