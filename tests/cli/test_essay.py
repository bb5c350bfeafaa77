import csv
import json

import pytest
from sklearn.metrics import cohen_kappa_score

from ptr.cli import main
from tests.support import make_essays, read_jsonl, write_jsonl

HEADER = ["Pupil", "Topic", "My Essay", "Mark", "Style", "Class"]
ROWS = [
    [f"p{i}", e["prompt"], e["text"], e["score"], 10 * e["score"] if i else "", f"<b>{i % 2}"]
    for i, e in enumerate(make_essays(24))
]
COLUMN_FLAGS = ["--text_column", "my essay", "--prompt_column", "Topic", "--id_column", "Pupil"]


def write_table(path, rows, **dialect):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.fixture(scope="module")
def directory(encoder, tmp_path_factory):
    directory = tmp_path_factory.mktemp("essays")
    table = write_table(directory / "essays.csv", [HEADER, *ROWS])
    flags = ["--train_file", table, "--test_file", table, "--output_dir", directory / "model"]
    flags += ["--score_column", "Mark", "Style", "--group_column", "class", "--model", encoder()]
    assert main(["essay", "train", *map(str, flags), *COLUMN_FLAGS]) == 0
    return directory


def test_training_results_match_predict(run_cli, directory):
    result = run_cli(
        "essay", "predict", "--model", directory / "model", "--input", directory / "essays.csv"
    )
    predictions = [json.loads(line) for line in result.out.splitlines()]
    assert predictions == read_jsonl(directory / "model" / "test_predictions.jsonl")
    assert [prediction["id"] for prediction in predictions] == [row[0] for row in ROWS]
    assert {prediction["scores"]["Style"] for prediction in predictions} <= {10, 20, 30}
    ratings = [row[3] for row in ROWS], [int(prediction["score"]) for prediction in predictions]
    results = json.loads((directory / "model" / "all_results.json").read_text())
    assert results["test_qwk"] == pytest.approx(cohen_kappa_score(*ratings, weights="quadratic"))
    report = (directory / "model" / "report.html").read_text()
    assert "&lt;b&gt;1" in report
    assert "<b>" not in report


def test_csv_output_keeps_input_columns(run_cli, directory, tmp_path):
    header = ["Topic", "My Essay", "Score", "", ""]
    rows = [["firm", "=1+1 a town", "-2", "x", "y"], ["town", "", "", "", ""]]
    table = write_table(tmp_path / "in.csv", [["Spring term"], [], header, *rows], delimiter=";")
    flags = ["--model", directory / "model", "--input", table, "--output", tmp_path / "o.csv"]
    run_cli("essay", "predict", *flags)
    with (tmp_path / "o.csv").open(encoding="utf-8-sig", newline="") as file:
        names, first, empty = csv.reader(file)
    assert names[:7] == [*header, "ptr_score", "raw_score"]
    assert first[:5] == ["firm", "'=1+1 a town", "-2", "x", "y"]
    assert (empty[5], empty[names.index("flag")]) == ("", "empty")


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ((3, "good"), ["--score_column", "Mark"], "line 3: expected a number in 'Mark'"),
        ((3, "1,000"), ["--score_column", "Mark"], "thousands or decimals"),
        ((1, ""), ["--score_column", "Mark"], "line 3: found no prompt"),
        ((2, "a" * 200_001), ["--score_column", "Mark"], "line 3: the text has 200,001"),
        ((0, "p"), ["--score_column", "Marks"], "Did you mean 'Mark'?"),
        ((0, "p"), ["--score_column", "Mark", "--alpha", "0"], "--alpha above 0"),
    ],
    ids=range(6),
)
def test_invalid_input_is_rejected(run_cli, encoder, tmp_path, change, flags, message):
    rows = [list(row) for row in ROWS]
    rows[1][change[0]] = change[1]
    table = write_table(tmp_path / "in.csv", [HEADER, *rows])
    flags = [*flags, "--train_file", table, "--output_dir", tmp_path / "out", "--model", encoder()]
    result = run_cli("essay", "train", *COLUMN_FLAGS, *flags)
    assert result.status == 2
    assert message in result.err


@pytest.mark.parametrize("action", ["predict", "train"])
def test_skip_invalid(run_cli, encoder, directory, tmp_path, action):
    records = make_essays(4)
    path = write_jsonl(tmp_path / "in.jsonl", [records[0], {"text": [1]}, *records[1:]])
    path.write_text(path.read_text() + '{"text": "a\n')
    if action == "train":
        flags = ["--model", encoder(), "--train_file", path, "--output_dir", tmp_path / "out"]
    else:
        flags = ["--model", directory / "model", "--input", path]
    result = run_cli("essay", action, *flags)
    assert result.status == 2 and "--skip_invalid" in result.err
    result = run_cli("essay", action, *flags, "--skip_invalid")
    assert result.status == 0 and "Skipped 2 of 6 records" in result.err
    if action == "train":
        assert json.loads(result.out)["train_samples"] == 4
    else:
        assert [json.loads(line)["id"] for line in result.out.splitlines()] == list("0234")
