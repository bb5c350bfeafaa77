"""Validating offsets against their text, and diagnosing the cause of a mismatch."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ptr.data.spans import Offsets, is_inside_word
from ptr.utils.errors import RecordError, truncate_repr

_FIX = "Use zero-based character offsets with an exclusive end."
_NFD_CAUSE = "The text's accents seem to have been decomposed (NFD) after annotation."
_ENCODINGS_BY_CAUSE = {
    "They seem to count UTF-16 units, as JavaScript does.": ("utf-16-le", 2),
    "They seem to count UTF-8 bytes.": ("utf-8", 1),
}


class SpanAnnotation(NamedTuple):
    """The offsets, and optionally the text, that a record specifies for an entity."""

    role: str
    offsets: Offsets
    name: str | None = None


def check_span_bounds(span: Offsets, length: int, role: str, unit: str = "characters") -> Offsets:
    start, end = span
    if not 0 <= start < end <= length:
        problem = "empty or reversed" if end <= start else "outside its text"
        raise RecordError(
            f"the span of {role} is {problem}: expected 0 <= start < end <= {length} ({unit}, "
            f"end exclusive), found {start} to {end}. Correct its offsets."
        )
    return span


def validate_span_offsets(text: str, annotations: Sequence[SpanAnnotation]) -> None:
    """Raise `RecordError` if any offsets do not select their entity."""
    for role, (start, end), name in annotations:
        actual = text[start:end]
        if name is not None and not is_same_name(name, actual):
            for cause, selected in _iter_alternative_selections(text, start, end):
                if is_same_name(name, selected):
                    raise build_mismatch_error(role, name, actual, cause)
            check_span_bounds((start, end), len(text), role)
            raise build_mismatch_error(role, name, actual)
    _check_offset_unit(text, [annotation for annotation in annotations if annotation.name is None])
    for role, offsets, _ in annotations:
        start, end = check_span_bounds(offsets, len(text), role)
        if text[start:end].isspace():
            raise RecordError(f"the span of {role} contains only whitespace. Correct its offsets.")


def build_mismatch_error(
    role: str, name: str, actual: str, cause: str | None = None
) -> RecordError:
    fix = (
        f"{cause} {_FIX}"
        if cause
        else _describe_replaced_characters(name, actual)
        or "Check that they count from 0, in the format's unit, with the end exclusive."
    )
    return RecordError(
        f"{role} is named {truncate_repr(name)}, but its offsets select {truncate_repr(actual)}. "
        f"{fix}"
    )


def is_same_name(name: str, actual: str) -> bool:
    """Compare regardless of the normal form, and of whitespace, which tools collapse or drop."""
    return name == actual or _remove_whitespace(name) == _remove_whitespace(actual)


def _remove_whitespace(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).split())


def _describe_replaced_characters(name: str, actual: str) -> str | None:
    """Describe the difference if the offsets are correct, and only some characters differ."""
    name, actual = _remove_whitespace(name), _remove_whitespace(actual)
    pairs = [pair for pair in zip(name, actual, strict=False) if pair[0] != pair[1]]
    if len(name) != len(actual) or not 0 < 2 * len(pairs) <= len(name):
        return None
    is_quote = all(char in "'\"`" or "QUOTATION" in unicodedata.name(char, "") for char in pairs[0])
    return (
        f"Only {'quotation marks' if is_quote else 'some characters'} differ: the name has "
        f"{pairs[0][0]!r} where the text has {pairs[0][1]!r}. Spell the name as the text does."
    )


def _iter_alternative_selections(text: str, start: int, end: int) -> Iterator[tuple[str, str]]:
    """Yield each possible cause of a mismatch, with the text that the offsets then select."""
    for cause, (encoding, unit_size) in _ENCODINGS_BY_CAUSE.items():
        yield (
            cause,
            text.encode(encoding)[start * unit_size : end * unit_size].decode(encoding, "replace"),
        )
    yield _NFD_CAUSE, unicodedata.normalize("NFC", text)[start:end]
    yield "Its end seems to be inclusive.", text[start : end + 1]
    yield "They seem to count from 1.", text[start - 1 : end - 1]
    yield "They seem to count from 1, with the end inclusive.", text[start - 1 : end]
    yield "The text's line endings seem to have changed.", text.replace("\r\n", "\n")[start:end]
    for pattern in (r"\S+", r"\w+|\S"):
        tokens = [match.span() for match in re.finditer(pattern, text)]
        for token_spans in (tokens[start:end], tokens[start : end + 1]):
            if token_spans:
                selected = text[token_spans[0][0] : token_spans[-1][1]]
                yield "They seem to count tokens.", selected
                yield "They seem to count tokens.", selected.strip(".,;:!?\"'()")


def _check_offset_unit(text: str, annotations: Sequence[SpanAnnotation]) -> None:
    """Without entity text, reject offsets that split words only when read as characters."""

    def splits_word(boundaries: Sequence[int], text: str = text) -> bool:
        return any(offset > len(text) or is_inside_word(text, offset) for offset in boundaries)

    misaligned = [annotation for annotation in annotations if splits_word(annotation.offsets)]
    if not misaligned:
        return
    boundaries = [offset for annotation in annotations for offset in annotation.offsets]
    causes = []
    for cause, (encoding, unit_size) in _ENCODINGS_BY_CAUSE.items():
        encoded = text.encode(encoding)
        if min(boundaries) >= 0 and max(boundaries) * unit_size <= len(encoded):
            with suppress(UnicodeDecodeError):
                if not splits_word(
                    [len(encoded[: offset * unit_size].decode(encoding)) for offset in boundaries]
                ):
                    causes.append(cause)
    if not splits_word(boundaries, unicodedata.normalize("NFC", text)):
        causes.append(_NFD_CAUSE)
    if len(misaligned) == len(annotations) > 1 and max(boundaries) <= len(
        re.findall(r"\w+|\S", text)
    ):
        causes.append("They seem to count tokens.")
    if causes:
        role, (start, end), _ = misaligned[0]
        raise RecordError(
            f"the offsets of {role} select {truncate_repr(text[start:end])}, which does not match "
            f"word boundaries. {causes[0]} {_FIX} If they are correct, add the entity's text."
        )
