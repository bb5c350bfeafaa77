"""`predict`: one relation for each example of a file."""

import argparse
from typing import Any

from ptr.cli.inference import add_inference_flags, run_extractor
from ptr.storage.output_paths import check_outputs
from ptr.utils.file_io import write_json_lines


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("predict", help="predict the relation of each example")
    add_inference_flags(parser)
    parser.add_argument("--top_k", type=int, help="add this many of the most probable labels")
    parser.set_defaults(run=run_predict)


def run_predict(arguments: argparse.Namespace) -> None:
    top_k, explain = arguments.top_k, arguments.explain
    check_outputs([arguments.output], [arguments.input, arguments.rules], [arguments.model])
    run_extractor(
        arguments,
        lambda extractor, records: extractor.predict_stream(
            records, top_k, explain, arguments.screen
        ),
        lambda _, predictions: write_json_lines(arguments.output, predictions),
    )
