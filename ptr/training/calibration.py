"""Fitting a trained model's `Calibration`, on its training set and any validation set."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch

from ptr.backends.base import Backend
from ptr.evaluation.metrics import compute_f1
from ptr.inference.pair_scorer import PairScorer, list_word_logit_names
from ptr.modeling import PTRModel
from ptr.modeling.calibration import Calibration
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair
from ptr.tokenization.prompt_encoder import EncodedPair
from ptr.training.dataset import Instance, RelationDataset, TrainingDataset
from ptr.training.planning import LabelStatistics
from ptr.training.recipes import Recipe
from ptr.utils.diagnostics import Diagnostics

logger = logging.getLogger(__name__)

_TRAINING_SAMPLE_SIZE, _VALIDATION_SAMPLE_SIZE = 128, 4000
_VALIDATION_CONTEXT_COUNT = 500
_TARGET_MARGIN = 5.5
"""The log-odds on unseen text that correspond to the median training example's margin."""
_MIN_LABELS_FOR_FLOOR = 10
"""With fewer labels, even a confident logit is not far above the mean."""
_MIN_FLOOR, _FLOOR_PER_DOUBLING, _MAX_FLOOR = 2, 0.45, 3.3
_FLOOR_CANDIDATES = (2, 2.5, 3, 3.5, 4, 4.5)
_SHIFT_CANDIDATES = np.linspace(-3, 3, 25)
"""Floors and shifts are in units of the temperature."""
_TEMPERATURE_FACTORS = 2 ** np.linspace(-3, 3, 49)
_REGULARIZATION_WEIGHT = 0.1
"""The F1 that a unit of shift must gain, times the root of the number of positive examples."""


@dataclass(frozen=True)
class ValidationLogits:
    """Uncalibrated logits, also of the labels that the types exclude."""

    logits: torch.Tensor
    label_masks: torch.Tensor
    gold: torch.Tensor

    def compute_probabilities(self, calibration: Calibration, rules: Rules) -> torch.Tensor:
        logits = calibration.apply(self.logits, rules)
        return logits.masked_fill(~self.label_masks, -torch.inf).softmax(1)


def fit_calibration(
    model: PTRModel,
    backend: Backend[EncodedPair],
    recipe: Recipe,
    train: TrainingDataset,
    validation: RelationDataset | None,
) -> Calibration:
    rules = model.rules
    positives = [each for each in train.instances if each.pair.label != rules.negative]
    if not positives:
        return Calibration()
    trained = _compute_logits(model, backend, positives, _TRAINING_SAMPLE_SIZE)
    gold_logits = trained.logits.gather(1, trained.gold[:, None])[:, 0]
    margins = gold_logits - trained.logits.scatter(1, trained.gold[:, None], -torch.inf).amax(1)
    temperature, floor = max(margins.median().item() / _TARGET_MARGIN, 1), None
    has_more_negatives = any(
        i.pair.is_implicit_negative or i.target is not None for i in train.instances
    )
    if rules.has_entity_fields and not has_more_negatives and temperature > 1:
        labels = (pair.label for pair in train.original_pairs)
        floor = compute_negative_floor(LabelStatistics.from_labels(labels, rules.negative), recipe)
    calibration = Calibration(temperature=temperature, negative_floor=floor and floor * temperature)

    instances = validation.instances if validation else ()
    if scored := [each for each in instances if each.encoded.has_multiple_allowed_labels]:
        logits = _compute_logits(model, backend, scored, _VALIDATION_SAMPLE_SIZE)
        statistics = LabelStatistics.from_labels((i.pair.label for i in instances), rules.negative)
        if has_natural_negative_fraction(statistics, recipe):
            calibration = fit_negative_logit(rules, logits, calibration)
        calibration = fit_temperature(rules, logits, calibration)
        logger.info("The scores are calibrated on %d validation examples.", len(logits.gold))
    return calibration


def fit_joint_calibration(
    scorer: PairScorer, initial: Calibration, validation: RelationDataset
) -> Calibration:
    """Refine the `initial` calibration, which `scorer` has. A joint model has no floor."""
    rules, pairs = scorer.rules, validation.pairs
    # The pairs of a context cost little more than one of them, so they are sampled together.
    contexts = list(dict.fromkeys(pair.context for pair in pairs))
    sampled = set(contexts[:: math.ceil(len(contexts) / _VALIDATION_CONTEXT_COUNT)])
    pairs = [pair for pair in pairs if pair.context in sampled]
    data, change = _score_entity_pairs(scorer, pairs), Calibration()
    # Only documents show how many of a text's pairs are negative.
    if all(pair.is_from_document for pair in pairs):
        change = fit_negative_logit(rules, data, change, floor_candidates=())
    change = fit_temperature(rules, data, change)
    logger.info("The scores are calibrated on %d validation examples.", len(pairs))
    return Calibration(
        temperature=initial.temperature * change.temperature,
        negative_shift=initial.negative_shift + initial.temperature * change.negative_shift,
    )


