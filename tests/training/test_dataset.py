from copy import deepcopy

import numpy as np
import pytest
import torch

from ptr import InputError, PTRArguments, PTRTrainer, RelationExtractor, draw_k_shot
from ptr.storage.schemas import Augmentation
from ptr.training.dataset import TrainingDataset
from ptr.training.distillation import PseudoLabels
from ptr.training.recipes import RECIPES
from ptr.training.training_set import build_training_set
from tests.support import make_document, make_documents, make_records, to_pairs


def create_trainer(model, rows, **settings):
    return PTRTrainer(model, PTRArguments(**settings), rows)


def test_epoch_has_all_annotated_pairs_and_a_sample_of_the_others(model):
    # A trained model without a pair head continues to train on pairs.
    model.set_shares_context(True)
    trainer = create_trainer(model, make_documents(30))
    dataset = trainer.train_dataset
    is_positive = [pair.label != "none" for pair in dataset.pairs]
    assert set(dataset.sampling_probabilities[is_positive]) == {1}
    # 20 relations with 10 inverses, and twice as many negatives.
    assert (len(dataset), trainer.plan.epoch_size, model.config.shares_context) == (240, 90, True)


def test_paper_recipe_keeps_every_pair_and_full_attention(model):
    plan = create_trainer(model, make_documents(30), recipe="paper").plan
    assert (plan.epoch_size, model.config.shares_context) == (240, False)


def test_building_a_dataset_does_not_change_the_model(model, rules):
    config, state = model.config.to_dict(), deepcopy(model.state_dict())
    pairs, recipe = to_pairs(make_documents(6), rules), RECIPES["default"]
    training_set = build_training_set(pairs, PseudoLabels(), rules, recipe, Augmentation())
    assert len(TrainingDataset(training_set, model, len(pairs))) == len(pairs)
    assert model.config.to_dict() == config
    assert all(parameter.requires_grad for parameter in model.parameters())
    torch.testing.assert_close(model.state_dict(), state)


def test_both_labels_of_a_pair_are_learned(model):
    document = make_document(
        "a b", {"a": "PER", "b": None}, [(0, 1, "born_in"), (0, 1, "works_for")]
    )
    create_trainer(model, [document], learning_rate=1e-2, recipe="paper").train()
    (row, _) = RelationExtractor(model).predict_proba(document)
    expected = [0.5 * (label in ("born_in", "works_for")) for label in model.rules.labels]
    assert row.tolist() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("has_negatives", [True, False])
def test_untyped_set_gets_synthetic_negatives_only_if_it_has_none(model, has_negatives):
    records = [r for r in make_records(8) if has_negatives or r["relation"] != "none"]
    dataset = create_trainer(model, records).train_dataset
    if has_negatives:
        negative_count = sum(pair.label == "none" for pair in dataset.pairs)
    else:
        negative_count = sum("none" in x for each in dataset.contexts for x in each.pairs.values())
    assert (negative_count == 2) if has_negatives else (negative_count > 2)
    assert len(dataset.original_pairs) == len(records)


def test_unknown_label_is_rejected_in_training_and_a_false_negative_in_evaluation(model, tmp_path):
    rare = [*make_documents(3), make_document("a b", {"a": None, "b": None}, [(0, 1, "owns")])]
    with pytest.raises(InputError, match="example 3: no rule has the label 'owns'"):
        PTRTrainer(model, PTRArguments(tmp_path), train_dataset=rare)
    trainer = PTRTrainer(model, PTRArguments(tmp_path), eval_dataset=rare)
    assert trainer.evaluate()["eval_recall"] <= 2 / 3
    dataset = trainer.eval_dataset
    aligned = dataset.align_logits(trainer.predict(dataset).predictions)
    assert [each.gold for each in aligned].count("owns") == 1


def test_balanced_sample_of_typed_pairs_gets_a_few_synthetic_negatives(model):
    sample = draw_k_shot(make_documents(30), 4, seed=1, rules=model.rules)
    dataset = create_trainer(model, sample).train_dataset
    is_synthetic = np.array([pair.is_implicit_negative for pair in dataset.pairs])
    expected = (~is_synthetic).sum() / 4
    assert dataset.sampling_probabilities[is_synthetic].sum() == pytest.approx(expected)
    assert model.config.shares_context
    assert len(create_trainer(model, sample, recipe="paper").train_dataset) == len(sample)
