import json
import re
import subprocess
import sys

import pytest

from ptr.training.recipes import JointRecipe
from tests.support import (
    ROOT,
    get_shared_data,
    make_records,
    override_recipe,
    write_jsonl,
)


@pytest.mark.parametrize(("number", "expected_f1"), [(1, 64.09), (2, 6.35), (3, 11.11), (5, 44.44)])
def test_score_matches_official_semeval_scorer(run_cli, number, expected_f1):
    directory = get_shared_data("semeval/scorer_examples")
    gold, predictions = (
        directory / f"{name}{number}.txt" for name in ("answer_key", "proposed_answer")
    )
    result = run_cli(
        "score", "--rules", "semeval", "--gold", gold, "--predictions", predictions, "--json"
    )
    assert round(100 * json.loads(result.out)["macro_f1"], 2) == expected_f1


@pytest.fixture
def run_score(run_cli, files, tmp_path):
    def run_score(predictions, *flags):
        gold = write_jsonl(tmp_path / "gold.jsonl", make_records(4))
        (tmp_path / "predictions.tsv").write_text(predictions)
        paths = ["--gold", gold, "--predictions", tmp_path / "predictions.tsv"]
        return run_cli("score", "--rules", files.rules, *paths, *flags)

    return run_score


def test_missing_prediction_counts_as_negative_and_is_reported(run_score):
    result = run_score("id\tlabel\ne3\tNA\ne0\tworks_for\n", "--json")
    metrics = json.loads(result.out)
    assert (metrics["precision"], metrics["recall"], metrics["missing"]) == (1, 1 / 3, 2)
    assert "2 of 4 examples are missing" in result.err


@pytest.mark.parametrize(
    "line", ["e0\tworks_for", "e0 works_for", "e0,works_for", '"e0";"works_for"']
)
def test_label_file_accepts_common_separators(run_score, line):
    assert json.loads(run_score(line, "--json").out)["precision"] == 1


def test_score_table_has_one_row_per_relation(run_score):
    rows = [line.split() for line in run_score("e0\tworks_for\ne1\tworks_for\n").out.splitlines()]
    assert ["works_for", "0.5000", "1.0000", "0.6667", "1", "2"] in rows
    assert ["micro_f1", "0.4000"] in rows


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ("e0\tnone\ne0\tnone", "line 2: the id 'e0' is repeated"),
        ("z\tnone", "'z', are not in"),
        ("e0\tborn", "line 1: no rule has the label 'born'"),
    ],
)
def test_score_rejects_invalid_predictions(run_score, predictions, message):
    result = run_score(predictions)
    assert (result.status, message in result.err) == (2, True)


def test_rules_check_shows_sentences_or_json(run_cli):
    sentence = "The product {subject} is made by the producer {object}."
    assert sentence in run_cli("rules", "check", "semeval").out
    report = json.loads(run_cli("rules", "check", "tacrev", "--json").out)
    assert (len(report["labels"]), report["masks"]) == (42, 5)


def test_rules_check_validates_examples(run_cli, files, tmp_path):
    records = make_records(6)
    records[0]["subject_type"], records[5]["relation"] = "ORG", "owns"
    path = write_jsonl(tmp_path / "mine.jsonl", records)
    result = run_cli("rules", "check", files.rules, "--input", path, "--json")
    report = json.loads(result.out)
    assert report["counts"] == {"works_for": 2, "none": 1, "employs": 1, "born_in": 1}
    assert (report["unknown_labels"], report["type_violations"]) == ({"owns": 1}, ["e0"])
    assert result.status == 2


def test_predict_prints_only_json_lines(run_cli, trained_model_directory, files):
    result = run_cli(
        "predict",
        "--model",
        trained_model_directory,
        "--input",
        files.test,
        "--top_k",
        2,
        "--explain",
    )
    predictions = [json.loads(line) for line in result.out.splitlines()]
    assert len(predictions) == 21
    assert list(predictions[0]) == ["id", "relation", "score", "top_k", "explanation"]


def test_predict_rejects_invalid_model_rules_and_output(
    run_cli, trained_model_directory, encoder, files
):
    for flags, message in [
        (["--model", encoder()], "not a trained relation"),
        (["--model", trained_model_directory, "--rules", "semeval"], "other rules"),
        (["--model", trained_model_directory, "--output", files.test], "is the input file"),
    ]:
        result = run_cli("predict", "--input", files.test, *flags)
        assert (result.status, result.out, message in result.err) == (2, "", True)


def test_demo_prints_triples_from_raw_text(run_cli, encoder, monkeypatch):
    # A tiny random model cannot generalize from 30 sentences, so both thresholds are lowered.
    override_recipe(monkeypatch, joint=JointRecipe(contexts_per_root=1, negative_shift=-50))
    monkeypatch.setattr("ptr.joint.tags.MIN_SPAN_PROBABILITY", 0.01)
    result = run_cli("demo", "--model_name_or_path", encoder())
    text = (ROOT / "ptr" / "demo" / "news.txt").read_text()
    assert result.out.startswith(text)
    triples = re.findall(r"^\((.+), (\w+_\w+), (.+)\)  [01]\.\d\d$", result.out, re.MULTILINE)
    assert triples
    for subject, relation, object_ in triples:
        assert subject in text and object_ in text and relation != "no_relation"


def test_commands_without_a_model_do_not_import_torch(files):
    commands = [
        ["rules", "check", "tacred", "--input", "absent"],
        [
            "score",
            "--rules",
            str(files.rules),
            "--gold",
            str(files.dev),
            "--predictions",
            str(files.dev),
        ],
        ["graph", "--input", str(files.dev)],
        ["train", "--help"],
    ]
    script = (
        "import contextlib, sys, ptr.cli\n"
        f"for command in {commands}:\n"
        "    with contextlib.suppress(SystemExit): ptr.cli.main(command)\n"
        "assert 'numpy' not in sys.modules\n"
        # The language identifier needs numpy.
        f"ptr.cli.main(['rules', 'draft', '--input', {str(files.dev)!r}])\n"
        "print({'torch', 'transformers', 'datasets'} & set(sys.modules))"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True
    )
    assert "--k_shot" in result.stdout
    assert result.stdout.endswith("set()\n")
