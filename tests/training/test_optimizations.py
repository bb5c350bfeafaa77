from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from transformers import TrainingArguments

from ptr import InputError, PTRArguments, PTRModel, PTRTrainer
from ptr.modeling.dropout import SlicedDropout
from ptr.training.lora import LoRALinear
from tests.support import ARCHITECTURES, make_records, make_rules, override_recipe

LORA_SETTINGS = {"lora_rank": 4, "frozen_layers": 1, "learning_rate": 3e-3}


@pytest.fixture
def create_trainer(encoder, tmp_path):
    def create_trainer(architecture="roberta", count=16, **settings):
        model = PTRModel.from_encoder(encoder(architecture), make_rules())
        settings = {"save_strategy": "no", "max_steps": 6} | settings
        return PTRTrainer(model, PTRArguments(tmp_path, **settings), make_records(count))

    return create_trainer


def test_lora_has_the_outputs_and_gradients_of_its_merged_weight():
    torch.manual_seed(0)
    layer = LoRALinear(nn.Linear(6, 9), torch.randn(2, 6))
    nn.init.normal_(layer.lora_up)
    states = torch.randn(3, 4, 6, requires_grad=True)
    weight = layer.weight + layer.scale * layer.lora_up @ layer.lora_down
    outputs = layer(states), states @ weight.T + layer.bias
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(layer.state_dict()["weight"], weight)
    inputs = states, layer.lora_up, layer.lora_down, layer.bias
    gradients = [torch.autograd.grad(output.square().mean(), inputs) for output in outputs]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_training_leaves_a_plain_model_with_low_rank_changes(create_trainer, architecture, bf16):
    trainer = create_trainer(architecture, bf16=bf16, **LORA_SETTINGS)
    before, loss = deepcopy(trainer.model), trainer.evaluate(make_records(16))["eval_loss"]
    trainer.train()
    assert trainer.evaluate(make_records(16))["eval_loss"] < loss - 0.1
    assert list(map(type, trainer.model.modules())) == list(map(type, before.modules()))
    new, old = (dict(m.encoder.base_model.named_parameters()) for m in (trainer.model, before))
    for name, weight in new.items():
        assert weight.requires_grad == old[name].requires_grad
        if ".1." not in name and "final" not in name:
            assert torch.equal(weight, old[name])
        elif weight.ndim == 2:
            assert torch.linalg.matrix_rank(weight - old[name], atol=1e-5) == 4


def test_checkpoint_is_a_plain_model_and_resumes_with_its_rank(create_trainer, tmp_path):
    uninterrupted = create_trainer(save_strategy="steps", save_steps=3, **LORA_SETTINGS)
    uninterrupted.train()
    last = PTRModel.from_pretrained(tmp_path / "checkpoint-6")
    torch.testing.assert_close(last.state_dict(), uninterrupted.model.state_dict())
    resumed = create_trainer(learning_rate=3e-3)
    resumed.train(str(tmp_path / "checkpoint-3"))
    torch.testing.assert_close(resumed.model.state_dict(), last.state_dict(), atol=1e-4, rtol=0)


def test_full_fine_tuning_checkpoint_resumes_without_lora(
    create_trainer, disable_size_thresholds, tmp_path
):
    uninterrupted = create_trainer(save_strategy="steps", save_steps=3, lora_rank=0)
    uninterrupted.train()
    resumed = create_trainer()
    assert resumed.args.lora_rank
    resumed.train(str(tmp_path / "checkpoint-3"))
    torch.testing.assert_close(resumed.model.state_dict(), uninterrupted.model.state_dict())


def test_lora_trains_on_one_example_and_trains_twice(create_trainer):
    trainer, name = (
        create_trainer(count=1, lora_rank=32),
        "encoder.roberta.encoder.layer.1.output.dense.weight",
    )
    weights = [trainer.model.get_parameter(name).clone()]
    for _ in range(2):
        trainer.train()
        weights.append(trainer.model.get_parameter(name).clone())
        assert 0 < (weights[-1] - weights[-2]).abs().max() < 0.1


@pytest.mark.parametrize(
    ("settings", "rank"),
    [
        ({}, 32),
        ({"lora_rank": 0}, 0),
        ({"recipe": "paper"}, 0),
        ({"optim": "sgd"}, 0),
        ({"learning_rate": 1e-3}, 0),
    ],
)
def test_recipe_uses_lora_only_where_it_applies(
    create_trainer, disable_size_thresholds, settings, rank
):
    assert create_trainer(**settings).args.lora_rank == rank


def test_large_encoder_gets_full_fine_tuning(create_trainer, disable_size_thresholds, monkeypatch):
    override_recipe(monkeypatch, max_lora_hidden_size=16)
    assert create_trainer().args.lora_rank == 0


def test_plain_arguments_get_full_fine_tuning(model, disable_size_thresholds, tmp_path):
    weight = model.encoder.base_model.encoder.layer[0].intermediate.dense.weight
    before, args = weight.clone(), TrainingArguments(tmp_path, max_steps=2, use_cpu=True)
    PTRTrainer(model, args, make_records(8)).train()
    assert torch.linalg.matrix_rank(weight - before) > 16


def test_freezing_every_layer_is_rejected(create_trainer):
    with pytest.raises(InputError, match="below the encoder's 2"):
        create_trainer(frozen_layers=2).train()


@given(st.floats(0.05, 0.9), st.integers(0, 3))
def test_dropout_drops_its_fraction_evenly_and_keeps_the_mean(probability, extra_count):
    torch.manual_seed(0)
    dropout, ones = SlicedDropout(probability), torch.ones(80_000 + extra_count)
    output = dropout(ones)
    assert output.unique().tolist() == pytest.approx([0, 1 / (1 - probability)])
    by_slice = (output[:80_000] == 0).view(-1, 4).float().mean(0)
    assert by_slice.tolist() == pytest.approx([probability] * 4, abs=0.015)
    assert torch.equal(dropout.eval()(ones), ones)
