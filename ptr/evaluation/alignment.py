"""Aligning predictions with gold labels, for the metrics and the report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ptr.data.passages import EntityLocator
from ptr.data.segmentation import find_sentence_index
from ptr.data.spans import Offsets
from ptr.evaluation.matching import DEFAULT_MATCH, INDEX_CLASSES_BY_MATCH
from ptr.evaluation.triples import group_triples
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, Context, Document, InputRecord, Mention
from ptr.schema.predictions import Prediction, Triple


@dataclass(frozen=True, slots=True)
class AlignedPrediction:
    """A gold label and the prediction for the same pair. None stands for the negative label."""

    pair: CandidatePair
    gold: str | None
    prediction: Prediction | None
    crosses_sentences: bool = False
    """Whether the two entities share no sentence."""

    @property
    def predicted(self) -> str | None:
        return self.prediction.label if self.prediction else None

    @property
    def score(self) -> float | None:
        return self.prediction.score if self.prediction else None


def align_predictions(
    records: Sequence[InputRecord],
    pairs: Sequence[CandidatePair],
    predictions: Sequence[Prediction | None],
    rules: Rules,
) -> list[AlignedPrediction]:
    """Align a prediction for each of `pairs`. Documents are compared by their distinct triples."""
    matched = list(zip(pairs, predictions, strict=True))
    aligned = [AlignedPrediction(p, p.label, each) for p, each in matched if not p.is_from_document]
    triples = group_triples(matched)
    for index, record in enumerate(records):
        if isinstance(record, Document):
            aligned += align_triples(record, triples[index], rules)
    return aligned


def align_documents(
    documents: Sequence[Document], triples: Sequence[Sequence[Triple]], rules: Rules, match: str
) -> list[AlignedPrediction]:
    """Align the predicted `triples` of each of `documents` under the matching rule `match`."""
    return [
        aligned
        for document, members in zip(documents, triples, strict=True)
        for aligned in align_triples(document, members, rules, match)
    ]


def align_triples(
    document: Document, triples: Sequence[Triple], rules: Rules, match: str = DEFAULT_MATCH
) -> Iterator[AlignedPrediction]:
    index = INDEX_CLASSES_BY_MATCH[match](document, rules)
    by_pair: dict[Any, tuple[list[Triple], list[Triple]]] = defaultdict(lambda: ([], []))
    for side, members in enumerate(index.match_triples(triples)):
        for triple in members:
            by_pair[index.get_pair_key(triple)][side].append(triple)
    # The confidence of a false negative is that of its negative prediction.
    negatives = {index.get_pair_key(t): t.prediction for t in triples if t.label == rules.negative}
    locator = EntityLocator(document)
    for key, (gold, predicted) in by_pair.items():
        correct_labels = {triple.label for triple in gold} & {triple.label for triple in predicted}
        first = [*gold, *predicted][0]
        ends = locator.find_nearest_mentions(
            *map(index.resolve_mention, (first.subject, first.object))
        )
        pair, crosses = _build_pair(document, locator.sentences, *ends), locator.are_apart(*ends)
        for members in (gold, predicted):
            members.sort(key=lambda triple: (triple.label not in correct_labels, triple.label))
        for expected, actual in zip_longest(gold, predicted):
            prediction = actual.prediction if actual else negatives.get(key)
            yield AlignedPrediction(pair, expected.label if expected else None, prediction, crosses)


def _build_pair(
    document: Document, sentences: list[Offsets], subject: Mention, object_: Mention
) -> CandidatePair:
    """The context runs from the sentence of the first mention to that of the last."""
    offsets = [*subject.offsets, *object_.offsets]
    first = find_sentence_index(sentences, min(offsets))
    last = find_sentence_index(sentences, max(offsets) - 1)
    start, end = (sentences[max(first, 0)][0], sentences[last][1]) if sentences else (0, 0)
    subject, object_ = subject.shift(-start), object_.shift(-start)
    return CandidatePair(document.id, Context(document.text[start:end], start), subject, object_)
