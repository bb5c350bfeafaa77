"""Formatting rules as editable TOML, with one line per rule."""

import tomli_w

from ptr.rules.rules import Rules


def format_rules(rules: Rules) -> str:
    table = dict(rules.to_dict())
    entries = table.pop("rules")
    lines = [*(_format_assignment(key, value) for key, value in table.items()), "", "[rules]"]
    for label, entry in entries.items():
        inline = ", ".join(_format_assignment(key, value) for key, value in entry.items())
        lines.append(f"{_format_assignment(label, 0).removesuffix('0')}{{ {inline} }}")
    return "\n".join(lines) + "\n"


def _format_assignment(key: str, value: object) -> str:
    """Format `key = value` on one line. tomli_w writes a list on several lines."""
    lines = tomli_w.dumps({key: value}, indent=0).rstrip("\n").split("\n")
    return lines[0] + " ".join(lines[1:-1]).rstrip(",") + "]" if len(lines) > 1 else lines[0]
