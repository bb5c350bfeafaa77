import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from ptr.evaluation.alignment import AlignedPrediction
from ptr.evaluation.metrics import compute_calibration_error, compute_f1_scores
from ptr.schema.documents import Example
from ptr.schema.predictions import Prediction
from ptr.training.metric import RelationF1
from tests.support import make_rules

RULES = make_rules()
LABELS = st.sampled_from(RULES.labels)


@given(st.lists(st.tuples(LABELS, LABELS), min_size=1, max_size=30))
def test_micro_scores_match_scikit_learn_without_negative_label(pairs):
    gold, predicted = zip(*pairs, strict=True)
    scores = compute_f1_scores(RULES, gold, predicted)
    expected = precision_recall_fscore_support(
        gold,
        predicted,
        labels=["works_for", "employs", "born_in"],
        average="micro",
        zero_division=0,
    )
    assert [scores["precision"], scores["recall"], scores["micro_f1"]] == pytest.approx(
        expected[:3]
    )


def test_wrong_label_in_same_group_is_an_error():
    scores = compute_f1_scores(
        RULES, ["works_for", "employs", "born_in"], ["works_for", "works_for", "born_in"]
    )
    # The group "job" has 1 true positive in 2 predictions and 2 gold labels; born_in is perfect.
    assert scores["macro_f1"] == pytest.approx((0.5 + 1) / 2)


def test_evaluate_metric_computes_precision_and_recall():
    scores = RelationF1(RULES).compute(
        predictions=["born_in", "born_in"], references=["born_in", "none"]
    )
    assert (scores["precision"], scores["recall"]) == (0.5, 1)


def test_calibration_error_weights_bins_by_size():
    def compute_error(outcomes):
        pair = Example("0", "text").to_pair()
        aligned = [
            AlignedPrediction(
                pair, "born_in" if is_correct else "none", Prediction("born_in", score)
            )
            for score, is_correct in outcomes
        ]
        return compute_calibration_error(RULES, aligned)

    outcomes = [(1.0, True), (0.9, False), (0.55, True), (0.55, False)]
    assert compute_error(outcomes) == pytest.approx(0.5 * 0.45 + 0.5 * 0.05)
    assert compute_error([]) is compute_error([(7.0, True)]) is None
