"""An untested architecture either works, or is rejected before any work."""

import sys

import pytest
import torch
import transformers
from torch.distributed.fsdp import fully_shard

from ptr import PTRArguments, PTRTrainer
from ptr.backends.runtime import RuntimeConfig
from ptr.inference.entity_tagger import EntityTagger
from ptr.nsp import NSPClassifier
from ptr.training.post_training import Int8GraphCache, run_post_training
from tests.support import make_documents, make_tokenizer, save_tiny_encoder

ENTAILMENT_LABELS = {"id2label": {0: "contradiction", 1: "entailment", 2: "neutral"}}
RELATIVE_POSITION_SIZES = {
    "xlnet": {"d_model": 32, "d_inner": 64, "n_layer": 1, "n_head": 2, "d_head": 16},
    "t5": {"d_model": 32, "d_ff": 64, "num_layers": 1, "num_heads": 2, "d_kv": 16},
}


@pytest.fixture
def native_bf16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})


@pytest.fixture
def run_train(run_cli, files, tmp_path):
    def run_train(architecture, *flags, **config):
        encoder = save_tiny_encoder(tmp_path / "encoder", architecture, **config)
        argv = ["train", "--rules", files.rules, "--data_dir", files.directory, "--max_steps", 2]
        return run_cli(
            *argv, "--model_name_or_path", encoder, "--output_dir", tmp_path / "out", *flags
        )

    return run_train


def save_relative_position_model(directory, architecture, auto_class, **config):
    tokenizer = make_tokenizer(architecture)
    config |= RELATIVE_POSITION_SIZES[architecture] | {"vocab_size": len(tokenizer)}
    model = auto_class.from_config(transformers.AutoConfig.for_model(architecture, **config))
    tokenizer.save_pretrained(directory)
    model.save_pretrained(directory)
    return model


@pytest.mark.parametrize("flags", [[], ["--bf16", "false"]])
def test_deberta_v1_trains_and_predicts_in_fp32(
    run_train, run_cli, files, tmp_path, native_bf16, flags
):
    result = run_train("deberta", *flags)
    assert (result.status, "Skipped" in result.err) == (0, False), result.err
    argv = ["predict", "--model", tmp_path / "out", "--input", files.test]
    assert run_cli(*argv).out == run_cli(*argv, "--precision", "fp32").out != ""
    assert "overflow in bf16" in run_cli(*argv, "--precision", "bf16").err


@pytest.mark.parametrize(
    ("architecture", "flags", "config"),
    [
        ("deberta", ["--bf16", "true"], {}),
        ("deberta-v2", [], {"legacy": False}),
        ("mobilebert", [], {"embedding_size": 16, "intra_bottleneck_size": 32}),
        ("xmod", [], {}),
        ("fnet", [], {}),
    ],
)
def test_unsupported_encoder_is_rejected(run_train, tmp_path, architecture, flags, config):
    result = run_train(architecture, *flags, **config)
    assert (result.status, architecture in result.err) == (2, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("architecture", RELATIVE_POSITION_SIZES)
def test_tagger_without_position_limit_reads_all_tokens(tmp_path, architecture):
    auto_class, labels = transformers.AutoModelForTokenClassification, {0: "O", 1: "B-PER"}
    tagger = save_relative_position_model(tmp_path, architecture, auto_class, id2label=labels)
    tagger.classifier.bias.data = torch.tensor([0.0, 100.0])
    tagger.save_pretrained(tmp_path)
    short_mentions, long_mentions = EntityTagger.load(tmp_path, RuntimeConfig("cpu")).find_mentions(
        ["ada met bo", "a " * 700]
    )
    assert [span.offsets for span in short_mentions] == [(0, 3), (4, 7), (8, 10)]
    assert len(long_mentions) == 700


def test_xlnet_is_rejected_as_an_entailment_model(run_cli, files, tmp_path):
    auto_class = transformers.AutoModelForSequenceClassification
    save_relative_position_model(tmp_path, "xlnet", auto_class, **ENTAILMENT_LABELS)
    result = run_cli("predict", "--model", tmp_path, "--rules", files.rules, "--input", files.test)
    assert (result.status, result.out, "xlnet" in result.err) == (2, "", True)


@pytest.mark.parametrize("architecture", ["xlm-roberta", "camembert", "deberta"])
def test_entailment_model_runs_with_native_bf16(tmp_path, native_bf16, architecture):
    auto_class = transformers.AutoModelForSequenceClassification
    save_tiny_encoder(tmp_path, architecture, auto_class, **ENTAILMENT_LABELS)
    actual, expected = (
        NSPClassifier.from_pretrained(
            tmp_path, labels=["firm", "town"], precision=precision
        ).predict("ada was born in a town")[0]["score"]
        for precision in ("auto", "fp32")
    )
    assert actual == pytest.approx(expected, abs=0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface of Linux")
def test_sharded_weights_skip_the_int8_check(
    model, disable_size_thresholds, tmp_path, caplog, monkeypatch
):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    trainer = PTRTrainer(model, PTRArguments(tmp_path), make_documents(6))
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        # Like the layers of an FSDP run, the model is sharded again after each forward pass.
        mesh = torch.distributed.init_device_mesh("cpu", (1,))
        fully_shard(model, mesh=mesh, reshard_after_forward=True)
        with caplog.at_level("INFO", "ptr"):
            run_post_training(model, trainer.recipe, trainer.train_dataset, None, Int8GraphCache())
    finally:
        torch.distributed.destroy_process_group()
    assert (model.config.prefers_int8, "sharded weights" in caplog.text) == (False, True)
