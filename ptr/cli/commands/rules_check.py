"""`rules check`: validate a rule file, and show what the model will read."""

import argparse
import json
from typing import Any

from ptr.cli.arguments import add_reader_flags, get_read_options
from ptr.data.loading import read_input_records
from ptr.utils.errors import LabelError


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("check", help="validate rules and show each as a sentence")
    parser.add_argument("rules", help="a built-in name or a TOML file")
    parser.add_argument("--input", help="examples or documents to validate against the rules")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    add_reader_flags(parser)
    parser.set_defaults(run=run_check)


def run_check(arguments: argparse.Namespace) -> None:
    from ptr.data.statistics import summarize_labels
    from ptr.rules import Rules

    rules = Rules.load(arguments.rules)
    report: dict[str, Any] = {
        "labels": rules.labels,
        "negative": rules.negative,
        "masks": len(rules.mask_words),
        "words": rules.mask_words,
        "sentences": {label: rules.render_template(label) for label in rules.labels},
    }
    if arguments.input:
        records = read_input_records(arguments.input, options=get_read_options(arguments))
        report |= summarize_labels(records, rules, arguments.skip_invalid)
    print(
        json.dumps(report, ensure_ascii=False, indent=2)
        if arguments.json
        else _format_report(report)
    )
    if unknown := report.get("unknown_labels"):
        raise LabelError(
            f"no rule has the labels {', '.join(map(repr, unknown))}. Correct them, or add rules "
            "for them.",
            arguments.input,
        )


def _format_report(report: dict[str, Any]) -> str:
    width, lines = max(map(len, report["labels"])), []
    for label, sentence in report["sentences"].items():
        count = f"{report['counts'][label]:6d}  " if "counts" in report else ""
        lines.append(f"{label:<{width}}  {count}{sentence}")
    sizes = ", ".join(str(len(words)) for words in report["words"])
    lines += ["", f"{len(report['labels'])} labels on {report['masks']} masks ({sizes} words)."]
    for label, count in report.get("unknown_labels", {}).items():
        lines.append(f"No rule for {label}: {count} examples.")
    if ids := report.get("type_violations"):
        lines.append(
            f"{len(ids)} examples violate their rule's types, first: {', '.join(ids[:10])}."
        )
    return "\n".join(lines)
