import math
from dataclasses import replace

import pytest
import torch
from transformers import TrainingArguments

from ptr import InputError, PTRArguments, PTRModel, PTRTrainer, RelationExtractor
from ptr.storage.schemas import TrainingPlan
from ptr.training.recipes import RECIPES
from tests.support import ARCHITECTURES, make_documents, make_records, make_rules

SGD = {"optim": "sgd", "max_grad_norm": 0, "learning_rate": 0.02, "warmup_steps": 0}


@pytest.fixture
def train(encoder, rules, tmp_path):
    def train(count=11, architecture="roberta", resume=None, **settings):
        model = PTRModel.from_encoder(encoder(architecture), rules)
        settings = {"output_dir": tmp_path, "save_strategy": "no", "num_train_epochs": 2} | settings
        trainer = PTRTrainer(model, PTRArguments(**settings), make_records(count))
        trainer.train(resume)
        return trainer

    return train


def assert_same_weights(first, second):
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict())


def test_loss_equals_the_formula(model, rules, tmp_path):
    records = make_records(5)
    trainer = PTRTrainer(model, PTRArguments(tmp_path, max_steps=1, recipe="paper"), records)
    batch = trainer.train_dataset.collate(trainer.train_dataset.instances)
    del batch["labels"]
    word_logits = [logits.tolist() for logits in model(**batch).word_logits]

    def cross_entropy(logits, prediction):
        return math.log(sum(map(math.exp, logits.values()))) - logits[prediction]

    mask_loss = label_loss = 0
    for row, record in enumerate(records):
        z = [dict(zip(rules.mask_words[j], word_logits[j][row], strict=True)) for j in range(5)]
        s = {r: sum(z[j][rules.get_label_words(r)[j]] for j in range(5)) for r in rules.labels}
        y = record["relation"]
        mask_loss += sum(cross_entropy(z[j], rules.get_label_words(y)[j]) for j in range(5)) / 5
        label_loss += cross_entropy(s, y) / 5

    assert trainer.evaluate(records)["eval_loss"] == pytest.approx(mask_loss + label_loss)
    trainer.train()
    logged = trainer.state.log_history[0]
    assert [logged["mask_loss"], logged["label_loss"], logged["loss"]] == pytest.approx(
        [mask_loss, label_loss, mask_loss + label_loss]
    )


@pytest.mark.parametrize("count", [16, 11, 3])
def test_accumulation_gives_the_weights_of_one_large_batch(train, model, count):
    large = train(count, per_device_train_batch_size=8, **SGD)
    split = train(count, per_device_train_batch_size=2, gradient_accumulation_steps=4, **SGD)
    assert_same_weights(large, split)
    assert not torch.allclose(large.model.head.masks[0].weight, model.head.masks[0].weight)
    for name in ("loss", "mask_loss", "label_loss"):
        assert split.state.log_history[1][name] == pytest.approx(large.state.log_history[1][name])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_activation_checkpointing_changes_no_weight(train, architecture):
    checkpointed = train(architecture=architecture, activation_checkpointing=True, **SGD)
    assert checkpointed.model.encoder.is_activation_checkpointing
    assert_same_weights(checkpointed, train(architecture=architecture, **SGD))


def test_resuming_gives_the_weights_of_an_uninterrupted_run(train, tmp_path):
    settings = {"per_device_train_batch_size": 4, "learning_rate": 1e-2, "num_train_epochs": 3}
    uninterrupted = train(save_strategy="steps", save_steps=4, **settings)
    assert_same_weights(uninterrupted, train(resume=str(tmp_path / "checkpoint-4"), **settings))


def test_resuming_skips_an_incomplete_checkpoint_and_rejects_other_rules(train, encoder, tmp_path):
    first = train(save_strategy="steps")
    (tmp_path / "checkpoint-10").mkdir()
    assert_same_weights(first, train(resume=True))
    other = PTRModel.from_encoder(encoder(), make_rules(negative="born_in"))
    with pytest.raises(InputError, match="other rules"):
        PTRTrainer(other, PTRArguments(tmp_path), make_records(11)).train(True)


