import os
import re
from functools import cache
from types import SimpleNamespace

# No test may need the network. They see a GPU only if CUDA_VISIBLE_DEVICES names one.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")

import pytest
import torch
import transformers
from hypothesis import settings

from ptr import PTRModel
from ptr.cli import main
from tests.browser import start_browser
from tests.support import (
    RULES_TOML,
    make_documents,
    make_records,
    make_rules,
    override_recipe,
    save_tiny_encoder,
    write_jsonl,
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# Tiny models only lose time with several threads.
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def disable_native_bf16():
    """Exact comparisons need fp32, whatever this CPU offers. Tests of bf16 enable it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cpu, "get_capabilities", dict)
        yield


@pytest.fixture(scope="session", autouse=True)
def isolate_user_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """Return a function from an architecture to the directory of a tiny masked language model."""
    return cache(
        lambda architecture="roberta": save_tiny_encoder(
            tmp_path_factory.mktemp("lm"), architecture
        )
    )


@pytest.fixture(scope="session")
def next_sentence(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lm")
    return save_tiny_encoder(directory, "bert", transformers.AutoModelForPreTraining)


@pytest.fixture(scope="session")
def entailment(tmp_path_factory):
    labels = dict(enumerate(["CONTRADICTION", "ENTAILMENT", "NEUTRAL"]))
    return save_tiny_encoder(
        tmp_path_factory.mktemp("lm"),
        "roberta",
        transformers.AutoModelForSequenceClassification,
        id2label=labels,
        label2id={label: index for index, label in labels.items()},
    )


@pytest.fixture
def rules():
    return make_rules()


@pytest.fixture
def model(encoder, rules):
    return PTRModel.from_encoder(encoder(), rules)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    # A tiny random model cannot learn a pair's direction, which inverses would require.
    (directory / "rules.toml").write_text(re.sub("inverse = .*", "", RULES_TOML))
    records = make_records(160)
    return SimpleNamespace(
        directory=directory,
        rules=directory / "rules.toml",
        train=write_jsonl(directory / "train.jsonl", records[:123]),
        dev=write_jsonl(directory / "dev.jsonl", records[123:139]),
        test=write_jsonl(directory / "test.jsonl", records[139:]),
    )


@pytest.fixture(scope="session")
def trained_model_directory(tmp_path_factory, encoder, files, disable_native_bf16):
    """The output directory of a complete training run."""
    directory = tmp_path_factory.mktemp("trained")
    argv = ["--rules", files.rules, "--data_dir", files.directory, "--output_dir", directory]
    argv += ["--model_name_or_path", encoder(), "--learning_rate", "3e-3"]
    assert main(["train", *map(str, argv)]) == 0
    return directory


@pytest.fixture(scope="session")
def documents(tmp_path_factory):
    directory, records = tmp_path_factory.mktemp("documents"), make_documents(72)
    return SimpleNamespace(
        train=write_jsonl(directory / "train.jsonl", records[:60]),
        test=write_jsonl(directory / "test.jsonl", records[60:]),
    )


@pytest.fixture(scope="session")
def document_model_directory(tmp_path_factory, encoder, documents, disable_native_bf16):
    """The output directory of a run on documents, with drafted rules."""
    directory, rules = tmp_path_factory.mktemp("trained"), documents.train.with_name("rules.toml")
    assert main(["rules", "draft", "--input", str(documents.train), "--output", str(rules)]) == 0
    argv = ["--rules", rules, "--train_file", documents.train, "--test_file", documents.test]
    argv += [
        "--output_dir",
        directory,
        "--model_name_or_path",
        encoder(),
        "--learning_rate",
        "3e-3",
    ]
    argv += ["--max_steps", 300]
    assert main(["train", *map(str, argv)]) == 0
    return directory


@pytest.fixture(scope="session")
def document_export(document_model_directory, tmp_path_factory):
    """That model in int8, whose results do not depend on the batch. It starts without torch."""
    directory = tmp_path_factory.mktemp("export")
    argv = ["--model", document_model_directory, "--output", directory, "--precision", "int8"]
    assert main(["export", *map(str, argv)]) == 0
    return directory


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with start_browser(tmp_path_factory.mktemp("profile")) as chromium:
        yield chromium


@pytest.fixture
def disable_size_thresholds(monkeypatch):
    """Let a tiny model get LoRA, int8 and a pair filter."""
    override_recipe(monkeypatch, min_hidden_size=0)


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs a command in this process, and captures its output."""

    def run_cli(*argv):
        capsys.readouterr()
        try:
            status = main([str(each) for each in argv])
        except SystemExit as system_exit:
            status = system_exit.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run_cli