def _score_entity_pairs(scorer: PairScorer, pairs: Sequence[CandidatePair]) -> ValidationLogits:
    """Return a row per decision: per pair of entities or, with several labels, per relation."""
    rules, scores = scorer.rules, scorer.score(pairs, Diagnostics())
    negative_id, group_ids = _get_negative_id(rules), []
    groups: dict[object, int] = {}
    labels: list[list[int]] = []
    for pair in pairs:
        key = pair.context, *(each.entity_key for each in pair.mentions.values())
        group_ids.append(groups.setdefault(key, len(groups)))
        if len(labels) < len(groups):
            labels.append(list(map(rules.labels.index, pair.labels)))
    margins = np.full((len(groups), len(rules.labels)), -np.inf, np.float32)
    np.maximum.at(margins, group_ids, scores.logits - scores.logits[:, [negative_id]])
    gold = np.array([each[0] for each in labels])
    if scores.is_multi_label:
        is_gold = np.zeros(margins.shape, bool)
        for row, label_ids in zip(is_gold, labels, strict=True):
            row[label_ids] = True
        is_decision = is_gold | (margins > _SHIFT_CANDIDATES.min())
        is_decision[:, negative_id] = False
        rows, columns = is_decision.nonzero()
        is_kept = np.eye(len(rules.labels), dtype=bool)[columns]
        is_kept[:, negative_id] = True
        margins = np.where(is_kept, margins[rows], -np.inf)
        gold = np.where(is_gold[rows, columns], columns, negative_id)
    logits = torch.from_numpy(margins)
    return ValidationLogits(logits, logits.isfinite(), torch.from_numpy(gold))


def compute_negative_floor(labels: LabelStatistics, recipe: Recipe) -> float | None:
    """Return the floor in units of the temperature, if negatives are underrepresented.

    A few negatives cannot cover everything that is not a relation, so a pair that matches no rule
    well is called negative. With fewer examples, a true relation matches its rule less well too.
    """
    is_small = labels.total < recipe.small_set_size
    if (
        is_small
        and labels.has_few_negatives(recipe)
        and labels.label_count >= _MIN_LABELS_FOR_FLOOR
    ):
        doublings = math.log2(labels.total / labels.label_count)
        return min(_MAX_FLOOR, _MIN_FLOOR + _FLOOR_PER_DOUBLING * doublings)
    return None


def has_natural_negative_fraction(labels: LabelStatistics, recipe: Recipe) -> bool:
    """False for a set without negatives, without relations, or that was drawn to be balanced."""
    return 0 < labels.negative_count < labels.total and not labels.is_balanced(recipe)


def fit_negative_logit(
    rules: Rules,
    data: ValidationLogits,
    initial: Calibration,
    floor_candidates: Sequence[float] = _FLOOR_CANDIDATES,
) -> Calibration:
    """Find the shift and floor with the best micro-F1. A small set changes them less."""
    negative_id, temperature = _get_negative_id(rules), initial.temperature
    is_positive = data.gold != negative_id
    positive_count = int(is_positive.sum())
    weight = _REGULARIZATION_WEIGHT / math.sqrt(max(positive_count, 1))

    def compute_objective(candidate: Calibration) -> float:
        predicted = data.compute_probabilities(candidate, rules).argmax(1)
        correct_count = int(((predicted == data.gold) & is_positive).sum())
        f1 = compute_f1(correct_count, positive_count, int((predicted != negative_id).sum()))
        change = abs(candidate.negative_shift) / temperature
        return f1 - weight * (change + (candidate.negative_floor != initial.negative_floor))

    floors = [initial.negative_floor, None, *(temperature * each for each in floor_candidates)]
    candidates = (
        Calibration(temperature=temperature, negative_shift=shift, negative_floor=floor)
        for shift, floor in product((temperature * _SHIFT_CANDIDATES).tolist(), floors)
    )
    return max(candidates, key=compute_objective)


def fit_temperature(rules: Rules, data: ValidationLogits, initial: Calibration) -> Calibration:
    """Find the temperature with the best Brier score over the predicted relations."""

    def scale(factor: float) -> Calibration:
        return initial.model_copy(update={"temperature": initial.temperature * factor})

    def compute_cost(factor: float) -> float:
        scores, predicted = data.compute_probabilities(scale(factor), rules).max(1)
        errors = (scores - (predicted == data.gold).float())[predicted != _get_negative_id(rules)]
        # Without the prior, a few examples that are all correct would make every score 1.
        return errors.square().sum().item() + math.log(factor) ** 2

    return scale(min(_TEMPERATURE_FACTORS.tolist(), key=compute_cost))


def _compute_logits(
    model: PTRModel, backend: Backend[EncodedPair], instances: Sequence[Instance], max_count: int
) -> ValidationLogits:
    if len(instances) > max_count:
        indices = np.random.default_rng(0).choice(len(instances), max_count, replace=False)
        instances = [instances[index] for index in indices.tolist()]
    encoded, rules = [instance.encoded for instance in instances], model.rules
    outputs = backend.run(encoded, list_word_logit_names(len(rules.mask_words)))
    word_logits = [torch.from_numpy(np.array(rows)).to(model.device) for rows in outputs]
    return ValidationLogits(
        model.head.sum_label_logits(word_logits).cpu(),
        torch.tensor([pair.label_mask for pair in encoded]),
        torch.tensor([rules.labels.index(instance.pair.labels[0]) for instance in instances]),
    )


def _get_negative_id(rules: Rules) -> int:
    return -1 if rules.negative is None else rules.labels.index(rules.negative)
