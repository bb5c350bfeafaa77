"""`rules draft`: a working rule file from labeled data."""

import argparse
import logging
import re
from pathlib import Path
from typing import Any

from ptr.cli.arguments import add_reader_flags, get_read_options
from ptr.data.loading import read_input_records
from ptr.utils.errors import OutputError
from ptr.utils.file_io import write_text

logger = logging.getLogger(__name__)

_HEADER = "# Drafted from labeled data. Phrases that read as plain sentences need fewer examples.\n"
_LABEL_SEPARATOR = re.compile(r",(?![^(]*\))")
"""A comma inside parentheses belongs to a label, as in Cause-Effect(e1,e2)."""


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("draft", help="write a rule file from labeled data")
    add = parser.add_argument
    add("--input", required=True, help="labeled examples or documents")
    add("--output", help="the TOML file to write (default: standard output)")
    add("--negative", help="the label that means no relation (default: recognized by its name)")
    add("--symmetric", default="", help="the labels that hold in both directions: A,B")
    add("--model", help="a masked language model that selects the label words from the examples")
    add_reader_flags(parser)
    parser.set_defaults(run=run_draft)


def run_draft(arguments: argparse.Namespace) -> None:
    from ptr.rule_induction.annotations import collect_annotated_examples
    from ptr.rule_induction.draft import draft_rules
    from ptr.rule_induction.label_names import read_label_names
    from ptr.rules.writing import format_rules

    output = arguments.output
    if output and Path(output).is_file() and Path(output).stat().st_size:
        raise OutputError("the file exists. Remove it, or choose another `output`.", output)
    records = list(read_input_records(arguments.input, options=get_read_options(arguments)))
    examples = collect_annotated_examples(records, arguments.skip_invalid)
    symmetric = [name.strip() for name in _LABEL_SEPARATOR.split(arguments.symmetric)]
    label_names = read_label_names(arguments.input)
    rules = draft_rules(examples, arguments.negative, list(filter(None, symmetric)), label_names)
    if arguments.model:
        from ptr.rule_induction.label_word_search import search_label_words

        rules = search_label_words(rules, examples, arguments.model)
    write_text(output, _HEADER + format_rules(rules))
    if rules.negative:
        logger.info(
            "Drafted %d rules, with %r as the negative label. To use another, set `negative`.",
            len(rules.labels),
            rules.negative,
        )
