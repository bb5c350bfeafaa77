"""A joint model's training set as the recipe samples it. Nothing here touches a model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ptr.data.labeled_contexts import LabeledContext, add_linked_pairs, group_by_context
from ptr.data.segmentation import split_sentences
from ptr.joint.tags import WordSpan, assign_levels
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, InputRecord
from ptr.storage.entity_vocabulary import UNTYPED
from ptr.storage.schemas import Augmentation, PairSettings
from ptr.training.distillation import PseudoLabels
from ptr.training.recipes import Recipe
from ptr.training.training_set import augment_pairs, count_labeled_copies

_MAX_LEVEL_COUNT = 4
_MIN_LEVEL_FRACTION = 0.005
"""A level that has fewer of the mentions could not be learned."""


@dataclass(frozen=True)
class ContextSet:
    contexts: list[LabeledContext]
    """The user's, then the pseudo-labeled ones."""
    sampling_probabilities: np.ndarray
    order: list[int]
    """Indices of `contexts`. Labeled ones are repeated if there are many pseudo-labeled ones."""
    epoch_size: int
    """The number of contexts that the schedule is computed for."""

    def list_entity_types(self) -> list[str]:
        types = (each.type or UNTYPED for context in self.contexts for each in context.entities)
        return list(
            {type_.casefold(): type_ for type_, _ in Counter(types).most_common()[::-1]}.values()
        )

    def count_sentences(self) -> int:
        """Of one epoch."""
        total = sum(len(split_sentences(context.text)) for context in self.contexts)
        return round(self.epoch_size * total / max(len(self.contexts), 1))

    def has_only_spaced_mentions(self) -> bool:
        return not any(
            (
                context.text[each.start - 1 : each.start] + context.text[each.end : each.end + 1]
            ).strip()
            for context in self.contexts
            for each in context.entities
        )

    def count_levels(self) -> int:
        counts: Counter[int] = Counter()
        for context in self.contexts:
            levels = assign_levels(WordSpan(m.start, m.end - 1, 0) for m in context.entities)
            counts.update(dict(enumerate(map(len, levels))))
        count = sum(each >= _MIN_LEVEL_FRACTION * counts.total() for each in counts.values())
        return min(max(count, 1), _MAX_LEVEL_COUNT)


def build_context_set(
    records: Sequence[InputRecord],
    pairs: Sequence[CandidatePair],
    pseudo_labels: PseudoLabels,
    rules: Rules,
    recipe: Recipe,
    augmentation: Augmentation,
    settings: PairSettings,
) -> ContextSet:
    weighted = ((pair, {pair.labels[0]: 1.0}) for pair in augment_pairs(pairs, rules, augmentation))
    are_complete = augmentation.synthetic_negatives == "all"
    labeled = group_by_context(records, weighted, are_complete, settings.max_distance)
    targets = (dict(zip(rules.labels, x.tolist(), strict=True)) for x in pseudo_labels.targets)
    weighted_by_teacher = zip(pseudo_labels.pairs, targets, strict=True)
    pseudo_labeled = group_by_context(
        pseudo_labels.records, weighted_by_teacher, False, pseudo_labels.settings.max_distance
    )
    if settings.links_mentions and settings.max_distance:
        for context in labeled + pseudo_labeled:
            add_linked_pairs(context, str(rules.negative), settings.max_distance)
    probabilities = [_compute_probabilities(each) for each in (labeled, pseudo_labeled)]
    labeled_size, pseudo_size = (each.sum() for each in probabilities)
    copy_count = count_labeled_copies(labeled_size, pseudo_size, recipe)
    return ContextSet(
        labeled + pseudo_labeled,
        np.concatenate(probabilities),
        [*range(len(labeled) + len(pseudo_labeled)), *[*range(len(labeled))] * copy_count],
        max(1, round(labeled_size + recipe.pseudo_label_weight * pseudo_size)),
    )


def _compute_probabilities(contexts: Sequence[LabeledContext]) -> np.ndarray:
    """Contexts without entities fill at most half of an epoch."""
    is_empty = np.array([not context.entities for context in contexts], bool)
    return np.where(is_empty, min(1, (~is_empty).sum() / max(is_empty.sum(), 1)), 1.0)
