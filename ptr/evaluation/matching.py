"""The matching rules: when a predicted triple counts as a gold one."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

from ptr.data.spans import Offsets
from ptr.evaluation.bipartite import find_maximum_matching
from ptr.evaluation.triples import EntityKey, TripleIndex
from ptr.rules import Rules
from ptr.schema.documents import Document, Mention
from ptr.schema.predictions import Triple

DEFAULT_MATCH = "boundaries"


def get_type_key(mention: Mention) -> str:
    """Return the type as it is compared, or "" for a mention without one."""
    return (mention.type or "").casefold()


class StrictTripleIndex(TripleIndex):
    """A mention refers to a gold entity only if it also has the gold mention's type."""

    def __init__(self, document: Document, rules: Rules) -> None:
        super().__init__(document, rules)
        self._gold_types: dict[tuple[Offsets, EntityKey], set[str]] = defaultdict(set)
        for mention in document.mentions or ():
            key = super()._get_entity_key(mention)
            self._gold_types[mention.offsets, key].add(get_type_key(mention))

    def _get_entity_key(self, mention: Mention) -> EntityKey:
        key, type_key = super()._get_entity_key(mention), get_type_key(mention)
        gold_types = self._gold_types.get((mention.offsets, key), set())
        if gold_types.isdisjoint((type_key, "")):
            return *key, type_key, "unmatched"
        # The mentions of one `entity_id` may differ in type, and are still one entity.
        return *key, type_key if type_key in gold_types and not key[1] else ""


class OverlapTripleIndex(TripleIndex):
    """A mention may refer to any gold entity that it overlaps."""

    def __init__(self, document: Document, rules: Rules) -> None:
        super().__init__(document, rules)
        self._mentions = sorted(document.mentions or (), key=lambda mention: mention.start)
        self._starts = [mention.start for mention in self._mentions]
        self._max_length = max((each.end - each.start for each in self._mentions), default=0)

    def match_triples(self, triples: Iterable[Triple]) -> tuple[list[Triple], list[Triple]]:
        """Match one to one, and give each matched triple the mentions of its gold triple."""
        gold, predicted = super().match_triples(triples)
        # Of several candidates for one gold triple, the most confident is matched.
        predicted.sort(key=lambda triple: -(triple.prediction.score or 0))
        gold_indices = defaultdict(list)
        for index, triple in enumerate(gold):
            for form in self._iter_equivalent_forms(*self.get_pair_key(triple), triple.label):
                gold_indices[form].append(index)
        candidates = [
            [index for form in self._iter_overlapping_forms(each) for index in gold_indices[form]]
            for each in predicted
        ]
        matching = find_maximum_matching(candidates, self._match_exactly(gold, predicted))
        for index, gold_index in matching.items():
            prediction = replace(predicted[index].prediction, label=gold[gold_index].label)
            predicted[index] = replace(gold[gold_index], prediction=prediction)
        return gold, predicted

    def _match_exactly(self, gold: Sequence[Triple], predicted: Sequence[Triple]) -> dict[int, int]:
        indices = {(self.get_pair_key(each), each.label): index for index, each in enumerate(gold)}
        keys = ((self.get_pair_key(each), each.label) for each in predicted)
        return {index: indices[key] for index, key in enumerate(keys) if key in indices}

    def _iter_overlapping_forms(self, triple: Triple) -> Iterator[tuple[EntityKey, EntityKey, str]]:
        for first, second in product(
            *map(self._find_overlapped_keys, (triple.subject, triple.object))
        ):
            yield from self._iter_equivalent_forms(first, second, triple.label)

    def _iter_equivalent_forms(
        self, first: EntityKey, second: EntityKey, label: str
    ) -> Iterator[tuple[EntityKey, EntityKey, str]]:
        """Both directions are needed, because overlapping spans may be in the opposite order."""
        yield first, second, label
        inverse = self._rules[label].inverse if label in self._rules.labels else None
        if inverse and inverse != self._rules.negative:
            yield second, first, inverse

    def _find_overlapped_keys(self, mention: Mention) -> list[EntityKey]:
        first = bisect_left(self._starts, mention.start - self._max_length)
        nearby = self._mentions[first : bisect_left(self._starts, mention.end)]
        # Where several entities have the exact span, the mention's own `entity_id` selects one.
        overlapped = (
            mention if each.offsets == mention.offsets else each
            for each in nearby
            if each.end > mention.start
        )
        return sorted(set(map(super()._get_entity_key, overlapped)))

    def _get_entity_key(self, mention: Mention) -> EntityKey:
        # Inexact mentions of one `entity_id` state its facts once, as exact ones do.
        keys = self._find_overlapped_keys(mention)
        return keys[0] if len(keys) == 1 and keys[0][1] else super()._get_entity_key(mention)


INDEX_CLASSES_BY_MATCH: dict[str, type[TripleIndex]] = {
    "strict": StrictTripleIndex,
    "boundaries": TripleIndex,
    "overlap": OverlapTripleIndex,
}
