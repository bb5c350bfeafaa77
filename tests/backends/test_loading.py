import json
import os
import shutil
import subprocess
import sys

import pytest
import torch

from ptr import InputError, PTRModel, RelationExtractor
from ptr.backends.onnx.storage import load_int8_cache
from ptr.backends.runtime import RuntimeConfig
from tests.support import ARCHITECTURES, make_records, read_jsonl

RECORDS = make_records(12)


@pytest.fixture
def directory(trained_model_directory, tmp_path):
    return shutil.copytree(trained_model_directory, tmp_path / "model")


def load_extractor(directory, precision="int8"):
    return RelationExtractor.from_pretrained(directory, precision=precision)


def is_cached(directory, precision="int8"):
    """Whether loading finds a valid cache. It writes one if not."""
    was_valid = load_int8_cache(directory, RuntimeConfig(precision=precision)) is not None
    load_extractor(directory, precision)
    return was_valid


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_int8_cache_is_written_once_and_gives_the_same_predictions(
    encoder, rules, architecture, tmp_path
):
    PTRModel.from_encoder(encoder(architecture), rules).save_pretrained(tmp_path)
    records = [*RECORDS, {"text": "<mask> [SEP] É b" + " a" * 300, "subject": "É", "object": "b"}]
    first = load_extractor(tmp_path)
    modification_time = (tmp_path / "int8/model.onnx").stat().st_mtime_ns
    second = load_extractor(tmp_path)
    assert (tmp_path / "int8/model.onnx").stat().st_mtime_ns == modification_time
    assert first.predict(records, 3, explain=True) == second.predict(records, 3, explain=True)


def test_auto_precision_ignores_the_cache_of_an_unchecked_model(directory):
    before = load_extractor(directory, "auto").predict(RECORDS)
    load_extractor(directory)
    assert is_cached(directory)
    assert load_extractor(directory, "auto").predict(RECORDS) == before


def change_weights(directory):
    model = PTRModel.from_pretrained(directory)
    torch.nn.init.normal_(model.head.masks[1].weight)
    model.save_pretrained(directory)


def change_max_length(directory):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"max_seq_length": 40}))


@pytest.mark.parametrize(
    "change",
    [
        change_weights,
        change_max_length,
        lambda directory: (directory / "int8/model.onnx").write_bytes(b"truncated"),
        lambda directory: (directory / "int8/graph.json").write_text("[]"),
        lambda directory: (directory / "int8/tokenizer.json").unlink(),
    ],
)
def test_stale_or_damaged_cache_is_rebuilt(directory, change):
    load_extractor(directory)
    change(directory)
    expected = RelationExtractor(PTRModel.from_pretrained(directory), "int8").predict(RECORDS)
    assert not is_cached(directory)
    assert is_cached(directory)
    assert load_extractor(directory).predict(RECORDS) == expected


def test_unwritable_cache_only_warns(directory, caplog):
    (directory / "int8").touch()
    assert len(load_extractor(directory).predict(RECORDS)) == len(RECORDS)
    assert "Could not save the int8 cache" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int4"}, "unknown `precision`"),
        ({"precision": "int8", "device": "cuda"}, "CPU"),
    ],
)
def test_invalid_precision_or_device_is_rejected(directory, options, message):
    with pytest.raises(InputError, match=message):
        RelationExtractor.from_pretrained(directory, **options)


@pytest.mark.slow
def test_cached_model_runs_without_torch_or_telemetry(directory, files, tmp_path):
    expected, output = (
        load_extractor(directory).predict(read_jsonl(files.test)),
        tmp_path / "out.jsonl",
    )
    script = (
        "import os, sys; from ptr.cli import main; main(sys.argv[1:]); "
        "print({'torch', 'transformers'} & sys.modules.keys(), os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    flags = ["--model", directory, "--input", files.test, "--output", output, "--precision", "int8"]
    result = subprocess.run(
        [sys.executable, "-c", script, "predict", *flags],
        env={name: value for name, value in os.environ.items() if not name.startswith("ORT_")},
        capture_output=True,
        text=True,
    )
    assert result.stdout.split() == ["set()", "1"], result.stderr
    assert read_jsonl(output) == expected
