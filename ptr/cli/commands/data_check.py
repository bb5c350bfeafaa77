"""`data check`: name the format of a data set, count it, and list every invalid record."""

import argparse
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ptr.cli.arguments import add_reader_flags, get_read_options
from ptr.cli.messages import insert_flags
from ptr.utils.errors import InputError, RecordError

if TYPE_CHECKING:
    from ptr.data.checking import DataSummary

_UNTYPED_NAME = "(untyped)"


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("check", help="count the records and list every invalid one")
    parser.add_argument("--input", required=True, help="a file or a directory")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    add_reader_flags(parser)
    parser.set_defaults(run=run_check)


def run_check(arguments: argparse.Namespace) -> None:
    from ptr.data.checking import check_data

    summary = check_data(arguments.input, get_read_options(arguments))
    result = _build_result(summary)
    as_json = arguments.json
    print(json.dumps(result, ensure_ascii=False, indent=2) if as_json else _format_result(result))
    invalid_count = result["record_count"] - summary.valid_record_count
    # An error in a file's syntax belongs to no record, so it cannot be skipped.
    is_skippable = invalid_count == len(summary.errors) and summary.valid_record_count > 0
    if summary.errors and not (is_skippable and arguments.skip_invalid):
        fix = "Correct them, or set `skip_invalid`." if is_skippable else "Correct them."
        raise RecordError(f"found {len(summary.errors)} errors. {fix}", arguments.input)


def _build_result(summary: DataSummary) -> dict[str, Any]:
    report = summary.report
    formats = dict(report.format_counts.most_common())
    return {
        "format": next(iter(formats), None),
        "formats": formats,
        "record_count": report.format_counts.total(),
        "valid_record_count": summary.valid_record_count,
        "entity_count": summary.entity_counts.total(),
        "entity_types": {
            name or _UNTYPED_NAME: count for name, count in summary.entity_counts.most_common()
        },
        "relation_count": summary.relation_counts.total(),
        "relation_labels": dict(summary.relation_counts.most_common()),
        "skipped_files": report.skipped_files,
        "warnings": list(map(_describe, report.list_notices())),
        "errors": [_describe(error) | {"code": error.code} for error in summary.errors],
    }


def _describe(error: InputError) -> dict[str, str | None]:
    return {"location": error.location, "message": insert_flags(error.message)}


def _format_result(result: Mapping[str, Any]) -> str:
    def format_counts(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{name} {count:,}" for name, count in counts.items())

    formats = result["formats"]
    format_names = format_counts(formats) if len(formats) > 1 else result["format"]
    lines = [
        f"format:    {format_names or 'unknown'}",
        f"records:   {result['record_count']:,} ({result['valid_record_count']:,} valid)",
    ]
    for title, counts in (("entities:", "entity_types"), ("relations:", "relation_labels")):
        details = f" ({format_counts(result[counts])})" if result[counts] else ""
        lines.append(f"{title:<11}{sum(result[counts].values()):,}{details}")
    lines += [f"skipped: {path}: {reason}" for path, reason in result["skipped_files"].items()]
    for severity in ("warning", "error"):
        lines += [f"{severity}: {e['location']}: {e['message']}" for e in result[f"{severity}s"]]
    return "\n".join(lines)
