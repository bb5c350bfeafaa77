import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ptr import PTRArguments, PTRTrainer, RelationExtractor
from ptr.modeling.calibration import Calibration
from ptr.training.calibration import (
    ValidationLogits,
    compute_negative_floor,
    fit_negative_logit,
    fit_temperature,
    has_natural_negative_fraction,
)
from ptr.training.planning import LabelStatistics
from ptr.training.recipes import RECIPES
from tests.support import make_records, make_rules

NEGATIVE = 1


def test_negative_logit_is_shifted_and_floored_before_the_temperature():
    logits = torch.tensor([[4.0, 0, 2, 2], [0, 8, 0, 0]])
    actual = Calibration(temperature=2, negative_shift=1, negative_floor=3).apply(
        logits, make_rules()
    )
    assert actual.tolist() == [[2, 2.5, 1, 1], [0, 4.5, 0, 0]]


@given(
    st.lists(st.integers(-50, 50), min_size=4, max_size=4),
    st.builds(
        Calibration,
        temperature=st.floats(0.5, 20),
        negative_shift=st.integers(-9, 9),
        negative_floor=st.none() | st.integers(0, 9),
    ),
)
def test_calibration_never_reorders_the_relations(logits, calibration):
    before = torch.tensor([logits], dtype=torch.float32)
    after = calibration.apply(before, make_rules())
    assert after[0, [0, 2, 3]].argmax() == before[0, [0, 2, 3]].argmax()


def simulate_logits(count, temperature=1.0, shift=0.0):
    """Labels drawn from known probabilities, and logits that this calibration would correct."""
    generator = torch.Generator().manual_seed(0)
    true = 2 * torch.randn(count, 4, generator=generator)
    gold = torch.multinomial(true.softmax(1), 1, generator=generator)[:, 0]
    logits = temperature * true - shift * torch.eye(4)[NEGATIVE]
    return ValidationLogits(logits, torch.ones(count, 4, dtype=torch.bool), gold)


def test_known_temperature_is_recovered(rules):
    fitted = fit_temperature(
        rules, simulate_logits(4000, temperature=6), Calibration(temperature=2)
    )
    assert fitted.temperature == pytest.approx(6, rel=0.1)


def test_few_correct_predictions_do_not_make_every_score_one(rules):
    validation = ValidationLogits(
        2 * torch.eye(4), torch.ones(4, 4, dtype=torch.bool), torch.arange(4)
    )
    assert 0.6 < fit_temperature(rules, validation, Calibration()).temperature < 1


def test_bias_against_the_negative_label_is_corrected(rules):
    fitted = fit_negative_logit(rules, simulate_logits(4000, shift=3), Calibration())
    # F1 is highest a little on the side of more relations.
    assert 1.5 <= fitted.negative_shift <= 3


def compute_floor(labels, negative):
    return compute_negative_floor(LabelStatistics.from_labels(labels, negative), RECIPES["default"])


def test_negative_floor_rises_with_examples_and_needs_few_negatives():
    one, eight = (compute_floor(list(range(19)) * k, negative=0) for k in (1, 8))
    assert (one, eight) == (2, 3.3)
    assert compute_floor([0] * 40 + list(range(19)) * 8, negative=0) is None
    assert compute_floor(list(range(19)) * 8, negative=-1) is None


@pytest.mark.parametrize("relations", [1, 2, 8])
def test_negative_floor_is_none_below_min_label_count(relations):
    assert compute_floor([0, *list(range(1, relations + 1)) * 60], negative=0) is None


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([0, 0, 1, 1, 2], False), ([1, 2], False), ([0, 0], False), ([0, 0, 0, 1, 2], True)],
)
def test_balanced_set_has_no_natural_negative_fraction(labels, expected):
    statistics = LabelStatistics.from_labels(labels, 0)
    assert has_natural_negative_fraction(statistics, RECIPES["default"]) is expected


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_only_the_default_recipe_calibrates_on_a_noisy_validation_set(model, tmp_path, recipe):
    records = [r for r in make_records(160) if r["relation"] in ("born_in", "none")]
    validation = [
        record | {"relation": "none"} if index % 6 == 0 else record
        for index, record in enumerate(records * 5)
    ]
    args = PTRArguments(tmp_path, recipe=recipe, learning_rate=3e-3, max_steps=60)
    trainer = PTRTrainer(model, args, records, validation)
    trainer.train()
    trainer.save_model()
    predictions = RelationExtractor.from_pretrained(tmp_path).predict(validation)
    positives = [(a["score"], r["relation"]) for a, r in zip(predictions, validation, strict=True)]
    positives = [
        row for row, a in zip(positives, predictions, strict=True) if a["relation"] != "none"
    ]
    precision = sum(label != "none" for _, label in positives) / len(positives)
    gap = sum(score for score, _ in positives) / len(positives) - precision
    assert math.isclose(precision, 2 / 3, abs_tol=0.01)
    assert abs(gap) < 0.05 if recipe == "default" else gap > 0.25
    assert 0 <= trainer.evaluate()["eval_calibration_error"] - abs(gap) + 1e-4 < 0.05
