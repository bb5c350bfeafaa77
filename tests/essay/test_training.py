import pickle
import shutil
from itertools import pairwise

import pandas as pd
import pytest
import torch
from torch.nn.functional import cross_entropy

from ptr import InputError, PTRArguments
from ptr.essay import Columns, EssayScorer, EssayTrainer
from ptr.essay.data import Essay
from ptr.essay.heads import WindowGroups
from ptr.essay.model import collate_windows
from tests.support import ROOT, make_essays

ESSAYS = make_essays(24)


def create_trainer(encoder, directory, essays=ESSAYS, options=None, **overrides):
    args = PTRArguments(directory, **({"max_steps": 3} | overrides))
    return EssayTrainer(essays, args=args, model=encoder, **options or {})


def test_loss_matches_reference(encoder, tmp_path):
    weights = {"alpha": 2, "beta": 0.3, "gamma": 0.7}
    essays = [essay | {"text": essay["text"][:30]} for essay in ESSAYS]
    trainer = create_trainer(encoder(), tmp_path, essays, weights, per_device_train_batch_size=2)
    model, dataset = trainer.model, trainer.train_dataset
    batch, expected = dataset.collate([1, 2]), 0
    for index, mismatch in zip([1, 2], batch["batch"].mismatches, strict=True):
        (window,), essay = dataset.windows[index], essays[index]
        assert mismatch.input_ids != window.input_ids
        assert mismatch.input_ids[mismatch.essay_start :] == window.input_ids[window.essay_start :]
        true_prompt = torch.tensor([model.config.prompts.index(essay["prompt"])])
        for match_id, pair in enumerate([window, mismatch]):
            groups = WindowGroups.from_windows([[pair]], model.device)
            score, prompt, match = model(groups, **collate_windows([pair])).values()
            expected += (match_id == 0) * 2 * (score[0, 0] - (essay["score"] - 1) / 2) ** 2
            expected += 0.3 * cross_entropy(prompt, true_prompt) / 2
            expected += 0.7 * cross_entropy(match, torch.tensor([match_id])) / 2
    torch.testing.assert_close(trainer.compute_loss(model, batch), expected / 2)


@pytest.mark.parametrize("architecture", ["bert", "roberta", "modernbert"])
def test_activation_cache_does_not_change_loss(encoder, tmp_path, architecture):
    plain, frozen = (
        create_trainer(encoder(architecture), tmp_path, frozen_layers=n) for n in (0, 1)
    )
    frozen.model.load_state_dict(plain.model.state_dict())
    batch = plain.train_dataset.collate([0, 5, 7])
    for _ in range(2):
        actual = frozen.compute_loss(frozen.model, batch)
        torch.testing.assert_close(actual, plain.compute_loss(plain.model, batch))


@pytest.mark.parametrize("architecture", ["bert", "roberta", "modernbert", "distilbert"])
def test_saved_model_gives_same_predictions(encoder, tmp_path, architecture):
    trainer = create_trainer(encoder(architecture), tmp_path)
    trainer.train()
    trainer.save_model()
    expected = trainer.create_scorer().predict(ESSAYS)
    assert EssayScorer.from_pretrained(tmp_path).predict(ESSAYS) == expected
    quantized = EssayScorer.from_pretrained(tmp_path, precision="int8").predict(ESSAYS)
    raw_scores = [prediction["raw_score"] for prediction in expected]
    assert [prediction["raw_score"] for prediction in quantized] == pytest.approx(
        raw_scores, abs=0.06
    )


@pytest.fixture(scope="module")
def scorer(encoder, tmp_path_factory):
    directory, options = tmp_path_factory.mktemp("out"), {"gamma": 1, "beta": 0.2}
    trainer = create_trainer(
        encoder("bert"), directory, make_essays(60), options, max_steps=80, learning_rate=3e-3
    )
    trainer.train()
    return trainer.create_scorer()


def test_all_heads_learn(scorer):
    matched = scorer.predict(ESSAYS)
    mismatched = scorer.predict([a | {"prompt": b["prompt"]} for a, b in pairwise(ESSAYS)])
    assert max(p["off_topic"] for p in matched) < min(p["off_topic"] for p in mismatched)
    assert [p["predicted_prompt"] for p in mismatched] == [e["prompt"] for e in ESSAYS[:-1]]
    assert sum(p["score"] == e["score"] for p, e in zip(matched, ESSAYS, strict=True)) >= 20


def test_duplicated_essay_gets_same_prediction(scorer):
    duplicated = [essay | {"text": f"{essay['text']}\n{essay['text']}"} for essay in ESSAYS]
    assert scorer.predict(duplicated) == scorer.predict(ESSAYS)


