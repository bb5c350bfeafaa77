import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from ptr import InputError
from ptr.essay.data import Columns, Essay, read_essays
from ptr.essay.metrics import Rating, compute_agreement, compute_quadratic_kappa
from ptr.essay.repeats import remove_repeats
from ptr.essay.scales import Scale, get_essay_scales, infer_scales, parse_ranges
from tests.support import get_shared_data

STEPS = st.sampled_from([0, 1, 4, 5, 8])


@given(st.lists(st.tuples(STEPS, STEPS), min_size=2).filter(lambda p: len(set(sum(p, ()))) > 1))
def test_qwk_matches_scikit_learn(pairs):
    gold, predicted = np.array(pairs).T
    expected = cohen_kappa_score(gold, predicted, labels=range(9), weights="quadratic")
    actual = compute_quadratic_kappa((1 + gold / 2).tolist(), (1 + predicted / 2).tolist())
    assert actual == pytest.approx(expected, abs=1e-9)


def test_agreement_metrics_match_reference():
    pairs = [(1, 1), (2, 2.5), (3, 4), (4, 4.5)]
    metrics = compute_agreement([Rating(*pair, Scale(1, 5, 0.5), None) for pair in pairs])
    assert (metrics["exact"], metrics["adjacent"]) == (0.25, 0.75)
    assert metrics["smd"] == pytest.approx(0.5 / math.sqrt(5 / 3))
    assert metrics["pearson"] == pytest.approx(np.corrcoef(np.array(pairs).T)[0, 1])


def test_agreement_is_computed_per_scale():
    low = [Rating(a, b, Scale(0, 1, 1), None) for a, b in [(0, 1), (1, 0)]]
    high = [Rating(a, b, Scale(50, 60, 1), None) for a, b in [(55, 56), (56, 55)]]
    assert compute_agreement(low + high)["qwk"] == -1


def infer_from_scores(scores, *ranges):
    essays = [Essay("", "a", prompt, (x,)) for prompt, values in scores.items() for x in values]
    return infer_scales(essays, ["score"], parse_ranges(ranges))


def test_prompts_share_scale_unless_top_scores_differ():
    similar = {"a": [1, 3, 5], "b": [2, 2.5] * 2, "one score": [2] * 30}
    assert set(infer_from_scores(similar)[0].values()) == {Scale(1, 5, 0.5)}
    (actual,) = scales = infer_from_scores({"a": [2, 7, 12], "b": [0, 31, 60], "c": [8]})
    assert actual == {"a": Scale(2, 12, 1), "b": Scale(0, 60, 1), "c": Scale(2, 12, 1)}
    with pytest.raises(InputError, match="different scales"):
        get_essay_scales(scales, Essay("", "a", "unseen", ()))


def test_ellipse_prompts_share_one_scale():
    columns = Columns(scores=["Overall", "Syntax", "Grammar", "Conventions"])
    essays = read_essays(get_shared_data("ellipse") / "train.csv", columns)
    actual = infer_scales(essays, columns.scores, {})
    assert {scale for column in actual for scale in column.values()} == {Scale(1, 5, 0.5)}


@pytest.mark.parametrize("ranges", [["0", "6"], ["0:6"], ["0-6"], ["0,6,1"], ["Score=0:6"]])
def test_score_range_syntaxes(ranges):
    assert infer_from_scores({"a": [3, 4]}, *ranges) == [{"a": Scale(0, 6, 1)}]


@pytest.mark.parametrize(
    ("ranges", "message"),
    [([], "only 3"), (["6:0"], "LOW:HIGH"), (["0:2"], "found 3"), (["z=0:6"], "no prompt")],
)
def test_invalid_scale_is_rejected(ranges, message):
    with pytest.raises(InputError, match=message):
        infer_from_scores({"a": [3, 3]}, *ranges)


@given(st.text("ab .北\n", min_size=1, max_size=400), st.sampled_from(["", " ", "\n\n"]))
def test_duplicated_text_is_removed(text, separator):
    assert remove_repeats(text + separator + text).split() == remove_repeats(text).split()


def test_repeated_passage_is_removed_and_repeated_sentence_is_kept():
    first, second = (" ".join(f"{word}{n}" for n in range(60)) for word in ("so", "then"))
    assert remove_repeats(f"{first}. {second}! {first} End") == f"{first}. {second}! End"
    thesis = "Schools should start later in the morning, because students need their sleep."
    assert remove_repeats(f"{thesis} {first} {thesis}") == f"{thesis} {first} {thesis}"
