"""The names that released documentation shows. Programs that use them must keep working."""

from inspect import signature
from pkgutil import resolve_name

import pytest

import ptr

POSITIONAL_PARAMETERS = {
    "ptr:PTRModel.from_encoder": "name_or_path rules max_seq_length",
    "ptr:PTRModel.from_pretrained": "name_or_path",
    "ptr:PTRTrainer": "model args train_dataset eval_dataset",
    "ptr:PTRTrainer.train": "self resume_from_checkpoint",
    "ptr:PTRTrainer.predict": "self test_dataset",
    "ptr:PTRTrainer.save_model": "self output_dir",
    "ptr:PTRTrainer.push_to_hub": "self commit_message blocking token revision private",
    "ptr:RelationExtractor": "model precision",
    "ptr:RelationExtractor.from_pretrained": "name_or_path device precision rules",
    "ptr:RelationExtractor.predict": "self examples top_k explain",
    "ptr:RelationExtractor.extract": "self documents threshold explain screen",
    "ptr:Rules.load": "name_or_path",
    "ptr:load_examples": "path",
    "ptr:draw_k_shot": "rows k seed rules",
    "ptr.batching:pack": "prompts",
    "ptr.cli:main": "argv",
    "ptr.nsp:NSPClassifier.from_pretrained": "name_or_path task labels template device precision",
    "ptr.nsp:NSPClassifier.predict": "self rows shares batch_size",
    "ptr.nsp:NSPClassifier.remove_bias": "self reference",
    "ptr.nsp:NSPClassifier.fit_thresholds": "self dev",
    "ptr.nsp:NSPTrainer": "task train_dataset args model",
    "ptr.nsp:Task": "prompts labels ranking thresholds pointer prompt_first soft_positions model",
    "ptr.nsp:Task.load": "name_or_path",
    "ptr.essay:Columns": "text prompt scores id",
    "ptr.essay:EssayScorer.from_pretrained": "name_or_path device precision",
    "ptr.essay:EssayScorer.predict": "self essays",
    "ptr.essay:EssayTrainer": "train_dataset columns args model eval_dataset",
}
KEYWORD_PARAMETERS = {
    "ptr:PTRArguments.__init__": "recipe soft_learning_rate lora_rank frozen_layers overwrite",
    "ptr:PTRTrainer": "unlabeled_dataset teacher",
    "ptr:RelationExtractor": "ner_model entities type_map",
    "ptr.essay:EssayTrainer": "score_range alpha beta gamma",
}
RELEASED_NAMES = {
    *("InputError", "PTRArguments", "PTRConfig", "PTRModel", "PTRTrainer", "Rules"),
    *("RelationExtractionPipeline", "RelationExtractor", "draw_k_shot", "load_examples"),
}


@pytest.mark.parametrize(("name", "parameters"), POSITIONAL_PARAMETERS.items())
def test_positional_parameters_keep_their_names_and_order(name, parameters):
    expected = parameters.split()
    assert list(signature(resolve_name(name)).parameters)[: len(expected)] == expected


@pytest.mark.parametrize(("name", "parameters"), KEYWORD_PARAMETERS.items())
def test_keyword_parameters_keep_their_names(name, parameters):
    assert signature(resolve_name(name)).parameters.keys() >= set(parameters.split())


def test_every_exported_name_resolves():
    assert set(ptr.__all__) >= RELEASED_NAMES
    assert [getattr(getattr(ptr, name), "__name__", name) for name in ptr.__all__] == ptr.__all__


def test_training_arguments_keep_the_module_that_stored_pickles_name():
    assert ptr.PTRArguments.__module__ == "ptr.training.arguments"


def test_input_error_is_a_value_error():
    assert issubclass(ptr.InputError, ValueError)