def test_very_short_essay_gets_lowest_score(encoder, tmp_path):
    essays = [essay | {"text": essay["text"] + " a thing" * 9} for essay in ESSAYS]
    trainer = EssayTrainer(essays, args=PTRArguments(tmp_path, max_steps=1), model=encoder())
    trainer.train()
    # The score head now outputs the maximum for every essay.
    torch.nn.init.zeros_(trainer.model.heads.score.weight)
    torch.nn.init.constant_(trainer.model.heads.score.bias, 20)
    trainer.model.config.score_rescaling = [[1, 0]]
    complete, fragment = trainer.create_scorer().predict([essays[2], essays[2] | {"text": "a"}])
    assert (complete["score"], fragment["score"]) == (3, 1)


@torch.no_grad()
def test_inference_heads_match_the_trained_ones(scorer):
    model = scorer.backend.model
    essays = [Essay("", " ".join(f"town met {n}" for n in range(x)), "firm", ()) for x in (9, 70)]
    windows = model.create_window_encoder().encode(essays)
    assert len(windows[1]) > 1
    groups = WindowGroups.from_windows(windows, model.device)
    expected = model(groups, **collate_windows([x for each in windows for x in each]))
    scores, off_topic, prompts = zip(*(x for _, x in scorer.compute_outputs(essays)), strict=True)
    torch.testing.assert_close(torch.tensor(scores), expected["scores"])
    match_logits, prompt_logits = (
        groups.average_by_essay(expected[name]) for name in ("match_logits", "prompt_logits")
    )
    torch.testing.assert_close(torch.tensor(off_topic), match_logits.softmax(1)[:, 1])
    assert list(prompts) == prompt_logits.argmax(1).tolist()


def test_windows_cover_every_token(scorer):
    text = " ".join(f"town {n}" for n in range(400))
    (windows,) = scorer.backend.model.create_window_encoder().encode([Essay("", text, "firm", ())])
    token_ids = [id_ for w in windows for id_ in w.input_ids[w.essay_start : -1]]
    assert token_ids == scorer.backend.model.tokenizer(text, add_special_tokens=False).input_ids
    first, second = scorer.predict(
        [{"text": text + end, "prompt": "firm"} for end in (" a", " 北京")]
    )
    assert first["off_topic"] != second["off_topic"] or first["raw_score"] != second["raw_score"]


def test_empty_essays_and_unseen_prompts_are_flagged(scorer):
    records = [
        {"text": text, "prompt": prompt}
        for text, prompt in [
            (" ...", "firm"),
            (None, "firm"),
            ("a town", "new"),
            ("a town", "FIRM."),
        ]
    ]
    predictions = scorer.predict(records)
    assert [prediction["flag"] for prediction in predictions] == [
        "empty",
        "empty",
        "unseen_prompt",
        None,
    ]
    assert [prediction["score"] is None for prediction in predictions] == [True, True, False, False]


def test_single_prompt_model_has_no_off_topic_output(encoder, tmp_path):
    trainer = create_trainer(encoder(), tmp_path, [essay | {"prompt": "firm"} for essay in ESSAYS])
    trainer.train()
    (prediction,) = trainer.create_scorer().predict("a town")
    assert prediction["score"] in (1, 2, 3)
    assert (prediction["off_topic"], prediction["predicted_prompt"], prediction["flag"]) == (
        None,
        "firm",
        None,
    )


def test_non_essay_model_is_rejected(encoder):
    with pytest.raises(InputError, match="essay train"):
        EssayScorer.from_pretrained(encoder())


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_pickled_scorer_gives_same_predictions(precision):
    scorer = EssayScorer.from_pretrained(ROOT / "tests/stored/essay_1", precision=precision)
    expected = scorer.predict(ESSAYS)
    assert pickle.loads(pickle.dumps(scorer)).predict(ESSAYS) == expected


@pytest.mark.parametrize("text_column", ["text", "Full Text", "Body"])
def test_data_frame_and_column_batch_are_read_by_rows(encoder, tmp_path, text_column):
    frame = pd.DataFrame(ESSAYS).rename(columns={"text": text_column})
    options = {"columns": Columns(text=text_column)}
    scorer = create_trainer(encoder(), tmp_path, frame, options).create_scorer()
    assert scorer.predict(frame) == scorer.predict(frame.to_dict("list")) == scorer.predict(ESSAYS)


def test_model_is_read_from_requested_revision(tmp_path):
    snapshot = tmp_path / "models--owner--model" / "snapshots" / (revision := "a" * 40)
    shutil.copytree(ROOT / "tests/stored/essay_1", snapshot)
    scorer = EssayScorer.from_pretrained(
        "owner/model", revision=revision, cache_dir=tmp_path, local_files_only=True
    )
    assert scorer.predict(ESSAYS) == EssayScorer.from_pretrained(snapshot).predict(ESSAYS)
