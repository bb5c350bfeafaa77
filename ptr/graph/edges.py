"""Merging triples into edges, in memory that follows the number of distinct facts."""

from collections.abc import Mapping
from functools import cache
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple

from msgspec import Struct, field

from ptr.data.names import normalize_name
from ptr.graph.nodes import Node
from ptr.graph.triples import InputTriple, Sentence
from ptr.rules import Rules

MAX_EVIDENCE_COUNT = 10
"""The number of triples whose sentences an edge keeps."""
_NO_SCORE = -1.0


class Relation(NamedTuple):
    label: str
    is_reversed: bool = False
    """Whether the input's label is the inverse of `label`."""
    is_symmetric: bool = False


class _Evidence(Struct, frozen=True, gc=False):
    """The sentences of one triple."""

    document_id: str | None
    sentences: tuple[Sentence, ...]


class _Edge(Struct, gc=False):
    count: int = 0
    score: float = _NO_SCORE
    evidence_scores: dict[_Evidence, float] = field(default_factory=dict)
    min_evidence_score: float = -inf
    """The score that further evidence must exceed."""

    def add_evidence(self, evidence: _Evidence, score: float) -> None:
        scores = self.evidence_scores
        if scores.setdefault(evidence, score) < score:
            scores[evidence] = score
        if len(scores) > MAX_EVIDENCE_COUNT:
            evidence, self.min_evidence_score = min(reversed(scores.items()), key=itemgetter(1))
            del scores[evidence]

    def merge(self, other: _Edge) -> None:
        self.count += other.count
        self.score = max(self.score, other.score)
        for evidence, score in other.evidence_scores.items():
            self.add_evidence(evidence, score)

    def build_evidence_records(self) -> list[dict[str, Any]]:
        """Return the distinct sentences, those of the best triple first."""
        ranked = sorted(self.evidence_scores.items(), key=itemgetter(1), reverse=True)
        sentences = ((each.document_id, one) for each, _ in ranked for one in each.sentences)
        return [
            {"id": document_id, "start": sentence.start, "end": sentence.end, "text": sentence.text}
            for document_id, sentence in dict.fromkeys(sentences)
        ]


class EdgeIndex:
    def __init__(self, rules: Rules | None) -> None:
        self._rules = rules
        self._edges: dict[tuple[Node, Relation, Node], _Edge] = {}
        self._labels: dict[str, str] = {}
        self.find_relation = cache(self._resolve_relation)

    def add(self, source: Node, relation: Relation, target: Node, triple: InputTriple) -> None:
        if (edge := self._edges.get(key := (source, relation, target))) is None:
            edge = self._edges[key] = _Edge()
        score = _NO_SCORE if triple.score is None else triple.score
        edge.count += 1
        edge.score = max(edge.score, score)
        if triple.evidence and score > edge.min_evidence_score:
            edge.add_evidence(_Evidence(triple.id, triple.evidence), score)

    def build_records(
        self, nodes: list[dict[str, Any]], node_indices: Mapping[Node, int]
    ) -> list[dict[str, Any]]:
        """Return the records, by descending count and score. This empties the index."""
        merged: dict[tuple[int, str, int], _Edge] = {}
        while self._edges:
            (source_node, relation, target_node), edge = self._edges.popitem()
            source, target = node_indices[source_node], node_indices[target_node]
            if relation.is_reversed or (relation.is_symmetric and target < source):
                source, target = target, source
            if later_edge := merged.get(key := (source, relation.label, target)):
                edge.merge(later_edge)
            merged[key] = edge
        records = []
        for key in sorted(merged, key=lambda key: (-merged[key].count, -merged[key].score, key)):
            (source, label, target), edge = key, merged.pop(key)
            records.append(
                {
                    "source": nodes[source]["id"],
                    "target": nodes[target]["id"],
                    "relation": label,
                    "count": edge.count,
                    "score": None if edge.score == _NO_SCORE else edge.score,
                    "evidence": edge.build_evidence_records(),
                }
            )
        return records

    def _resolve_relation(self, label: str) -> Relation | None:
        """Of a label and its inverse, the first in the rules is used. A negative is None."""
        rules, label = self._rules, label.strip()
        if rules is None or (rule_label := rules.find_label(label)) is None:
            return Relation(self._labels.setdefault(normalize_name(label), label))
        if rule_label == rules.negative:
            return None
        inverse = rules[rule_label].inverse
        if inverse in (None, rules.negative, rule_label):
            return Relation(rule_label, is_symmetric=inverse == rule_label)
        # A label whose inverse does not imply it in turn is a more specific fact.
        is_equivalent = rules[inverse].inverse == rule_label
        if is_equivalent and rules.labels.index(inverse) < rules.labels.index(rule_label):
            return Relation(inverse, is_reversed=True)
        return Relation(rule_label)
