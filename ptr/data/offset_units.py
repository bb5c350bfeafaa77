"""Converting offsets in another tool's unit to character offsets."""

import re
from collections.abc import Sequence

from ptr.data.offset_validation import is_same_name
from ptr.data.spans import Offsets

OFFSET_UNITS = ("utf-16", "graphemes", "characters")
"""The units that a user can select, in order of precedence."""
_INSIDE_CHARACTER = -1


class OffsetConverter:
    """Converts the offsets of one text.

    `unit` is one of `OFFSET_UNITS`, "utf-8", or "crlf" for characters with CRLF counted as one.
    """

    def __init__(self, text: str, unit: str) -> None:
        self._character_offsets = _list_character_offsets(text, unit)

    def convert(self, span: Offsets) -> Offsets | None:
        """Return None if a boundary is outside the text or inside a character."""
        if not all(0 <= offset < len(self._character_offsets) for offset in span):
            return None
        start, end = (self._character_offsets[offset] for offset in span)
        return None if _INSIDE_CHARACTER in (start, end) else (start, end)


def _list_character_offsets(text: str, unit: str) -> Sequence[int]:
    """Return the character offset of each offset in `unit`."""
    if unit == "characters" or (text.isascii() and "\r\n" not in text):
        return range(len(text) + 1)
    if unit == "graphemes":
        # Imported here, because few files need it.
        import regex

        return [*(match.start() for match in regex.finditer(r"\X", text)), len(text)]
    if unit == "crlf":
        return [*(match.start() for match in re.finditer(r"(?s)\r\n|.", text)), len(text)]
    encoding, unit_size = ("utf-8", 1) if unit == "utf-8" else ("utf-16-le", 2)
    offsets = []
    for index, char in enumerate(text):
        unit_count = len(char.encode(encoding, "surrogatepass")) // unit_size
        offsets += [index] + [_INSIDE_CHARACTER] * (unit_count - 1)
    return [*offsets, len(text)]


def locate_named_spans(
    text: str, spans: Sequence[tuple[Offsets, str | None]], units: Sequence[str]
) -> list[Offsets] | None:
    """Convert `spans` from the first of `units` in which each selects its name, if it has one."""
    for unit in units:
        converter, located = OffsetConverter(text, unit), []
        for span, name in spans:
            offsets = converter.convert(span)
            if offsets is None or not (name is None or is_same_name(name, text[slice(*offsets)])):
                break
            located.append(offsets)
        else:
            return located
    return None
