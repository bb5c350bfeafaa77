"""Recognizing nearly equal texts, by MinHash signatures of their character n-grams."""

import re
from itertools import batched

import numpy as np
from xxhash import xxh3_64_intdigest

from ptr.data.names import normalize_name

_NGRAM_LENGTH = 4
_HASH_COUNT = 256
_MIN_SIMILARITY = 0.7
"""The Jaccard similarity of two sentences of a dozen words that differ in one."""
_NGRAM_CHUNK_SIZE = 4096
_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=_HASH_COUNT, dtype=np.uint64) * 2 + 1
_PUNCTUATION = re.compile(r"[\W_]+")


def compute_text_key(text: str) -> str:
    """Return a key that ignores letter case, white space and punctuation."""
    return _PUNCTUATION.sub("", normalize_name(text))


def compute_signature(text: str) -> np.ndarray:
    key = compute_text_key(text)
    starts = range(max(1, len(key) - _NGRAM_LENGTH + 1))
    signature = np.full(_HASH_COUNT, np.iinfo(np.uint64).max)
    for chunk in batched(starts, _NGRAM_CHUNK_SIZE, strict=False):
        hashes = [xxh3_64_intdigest(key[start : start + _NGRAM_LENGTH].encode()) for start in chunk]
        signature = np.minimum(
            signature, np.outer(np.array(hashes, np.uint64), _MULTIPLIERS).min(0)
        )
    return signature.astype(np.uint32)


class SignatureTable:
    def __init__(self, capacity: int) -> None:
        self._rows, self._row_count = np.empty((capacity, _HASH_COUNT), np.uint32), 0

    def add(self, signature: np.ndarray) -> None:
        self._rows[self._row_count] = signature
        self._row_count += 1

    def has_near_duplicate(self, signature: np.ndarray) -> bool:
        match_counts = (self._rows[: self._row_count] == signature).sum(1)
        return bool((match_counts >= _MIN_SIMILARITY * _HASH_COUNT).any())
