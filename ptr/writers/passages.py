"""The passage view: the sentences of triples with their mentions marked, as plain data.

`render_passages` in templates/passages.html turns it into HTML.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ptr.data.spans import Offsets
from ptr.schema.documents import Document
from ptr.writers.documents import ROLES, TripleRecord
from ptr.writers.html import mark_sentences


def build_passages(document: Document, triples: Sequence[TripleRecord]) -> Iterator[dict[str, Any]]:
    """Yield the `id`, the `runs` and the `triples` of each distinct evidence, in text order."""
    triples_by_evidence: dict[tuple[Offsets, ...], list[TripleRecord]] = defaultdict(list)
    for triple in triples:
        spans = tuple((sentence["start"], sentence["end"]) for sentence in triple["evidence"])
        triples_by_evidence[spans].append(triple)
    for spans, members in sorted(triples_by_evidence.items()):
        marks = [
            ((triple[role]["start"], triple[role]["end"]), role)
            for triple in members
            for role in ROLES
        ]
        runs = mark_sentences(document.text, spans, marks)
        yield {"id": document.id, "runs": runs, "triples": members}
