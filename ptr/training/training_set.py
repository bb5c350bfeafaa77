"""A training set as the recipe augments and samples it. Nothing here touches a model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ptr.data.augmentation import generate_inverse_pairs, generate_synthetic_negatives
from ptr.data.entity_types import compute_label_masks
from ptr.data.pairing import split_labels
from ptr.data.validation import find_type_violations
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair
from ptr.storage.schemas import Augmentation
from ptr.training.distillation import PseudoLabels
from ptr.training.recipes import Recipe

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSet:
    pairs: list[CandidatePair]
    """The user's pairs, then the derived ones, then the pseudo-labeled ones."""
    targets: list[np.ndarray | None]
    """For a pseudo-labeled pair, its probability of each label."""
    sampling_probabilities: np.ndarray
    """The probability of each pair to be in an epoch."""
    order: list[int]
    """Indices of `pairs`. Labeled pairs are repeated if there are many pseudo-labeled ones."""
    epoch_size: int
    """The number of examples that the schedule is computed for."""


def build_training_set(
    pairs: Sequence[CandidatePair],
    pseudo_labels: PseudoLabels,
    rules: Rules,
    recipe: Recipe,
    augmentation: Augmentation,
) -> TrainingSet:
    labeled, pseudo_labeled = augment_pairs(pairs, rules, augmentation), pseudo_labels.pairs
    are_noisy = augmentation.synthetic_negatives == "sampled"
    labeled_probabilities = _compute_probabilities(labeled, rules, recipe, are_noisy)
    pseudo_probabilities = _compute_probabilities(pseudo_labeled, rules, recipe, are_noisy=False)
    labeled_size, pseudo_size = labeled_probabilities.sum(), pseudo_probabilities.sum()
    copy_count = count_labeled_copies(labeled_size, pseudo_size, recipe)
    if not any(pair.is_implicit_negative for pair in labeled):
        # Without sampling, derived pairs do not lengthen the schedule.
        labeled_size = len(pairs)
    return TrainingSet(
        labeled + pseudo_labeled,
        [None] * len(labeled) + list(pseudo_labels.targets),
        np.concatenate([labeled_probabilities, pseudo_probabilities]),
        [*range(len(labeled) + len(pseudo_labeled)), *[*range(len(labeled))] * copy_count],
        max(1, round(labeled_size + recipe.pseudo_label_weight * pseudo_size)),
    )


def augment_pairs(
    pairs: Sequence[CandidatePair], rules: Rules, augmentation: Augmentation
) -> list[CandidatePair]:
    """Return the user's pairs, then the derived ones. The first label of each is to be learned."""
    augmented = split_labels(pairs)
    if augmentation.inverse_pairs:
        augmented += generate_inverse_pairs(pairs, rules)
    if augmentation.synthetic_negatives != "none":
        if any(pair.is_implicit_negative for pair in pairs):
            # The documents have negatives of their own.
            pairs = [pair for pair in pairs if not pair.is_from_document]
        augmented += (negatives := generate_synthetic_negatives(pairs, rules))
        logger.info("Negatives are underrepresented, so %d are synthesized.", len(negatives))
    return augmented


def count_labeled_copies(labeled_size: float, pseudo_size: float, recipe: Recipe) -> int:
    """Return how often labeled data is repeated, so that pseudo-labels do not swamp it."""
    required_size = pseudo_size * recipe.min_labeled_fraction / (1 - recipe.min_labeled_fraction)
    return max(0, round(required_size / labeled_size) - 1) if labeled_size else 0


def log_label_warnings(
    pairs: Sequence[CandidatePair], pseudo_labels: PseudoLabels, rules: Rules
) -> None:
    if violations := find_type_violations(split_labels(pairs), rules):
        logger.warning(
            "%d training examples have entity types that their own rule excludes, such as id %s. "
            "They are kept.",
            len(violations),
            violations[0].id,
        )
    present = {label for pair in chain(pairs, pseudo_labels.pairs) for label in pair.labels}
    if absent := [label for label in rules.relations if label not in present]:
        logger.warning("No training example has these labels: %s.", ", ".join(absent))


def _compute_probabilities(
    pairs: Sequence[CandidatePair], rules: Rules, recipe: Recipe, are_noisy: bool
) -> np.ndarray:
    """Annotated pairs are in every epoch, and implicit negatives are sampled."""
    is_implicit = np.array([pair.is_implicit_negative for pair in pairs], bool)
    if not (recipe.augments_data and is_implicit.any()):
        return np.ones(len(pairs))
    annotated_count = int((~is_implicit).sum())
    if are_noisy:
        target_count = recipe.noisy_negatives_per_annotated_pair * annotated_count
        return np.where(is_implicit, min(1, target_count / is_implicit.sum()), 1.0)
    is_possible = np.sum(compute_label_masks(pairs, rules, recipe.use_types), axis=1) > 1
    target_count = recipe.negatives_per_annotated_pair * annotated_count
    probability = target_count / max(int((is_implicit & is_possible).sum()), 1)
    probability = min(1, max(recipe.min_negative_probability, probability))
    sampled = np.where(is_possible, probability, recipe.excluded_pair_probability)
    return np.where(is_implicit, sampled, 1.0)