def test_checkpoints_of_another_run_need_overwrite(train, tmp_path):
    (tmp_path / "checkpoint-900").mkdir()
    with pytest.raises(InputError, match="checkpoints of another run"):
        train(save_strategy="steps")
    assert (tmp_path / "checkpoint-900").exists()
    train(save_strategy="steps", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint-4"]


def test_soft_tokens_have_their_own_learning_rate(train, model):
    def measure_changes(trainer):
        return [
            (trainer.model.get_parameter(name) - model.get_parameter(name)).norm().item()
            for name in ("soft_tokens.weight", "head.masks.0.weight")
        ]

    soft, head = measure_changes(train(max_steps=1, soft_learning_rate=0.01, **SGD))
    assert soft > 0
    faster = measure_changes(train(max_steps=1, soft_learning_rate=0.03, **SGD))
    assert faster == pytest.approx([3 * soft, head], rel=1e-3)


def test_bf16_training_stays_near_fp32(train):
    exact, mixed = (train(max_steps=2, bf16=bf16).state.log_history[1] for bf16 in (False, True))
    assert mixed["loss"] == pytest.approx(exact["loss"], rel=0.02)
    assert mixed["loss"] != exact["loss"]


def test_non_finite_loss_stops_the_run(train):
    with pytest.raises(InputError, match="no longer finite"):
        train(**SGD | {"learning_rate": 1e30, "num_train_epochs": 9})


def test_predictions_are_in_input_order(model, tmp_path):
    records = make_records(21)
    trainer = PTRTrainer(model, PTRArguments(tmp_path, per_device_eval_batch_size=4))
    output = trainer.predict(records)
    assert [model.rules.labels[id_] for id_ in output.label_ids] == [r["relation"] for r in records]
    scores = torch.tensor(output.predictions).softmax(-1).max(-1).values.tolist()
    predictions = RelationExtractor(model).predict(records)
    assert scores == pytest.approx([prediction["score"] for prediction in predictions], abs=1e-5)


def test_trainer_needs_only_a_model_and_data(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = make_records(4)
    trainer = PTRTrainer(model, train_dataset=records)
    before = trainer.evaluate(records)["eval_loss"]
    trainer.train()
    trainer.save_model("model")
    assert trainer.evaluate(records)["eval_loss"] < before
    loaded = RelationExtractor.from_pretrained("model")
    assert loaded.predict(records) == RelationExtractor(model).predict(records)


def test_plain_training_arguments_are_used_unchanged(model, tmp_path):
    args = TrainingArguments(tmp_path, use_cpu=True, save_strategy="no")
    assert PTRTrainer(model, args, make_records(16)).train().global_step == 3 * (16 + 8) // 8


def test_unknown_label_is_rejected_before_training(model):
    with pytest.raises(InputError, match=r"example 0.*Did you mean 'born_in'"):
        PTRTrainer(model, train_dataset=[make_records(1)[0] | {"relation": "bornin"}])


def test_example_with_a_type_violation_is_kept_and_counted(model, tmp_path, caplog):
    records = [record | {"subject_type": "ORG"} for record in make_records(8)]
    trainer = PTRTrainer(model, PTRArguments(tmp_path, max_steps=1), records)
    assert len(trainer.train_dataset.original_pairs) == 8
    assert math.isfinite(trainer.train().training_loss)
    assert "2 training examples have entity types" in caplog.text


@pytest.mark.parametrize(("recipe", "pair_count"), [("default", 12), ("paper", 8)])
def test_only_the_default_recipe_trains_on_inverses(model, tmp_path, recipe, pair_count):
    trainer = PTRTrainer(model, PTRArguments(tmp_path, recipe=recipe), make_records(8))
    assert len(trainer.train_dataset) == pair_count


@pytest.mark.parametrize("options", [None, {"use_reentrant": True}])
def test_activation_checkpointing_keeps_the_gradients_of_shared_contexts(encoder, rules, options):
    def train(**settings):
        args = PTRArguments(max_steps=2, **SGD, **settings)
        trainer = PTRTrainer(PTRModel.from_encoder(encoder(), rules), args, make_documents(4))
        trainer.train()
        return trainer

    checkpointed = train(activation_checkpointing=True, activation_checkpointing_kwargs=options)
    assert checkpointed.plan.shares_context
    assert_same_weights(checkpointed, train())


def test_custom_recipe_sets_the_schedule_and_the_saved_plan(model, tmp_path):
    recipe = replace(
        RECIPES["default"], name="short", min_steps=7, min_epochs=1, examples_per_root=0
    )
    trainer = PTRTrainer(model, PTRArguments(tmp_path), make_records(8), recipe=recipe)
    assert trainer.train().global_step == 7
    trainer.save_model()
    assert TrainingPlan.load(tmp_path / "training_plan.json") == trainer.plan
    assert (trainer.plan.recipe, trainer.plan.max_steps) == ("short", 7)
