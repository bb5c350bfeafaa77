import json

import pytest

from tests.support import override_recipe, read_jsonl


@pytest.fixture
def train(run_cli, encoder, files, tmp_path, disable_size_thresholds):
    def train(*flags):
        argv = ["--rules", files.rules, "--data_dir", files.directory, "--output_dir", tmp_path]
        argv += ["--model_name_or_path", encoder(), "--max_steps", 10, "--overwrite"]
        assert run_cli("train", *argv, *flags).status == 0
        return json.loads((tmp_path / "config.json").read_text())["prefers_int8"]

    return train


def test_reported_predictions_are_those_of_the_default_int8_path(train, run_cli, files, tmp_path):
    assert train()
    assert (tmp_path / "int8/model.onnx").exists()
    predictions = {}
    for precision in ("auto", "int8", "fp32"):
        out = run_cli(
            "predict", "--model", tmp_path, "--input", files.test, "--precision", precision
        ).out
        predictions[precision] = [json.loads(line) for line in out.splitlines()]
    reported = read_jsonl(tmp_path / "test_predictions.jsonl")
    assert (
        predictions["auto"] == predictions["int8"] == [pytest.approx(a, abs=1e-5) for a in reported]
    )
    assert predictions["fp32"] != [pytest.approx(prediction, abs=1e-5) for prediction in reported]


def test_int8_is_not_the_default_above_the_error_limit(train, monkeypatch, tmp_path):
    assert train()
    override_recipe(monkeypatch, max_int8_error=1e-5)
    assert not train()
    assert not (tmp_path / "int8").exists()


def test_paper_recipe_uses_no_approximation(train):
    assert not train("--recipe", "paper")
