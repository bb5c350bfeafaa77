"""Generating candidate pairs. Training, evaluation and inference all use this one rule."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, permutations

from ptr.data.passages import MentionGroup, group_by_passage, list_nearby_pairs
from ptr.data.segmentation import find_sentence_index, split_document
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, Context, Document, InputRecord, Mention
from ptr.utils import limits
from ptr.utils.errors import RecordError, RulesError, add_error_location, truncate_repr

logger = logging.getLogger(__name__)

UNANNOTATED_LABEL = "NA"
"""The label of an unannotated pair where no rules name the negative label."""
_MIN_LISTED_FRACTION = 0.8
_PAIR_ID = re.compile(r"(.*):([0-9]{1,9}):([0-9]{1,9})", re.DOTALL)
_SPLIT_HINT = "Split it with full stops or empty lines."


def generate_pairs(
    records: Iterable[InputRecord], rules: Rules | None = None, max_distance: int | None = None
) -> Iterator[CandidatePair]:
    """Yield each example as one pair, and the ordered pairs of each document's mentions.

    Those share a sentence or, with `max_distance`, have at most that many characters between them.
    """
    for index, record in enumerate(records):
        if isinstance(record, Document):
            yield from generate_document_pairs(record, index, rules, max_distance)
        else:
            yield record.to_pair()


def find_document_pairs(records: Sequence[InputRecord], ids: Iterable[str]) -> list[CandidatePair]:
    """Return the unlabeled pair that each valid id names, however far apart its mentions are."""
    documents = {x.id: (index, x) for index, x in enumerate(records) if isinstance(x, Document)}
    pairs = []
    for match in filter(None, map(_PAIR_ID.fullmatch, sorted(ids))):
        if match[1] in documents:
            index, document = documents[match[1]]
            mentions, first, second = document.mentions or (), int(match[2]), int(match[3])
            if first != second and max(first, second) < len(mentions):
                context = Context(document.text, 0, index)
                pairs.append(CandidatePair(match[0], context, mentions[first], mentions[second]))
    return pairs


def split_into_contexts(
    document: Document, document_index: int, max_distance: int | None = None
) -> list[MentionGroup]:
    """Return each sentence or, with `max_distance`, each passage."""
    if max_distance is None:
        return group_by_sentence(document, document_index)
    return group_by_passage(document, document_index, max_distance)


def group_by_sentence(document: Document, document_index: int) -> list[MentionGroup]:
    sentences = split_document(document)
    groups: list[MentionGroup] = [
        (Context(document.text[start:end], start, document_index), []) for start, end in sentences
    ]
    for index, mention in enumerate(document.mentions or ()):
        groups[find_sentence_index(sentences, mention.end - 1)][1].append(index)
    return groups


def iter_contexts(
    documents: Mapping[int, Document], max_distance: int | None = None
) -> Iterator[tuple[int, Context]]:
    """Yield every context of the documents, each with its document's key."""
    for index, document in documents.items():
        for context, _ in split_into_contexts(document, index, max_distance):
            with add_error_location(document.source):
                check_context_length(context)
            yield index, context


def build_contexts(
    document: Document, document_index: int, max_distance: int | None = None
) -> Iterator[MentionGroup]:
    """Yield each context that has two or more mentions."""
    if document.mentions is None:
        raise RecordError("found no 'entities'. List them, or use extract, which recognizes them.")
    for context, indices in split_into_contexts(document, document_index, max_distance):
        if len(indices) > 1:
            if not context.passage:
                limit = limits.MAX_ENTITIES_PER_SENTENCE
                limits.check_size(_describe(context), len(indices), "entities", limit, _SPLIT_HINT)
            check_context_length(context)
            yield context, indices


def check_context_length(context: Context) -> None:
    if (length := len(context.text)) > (limit := limits.MAX_CONTEXT_LENGTH):
        limits.check_size(_describe(context), length, "characters", limit, _SPLIT_HINT)


def _describe(context: Context) -> str:
    return f"the sentence {truncate_repr(context.text[:80])}"


def split_labels(pairs: Sequence[CandidatePair]) -> list[CandidatePair]:
    """Return `pairs`, followed by a single-label copy of a pair for each additional label."""
    return [*pairs, *(pair.with_label(label) for pair in pairs for label in pair.labels[1:])]


def lists_all_pairs(pairs: Sequence[CandidatePair]) -> bool:
    """Whether `pairs` show which of a text's pairs are unrelated, and not just a few of them."""
    if any(pair.is_implicit_negative or pair.is_from_document for pair in pairs):
        return True
    spans_by_text = defaultdict(set)
    for pair in pairs:
        spans_by_text[pair.context.text].add(tuple(m.offsets for m in pair.mentions.values()))
    mention_counts = (len(set(chain(*spans))) for spans in spans_by_text.values())
    possible_count = sum(count * (count - 1) for count in mention_counts)
    listed_count = sum(map(len, spans_by_text.values()))
    # Two orders of one pair do not show what a third entity looks like.
    has_several = listed_count > 3 * len(spans_by_text)
    return has_several and listed_count >= _MIN_LISTED_FRACTION * possible_count


