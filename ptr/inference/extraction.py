"""From a chunk of documents with mentions to each one's distinct triples."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from ptr.data.pairing import generate_document_pairs
from ptr.evaluation.triples import TripleIndex, group_triples
from ptr.inference.decoding import add_explanations, find_relations, iter_pair_chunks
from ptr.inference.entity_linking import assign_entity_ids
from ptr.inference.entity_recognition import AnnotatedChunk
from ptr.inference.head_recognition import DecisionRule
from ptr.inference.pair_scorer import PairScorer
from ptr.inference.triple_records import build_triple_records
from ptr.schema.documents import CandidatePair, Document
from ptr.schema.predictions import Prediction, Triple
from ptr.storage.schemas import PairSettings
from ptr.utils.diagnostics import Diagnostics

type _Relation = tuple[CandidatePair, Prediction]


def extract_triples(
    scorer: PairScorer,
    chunk: AnnotatedChunk,
    diagnostics: Diagnostics,
    rule: DecisionRule,
    explain: bool,
) -> Iterator[tuple[Document, list[dict[str, Any]]]]:
    found = chain(chunk.relations, _score_remaining_pairs(scorer, chunk, diagnostics, rule))
    relations = _select_best_mentions(found, scorer.pair_settings)
    pairs, predictions = [x for x, _ in relations], [x for _, x in relations]
    if explain:
        predictions = add_explanations(scorer, pairs, predictions)
    triples_by_index = group_triples(zip(pairs, predictions, strict=True))
    for index, document in enumerate(chunk.documents):
        triples = TripleIndex(document, scorer.rules).deduplicate(triples_by_index[index])
        if index in chunk.unlinked_indices:
            # This model relates mentions, so each statement of a fact stays a triple.
            document, triples = _link_mentions(document, triples)
        yield document, build_triple_records(document, triples)


def _score_remaining_pairs(
    scorer: PairScorer, chunk: AnnotatedChunk, diagnostics: Diagnostics, rule: DecisionRule
) -> Iterator[_Relation]:
    remaining = (
        pair
        for index, document in enumerate(chunk.documents)
        if (contexts := chunk.unscored_contexts.get(index)) is None or contexts
        for pair in generate_document_pairs(
            document.blank_markup(), index, None, scorer.pair_settings.max_distance
        )
        if contexts is None or pair.context in contexts
    )
    # A stored pair filter assumes the default decision rule, so a threshold bypasses it.
    screen = None if rule.screen and rule.threshold is not None else rule.screen
    for pairs in iter_pair_chunks(remaining):
        diagnostics.count_pairs(len(pairs))
        scores = scorer.score(pairs, diagnostics, screen=screen)
        for row, label in find_relations(scores, scorer.rules, rule.threshold):
            yield pairs[row], Prediction(*label)


def _select_best_mentions(
    relations: Iterable[_Relation], settings: PairSettings
) -> list[_Relation]:
    """A pair of entities gets the highest score of its mentions' pairs, for each of its labels."""
    has_one_label = settings.links_mentions and not settings.is_multi_label
    best: dict[object, _Relation] = {}
    for pair, prediction in relations:
        entities = (m.shift(pair.context.start).entity_key for m in pair.mentions.values())
        key = pair.context.document_index, *entities, has_one_label or prediction.label
        if key not in best or (prediction.score or 0) > (best[key][1].score or 0):
            best[key] = pair, prediction
    return list(best.values())


def _link_mentions(document: Document, triples: list[Triple]) -> tuple[Document, list[Triple]]:
    mentions = assign_entity_ids(document.text, document.mentions or ())
    linked = dict(zip(document.mentions or (), mentions, strict=True))
    triples = [Triple(linked[x.subject], linked[x.object], x.prediction) for x in triples]
    return replace(document, mentions=mentions, is_linked_after_scoring=True), triples
