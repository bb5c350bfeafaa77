"""`graph`: merge the triples of any number of documents into one set of facts."""

import argparse
from typing import Any

from ptr.cli.arguments import add_reader_flags
from ptr.storage.output_paths import check_outputs


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("graph", help="merge triples into a graph of facts")
    add = parser.add_argument
    add("--input", required=True, help="what extract wrote: a file, a directory, or - for stdin")
    add("--output", help="a .json, .csv, .graphml or .html file (default: JSON on standard output)")
    add("--aliases", help="a table with the columns alias and name, of further names to merge")
    add("--threshold", type=float, help="omit the triples with a lower score")
    add("--rules", help="a built-in name or a TOML file, to merge a relation with its inverse")
    add_reader_flags(parser, has_formats=False)
    parser.set_defaults(run=run_graph)


def run_graph(arguments: argparse.Namespace) -> None:
    from ptr.graph.building import build_graph
    from ptr.graph.graph import find_writer

    check_outputs([arguments.output], [arguments.input, arguments.aliases, arguments.rules])
    write = find_writer(arguments.output)
    names = "aliases", "threshold", "rules", "skip_invalid"
    graph = build_graph(arguments.input, **{name: getattr(arguments, name) for name in names})
    write(graph, arguments.output)
