"""`run_training` and `score_files` against the commands that call them."""

import json
import re
import shutil

import pytest

import ptr
from tests.support import read_tree

TIMING_METRIC = re.compile(r"runtime|per_second|preparation_time")


def omit_timings(results):
    return {name: value for name, value in results.items() if not TIMING_METRIC.search(name)}


@pytest.mark.parametrize("is_self_training", [False, True], ids=["supervised", "self-training"])
def test_run_training_matches_train_command(run_cli, encoder, files, tmp_path, is_self_training):
    options = {"rules": files.rules, "model_name_or_path": encoder(), "k_shot": 2}
    options |= {"data_dir": files.directory}
    options |= {"unlabeled_file": files.dev} if is_self_training else {}
    arguments = {"max_steps": 3, "learning_rate": 1e-3, "seed": 7}
    flags = [item for name, value in (options | arguments).items() for item in (f"--{name}", value)]
    result = run_cli(
        "train", *flags, "--output_dir", tmp_path / "cli", "--html", tmp_path / "cli.html"
    )
    assert ("Training a teacher" in result.err) == is_self_training

    args = ptr.PTRArguments(tmp_path / "python", **arguments)
    results = ptr.run_training(args, html=tmp_path / "python.html", **options)
    assert (results["train_samples"], results["train_steps"]) == (8, 3)
    assert omit_timings(results) == omit_timings(json.loads(result.out))
    actual, expected = read_tree(tmp_path / "python"), read_tree(tmp_path / "cli")
    assert json.loads(actual["all_results.json"]) == results
    assert actual.keys() == expected.keys() > {"model.safetensors", "test_predictions.jsonl"}
    # These files contain timings or the output directory.
    for name in expected.keys() - {"all_results.json", "trainer_state.json", "training_args.bin"}:
        assert actual[name] == expected[name], name
    report = (tmp_path / "python.html").read_text()
    assert report == (tmp_path / "cli.html").read_text() != actual["report.html"].decode()


def test_run_training_rejects_used_output_directory(
    encoder, files, trained_model_directory, tmp_path
):
    directory = shutil.copytree(trained_model_directory, tmp_path / "out")
    before = read_tree(directory)
    options = {"rules": files.rules, "model_name_or_path": encoder(), "train_file": files.dev}
    with pytest.raises(ptr.InputError, match=r"is not empty.*`overwrite`") as raised:
        ptr.run_training(ptr.PTRArguments(directory, max_steps=1), **options)
    assert (raised.value.code, raised.value.parameter) == ("invalid_output", "output_dir")
    assert read_tree(directory) == before

    ptr.run_training(ptr.PTRArguments(directory, max_steps=1, overwrite=True), **options)
    assert read_tree(directory)["model.safetensors"] != before["model.safetensors"]


def test_score_files_matches_score_command(run_cli, files, tmp_path):
    gold, predictions = tmp_path / "gold.tsv", tmp_path / "predictions.tsv"
    gold.write_text("a\tworks_for\nb\tborn_in\nc\tborn_in\nd\tnone\n")
    predictions.write_text("a\tworks_for\nb\temploys\nd\tnone\n")
    flags = ["--rules", files.rules, "--gold", gold, "--predictions", predictions]
    expected = json.loads(run_cli("score", *flags, "--json", "--html", tmp_path / "cli.html").out)
    assert (expected["precision"], expected["recall"], expected["missing"]) == (1 / 2, 1 / 3, 1)
    for rules in (files.rules, ptr.Rules.load(files.rules)):
        assert ptr.score_files(rules, gold, predictions, html=tmp_path / "python.html") == expected
        assert (tmp_path / "python.html").read_text() == (tmp_path / "cli.html").read_text()
