"""The text of a PDF file. A PDF stores only positions, so blocks are inferred from the layout."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ptr.utils import limits
from ptr.utils.errors import FileError
from ptr.utils.lazy_imports import import_extra

# PDFium reports a hyphen at the end of a line as one of these, and no line break after it.
_LINE_END_HYPHENS = "\x02\ufffe"
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_NEIGHBOR_COUNT = 4
_MAX_HEIGHT_RATIO = 1.15
_MAX_PITCH_RATIO = 1.25
_MIN_PITCH_IN_HEIGHTS, _MAX_PITCH_IN_HEIGHTS = 0.7, 2.4
_MIN_WRAPPED_WIDTH_RATIO = 0.75
_MIN_WRAPPED_WIDTH_IN_HEIGHTS = 12
_MIN_CELL_GAP_IN_HEIGHTS = 1.5


@dataclass(frozen=True)
class _Line:
    text: str
    left: float
    right: float
    bottom: float
    height: float
    is_table_row: bool


def extract_pdf_text(content: bytes) -> str:
    """Return the text, with an empty line after each paragraph, heading, item and table row."""
    pdfium = import_extra("pypdfium2", "documents")
    lines, length = list[_Line](), 0
    try:
        with pdfium.PdfDocument(content) as document:
            for page in document:
                with closing(page):
                    text_page = page.get_textpage()
                    length += text_page.count_chars()
                    limit = limits.MAX_DOCUMENT_LENGTH
                    limits.check_size("the text", length, "characters", limit, "Split the file.")
                    lines += _read_lines(text_page, pdfium.raw)
    except pdfium.PdfiumError as error:
        raise FileError(
            f"not a PDF file, or a damaged or encrypted one. {error} Save it again, without a "
            "password."
        ) from None
    text = "".join(_join_lines(lines))
    # PDFium may report a character outside the BMP as two surrogates.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)


def _read_lines(text_page: Any, raw_api: Any) -> Iterator[_Line]:
    codes = (raw_api.FPDFText_GetUnicode(text_page, i) for i in range(text_page.count_chars()))
    page_text = "".join(chr(code) if 0 < code <= 0x10FFFF else " " for code in codes)
    for line in re.finditer(f"[^\r\n{_LINE_END_HYPHENS}]+[{_LINE_END_HYPHENS}]?", page_text):
        # Each word has its text, and the boxes (left, bottom, right, top) of its two ends.
        words = [
            (
                word[0],
                text_page.get_charbox(line.start() + word.start(), loose=True),
                text_page.get_charbox(line.start() + word.end() - 1, loose=True),
            )
            for word in re.finditer(r"\S+", line[0])
        ]
        if not words:
            continue
        # Medians, so that a superscript changes neither the height nor the bottom.
        height = sorted(box[3] - box[1] for _, box, _ in words)[len(words) // 2]
        is_cell_gap = [
            following[0] - previous[2] > _MIN_CELL_GAP_IN_HEIGHTS * height
            for (_, _, previous), (_, following, _) in pairwise(words)
        ]
        text = words[0][0] + "".join(
            (" | " if is_gap else " ") + word
            for is_gap, (word, _, _) in zip(is_cell_gap, words[1:], strict=True)
        )
        bottom = sorted(box[1] for _, box, _ in words)[len(words) // 2]
        yield _Line(text, words[0][1][0], words[-1][2][2], bottom, height, any(is_cell_gap))


def _join_lines(lines: Sequence[_Line]) -> Iterator[str]:
    for index, (line, following) in enumerate(pairwise(lines)):
        neighbors = lines[max(index - _NEIGHBOR_COUNT, 0) : index + _NEIGHBOR_COUNT + 1]
        if line.text[-1] in _LINE_END_HYPHENS:
            yield line.text[:-1] + ("" if following.text[0].islower() else "-")
        else:
            yield line.text + ("\n\n" if _ends_block(line, following, neighbors) else "\n")
    if lines:
        yield lines[-1].text.rstrip(_LINE_END_HYPHENS)


def _ends_block(line: _Line, following: _Line, neighbors: Sequence[_Line]) -> bool:
    """A block ends at a table row, a change of font size, a vertical gap or a short line."""
    heights = line.height, following.height
    if (
        line.is_table_row
        or following.is_table_row
        or max(heights) > _MAX_HEIGHT_RATIO * min(heights)
    ):
        return True
    pitches = (first.bottom - second.bottom for first, second in pairwise(neighbors))
    # A smaller pitch is a formula, or the jump to the next column or page.
    min_pitch = _MIN_PITCH_IN_HEIGHTS * line.height
    usual_pitch = min((each for each in pitches if each > min_pitch), default=line.height)
    max_pitch = min(_MAX_PITCH_RATIO * usual_pitch, _MAX_PITCH_IN_HEIGHTS * line.height)
    if line.bottom - following.bottom > max_pitch:
        return True
    min_width = max(
        _MIN_WRAPPED_WIDTH_RATIO * max(each.right - each.left for each in neighbors),
        _MIN_WRAPPED_WIDTH_IN_HEIGHTS * line.height,
    )
    return line.right - line.left < min_width and not following.text[0].islower()
