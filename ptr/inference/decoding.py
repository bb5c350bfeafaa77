"""The decision rule: from each pair's scores to its label."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ptr.inference.joint_scorer import JointScorer
from ptr.inference.pair_scorer import PairScorer
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair
from ptr.schema.predictions import SCORE_DECIMALS, Explanation, PairScores, Prediction, ScoredName
from ptr.utils.diagnostics import Diagnostics

_EXPLANATION_WORD_COUNT = 3
_PAIR_CHUNK_SIZE = 8192


def compute_probabilities(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
    return exponentials / exponentials.sum(1, keepdims=True)


def compute_label_probabilities(scores: PairScores, rules: Rules) -> np.ndarray:
    """With several labels a pair, the negative one has the complement of the best relation's."""
    if not scores.is_multi_label:
        return compute_probabilities(scores.logits)
    index, logits = rules.labels.index(str(rules.negative)), scores.logits.astype(np.float64)
    probabilities = np.exp(logits - np.logaddexp(logits, logits[:, [index]]))
    probabilities[:, index] = 1 - np.delete(probabilities, index, 1).max(1, initial=0)
    return probabilities


def decode_scores(scores: PairScores, rules: Rules, top_k: int | None = None) -> list[Prediction]:
    """Give each pair its most probable label and, from a multi-label model, all its relations."""
    probabilities = compute_label_probabilities(scores, rules)
    all_ranked = _rank_names(scores.logits, probabilities, rules.labels, top_k or 1)
    relations: dict[int, list[ScoredName]] = defaultdict(list)
    for row, label in find_relations(scores, rules) if scores.is_multi_label else ():
        relations[row].append(label)
    return [
        Prediction(
            *ranked[0],
            top_labels=ranked if top_k else (),
            relations=relations.get(row, ()) if scores.is_multi_label else None,
        )
        for row, ranked in enumerate(all_ranked)
    ]


def find_relations(
    scores: PairScores, rules: Rules, threshold: float | None = None
) -> list[tuple[int, ScoredName]]:
    """Return the rows that have a relation: once for each of their relations, the best first.

    A relation must be more probable than the negative label or, with `threshold`, have at least
    that probability. Unless the model is multi-label, it must also be the row's best relation.
    """
    index, logits = rules.labels.index(str(rules.negative)), scores.logits
    probabilities = compute_label_probabilities(scores, rules)
    is_found = np.isfinite(logits)
    is_found[:, index] = False
    if threshold is not None:
        is_found &= probabilities.round(SCORE_DECIMALS) >= threshold
    else:
        # Of equal logits, the first label wins, as in `decode_scores`.
        is_earlier = np.arange(logits.shape[1]) < index
        is_found &= (logits > logits[:, [index]]) | (is_earlier & (logits == logits[:, [index]]))
    rows, columns = is_found.nonzero()
    order = np.lexsort((-logits[rows, columns], rows))
    if not scores.is_multi_label:
        order = order[np.diff(rows[order], prepend=-1) > 0]
    return [
        (
            row,
            ScoredName(
                rules.labels[column], round(probabilities.item(row, column), SCORE_DECIMALS)
            ),
        )
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True)
    ]


def iter_pair_chunks(pairs: Iterable[CandidatePair]) -> Iterator[list[CandidatePair]]:
    """Yield chunks that sort into even batches. A passage is not split, so it is encoded once."""
    chunk: list[CandidatePair] = []
    for pair in pairs:
        passage = pair.context.passage
        if len(chunk) >= _PAIR_CHUNK_SIZE and not (
            passage and passage is chunk[-1].context.passage
        ):
            yield chunk
            chunk = []
        chunk.append(pair)
    if chunk:
        yield chunk


def compute_pair_probabilities(scorer: PairScorer, pairs: Iterable[CandidatePair]) -> np.ndarray:
    rules, rows = scorer.rules, []
    with scorer.backend.runtime.start_call("input") as diagnostics:
        for chunk in iter_pair_chunks(pairs):
            rows.append(compute_label_probabilities(scorer.score(chunk, diagnostics), rules))
    return np.vstack([np.empty((0, len(rules.labels))), *rows])


def predict_pairs(
    scorer: PairScorer,
    pairs: Sequence[CandidatePair],
    diagnostics: Diagnostics,
    top_k: int | None = None,
    explain: bool = False,
    screen: bool | None = None,
) -> list[Prediction]:
    scores = scorer.score(pairs, diagnostics, explain, screen)
    predictions = decode_scores(scores, scorer.rules, top_k)
    return add_explanations(scorer, pairs, predictions, scores) if explain else predictions


def add_explanations(
    scorer: PairScorer,
    pairs: Sequence[CandidatePair],
    predictions: Sequence[Prediction],
    scores: PairScores | None = None,
) -> list[Prediction]:
    """The prompts of `pairs` are run, unless `scores` has their word logits."""
    if not pairs:
        return []
    rules, explained = scorer.rules, []
    if scores is None and isinstance(scorer, JointScorer):
        word_logits: Sequence[np.ndarray] = scorer.score_words(pairs)
    else:
        word_logits = (scores or scorer.score(pairs, Diagnostics(), explain=True)).word_logits
    best_words = [
        (name, _rank_names(logits, compute_probabilities(logits), words, _EXPLANATION_WORD_COUNT))
        for name, words, logits in zip(
            rules.mask_names, rules.mask_words, word_logits, strict=False
        )
    ]
    for index, (pair, prediction) in enumerate(zip(pairs, predictions, strict=True)):
        masks = [(name, ranked[index]) for name, ranked in best_words]
        explanation = Explanation(scorer.format_sentence(pair, prediction.label), masks)
        explained.append(replace(prediction, explanation=explanation))
    return explained


def _rank_names(
    logits: np.ndarray, probabilities: np.ndarray, names: Sequence[str], count: int
) -> list[list[ScoredName]]:
    """Return each row's `count` most probable names, without those that are excluded."""
    keys = np.where(logits == -np.inf, np.inf, -probabilities)
    indices = keys.argmin(1)[:, None] if count == 1 else np.lexsort((-logits, keys))[:, :count]
    scores = np.take_along_axis(probabilities, indices, 1)
    allowed_counts = (logits != -np.inf).sum(1).tolist()
    return [
        [
            ScoredName(names[index], round(score, SCORE_DECIMALS))
            for index, score in zip(row_indices[:allowed_count], row_scores, strict=False)
        ]
        for row_indices, row_scores, allowed_count in zip(
            indices.tolist(), scores.tolist(), allowed_counts, strict=True
        )
    ]
