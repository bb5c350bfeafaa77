"""The sentences that a triple quotes."""

from ptr.data.segmentation import find_sentence_index
from ptr.data.spans import Offsets, trim_span
from ptr.schema.documents import Mention

_MAX_SENTENCE_LENGTH, _MARGIN = 2000, 200
"""Of a longer sentence, each triple quotes only the text around its mentions."""


def find_evidence(
    text: str, sentences: list[Offsets], mentions: tuple[Mention, Mention]
) -> list[Offsets]:
    """Return the sentence of each of `mentions`, in text order."""
    spans = []
    for mention in mentions:
        start, end = sentences[find_sentence_index(sentences, mention.end - 1)]
        if end - start > _MAX_SENTENCE_LENGTH:
            start, end = max(start, mention.start - _MARGIN), min(end, mention.end + _MARGIN)
        spans.append(trim_span(text, start, end))
    first, second = sorted(spans)
    return [(first[0], max(first[1], second[1]))] if second[0] < first[1] else [first, second]
