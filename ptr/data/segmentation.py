"""Splitting a text into sentences.

A false split loses a relation, and a missed one pairs entities that are unrelated.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise

from ptr.data.line_breaks import find_line_boundaries
from ptr.data.sentence_ends import find_punctuation_boundaries
from ptr.data.spans import Offsets, trim_span
from ptr.schema.documents import Document


def split_sentences(text: str, entities: Iterable[Offsets] = ()) -> list[Offsets]:
    """Return the sentence spans, without surrounding whitespace. No entity is split."""
    return _build_sentences(text, _remove_covered(sorted(_find_boundaries(text)), entities))


def split_document(document: Document) -> list[Offsets]:
    """A text without a certain boundary may be one sentence, so no relation of it is split."""
    mentions, is_certain = document.mentions or (), _find_boundaries(document.text)
    boundaries = list(_remove_covered(sorted(is_certain), (each.offsets for each in mentions)))
    if not any(is_certain[offset] for offset in boundaries):
        relations = *(document.relations or ()), *document.unknown_label_relations
        pairs = ((mentions[each.subject], mentions[each.object]) for each in relations)
        spans = ((min(a.start, b.start), max(a.end, b.end)) for a, b in pairs)
        boundaries = list(_remove_covered(boundaries, spans))
    return _build_sentences(document.text, boundaries)


def find_sentence_index(sentences: list[Offsets], offset: int) -> int:
    """Return the index of the last sentence that starts at or before `offset`."""
    return bisect_right(sentences, offset, key=min) - 1


def _find_boundaries(text: str) -> dict[int, bool]:
    """Return the offset of each boundary within the text, and whether it is certain."""
    start, end = trim_span(text, 0, len(text))
    boundaries: dict[int, bool] = {}
    for offset, is_certain in (*find_punctuation_boundaries(text), *find_line_boundaries(text)):
        if start < offset < end:
            boundaries[offset] = is_certain or boundaries.get(offset, False)
    return boundaries


def _remove_covered(boundaries: Iterable[int], spans: Iterable[Offsets]) -> Iterator[int]:
    """Yield those of the sorted `boundaries` that are inside none of `spans`."""
    pending_spans, max_end = sorted(spans, reverse=True), 0
    for boundary in boundaries:
        while pending_spans and pending_spans[-1][0] < boundary:
            max_end = max(max_end, pending_spans.pop()[1])
        if boundary >= max_end:
            yield boundary


def _build_sentences(text: str, boundaries: Iterable[int]) -> list[Offsets]:
    spans = (trim_span(text, *span) for span in pairwise([0, *boundaries, len(text)]))
    return [(start, end) for start, end in spans if start < end]
