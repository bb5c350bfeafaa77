"""`input_format` and `skip_invalid`, in every command that reads records."""

import json
import re
from itertools import product

import pytest

from ptr import InputError, load_examples, score_files
from tests.support import make_documents, make_records, write_jsonl

COMMANDS = {
    "train": "train --rules {rules} --model_name_or_path {encoder} --max_steps 1"
    " --output_dir {output} --train_file {file}",
    "predict": "predict --model {model} --input {file}",
    "extract": "extract --model {model} --threshold 0 --input {file}",
    "score": "score --rules {rules} --json --predictions {predictions} --gold {file}",
    "check": "rules check {rules} --json --input {file}",
    "draft": "rules draft --input {file}",
}
DOCUMENTS = make_documents(3)
# Detected as examples with the label "none". As documents, they are `DOCUMENTS`.
AMBIGUOUS_RECORDS = [
    document
    | {"subject": document["entities"][0], "object": document["entities"][2], "relation": "none"}
    for document in DOCUMENTS
]


@pytest.fixture(params=COMMANDS)
def run_command(request, run_cli, encoder, files, document_model_directory, tmp_path_factory):
    """Run a command on `lines`. For `train`, the result's `out` is the saved weights."""

    def run_command(lines, *flags):
        directory = tmp_path_factory.mktemp("run")
        (directory / "in.jsonl").write_text("\n".join(lines))
        subject, object_ = DOCUMENTS[0]["entities"][:2]
        triple = {"id": "d0", "subject": subject, "object": object_, "relation": "works_for"}
        paths = {
            "rules": files.rules,
            "encoder": encoder(),
            "model": document_model_directory,
            "output": directory / "out",
            "file": directory / "in.jsonl",
            "predictions": write_jsonl(directory / "triples.jsonl", [triple]),
        }
        argv = [argument.format(**paths) for argument in COMMANDS[request.param].split()]
        result = run_cli(*argv, *flags)
        if request.param == "train" and result.status == 0:
            result.out = (directory / "out" / "model.safetensors").read_bytes()
        return result

    return run_command


def to_lines(records):
    return list(map(json.dumps, records))


def insert_invalid_lines(lines):
    return [
        lines[0],
        '{"text": 7, "entities": [{"start": 3}]}',
        lines[1],
        '{"text": "a',
        *lines[2:],
    ]


def test_skip_invalid_gives_result_of_valid_records(run_command):
    expected, lines = run_command(to_lines(DOCUMENTS)), insert_invalid_lines(to_lines(DOCUMENTS))
    rejected = run_command(lines)
    assert (rejected.status, rejected.out) == (2, "")
    assert re.search(r"in.jsonl, line [24]: .*--skip_invalid", rejected.err)
    actual = run_command(lines, "--skip_invalid")
    assert (actual.status, actual.out) == (0, expected.out), actual.err
    assert actual.out
    assert actual.err.count("Skipped 2 of 5 records") == 1


@pytest.mark.parametrize(
    ("run_command", "invalid"),
    [
        *product(["train", "predict", "check", "draft"], [{"subject": None, "object": None}]),
        *product(["train", "draft"], [{"relation": None}]),
        ("train", {"relation": "other"}),
    ],
    indirect=["run_command"],
)
def test_skip_invalid_skips_records_that_the_rules_reject(run_command, invalid):
    *valid, last = make_records(9)
    lines, expected = to_lines([*valid, last | invalid]), run_command(to_lines(valid))
    rejected = run_command(lines)
    assert (rejected.status, rejected.err.count("in.jsonl, line 9")) == (2, 1)
    actual = run_command(lines, "--skip_invalid")
    assert (actual.status, actual.out) == (0, expected.out), actual.err
    assert "Skipped 1 of 9 records" in actual.err


@pytest.mark.parametrize("invalid", [{"text": None}, {"relation": None}, {"relation": "other"}])
@pytest.mark.parametrize("index", [0, 4])
def test_score_skips_invalid_gold_record_at_any_index(files, tmp_path, invalid, index):
    records = make_records(8)
    labels = [{"id": record["id"], "relation": record["relation"]} for record in records]
    records[index] |= invalid
    labels[index]["relation"] = "born_in"
    paths = write_jsonl(tmp_path / "gold.jsonl", records), write_jsonl(tmp_path / "p.jsonl", labels)
    assert score_files(files.rules, *paths, skip_invalid=True)["micro_f1"] == 1


def test_score_rejects_predictions_without_a_known_id(files, tmp_path):
    predictions = write_jsonl(tmp_path / "p.jsonl", [{"id": "other", "relation": "born_in"}])
    with pytest.raises(InputError, match="such as 'other', are not in"):
        score_files(files.rules, files.test, predictions, skip_invalid=True)


def test_skip_invalid_rejects_file_without_valid_records(run_command):
    result = run_command(['{"text": [1]}'] * 2, "--skip_invalid")
    assert (result.status, "No record is valid (2 in total)" in result.err) == (2, True)


def test_input_format_overrides_detection(run_command):
    expected, lines = run_command(to_lines(DOCUMENTS)), to_lines(AMBIGUOUS_RECORDS)
    actual = run_command(lines, "--input_format", "documents")
    assert (actual.status, actual.out) == (0, expected.out), actual.err
    assert run_command(lines).out != expected.out


def test_unknown_input_format_is_rejected(run_command):
    result = run_command(to_lines(DOCUMENTS), "--input_format", "docano")
    assert result.status == 2
    assert "unknown --input_format 'docano'. Did you mean 'doccano'?" in result.err


def test_load_examples_skips_invalid_records(tmp_path, caplog):
    (path := tmp_path / "in.jsonl").write_text("\n".join(insert_invalid_lines(to_lines(DOCUMENTS))))
    with pytest.raises(InputError, match=r"line 2.*`skip_invalid`"):
        load_examples(path)
    assert list(load_examples(path, skip_invalid=True)["id"]) == ["d0", "d1", "d2"]
    assert "Skipped 2 of 5 records" in caplog.text


def test_load_examples_uses_input_format(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", AMBIGUOUS_RECORDS)
    assert list(load_examples(path)["relation"]) == ["none"] * 3
    dataset = load_examples(path, input_format="documents")
    assert list(dataset["relations"]) == [document["relations"] for document in DOCUMENTS]
    with pytest.raises(InputError, match="unknown `input_format` 'docano'"):
        load_examples(path, input_format="docano")
