"""A document and its triples as labeled spans and arrows, which is what annotation tools edit."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from ptr.data.formats.tool_labels import SAME_ENTITY_LABEL, UNTYPED_LABEL
from ptr.data.spans import Offsets
from ptr.schema.documents import Document
from ptr.writers.documents import TripleRecord, build_document_record


class LabeledSpan(NamedTuple):
    offsets: Offsets
    label: str
    score: float


class Arrow(NamedTuple):
    """`source` and `target` index the spans."""

    source: int
    target: int
    label: str


@dataclass(frozen=True)
class Annotation:
    id: str
    text: str
    spans: list[LabeledSpan]
    arrows: list[Arrow]
    score: float
    """The mean score of the entities and relations."""


def build_annotation(document: Document, triples: Sequence[TripleRecord]) -> Annotation:
    record = build_document_record(document, triples)
    entities, relations = record["entities"], record["relations"]
    spans = [
        LabeledSpan((each["start"], each["end"]), each["type"] or UNTYPED_LABEL, each["score"])
        for each in entities
    ]
    arrows = [Arrow(each["subject"], each["object"], each["relation"]) for each in relations]
    # Without these links, training would take an entity's other mentions to be unrelated.
    if not document.is_linked_after_scoring:
        for entity in document.group_entities():
            arrows += [Arrow(b, a, SAME_ENTITY_LABEL) for a, b in pairwise(entity.mention_indices)]
    scores = [each["score"] for each in entities + relations if each["score"] is not None]
    return Annotation(document.id, document.text, spans, arrows, fmean(scores or [1]))