def count_unknown_labels(records: Iterable[InputRecord]) -> Counter[str]:
    documents = (record for record in records if isinstance(record, Document))
    return Counter(each.label for d in documents for each in d.unknown_label_relations)


def log_unknown_labels(records: Iterable[InputRecord]) -> None:
    if unknown_labels := count_unknown_labels(records):
        logger.warning(
            "%d annotated relations have no rule, and count as false negatives: %s.",
            unknown_labels.total(),
            ", ".join(unknown_labels),
        )


def log_unpaired_relations(
    records: Sequence[InputRecord], pairs: Sequence[CandidatePair], max_distance: int | None
) -> None:
    if sources := list(_find_unpaired_relations(records, pairs)):
        logger.warning(
            "%d annotated relations do not join two entities %s. They cannot be learned or "
            "predicted, and count as false negatives. The first: %s.",
            len(sources),
            "of one sentence" if max_distance is None else f"within {max_distance:,} characters",
            sources[0],
        )


def find_multi_label_pairs(pairs: Iterable[CandidatePair]) -> tuple[list[str], int]:
    """Return the sources of entity pairs with several labels, and the count of annotated ones."""
    labels_by_pair: dict[object, set[str]] = defaultdict(set)
    sources = {}
    for pair in pairs:
        if pair.subject and not pair.is_implicit_negative:
            key = pair.context.text, *(m.entity_key for m in pair.mentions.values())
            labels_by_pair[key].update(pair.labels)
            if len(labels_by_pair[key]) > 1:
                sources[key] = pair.source
    return list(sources.values()), len(labels_by_pair)


def generate_document_pairs(
    document: Document, document_index: int, rules: Rules | None, max_distance: int | None
) -> Iterator[CandidatePair]:
    mentions, entity_indices = document.mentions or (), document.list_entity_indices()
    with add_error_location(document.source):
        labels_by_pair = _collect_labels(document, entity_indices, rules)
        default_labels = () if document.relations is None else (_get_negative_label(rules),)
        contexts = list(build_contexts(document, document_index, max_distance))
    for context, indices in contexts:
        local = [mentions[index].shift(-context.start) for index in indices]
        for first, second in (
            list_nearby_pairs(local, max_distance, context.passage.overlap_start)
            if context.passage and max_distance is not None
            else permutations(range(len(local)), 2)
        ):
            key = entity_indices[indices[first]], entity_indices[indices[second]]
            if key[0] != key[1] and local[first].offsets != local[second].offsets:
                labels = labels_by_pair.get(key)
                yield CandidatePair(
                    f"{document.id}:{indices[first]}:{indices[second]}",
                    context,
                    local[first],
                    local[second],
                    tuple(labels or default_labels),
                    document.source,
                    is_implicit_negative=bool(default_labels) and not labels,
                )


def _collect_labels(
    document: Document, entity_indices: Sequence[int], rules: Rules | None
) -> dict[tuple[int, int], list[str]]:
    """Return each entity pair's labels: the annotated ones, then the implied inverses."""
    triples = [
        (
            entity_indices[relation.subject],
            entity_indices[relation.object],
            rules.resolve_label(relation.label) if rules else relation.label,
        )
        for relation in document.relations or ()
    ]
    if rules:
        positives = [triple for triple in triples if triple[2] != rules.negative]
        inverses = [(b, a, name) for a, b, label in positives if (name := rules[label].inverse)]
        triples = positives + inverses + [each for each in triples if each[2] == rules.negative]
    labels = defaultdict(list)
    for subject, object_, label in dict.fromkeys(triples):
        if (subject, object_) not in labels or not rules or label != rules.negative:
            labels[subject, object_].append(label)
    return labels


def _get_negative_label(rules: Rules | None) -> str:
    if rules is not None and rules.negative is None:
        raise RulesError(
            "a document's unannotated pairs need a negative label, and the rules have none. "
            'Add a rule for it, and name it with negative = "...".'
        )
    return str(rules.negative) if rules else UNANNOTATED_LABEL


def _find_unpaired_relations(
    records: Sequence[InputRecord], pairs: Sequence[CandidatePair]
) -> Iterator[str]:
    """Yield the source location of each annotated relation that no pair represents."""

    def build_key(index: int | None, mentions: Iterable[Mention], offset: int = 0) -> object:
        return index, *(each.entity_id or each.shift(offset).offsets for each in mentions)

    paired_keys = {
        build_key(pair.context.document_index, pair.mentions.values(), pair.context.start)
        for pair in pairs
        if pair.is_from_document and not pair.is_implicit_negative
    }
    for index, record in enumerate(records):
        if isinstance(record, Document) and (mentions := record.mentions):
            for relation in record.relations or ():
                ends = mentions[relation.subject], mentions[relation.object]
                if build_key(index, ends) not in paired_keys:
                    yield record.source
