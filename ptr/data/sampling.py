"""Few-shot draws. Ranking by a hash makes them independent of any library's random generator."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from ptr.schema.documents import CandidatePair, Example
from ptr.utils.errors import ArgumentError


def draw_k_shot_examples(pairs: Sequence[CandidatePair], k: int, seed: int) -> list[Example]:
    indices = draw_k_shot_indices([(pair.id, pair.label) for pair in pairs], k, seed)
    return [pairs[index].to_example() for index in indices]


def draw_k_shot_indices(
    ids_and_labels: Sequence[tuple[str, str | None]], k: int, seed: int
) -> list[int]:
    if k < 1:
        raise ArgumentError(f"`k_shot` must be at least 1, found {k}.")
    by_label = defaultdict(list)
    for index, (id_, label) in enumerate(ids_and_labels):
        by_label[label].append((hashlib.sha256(f"{seed}\n{id_}".encode()).digest(), index))
    return sorted(index for ranked in by_label.values() for _, index in sorted(ranked)[:k])
