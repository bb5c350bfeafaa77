"""Errors name parameters in Python, and flags on the command line."""

import ast
import pickle
import re

import pytest

import ptr
from tests.support import ROOT, make_document, make_records, write_jsonl

FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
# Each case is a call, and its error's code, location and parameter.
ERRORS = {
    "argument": (
        lambda: ptr.load_examples("valid.jsonl", "xml"),
        "invalid_argument",
        None,
        "input_format",
    ),
    "file": (lambda: ptr.load_examples("empty.jsonl"), "invalid_file", "empty.jsonl", None),
    "record": (
        lambda: ptr.load_examples("invalid.jsonl"),
        "invalid_record",
        "invalid.jsonl, line 2",
        "skip_invalid",
    ),
    "label": (
        lambda: ptr.score_files("semeval", "valid.jsonl", "valid.jsonl"),
        "invalid_label",
        "valid.jsonl, line 1",
        "skip_invalid",
    ),
    "rules": (lambda: ptr.Rules.load("invalid.toml"), "invalid_rules", "invalid.toml", None),
}


@pytest.fixture
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "valid.jsonl", make_records(2))
    write_jsonl(tmp_path / "empty.jsonl", [])
    write_jsonl(tmp_path / "invalid.jsonl", [*make_records(1), {"text": [1]}])
    (tmp_path / "invalid.toml").write_text('template = "{text} [a]"')


@pytest.mark.parametrize(("call", "code", "location", "parameter"), ERRORS.values(), ids=ERRORS)
def test_error_attributes_survive_pickling(input_files, call, code, location, parameter):
    with pytest.raises(ptr.InputError) as raised:
        call()
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert (error.code, error.location, error.parameter) == (code, location, parameter)
        assert type(error) is raised.type
        assert str(error) == (f"{location}: " if location else "") + raised.value.message


@pytest.mark.parametrize(
    ("name", "value", "method"), [("top_k", 0, "predict"), ("threshold", 50.0, "extract")]
)
def test_error_names_flag_only_on_command_line(
    run_cli, trained_model_directory, files, name, value, method
):
    extractor = ptr.RelationExtractor.from_pretrained(trained_model_directory)
    with pytest.raises(ptr.InputError) as raised:
        getattr(extractor, method)(make_records(1), **{name: value})
    message = str(raised.value)
    assert (raised.value.parameter, FLAG.findall(message)) == (name, [])
    flags = ["--model", trained_model_directory, "--input", files.test, f"--{name}", value]
    assert run_cli(method, *flags).err.endswith(
        f"error: {message.replace(f'`{name}`', f'--{name}')}\n"
    )


@pytest.mark.parametrize("label", ["`overwrite`", "it's `top_k`", "\"a\" 'b' `c`"])
def test_backticks_in_user_label_are_unchanged(run_cli, files, tmp_path, label):
    path = write_jsonl(tmp_path / "in.jsonl", [make_records(1)[0] | {"relation": label}])
    with pytest.raises(ptr.InputError) as raised:
        ptr.score_files(files.rules, path, path)
    assert raised.value.parameter == "skip_invalid"
    result = run_cli("score", "--rules", files.rules, "--gold", path, "--predictions", path)
    assert (result.status, repr(label) in result.err) == (2, True), result.err


def test_backticks_in_file_name_are_unchanged(run_cli, tmp_path):
    path = write_jsonl(tmp_path / "my `draft`.jsonl", [{"text": [1]}])
    result = run_cli("rules", "draft", "--input", path)
    assert (result.status, f"{path}, line 1" in result.err) == (2, True), result.err


def test_backticks_in_logged_user_label_are_unchanged(run_cli, files, tmp_path):
    relations = [(0, 1, "works_for"), (1, 0, "`owns`")]
    gold = write_jsonl(
        tmp_path / "gold.jsonl", [make_document("a b", {"a": "PER", "b": "ORG"}, relations)]
    )
    flags = ["--gold", gold, "--predictions", write_jsonl(tmp_path / "triples.jsonl", [])]
    result = run_cli("score", "--rules", files.rules, *flags)
    assert (result.status, "`owns`" in result.err) == (0, True), result.err


def test_library_strings_contain_no_flags():
    paths = [path for path in ROOT.glob("ptr/**/*.py") if not path.is_relative_to(ROOT / "ptr/cli")]
    matches = [
        f"{path.relative_to(ROOT)}:{node.lineno}: {flag}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for flag in FLAG.findall(node.value)
    ]
    assert paths
    assert matches == []
