"""Merging entities by the pair head's link scores."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ptr.utils.disjoint_sets import DisjointSets
from ptr.utils.linear_models import compute_sigmoid

MIN_LINK_SCORE = 0.9
"""Far above one half, because a wrong merge is worse than a missed one."""


class LinkScores(NamedTuple):
    pairs: np.ndarray
    """Shape (pairs, 2): indices of mentions."""
    probabilities: np.ndarray

    @classmethod
    def from_logits(cls, pairs: np.ndarray, logits: np.ndarray) -> Self:
        """A pair whose logit is NaN is left out."""
        is_scored = ~np.isnan(logits)
        return cls(pairs[is_scored], compute_sigmoid(logits[is_scored]))


def merge_by_score(entities: Sequence[int], scores: LinkScores) -> list[int]:
    """Merge two entities if the mean score of their mentions' pairs is high, the highest first."""
    pairs = np.sort(np.array(entities, int)[scores.pairs], axis=1)
    edges, indices, counts = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    surpluses = np.bincount(indices, scores.probabilities - MIN_LINK_SCORE, len(edges))
    totals: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for (first, second), surplus in zip(edges.tolist(), surpluses.tolist(), strict=True):
        totals[first][second] = totals[second][first] = surplus
    sets = DisjointSets[int]()
    for index in np.argsort(-surpluses / counts, kind="stable")[: (surpluses > 0).sum()]:
        first, second = map(sets.find, edges[index].tolist())
        if first != second and totals[first][second] > 0:
            smaller, larger = sorted((first, second), key=lambda entity: len(totals[entity]))
            sets.merge(smaller, larger)
            for other, surplus in totals.pop(smaller).items():
                if other in totals:
                    totals[larger][other] = totals[other][larger] = totals[larger][other] + surplus
    return list(map(sets.find, entities))
