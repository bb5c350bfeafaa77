"""`essay train` and `essay predict`: score essays, and detect those that are off topic."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ptr.cli.arguments import (
    add_reader_flags,
    add_runtime_flags,
    add_training_parser,
    get_read_options,
)
from ptr.cli.inference import check_has_input
from ptr.cli.training import find_split_paths, run_training_command
from ptr.essay import defaults
from ptr.essay.data import Columns, ScoredEssay, check_has_columns, read_essays
from ptr.storage.output_paths import check_has_output_directory, check_outputs
from ptr.utils.file_io import STANDARD_INPUT, write_json_lines
from ptr.writers.tabular import resolve_output_format, write_csv

if TYPE_CHECKING:
    from ptr.training.arguments import PTRArguments


def add_parser(commands: Any) -> None:
    essay = commands.add_parser("essay", help="score essays, and find those that are off topic")
    actions = essay.add_subparsers(dest="action", required=True)
    parser = add_training_parser(actions, "train a scorer")
    add_reader_flags(parser, has_formats=False)
    add = parser.add_argument
    _add_column_flags(parser)
    multi_value: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--score_column", **multi_value, help="one for each trait (default: score)")
    add("--score_range", **multi_value, default=[], help="[PROMPT=|COLUMN=]LOW:HIGH[:STEP]")
    add("--model_name_or_path", "--model", default=defaults.ENCODER, help="(default: %(default)s)")
    for name, weight, loss in [
        ("alpha", defaults.ALPHA, "the score"),
        ("beta", defaults.BETA, "prompt prediction"),
        ("gamma", defaults.GAMMA, "prompt matching"),
    ]:
        add(f"--{name}", type=float, default=weight, help=f"weights {loss} (default: %(default)s)")
    add("--frozen_layers", type=int, help="how many lowest layers are frozen (default: all but 2)")
    parser.set_defaults(run=run_train)

    parser = actions.add_parser("predict", help="score essays with a trained model")
    add = parser.add_argument
    add("--model", required=True, help="the output directory of essay train")
    add("--input", default=STANDARD_INPUT, help="a table or JSON Lines (default: standard input)")
    add("--output", help="the file to write (default: standard output)")
    add("--format", choices=("jsonl", "csv"), help="default: csv for a .csv --output, else jsonl")
    add("--html", help="also write a report on the agreement with the input's own scores")
    _add_column_flags(parser)
    add_reader_flags(parser, has_formats=False)
    add_runtime_flags(parser)
    parser.set_defaults(run=run_predict)


def _add_column_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    for role, names in defaults.COLUMN_NAMES.items():
        add(f"--{role}_column", help=f"(default: a trained model's own, or {' or '.join(names)})")
    add(
        "--group_column", nargs="+", action="extend", default=[], help="groups the report's metrics"
    )


def run_train(arguments: argparse.Namespace) -> None:
    check_has_output_directory(arguments.output_dir)
    scores = [name.strip() for name in ",".join(arguments.score_column or ["score"]).split(",")]
    columns = Columns(arguments.text_column, arguments.prompt_column, scores, arguments.id_column)

    def train(args: PTRArguments) -> dict[str, Any]:
        from ptr.essay.workflow import run_essay_training

        return run_essay_training(
            args,
            split_paths=find_split_paths(arguments),
            columns=columns,
            model=arguments.model_name_or_path,
            group_columns=arguments.group_column,
            score_range=arguments.score_range,
            alpha=arguments.alpha,
            beta=arguments.beta,
            gamma=arguments.gamma,
            skip_invalid=arguments.skip_invalid,
        )

    run_training_command(arguments, train)


def run_predict(arguments: argparse.Namespace) -> None:
    output, html, group_columns = arguments.output, arguments.html, arguments.group_column
    check_has_input(arguments)
    check_outputs([output, html], [arguments.input], [arguments.model])
    is_csv = resolve_output_format(output, arguments.format) == "csv"

    from ptr.backends.distributed import initialize_distributed
    from ptr.essay.report import build_csv_rows, write_essay_report
    from ptr.essay.scorer import EssayScorer

    with initialize_distributed(arguments.device) as distributed:
        scorer = EssayScorer.from_pretrained(
            arguments.model,
            distributed.device,
            arguments.precision,
            show_progress=arguments.show_progress,
            distributed=distributed,
        )
        explicit_columns = {
            role: name
            for role in defaults.COLUMN_NAMES
            if (name := getattr(arguments, f"{role}_column"))
        }
        columns = replace(scorer.columns, **explicit_columns)
        essays = read_essays(arguments.input, columns, get_read_options(arguments), bool(html))
        report_columns = [columns.scores[0], *group_columns] if html else []
        check_has_columns(essays, [*explicit_columns.values(), *report_columns])

        def write(stream: Iterator[ScoredEssay]) -> None:
            scored_essays = list(stream)
            if is_csv:
                write_csv(output, build_csv_rows(scored_essays))
            else:
                write_json_lines(output, (prediction for _, prediction in scored_essays))
            if html:
                sections = {"Essays": scored_essays}
                write_essay_report(html, sections, columns.scores, scorer.scales, group_columns)

        distributed.write_on_first_rank(write, scorer.predict_stream(essays))
