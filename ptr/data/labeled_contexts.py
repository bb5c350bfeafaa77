"""A training set by context: each sentence or passage once, with its entities and pairs."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ptr.data.augmentation import find_names_and_numbers
from ptr.data.gazetteer import Gazetteer
from ptr.data.pairing import split_into_contexts
from ptr.data.passages import list_nearby_pairs
from ptr.data.spans import Offsets
from ptr.schema.documents import CandidatePair, Context, Document, InputRecord, Mention

type LabelWeights = Mapping[str, float]


@dataclass
class LabeledContext:
    text: str
    has_all_entities: bool
    has_all_relations: bool
    """Whether a pair that is not in `pairs` is negative."""
    entities: list[Mention] = field(default_factory=list)
    """What the entity head is to find."""
    pairs: dict[tuple[Mention, Mention], dict[str, float]] = field(default_factory=dict)
    """Each label's weight. A mention that is not in `entities` is a distractor."""
    unknown_spans: Sequence[Offsets] = ()
    """Unannotated spans that look like entities."""


def group_by_context(
    records: Sequence[InputRecord],
    pairs: Iterable[tuple[CandidatePair, LabelWeights]],
    examples_are_complete: bool,
    max_distance: int | None = None,
) -> list[LabeledContext]:
    """Return each sentence or passage of the documents, and each distinct text of the examples.

    `pairs` were generated or derived from `records`. With `examples_are_complete`, the examples of
    a text list all of its relations.
    """
    contexts: dict[Context, LabeledContext] = {}
    for index, record in enumerate(records):
        if isinstance(record, Document):
            mentions = record.mentions or ()
            for context, indices in split_into_contexts(record, index, max_distance):
                entities = [mentions[each].shift(-context.start) for each in indices]
                is_labeled = record.relations is not None
                contexts[context] = LabeledContext(
                    context.text, record.has_all_entities, is_labeled, entities
                )
        else:
            empty = LabeledContext(record.text, False, examples_are_complete)
            labeled = contexts.setdefault(Context(record.text), empty)
            labeled.entities += filter(None, [record.subject, record.object])
    for pair, weights in pairs:
        if pair.subject and pair.object:
            contexts[pair.context].pairs.setdefault((pair.subject, pair.object), {}).update(weights)
    _mark_unknown_spans([each for each in contexts.values() if not each.has_all_entities])
    return list(contexts.values())


def add_linked_pairs(context: LabeledContext, negative: str, max_distance: int) -> None:
    """Add the pairs of each entity's own mentions, from which links are learned."""
    mentions = context.entities
    for indices in list_nearby_pairs(mentions, max_distance, len(context.text)):
        first, second = (mentions[index] for index in indices)
        if first.entity_id is not None and first.entity_id == second.entity_id and first != second:
            context.pairs[first, second] = {negative: 1.0}


def _mark_unknown_spans(contexts: Sequence[LabeledContext]) -> None:
    """Mark the names of other texts and, if most entities are capitalized, all such words."""
    names = [each.text[m.start : m.end] for each in contexts for m in each.entities]
    gazetteer = Gazetteer([(name, None) for name in names])
    are_capitalized = 2 * sum(name[0].isupper() or name[0].isdigit() for name in names) > len(names)
    for context in contexts:
        candidates = gazetteer.find_mentions(context.text)
        candidates += find_names_and_numbers(context.text) if are_capitalized else []
        context.unknown_spans = [mention.offsets for mention in candidates]


class MentionSwapper:
    """Replaces names with others of their type, so that a model cannot rely on memorizing them."""

    def __init__(self, contexts: Iterable[LabeledContext]) -> None:
        names: dict[object, dict[str, None]] = defaultdict(dict)
        for context in contexts:
            for mention, key in self._get_keys(context).items():
                names[key][context.text[mention.start : mention.end]] = None
        self._names = {key: list(each) for key, each in names.items()}

    def swap(
        self, context: LabeledContext, probability: float, generator: random.Random
    ) -> LabeledContext:
        if not probability:
            return context
        text = context.text
        mentions = {*context.entities, *(each for pair in context.pairs for each in pair)}
        spans = {mention.offsets for mention in mentions}
        keys, entities = self._get_keys(context), defaultdict(list)
        replacements: dict[Offsets, str] = {}
        for mention in keys:
            entities[mention.entity_key].append(mention)
        for members in entities.values():
            # A nested name would be lost, and so would the link between two names of one entity.
            if (
                generator.random() < probability
                and len({text[each.start : each.end] for each in members}) == 1
                and all(sum(a < m.end and m.start < b for a, b in spans) == 1 for m in members)
            ):
                name = generator.choice(self._names[keys[members[0]]])
                replacements |= {mention.offsets: name for mention in members}
        for (start, end), name in sorted(replacements.items(), reverse=True):
            text = text[:start] + name + text[end:]

        def move(offset: int) -> int:
            changes = (len(name) - (b - a) for (a, b), name in replacements.items() if b <= offset)
            return offset + sum(changes)

        moved = {m: replace(m, start=move(m.start), end=move(m.end)) for m in mentions}
        return replace(
            context,
            text=text,
            entities=[moved[mention] for mention in context.entities],
            pairs={(moved[a], moved[b]): weights for (a, b), weights in context.pairs.items()},
            unknown_spans=[(move(start), move(end)) for start, end in context.unknown_spans],
        )

    @staticmethod
    def _get_keys(context: LabeledContext) -> dict[Mention, object]:
        """A mention without a type is like those that have its role in the same relation."""
        roles: dict[Mention, object] = {}
        for pair, weights in context.pairs.items():
            for role, mention in enumerate(pair):
                roles.setdefault(mention, (role, max(weights, key=weights.__getitem__)))
        return {mention: mention.type or roles.get(mention) for mention in context.entities}
