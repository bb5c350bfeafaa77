"""Triple identity within a document: the deduplication that extraction and scoring share."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ptr.data.spans import Offsets
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, Document, Mention, Relation
from ptr.schema.predictions import Prediction, Triple
from ptr.utils.errors import add_error_location

type EntityKey = tuple[Offsets, str, *tuple[str, ...]]
"""The offsets of an entity's first mention, its id or "", and whatever else a matching rule
compares. Keys sort in text order."""


class TripleIndex:
    """Identifies the triples of `document` by their entities, whichever mentions they have."""

    def __init__(self, document: Document, rules: Rules) -> None:
        self._document, self._rules = document, rules
        self._keys: dict[tuple[Offsets, str | None], EntityKey] = {}
        mentions = document.mentions or ()
        for entity in document.group_entities():
            if entity.id is not None:
                spans = [mentions[index].offsets for index in entity.mention_indices]
                key = min(spans), entity.id
                for span in spans:
                    self._keys[span, entity.id] = key
                    self._keys.setdefault((span, None), key)

    def get_pair_key(self, triple: Triple) -> tuple[EntityKey, EntityKey]:
        return self._get_entity_key(triple.subject), self._get_entity_key(triple.object)

    def resolve_mention(self, mention: Mention) -> Mention:
        """Return `mention` with the id of the document's entity that it refers to, if any."""
        return replace(mention, entity_id=self._get_entity_key(mention)[1] or None)

    def deduplicate(self, triples: Iterable[Triple]) -> list[Triple]:
        """Return `triples` in text order, without negatives and duplicates.

        A triple and its inverse are one, with the earlier entity as subject and the higher score.
        """
        rules = self._rules
        best: dict[tuple[EntityKey, EntityKey, str], Triple] = {}
        positives = (triple for triple in triples if triple.label != rules.negative)
        for triple in sorted(positives, key=lambda triple: -(triple.prediction.score or 0)):
            (first, second), inverse = self.get_pair_key(triple), rules[triple.label].inverse
            if inverse and inverse != rules.negative and second < first:
                prediction = replace(triple.prediction, label=inverse)
                triple = Triple(triple.object, triple.subject, prediction)
                first, second = second, first
            best.setdefault((first, second, triple.label), triple)
        # A label whose inverse has no inverse of its own was not swapped above.
        implied = {(b, a, rules[label].inverse) for a, b, label in best if a < b}
        return [best[key] for key in sorted(best) if key not in implied]

    def match_triples(self, triples: Iterable[Triple]) -> tuple[list[Triple], list[Triple]]:
        """Return the distinct gold and predicted triples. Matches share a pair key and a label."""
        return self.get_gold_triples(), self.deduplicate(triples)

    def get_gold_triples(self) -> list[Triple]:
        document, mentions = self._document, self._document.mentions or ()

        def to_triple(relation: Relation, label: str) -> Triple:
            return Triple(mentions[relation.subject], mentions[relation.object], Prediction(label))

        with add_error_location(document.source):
            known = [
                to_triple(r, self._rules.resolve_label(r.label)) for r in document.relations or ()
            ]
        unknown = (to_triple(each, each.label) for each in document.unknown_label_relations)
        distinct_unknown = {(self.get_pair_key(each), each.label): each for each in unknown}
        return [*self.deduplicate(known), *distinct_unknown.values()]

    def _get_entity_key(self, mention: Mention) -> EntityKey:
        key = self._keys.get((mention.offsets, mention.entity_id))
        return key or self._keys.get((mention.offsets, None), (mention.offsets, ""))


def group_triples(
    pairs_and_predictions: Iterable[tuple[CandidatePair, Prediction | None]],
) -> dict[int | None, list[Triple]]:
    """Convert the predictions for documents' pairs to triples, by `Context.document_index`."""
    triples: dict[int | None, list[Triple]] = defaultdict(list)
    for pair, prediction in pairs_and_predictions:
        if pair.is_from_document and prediction:
            triples[pair.context.document_index] += (
                Triple.from_pair(pair, x) for x in prediction.split()
            )
    return triples
