"""Pretrained and essay models start from the user's cache, without torch."""

import json
import shutil
import subprocess
import sys

import pytest

from ptr import RelationExtractor
from ptr.backends.onnx import sequence_graph
from ptr.nsp import NSPClassifier
from tests.support import make_essays, save_tiny_tagger, write_jsonl

SCRIPT = """
import json, sys
from ptr.cli import main
for argv in json.loads(sys.argv[1]):
    assert main(argv) == 0
assert not {"torch", "transformers"} & sys.modules.keys()
"""


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/ptr-re/int8"


@pytest.fixture
def classify(monkeypatch):
    """Return a function from a model to its predictions, and whether its graph was built."""
    calls, build = [], sequence_graph.build_sequence_graph
    monkeypatch.setattr(
        sequence_graph, "build_sequence_graph", lambda *args: calls.append(1) or build(*args)
    )

    def classify(name, precision="int8", **options):
        calls.clear()
        options |= {"labels": ["firm", "town"], "precision": precision}
        return NSPClassifier.from_pretrained(name, **options).predict(["a town"]), bool(calls)

    return classify


def add_hub_snapshot(hub_cache, source, commit):
    repository = hub_cache / "models--a--b"
    shutil.copytree(source, repository / "snapshots" / commit)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs/main").write_text(commit)


@pytest.mark.slow
def test_second_start_gives_the_same_output_without_torch(
    run_cli, next_sentence, entailment, encoder, files, tmp_path
):
    essays = write_jsonl(tmp_path / "essays.jsonl", make_essays(12))
    flags = ["--model", encoder(), "--max_steps", 2, "--frozen_layers", 1]
    run_cli("essay", "train", *flags, "--train_file", essays, "--output_dir", tmp_path / "scorer")
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": "ada works at x0."}])
    tagger = save_tiny_tagger(tmp_path / "tagger", {"ada": "B-PER", "x0": "B-FIRM"})
    zero_shot = ["--model", entailment, "--rules", files.rules, "--ner_model", tagger]
    argvs = [
        [*map(str, argv), "--precision", "int8"]
        for argv in (
            ["nsp", "predict", "--model", next_sentence, "--labels", "a,b", "--input", texts],
            ["essay", "predict", "--model", tmp_path / "scorer", "--input", essays],
            ["extract", *zero_shot, "--threshold", 0, "--input", texts],
        )
    ]
    outputs = [run_cli(*argv).out for argv in argvs]
    assert all(outputs)
    argv = [sys.executable, "-c", SCRIPT, json.dumps(argvs)]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "".join(outputs)), result.stderr


def test_a_changed_model_replaces_its_entry(
    classify, next_sentence, entailment, tmp_path, cache_directory
):
    directory = shutil.copytree(next_sentence, tmp_path / "model")
    first, _ = classify(directory)
    assert classify(directory) == (first, False)
    # This model is too small to get int8 by default.
    assert classify(directory, "auto") == classify(directory, "fp32") != (first, False)
    shutil.copytree(entailment, directory, dirs_exist_ok=True)
    assert classify(directory) == (classify(entailment)[0], True) != (first, True)
    assert len(list(cache_directory.rglob("model.onnx"))) == 2
    shutil.rmtree(directory)
    classify(next_sentence)
    assert len(list(cache_directory.rglob("model.onnx"))) == 2


@pytest.mark.parametrize("name", ["model.onnx", "manifest.json", "word_embeddings.npy"])
@pytest.mark.parametrize("size", [0, 200])
def test_a_damaged_entry_is_rebuilt(classify, next_sentence, cache_directory, name, size):
    expected, _ = classify(next_sentence)
    (path,) = cache_directory.rglob(name)
    path.write_bytes(path.read_bytes()[:size])
    assert [classify(next_sentence) for _ in range(2)] == [(expected, True), (expected, False)]


def test_an_unwritable_cache_only_warns(classify, next_sentence, tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert classify(next_sentence)[0]
    assert "Could not cache the int8 model" in caplog.text


def test_a_hub_model_is_cached_by_commit(classify, next_sentence, entailment, tmp_path):
    for commit, source in {"a" * 40: next_sentence, "b" * 40: entailment}.items():
        add_hub_snapshot(tmp_path / "hub", source, commit)
        expected, _ = classify(source)
        results = [classify("a/b", cache_dir=tmp_path / "hub") for _ in range(2)]
        assert results == [(expected, True), (expected, False)]


def test_a_relation_model_from_the_hub_is_cached(document_model_directory, tmp_path, monkeypatch):
    add_hub_snapshot(tmp_path / "hub", document_model_directory, "a" * 40)

    def extract():
        options = {"precision": "int8", "cache_dir": tmp_path / "hub"}
        extractor = RelationExtractor.from_pretrained("a/b", **options)
        return extractor.entity_types, extractor.extract("ada works at x0 and a thing.")

    expected = extract()
    monkeypatch.delattr("ptr.backends.onnx.export.convert_to_onnx")
    assert extract() == expected
    assert all(expected)
