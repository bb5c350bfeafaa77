"""Removing repeated passages, so that pasting a text again cannot raise its score."""

import re

_MIN_PASSAGE_LENGTH = 150
"""In characters, without whitespace. Writers repeat one sentence, but seldom two in a row."""
_PROBE_LENGTH = _MIN_PASSAGE_LENGTH // 3


def remove_repeats(text: str) -> str:
    """Return `text` without later copies of itself, or of any long passage in it."""
    characters, length = "".join(text.split()), _MIN_PASSAGE_LENGTH
    period = (characters * 2).find(characters, 1)
    if period in (-1, len(characters)) and not _has_repeated_probe(characters):
        return text
    copy_mask = bytearray(period) + b"\1" * (len(characters) - period)
    first_offsets: dict[str, int] = {}
    for start in range(period - length + 1):
        if first_offsets.setdefault(characters[start : start + length], start) + length <= start:
            copy_mask[start : start + length] = b"\1" * length
    units = re.findall(r"\S\s*", text)
    return "".join(unit for unit, is_copy in zip(units, copy_mask, strict=True) if not is_copy)


def _has_repeated_probe(characters: str) -> bool:
    """A fast necessary condition: every repeated passage contains a complete probe."""
    starts = range(0, len(characters) - _PROBE_LENGTH + 1, _MIN_PASSAGE_LENGTH - _PROBE_LENGTH)
    return any(characters.find(characters[i : i + _PROBE_LENGTH], i + 1) >= 0 for i in starts)
