"""A training context as the losses read it."""

from dataclasses import dataclass

import numpy as np

from ptr.joint.contexts import EncodedContext

UNKNOWN_TAG = -100


@dataclass(frozen=True, slots=True, eq=False)
class AnnotatedContext:
    context: EncodedContext
    """With its mentions, and the pairs whose label is known."""
    tags: np.ndarray
    """Shape (words, levels). `UNKNOWN_TAG` where a word may be in an unannotated entity."""
    targets: np.ndarray
    """Shape (pairs, labels): 1 for each annotated label, or a teacher's probabilities."""
    has_all_entities: bool
    has_all_relations: bool
    """If so, every pair with a mention that is not annotated is negative."""
    prompt_count: int
    """At most this many of the pairs are also trained through their prompt."""
