"""`extract`: the triples in documents or raw text."""

import argparse
from typing import Any

from ptr.cli.extraction import add_entity_flags, run_extraction
from ptr.cli.inference import add_inference_flags
from ptr.writers import DOCUMENT_FORMATS
from ptr.writers.tabular import resolve_output_format


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("extract", help="extract triples from documents or raw text")
    add_inference_flags(parser)
    add_entity_flags(parser)
    add = parser.add_argument
    add("--threshold", type=float, help="give a pair its best relation if its score reaches this")
    add(
        "--format",
        choices=("jsonl", "csv", *DOCUMENT_FORMATS),
        help="a record per triple, or per document (default: csv for a .csv --output, else jsonl)",
    )
    add("--html", help="also write a page that shows the triples in their text")
    parser.set_defaults(run=run_extract)


def run_extract(arguments: argparse.Namespace) -> None:
    run_extraction(
        arguments,
        lambda extractor, records: extractor.extract_stream(
            records, arguments.threshold, arguments.explain, arguments.screen
        ),
        resolve_output_format(arguments.output, arguments.format),
        arguments.html,
        arguments.explain,
    )
