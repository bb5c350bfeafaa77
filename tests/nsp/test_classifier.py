import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from ptr import InputError
from ptr.nsp import NSPClassifier, Task
from ptr.nsp.thresholds import assign_by_priors
from tests.support import ROOT, save_tiny_encoder

TEXTS = ["the firm met a person", "a town", "born in the town and {label} works"]
PAIRS = [{"text": "the " * n + "firm", "text_pair": "a town " * (n % 5 + 1)} for n in range(12)]
RANKED_TASK = Task(["{text_pair}"], ranking=["no", "yes"], prompt_first=False)


@pytest.fixture(scope="module")
def compute_probability(next_sentence):
    """The next-sentence probability of plain transformers."""
    model = transformers.BertForNextSentencePrediction.from_pretrained(next_sentence)
    tokenizer = transformers.AutoTokenizer.from_pretrained(next_sentence)

    @torch.no_grad()
    def compute(first, second):
        return model(**tokenizer(first, second, return_tensors="pt")).logits.softmax(1)[0, 0].item()

    return compute


def to_odds(probability):
    return probability / (1 - probability)


@pytest.mark.parametrize("prompt_first", [True, False])
def test_label_with_highest_mean_log_odds_is_predicted(
    next_sentence, compute_probability, prompt_first
):
    task = Task(
        ["a {label}", "{label} is"], {"x": ["firm"], "y": ["town"]}, prompt_first=prompt_first
    )
    predictions = NSPClassifier.from_pretrained(next_sentence, task).predict(TEXTS)
    for text, prediction in zip(TEXTS, predictions, strict=True):
        pairs = {
            label: [(p, text) if prompt_first else (text, p) for p in (f"a {word}", f"{word} is")]
            for label, (word,) in task.labels.items()
        }
        means = {
            k: np.prod([to_odds(compute_probability(*p)) for p in ps]) ** 0.5
            for k, ps in pairs.items()
        }
        assert prediction["label"] == max(means, key=means.get)
        assert prediction["score"] == pytest.approx(
            max(means.values()) / sum(means.values()), abs=1e-5
        )


def test_pointer_follows_the_text(next_sentence, compute_probability):
    record = {
        "text": "the firm met",
        "target": {"start": 4, "end": 8},
        "candidates": "a town|a thing",
    }
    (prediction,) = NSPClassifier.from_pretrained(next_sentence, "senses").predict(record)
    odds = [
        to_odds(compute_probability(f"a {w}.", "the firm met (about this firm)"))
        for w in ("town", "thing")
    ]
    assert prediction["score"] == pytest.approx(max(odds) / sum(odds), abs=1e-5)


def test_cloze_without_soft_positions_equals_plain_pair(next_sentence, compute_probability):
    record = {"text": "the [BLANK] met", "candidates": ["firm", "town"]}
    soft, plain = (
        NSPClassifier.from_pretrained(next_sentence, task).predict(record)[0]["score"]
        for task in (Task(["{label}"]), Task(["{label}"], soft_positions=False))
    )
    odds = [to_odds(compute_probability(word, "the met")) for word in record["candidates"]]
    assert plain == pytest.approx(max(odds) / sum(odds), abs=1e-5) != soft


def test_shares_and_fitted_thresholds_split_by_score(next_sentence, compute_probability):
    probabilities = [compute_probability(record["text"], record["text_pair"]) for record in PAIRS]
    expected = [
        "yes" if probability > sorted(probabilities)[8] else "no" for probability in probabilities
    ]
    classifier = NSPClassifier.from_pretrained(next_sentence, RANKED_TASK)
    predictions = classifier.predict(PAIRS, shares={"no": 3, "yes": 1})
    assert [prediction["label"] for prediction in predictions] == expected
    assert [prediction["score"] for prediction in predictions] == pytest.approx(
        probabilities, abs=1e-5
    )
    classifier.fit_thresholds(
        record | {"label": "YES" if index < 3 else "no"} for index, record in enumerate(PAIRS)
    )
    assert [classifier.predict(record)[0]["label"] for record in PAIRS] == expected
    with pytest.raises(InputError, match="Use thresholds"):
        classifier.predict(PAIRS[:3], shares={"no": 1, "yes": 1})


@given(st.lists(st.integers(-999, 999), min_size=8, max_size=60, unique=True), st.integers(8, 20))
def test_shares_apply_within_each_batch(scores, size):
    indices = assign_by_priors(np.array(scores, float), np.array([0.5, 0.5]), size)
    first_size = size if len(scores) >= 2 * size else len(scores)
    assert len(indices) == len(scores)
    assert abs(indices[:first_size].sum() - first_size / 2) <= 0.5
    assert indices[np.argmax(scores[:first_size])] == 1


def test_bias_removal_on_one_example_gives_uniform_scores(next_sentence):
    classifier = NSPClassifier.from_pretrained(next_sentence, labels=["firm", "town", "thing"])
    classifier.remove_bias(TEXTS[:1])
    assert classifier.predict(TEXTS[0])[0]["score"] == pytest.approx(1 / 3, abs=1e-5)


def test_model_without_supported_head_is_rejected(encoder, tmp_path):
    binary_classifier = save_tiny_encoder(
        tmp_path, "bert", transformers.AutoModelForSequenceClassification
    )
    for name in (encoder("bert"), encoder("roberta"), binary_classifier):
        with pytest.raises(InputError, match="no pretrained next-sentence or entailment head"):
            NSPClassifier.from_pretrained(name, labels=["a", "b"])


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_pickled_classifier_gives_same_predictions(next_sentence, precision):
    classifier = NSPClassifier.from_pretrained(next_sentence, "agnews", precision=precision)
    classifier.remove_bias(TEXTS[:2])
    expected = classifier.predict(TEXTS)
    assert pickle.loads(pickle.dumps(classifier)).predict(TEXTS) == expected


def test_data_frame_and_column_batch_are_read_by_rows(next_sentence):
    classifier = NSPClassifier.from_pretrained(next_sentence, RANKED_TASK)
    frame, expected = pd.DataFrame(PAIRS), classifier.predict(PAIRS)
    assert classifier.predict(frame) == classifier.predict(frame.to_dict("list")) == expected


def test_task_file_is_read_from_requested_revision(tmp_path):
    snapshot = tmp_path / "models--owner--model" / "snapshots" / (revision := "a" * 40)
    shutil.copytree(ROOT / "tests/stored/nsp_1", snapshot)
    classifier = NSPClassifier.from_pretrained(
        "owner/model", revision=revision, cache_dir=tmp_path, local_files_only=True
    )
    assert classifier.predict(TEXTS) == NSPClassifier.from_pretrained(snapshot).predict(TEXTS)
