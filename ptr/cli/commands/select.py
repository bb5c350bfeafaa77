"""`select`: the texts of a pool that are most worth labeling next, pre-annotated."""

import argparse
from pathlib import Path
from typing import Any

from ptr.cli.extraction import add_entity_flags, run_extraction
from ptr.cli.inference import add_inference_flags
from ptr.data.formats.registry import ReadOptions
from ptr.data.loading import read_input_records
from ptr.utils.errors import OutputError
from ptr.writers import DOCUMENT_FORMATS

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("select", help="select the texts most worth labeling next")
    add_inference_flags(parser, has_prompt_flags=False)
    add_entity_flags(parser)
    add = parser.add_argument
    add("--count", type=int, required=True, help="how many texts to select")
    add(
        "--exclude",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="the files or directories that are already labeled",
    )
    add("--format", choices=DOCUMENT_FORMATS, help="the tool to label in (default: documents)")
    parser.set_defaults(run=run_select)


def run_select(arguments: argparse.Namespace) -> None:
    from ptr.active_learning.selection import check_count, select_documents

    check_count(arguments.count)
    if arguments.format is None and Path(arguments.output or "").suffix.lower() in _TABLE_SUFFIXES:
        raise OutputError(
            "cannot write documents as a table. End `output` with .jsonl.", arguments.output
        )
    options = ReadOptions(skip_invalid=arguments.skip_invalid)
    excluded = [x for path in arguments.exclude for x in read_input_records(path, True, options)]
    run_extraction(
        arguments,
        lambda extractor, records: extractor.extract_stream(
            select_documents(extractor, records, arguments.count, excluded)
        ),
        arguments.format or "documents",
        other_inputs=arguments.exclude,
    )
