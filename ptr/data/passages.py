"""Pairs across sentences: passages, the distance within which mentions pair, and its choice."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ptr.data.segmentation import find_sentence_index, split_document
from ptr.rules import Rules
from ptr.schema.documents import Context, Document, InputRecord, Mention, Passage
from ptr.utils import limits

type MentionGroup = tuple[Context, list[int]]
"""A context, and the indices of its mentions in the document."""

_PASSAGE_LENGTH = 20_000
"""A longer document is processed in parts, so that memory does not grow with it."""
_MIN_CROSSING_FRACTION = 0.1
_DISTANCE_QUANTILE, _DISTANCE_MARGIN, _MIN_DISTANCE = 0.99, 1.2, 200


def group_by_passage(
    document: Document, document_index: int, max_distance: int
) -> list[MentionGroup]:
    """Return runs of whole sentences, which overlap by at least `max_distance`."""
    text, mentions, starts = document.text, document.mentions or (), [0]
    sentences = split_document(document) if len(text) > _PASSAGE_LENGTH else []
    for start, _ in sentences:
        if start - starts[-1] >= max(_PASSAGE_LENGTH, 4 * max_distance):
            starts.append(start)
    order = sorted(range(len(mentions)), key=lambda index: mentions[index].start)
    mention_starts, groups = [mentions[index].start for index in order], []
    for start, next_start in pairwise([*starts, len(text)]):
        end = len(text)
        if next_start + max_distance < end:
            end = sentences[find_sentence_index(sentences, next_start + max_distance)][1]
        indices = sorted(
            order[bisect_left(mention_starts, start) : bisect_left(mention_starts, end)]
        )
        passage = Passage(tuple(mentions[i].shift(-start) for i in indices), next_start - start)
        groups.append((Context(text[start:end], start, document_index, passage), indices))
    return groups


def list_nearby_pairs(
    mentions: Sequence[Mention], max_distance: int, overlap_start: int
) -> list[tuple[int, int]]:
    """Return sorted index pairs in both orders. One mention starts before `overlap_start`."""
    order = sorted(range(len(mentions)), key=lambda index: mentions[index].start)
    starts, pairs = [mentions[index].start for index in order], []
    for position, first in enumerate(order[: bisect_left(starts, overlap_start)]):
        nearby = order[position + 1 : bisect_right(starts, mentions[first].end + max_distance)]
        limits.check_size(
            f"the text within {max_distance:,} characters of an entity",
            len(nearby),
            "entities",
            limits.MAX_ENTITIES_PER_SENTENCE,
            "List fewer entities.",
        )
        pairs += [(first, second) for second in nearby]
    return sorted([*pairs, *((second, first) for first, second in pairs)])


class FactSpan(NamedTuple):
    distance: int
    """The number of characters between the nearest mentions of the subject and the object."""
    crosses_sentences: bool


class EntityLocator:
    """Finds where two entities of `document` come nearest."""

    def __init__(self, document: Document) -> None:
        self.sentences = split_document(document)
        self._mentions_by_id: dict[str | None, list[Mention]] = defaultdict(list)
        for mention in document.mentions or ():
            if mention.entity_id is not None:
                self._mentions_by_id[mention.entity_id].append(mention)

    def find_nearest_mentions(self, subject: Mention, object_: Mention) -> tuple[Mention, Mention]:
        """Return a mention of each one's entity: in one sentence if possible, and then nearest."""
        ends = [
            (mention, is_object)
            for is_object, given in enumerate((subject, object_))
            for mention in self._mentions_by_id.get(given.entity_id, [given])
        ]
        ends.sort(key=lambda end: end[0].start)
        pairs = ((b, a) if x else (a, b) for (a, x), (b, y) in pairwise(ends) if x != y)
        return min(pairs, key=lambda pair: (self.are_apart(*pair), measure_distance(*pair)))

    def are_apart(self, first: Mention, second: Mention) -> bool:
        """Whether the mentions are in different sentences."""
        return len({find_sentence_index(self.sentences, x.end - 1) for x in (first, second)}) > 1


def measure_distance(first: Mention, second: Mention) -> int:
    return max(0, first.start - second.end, second.start - first.end)


def measure_fact_spans(records: Iterable[InputRecord], rules: Rules) -> Iterator[FactSpan]:
    """Yield the span of each distinct fact of the documents."""
    for record in records:
        if isinstance(record, Document) and record.relations and (mentions := record.mentions):
            locator, entities = EntityLocator(record), record.list_entity_indices()
            facts = {(entities[x.subject], entities[x.object], x.label) for x in record.relations}
            for subject, object_, label in facts:
                if subject != object_ and rules.find_label(label) != rules.negative:
                    ends = locator.find_nearest_mentions(mentions[subject], mentions[object_])
                    yield FactSpan(measure_distance(*ends), locator.are_apart(*ends))


def compute_crossing_fraction(spans: Sequence[FactSpan]) -> float:
    return sum(span.crosses_sentences for span in spans) / max(len(spans), 1)


def needs_document_context(spans: Sequence[FactSpan]) -> bool:
    return compute_crossing_fraction(spans) > _MIN_CROSSING_FRACTION


def compute_max_distance(spans: Iterable[FactSpan]) -> int:
    """Cover nearly all facts: one outlier must not multiply the number of pairs."""
    distances = sorted(span.distance for span in spans) or [0]
    distance = distances[math.ceil(_DISTANCE_QUANTILE * len(distances)) - 1]
    return max(_MIN_DISTANCE, round(_DISTANCE_MARGIN * distance))
