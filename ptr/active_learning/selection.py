"""`select_texts`: a greedy selection from a stream, which keeps only a short list of candidates."""

import heapq
import logging
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from more_itertools import constrained_batches

from ptr.active_learning.acquisition import (
    MIN_RELATION_SCORE,
    Features,
    compute_gain,
    compute_labeled_features,
    compute_predicted_features,
)
from ptr.active_learning.near_duplicates import SignatureTable, compute_signature, compute_text_key
from ptr.data.formats.records import parse_texts
from ptr.inference.extractor import Inputs, RelationExtractor
from ptr.inference.head_recognition import DecisionRule
from ptr.schema.documents import Document, to_document
from ptr.utils.errors import ArgumentError, truncate_repr

logger = logging.getLogger(__name__)

_CHUNK_CHARACTER_COUNT = 500_000
_CANDIDATE_OVERHEAD = 100
"""In characters. It bounds the number of very short texts in a chunk."""
_SHORT_LIST_FACTOR = 2
"""A text that is redundant now may be needed once a later one has displaced its neighbors."""


@dataclass
class _Candidate:
    document: Document
    """As in the input, without the recognized entities."""
    features: Features

    @cached_property
    def signature(self) -> np.ndarray:
        return compute_signature(self.document.text)


class _LabeledTexts:
    def __init__(self, documents: Sequence[Document]) -> None:
        self.coverage = Counter[Hashable]()
        texts = {compute_text_key(document.text): document.text for document in documents}
        self.keys, self.signatures = set(texts), SignatureTable(len(texts))
        for text in texts.values():
            self.signatures.add(compute_signature(text))
        for document in documents:
            self.coverage.update(compute_labeled_features(document))


def select_texts(
    extractor: RelationExtractor, texts: Inputs, count: int, exclude: Inputs = ()
) -> list[dict[str, Any]]:
    """Select the texts that are most worth labeling next.

    Args:
        extractor: The model that was trained on the labels so far.
        texts: The pool: anything that `extract` takes. It is read once, lazily.
        count: How many texts to select. There are fewer if the pool has no more distinct ones.
        exclude: What is already labeled. These texts and their near-duplicates are left out.

    Returns:
        The texts, the most valuable first, as `RelationExtractor.annotate` returns them.
    """
    return extractor.annotate(select_documents(extractor, texts, count, exclude))


def select_documents(
    extractor: RelationExtractor, texts: Inputs, count: int, exclude: Inputs = ()
) -> list[Document]:
    """Like `select_texts`, but return the documents as they are in `texts`."""
    check_count(count)
    labeled = _LabeledTexts(list(map(to_document, parse_texts(exclude))))
    short_list: list[_Candidate] = []
    for chunk in constrained_batches(
        _iter_candidates(extractor, texts, labeled),
        _CHUNK_CHARACTER_COUNT,
        get_len=lambda candidate: len(candidate.document.text) + _CANDIDATE_OVERHEAD,
        strict=False,
    ):
        short_list = _select_greedily([*short_list, *chunk], _SHORT_LIST_FACTOR * count, labeled)
    if len(short_list) < count:
        logger.warning(
            "Selected %d texts instead of %d. Any others are blank, excluded or near-duplicates.",
            len(short_list),
            count,
        )
    return [candidate.document for candidate in short_list[:count]]


def check_count(count: int) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise ArgumentError(f"`count` must be at least 1, found {truncate_repr(count)}.")


def _iter_candidates(
    extractor: RelationExtractor, texts: Inputs, labeled: _LabeledTexts
) -> Iterator[_Candidate]:
    # `tee` would keep more documents alive, because it frees them in blocks.
    pending = deque[Document]()

    def iter_documents() -> Iterator[Document]:
        for document in map(to_document, parse_texts(texts)):
            if (key := compute_text_key(document.text)) and key not in labeled.keys:
                pending.append(document)
                yield document

    # After few labels, the prompt would take most of the time, and the pair head ranks as well.
    rule = DecisionRule(MIN_RELATION_SCORE, uses_prompt=False)
    for result in extractor.extract_by_rule(iter_documents(), rule):
        yield _Candidate(pending.popleft(), compute_predicted_features(*result))


def _select_greedily(
    candidates: Sequence[_Candidate], count: int, labeled: _LabeledTexts
) -> list[_Candidate]:
    """A gain can only fall as more is selected, so only the best candidate's is recomputed."""
    coverage, selected = labeled.coverage.copy(), list[_Candidate]()
    signatures = SignatureTable(min(count, len(candidates)))

    def compute_entry(index: int) -> tuple[float, int]:
        candidate = candidates[index]
        return compute_gain(candidate.features, coverage, len(candidate.document.text)), -index

    heapq.heapify_max(heap := list(map(compute_entry, range(len(candidates)))))
    while heap and len(selected) < count:
        entry = compute_entry(-heapq.heappop_max(heap)[1])
        if heap and entry < heap[0]:
            heapq.heappush_max(heap, entry)
            continue
        candidate = candidates[-entry[1]]
        tables = signatures, labeled.signatures
        if not any(table.has_near_duplicate(candidate.signature) for table in tables):
            selected.append(candidate)
            signatures.add(candidate.signature)
            coverage.update(candidate.features)
    return selected
