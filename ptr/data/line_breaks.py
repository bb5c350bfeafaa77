"""The line breaks that end a sentence: all but those of hard-wrapped text."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from more_itertools import split_when

from ptr.data.sentence_ends import SPACED_STOPS, UNSPACED_STOPS

_LINE_BREAK = re.compile(r"\r\n|[\n\r\v\x85\u2028]|(?P<paragraph>[\f\u2029])")
_QUOTE_PREFIX = re.compile(r"(?:> ?)*")
_STANDALONE_LINE = re.compile(r"#{1,6}\s|\||[^|]+\|[^|]+\||```|[\W_]*$")
"""A heading, a table row, a code fence, or a line without words."""
_LIST_MARKER = re.compile(r"(?:(?P<bullet>[•◦▪‣●])|[-*+\u2013]\s|\(?(?:\d{1,3}|[a-z])[.)]\s)\s*")
_FINAL_STOP = re.compile(rf"[{SPACED_STOPS}{UNSPACED_STOPS}](?:[^\w\s]|\[\d+\])*$")
_OPEN_END = re.compile(
    r"(?:[,(\u00ad\u3001\uff0c]|\w-|\b(?:a|an|and|as|at|by|for|from|in|of|on|or|the|to|with))$"
)
_FIRST_WORD = re.compile(r"\S{0,12}")
_LINE_END_LENGTH = 20
_MIN_WRAP_WIDTH, _MAX_WRAP_WIDTH = 30, 200
_MIN_FILLED_FRACTION = 0.6
"""A wrapped line and the next word take this much of the width, also in a proportional font."""
_MIN_UNIFORM_FRACTION = 0.8
_MAX_CONTINUED_FRACTION = 0.2
_MIN_LINE_COUNT = 4


class _Line(NamedTuple):
    text: str
    """Without surrounding whitespace and Markdown's quotation prefix."""
    end: int
    is_indented: bool
    is_standalone: bool

    @property
    def has_final_stop(self) -> bool:
        return _FINAL_STOP.search(self.text[-_LINE_END_LENGTH:]) is not None


def find_line_boundaries(text: str) -> Iterator[tuple[int, bool]]:
    """Yield the offset of each line end that ends a sentence, and whether that is certain."""
    if not _LINE_BREAK.search(text):
        return
    has_capitals = not text.islower()
    for paragraph in split_when(_read_lines(text), _are_separate):
        for block in _split_list_items(paragraph):
            if len(block) > 1:
                yield from ((end, False) for end in _find_unwrapped_ends(block, has_capitals))
            yield block[-1].end, True


def _read_lines(text: str) -> Iterator[_Line]:
    start = 0
    for match in _LINE_BREAK.finditer(text + "\n"):
        raw = _QUOTE_PREFIX.sub("", text[start : match.start()], count=1)
        line, end = raw.strip(), match.start() - len(raw) + len(raw.rstrip())
        yield _Line(line, end, raw[:1].isspace(), bool(_STANDALONE_LINE.match(line)))
        if match["paragraph"]:
            yield _Line("", match.end(), False, True)
        start = match.end()


def _are_separate(line: _Line, next_line: _Line) -> bool:
    are_table_rows = "\t" in line.text and "\t" in next_line.text
    return line.is_standalone or next_line.is_standalone or are_table_rows


def _split_list_items(lines: list[_Line]) -> Iterator[list[_Line]]:
    """A wrapped line may happen to begin with a dash or a number, so a list needs evidence."""
    markers = [_LIST_MARKER.match(line.text) for line in lines]
    is_list, start = bool(markers[0]), 0
    has_several = sum(map(bool, markers)) > 1
    for index, (previous, line) in enumerate(pairwise(lines), 1):
        if marker := markers[index]:
            is_capitalized = not line.text[marker.end() :][:1].islower()
            is_list |= bool(marker["bullet"]) or previous.text.endswith(":")
            is_list |= previous.has_final_stop or any(markers[index + 1 : index + 2])
            is_list |= has_several and is_capitalized
            if is_list:
                yield lines[start:index]
                start = index
    yield lines[start:]


def _find_unwrapped_ends(lines: Sequence[_Line], has_capitals: bool) -> Iterator[int]:
    is_item = bool(_LIST_MARKER.match(lines[0].text))
    continues = [
        bool(_OPEN_END.search(line.text[-_LINE_END_LENGTH:]))
        or (has_capitals and _starts_in_lowercase(next_line.text))
        or (is_item and next_line.is_indented)
        for line, next_line in pairwise(lines)
    ]
    width = max(len(line.text) for line in lines)
    is_wrapped = width <= _MAX_WRAP_WIDTH and (
        sum(continues) > _MAX_CONTINUED_FRACTION * len(continues) or _looks_wrapped(lines, width)
    )
    for (line, next_line), is_continued in zip(pairwise(lines), continues, strict=True):
        length = len(line.text) + 1 + len(_FIRST_WORD.findall(next_line.text)[0])
        if not is_continued and (not is_wrapped or length < _MIN_FILLED_FRACTION * width):
            yield line.end


def _starts_in_lowercase(line: str) -> bool:
    """A name such as "iPhone" or "mRNA" may begin a sentence."""
    word = line.split(maxsplit=1)[0]
    return word.lstrip("(\"'“")[:1].islower() and word.islower()


def _looks_wrapped(lines: Sequence[_Line], width: int) -> bool:
    """Decide by stops and line lengths, where the letter case does not show a continued line."""
    inner_lines = lines[:-1]
    if 2 * sum(line.has_final_stop for line in inner_lines) > len(inner_lines):
        return False
    if len(lines) < _MIN_LINE_COUNT:
        return lines[-1].has_final_stop
    is_uniform = all(len(line.text) >= _MIN_UNIFORM_FRACTION * width for line in inner_lines)
    is_cased = any(line.text[0].isupper() for line in lines[1:])
    return is_uniform and (lines[-1].has_final_stop or (width >= _MIN_WRAP_WIDTH and not is_cased))
