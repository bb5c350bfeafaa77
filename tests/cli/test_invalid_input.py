"""Every command must reject the same invalid input in the same way."""

import json
import pickle
import re
import shutil
from itertools import product
from pathlib import Path

import pytest

from ptr.utils import limits
from tests.support import make_records, write_jsonl

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
_NEW_MODEL = "--model_name_or_path {encoder} --output_dir {output}"
COMMANDS = {
    "train": "train --rules {rules} " + _NEW_MODEL + " --train_file {file}",
    "distill": "train --teacher {model} " + _NEW_MODEL + " --unlabeled_file {file}",
    "predict": "predict --model {model} --input {file}",
    "extract": "extract --model {model} --input {file}",
    "score": "score --rules {rules} --predictions {predictions} --gold {file}",
    "check": "rules check {rules} --input {file}",
    "draft": "rules draft --output {output} --input {file}",
    "nsp predict": "nsp predict --model {nsp} --input {file}",
    "nsp train": "nsp train --model {nsp} --output_dir {output} --train_file {file}",
    "essay predict": "essay predict --model {essay} --input {file}",
    "essay train": "essay train --model {encoder} --output_dir {output} --train_file {file}",
}
VALID_RECORD = make_records(1)[0] | {"label": "firm", "prompt": "firm", "score": 1}
VALID_LINE = json.dumps(VALID_RECORD) + "\n"
INVALID_FILES = {
    "malformed JSON": ("in.jsonl", VALID_LINE + '{"text": "a', "line 2"),
    "not an object": ("in.jsonl", VALID_LINE + "7\n", "line 2"),
    "nested": ("in.jsonl", VALID_LINE + '{"text": ' + "[" * 100_000, "line 2"),
    "long number": ("in.jsonl", VALID_LINE + '{"id": ' + "7" * 5000 + "}", "line 2"),
    "text of another type": (
        "in.jsonl",
        VALID_LINE + json.dumps(VALID_RECORD | {"text": [1]}),
        "line 2",
    ),
    "too long": (
        "in.jsonl",
        json.dumps(VALID_RECORD | {"text": "a" * (limits.MAX_CONTEXT_LENGTH + 1)}),
        "limit",
    ),
    "unclosed quote": ("in.csv", 'text,subject,object\n"ada met bo,ada,bo\n', "line 2"),
    "no text column": ("in.csv", "a,b\n1,2\n", "line 1"),
    "empty": ("in.jsonl", "\n", r"no (records|examples|rows|essays)"),
    "only a header": ("in.csv", "text,subject,object\n", r"no (records|examples|rows|essays)"),
    "not a workbook": ("in.xlsx", "text", "Excel"),
}


@pytest.fixture
def run_expecting_error(run_cli, files, encoder, trained_model_directory, tmp_path):
    """Run a command line that must exit with status 2, and return its error message."""

    def run_expecting_error(line, **paths):
        predictions = write_jsonl(
            tmp_path / "predictions.jsonl", [{"id": "e0", "relation": "none"}]
        )
        default_paths = {
            "rules": files.rules,
            "encoder": encoder(),
            "model": trained_model_directory,
            "output": tmp_path / "output",
        }
        default_paths |= {
            "nsp": STORED_DIRECTORY / "nsp_1",
            "essay": STORED_DIRECTORY / "essay_1",
            "predictions": predictions,
        }
        result = run_cli(*(argument.format(**default_paths | paths) for argument in line.split()))
        assert (result.status, result.out) == (2, ""), result.err
        return result.err.rpartition("error: ")[2]

    return run_expecting_error


@pytest.mark.parametrize("case", INVALID_FILES)
@pytest.mark.parametrize("command", COMMANDS)
def test_invalid_data_file(run_expecting_error, tmp_path, command, case):
    name, content, expected = INVALID_FILES[case]
    (tmp_path / name).write_text(content)
    message = run_expecting_error(COMMANDS[command], file=tmp_path / name)
    assert name in message
    assert re.search(expected, message)


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [(3, 0, "empty or reversed"), (0, 99, "outside its text"), (-1, 2, "outside its text")],
)
@pytest.mark.parametrize("command", [name for name in COMMANDS if "essay" not in name])
def test_invalid_span(run_expecting_error, tmp_path, command, start, end, cause):
    span = {"start": start, "end": end}
    file = write_jsonl(tmp_path / "in.jsonl", [VALID_RECORD | {"subject": span, "target": span}])
    message = run_expecting_error(COMMANDS[command], file=file)
    assert "in.jsonl, line 1" in message
    assert f"found {start} to {end}" in message
    assert ("target" if "nsp" in command else f"subject is {cause}") in message


class TouchOnUnpickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:200])


def replace_with_pickle(path):
    path.unlink()
    payload = pickle.dumps(TouchOnUnpickle(path.with_name("unpickled")), 2)
    path.with_name("pytorch_model.bin").write_bytes(payload)


def increase_format_version(path):
    path = next(path.parent.glob("task.toml"), path)
    path.write_text(re.sub(r'(format_version"?(:| =) )\d', r"\g<1>99", path.read_text()))


@pytest.mark.parametrize(
    ("name", "corrupt_file"),
    [
        *product(
            ["config.json", "model.safetensors", "tokenizer.json"], [Path.unlink, truncate_file]
        ),
        ("model.safetensors", replace_with_pickle),
        ("config.json", increase_format_version),
    ],
)
@pytest.mark.parametrize("command", ["predict", "nsp predict", "essay predict"])
def test_corrupt_model(
    run_expecting_error, trained_model_directory, tmp_path, command, name, corrupt_file
):
    task = command.split()[0]
    directory = shutil.copytree(
        trained_model_directory if task == command else STORED_DIRECTORY / f"{task}_1",
        tmp_path / "copy",
    )
    corrupt_file(directory / name)
    file = write_jsonl(tmp_path / "in.jsonl", [VALID_RECORD])
    message = run_expecting_error(
        COMMANDS[command], file=file, model=directory, nsp=directory, essay=directory
    )
    assert "copy" in message
    assert ("Upgrade ptr" in message) == (corrupt_file is increase_format_version)
    assert not (directory / "unpickled").exists()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("absent/model", "network"), ("./no such directory", "the directory does not exist")],
)
@pytest.mark.parametrize("command", ["train", "predict", "nsp train", "essay predict"])
def test_missing_model(run_expecting_error, tmp_path, command, name, expected):
    file = write_jsonl(tmp_path / "in.jsonl", [VALID_RECORD])
    models = dict.fromkeys(["encoder", "model", "nsp", "essay"], name)
    assert expected in run_expecting_error(
        COMMANDS[command] + " --labels works_for,b" * ("nsp" in command), file=file, **models
    )


def test_rule_file_limits(run_expecting_error, tmp_path):
    path, header = tmp_path / "0.toml", 'template = "{text} [a]"\n[rules]\n'
    lines = (f'r{index} = {{ a = "w{index}" }}\n' for index in range(limits.MAX_RULE_COUNT + 1))
    path.write_text(header + "".join(lines))
    assert "5,001 rules" in run_expecting_error("rules check {rules}", rules=path)
    path.write_text("a = " + "[" * 100_000)
    assert "nested" in run_expecting_error("rules check {rules}", rules=path)
    for depth in range(30):
        (tmp_path / f"{depth}.toml").write_text(f'extends = "{depth + 1}.toml"')
    assert "21 levels" in run_expecting_error("rules check {rules}", rules=path)
