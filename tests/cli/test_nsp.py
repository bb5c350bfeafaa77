import json

import pytest
import torch
from safetensors.torch import load_file

from tests.support import make_records, read_jsonl, write_jsonl


@pytest.fixture
def input_file(tmp_path):
    records = [r for r in make_records(96) if r["relation"] in ("born_in", "none")]
    labels = {"born_in": "town", "none": "person"}
    records = [{"id": r["id"], "text": r["text"], "label": labels[r["relation"]]} for r in records]
    return write_jsonl(tmp_path / "examples.jsonl", records)


def test_table_and_json_lines_give_same_predictions(run_cli, entailment, input_file, tmp_path):
    lines = ["Title", "ID;Text", *(f"{r['id']};{r['text']}" for r in read_jsonl(input_file))]
    (tmp_path / "examples.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    flags = ["nsp", "predict", "--labels", "town,person", "--model", entailment, "--input"]
    out = run_cli(*flags, input_file).out
    assert out == run_cli(*flags, tmp_path / "examples.csv").out
    assert [list(json.loads(line)) for line in out.splitlines()] == [["id", "label", "score"]] * 48


def test_fine_tuned_model_learns_and_stores_its_task(run_cli, next_sentence, input_file, tmp_path):
    flags = ["--labels", "town,person", "--template", "{label}", "--model", next_sentence]
    flags += [
        "--train_file",
        input_file,
        "--test_file",
        input_file,
        "--k_shot",
        16,
        "--learning_rate",
        "3e-3",
    ]
    directory = tmp_path / "out"
    results = json.loads(
        run_cli("nsp", "train", *flags, "--max_steps", 300, "--output_dir", directory).out
    )
    assert results["train_samples"] == 32 and results["test_accuracy"] > 0.9
    predictions = run_cli("nsp", "predict", "--model", directory, "--input", input_file).out
    assert predictions == (directory / "test_predictions.jsonl").read_text()
    assert run_cli("nsp", "train", *flags, "--output_dir", directory).status == 2


def test_resumed_training_gives_same_weights(run_cli, next_sentence, input_file, tmp_path):
    flags = ["nsp", "train", "--labels", "town,person", "--model", next_sentence]
    flags += ["--train_file", input_file, "--max_steps", 12, "--save_steps", 6, "--output_dir"]
    run_cli(*flags, tmp_path / "one")
    run_cli(*flags, tmp_path / "two", "--resume_from_checkpoint", tmp_path / "one" / "checkpoint-6")
    torch.testing.assert_close(*map(load_file, tmp_path.glob("*/model.safetensors")))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "expected a task"),
        (["--labels", "a"], "two or more"),
        (["--task", "agnew"], "Did you mean 'agnews'"),
        (["--task", "rte"], "examples.jsonl, line 1: the task needs 'text_pair'"),
        (["--labels", "a,b", "--shares", "a=1,b=1"], "with a ranking"),
        (["--labels", "a,b", "--shares", "a"], "LABEL=N"),
    ],
)
def test_invalid_flags_are_rejected(run_cli, next_sentence, input_file, flags, message):
    result = run_cli("nsp", "predict", "--model", next_sentence, "--input", input_file, *flags)
    assert (result.status, result.out) == (2, "") and message in result.err


@pytest.mark.parametrize("action", ["predict", "train"])
def test_skip_invalid(run_cli, next_sentence, tmp_path, action):
    valid = {"text": "a firm", "text_pair": "a town", "label": "entailment"}
    path = write_jsonl(tmp_path / "in.jsonl", [valid, {"text": "no pair"}, {"text": 1}, valid])
    path.write_text(path.read_text() + '{"text": "a\n')
    flags = ["nsp", action, "--task", "rte", "--model", next_sentence]
    if action == "train":
        path.write_text(path.read_text() + json.dumps(valid | {"label": "other"}))
        flags += ["--train_file", path, "--max_steps", 1, "--output_dir", tmp_path / "out"]
    else:
        flags += ["--input", path]
    result = run_cli(*flags)
    assert result.status == 2 and "--skip_invalid" in result.err
    assert result.err.count("in.jsonl, line 2") == 1
    result = run_cli(*flags, "--skip_invalid")
    record_count = 6 if action == "train" else 5
    assert result.status == 0 and f"Skipped 3 of {record_count} records" in result.err
    if action == "train":
        assert "Skipped 1 of 3 records" in result.err
        assert json.loads(result.out)["train_samples"] == 2
    else:
        assert [json.loads(line)["id"] for line in result.out.splitlines()] == ["0", "3"]
