"""Pseudo-labels: the soft labels that a teacher gives to unlabeled text."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ptr.backends.onnx.storage import is_export
from ptr.backends.runtime import RuntimeConfig
from ptr.data.pairing import generate_pairs
from ptr.data.term_lists import RawTerms
from ptr.inference.decoding import compute_pair_probabilities
from ptr.inference.extractor import RelationExtractor
from ptr.inference.joint_scorer import JointScorer
from ptr.inference.loading import create_pair_scorer, load_pair_scorer
from ptr.inference.pair_scorer import PairScorer, check_scores_all_pairs
from ptr.modeling import PTRModel
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, Document, Example, InputRecord
from ptr.storage.schemas import PairSettings
from ptr.utils.errors import LabelError, RecordError

logger = logging.getLogger(__name__)

_SHARPENING_EXPONENT = 2
"""A student that only copies its teacher's uncertainty learns nothing new from the text."""


@dataclass(frozen=True)
class PseudoLabels:
    pairs: list[CandidatePair] = field(default_factory=list)
    """Each has the teacher's most probable label."""
    targets: Sequence[np.ndarray] = ()
    """For each pair, probabilities in the order of the student's labels."""
    records: Sequence[InputRecord] = ()
    """What the pairs were generated from, with the entities that the teacher recognized."""
    settings: PairSettings = field(default_factory=PairSettings)


def check_can_label(teacher: PairScorer, records: Sequence[InputRecord], has_terms: bool) -> None:
    documents = [each for each in records if isinstance(each, Document)]
    if documents:
        check_scores_all_pairs(teacher)
    can_recognize = has_terms or isinstance(teacher, JointScorer) or teacher.uses_default_tagger
    if not can_recognize and (raw := next((d for d in documents if d.mentions is None), None)):
        raise RecordError(
            "the unlabeled text has no 'entities', and the teacher has no entity head. List them, "
            "give a term list as `entities`, or train the teacher on documents with the default "
            "recipe.",
            raw.source,
        )


def load_teacher(
    teacher: PTRModel | str | Path, rules: Rules, runtime: RuntimeConfig
) -> PairScorer:
    """`rules` are the student's."""
    if isinstance(teacher, PTRModel):
        scorer: PairScorer = create_pair_scorer(teacher, runtime)
    else:
        runtime = replace(runtime, device=None) if is_export(Path(teacher)) else runtime
        scorer = load_pair_scorer(teacher, runtime, rules)
    if unmatched := sorted(set(scorer.rules.labels) ^ set(rules.labels)):
        raise LabelError(
            f"`teacher` and `rules` must have the same labels, and only one has {unmatched[0]!r}. "
            "Choose another teacher, or leave out the rules to use the teacher's."
        )
    return scorer


def generate_pseudo_labels(
    scorer: PairScorer,
    records: Sequence[InputRecord],
    rules: Rules,
    crosses_sentences: bool,
    entities: RawTerms | None = None,
) -> PseudoLabels:
    """Any labels in `records` are ignored. `rules` and `crosses_sentences` are the student's."""
    check_can_label(scorer, records, entities is not None)
    extractor, settings = RelationExtractor(scorer, entities=entities), scorer.pair_settings
    if not crosses_sentences:
        settings = PairSettings(is_multi_label=settings.is_multi_label)
    examples = [record for record in records if isinstance(record, Example)]
    originals = [each for each in records if isinstance(each, Document)]
    documents = list(extractor.recognize_entities(originals))
    if entities is not None:
        # A term list is never complete, so the student must not learn that other names are none.
        documents = [
            document if original.mentions else replace(document, has_all_entities=False)
            for document, original in zip(documents, originals, strict=True)
        ]
    inputs: list[InputRecord] = [*examples, *documents]
    pairs = list(generate_pairs(inputs, None, settings.max_distance))
    if not pairs:
        raise RecordError(
            "the unlabeled text has no sentence with two entities. Give more text, or a term list "
            "with more of its names as `entities`."
        )
    columns = [scorer.rules.labels.index(label) for label in rules.labels]
    probabilities = compute_pair_probabilities(scorer, pairs)[:, columns]
    for index, label_id in enumerate(probabilities.argmax(1).tolist()):
        pair, label = pairs[index], rules.labels[label_id]
        # A document's negative pairs are sampled, as they are in an annotated document.
        is_implicit = pair.is_from_document and label == rules.negative
        pairs[index] = replace(pair, labels=(label,), is_implicit_negative=is_implicit)
    positive_count = sum(pair.label != rules.negative for pair in pairs)
    logger.info("The teacher labeled %d examples, %d with a relation.", len(pairs), positive_count)
    targets = (probabilities**_SHARPENING_EXPONENT).astype(np.float32)
    complements = (1 - probabilities) ** _SHARPENING_EXPONENT
    targets /= targets + complements if settings.is_multi_label else targets.sum(1, keepdims=True)
    return PseudoLabels(pairs, list(targets), inputs, settings)
