import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch
from safetensors.torch import load_file

from tests.processes import start_command, wait_for_status
from tests.support import ROOT, make_essays, read_jsonl, write_jsonl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


_CPU_VARIABLES = {"GLOO_SOCKET_IFNAME": "lo", "ACCELERATE_USE_CPU": "1"}


def run_on_two_ranks(*argv):
    """Set the variables that the launcher would. Starting it takes far longer than a command."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": probe.getsockname()[1]}
    variables |= _CPU_VARIABLES | {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "OMP_NUM_THREADS": 1}
    with TemporaryDirectory() as directory:
        paths = {name: Path(directory, name) for name in ("stdout", "stderr")}
        ranks = [start_command(argv, **paths, **variables, RANK=i, LOCAL_RANK=i) for i in (0, 1)]
        assert list(map(wait_for_status, ranks)) == [0, 0], paths["stderr"].read_text()
        return paths["stdout"].read_text()


def launch_on_two_ranks(*argv):
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    result = subprocess.run(
        [*launcher, "--num_processes", "2", "--main_process_port", "0", *argv],
        env=os.environ | _CPU_VARIABLES,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "batch_flags",
    [
        "--per_device_train_batch_size 6",
        "--per_device_train_batch_size 2 --gradient_accumulation_steps 3"
        " --activation_checkpointing",
        "--per_device_train_batch_size 6 --resume_from_checkpoint {single}/checkpoint-14",
    ],
)
def test_two_ranks_match_single_process_training(run_cli, encoder, files, tmp_path, batch_flags):
    # Neither 123 training nor 21 test examples divide evenly among the ranks.
    flags = [
        "--rules",
        files.rules,
        "--data_dir",
        files.directory,
        "--model_name_or_path",
        encoder(),
    ]
    flags += ["--optim", "sgd", "--max_grad_norm", "0", "--learning_rate", "0.02"]
    flags += ["--num_train_epochs", "2", "--per_device_eval_batch_size", "4", "--bf16", "false"]
    single, distributed = tmp_path / "single", tmp_path / "distributed"
    run_cli(
        "train",
        *flags,
        "--per_device_train_batch_size",
        12,
        "--output_dir",
        single,
        "--save_steps",
        14,
    )

    flags += [*batch_flags.format(single=single).split(), "--output_dir", distributed]
    if batch_flags.endswith(" 6"):
        output = launch_on_two_ranks(ROOT / "run_ptr.py", *flags)
    else:
        output = run_on_two_ranks("train", *flags)
    assert json.loads(output)["test_samples"] == 21
    assert "| world_size | 2 |" in (distributed / "README.md").read_text()

    torch.testing.assert_close(
        *(load_file(directory / "model.safetensors") for directory in (single, distributed))
    )
    logs = [
        json.loads((directory / "trainer_state.json").read_text())["log_history"][3]
        for directory in (single, distributed)
    ]
    assert logs[1] == pytest.approx(logs[0], rel=1e-4)
    predictions = read_jsonl(distributed / "test_predictions.jsonl")
    assert [prediction["id"] for prediction in predictions] == [
        record["id"] for record in read_jsonl(files.test)
    ]
    # The ranks predict in bf16 where the CPU has it, and this process never does.
    expected = [prediction["score"] for prediction in read_jsonl(single / "test_predictions.jsonl")]
    assert [prediction["score"] for prediction in predictions] == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["predict", "extract"])
def test_two_ranks_match_single_process_inference(
    run_cli, document_model_directory, documents, command
):
    flags = [command, "--model", document_model_directory, "--input", documents.train]
    flags += ["--precision", "fp32", "--explain"]
    assert run_on_two_ranks(*flags) == run_cli(*flags).out != ""


@pytest.mark.slow
def test_two_ranks_match_single_process_on_documents(run_cli, encoder, files, documents, tmp_path):
    flags = ["--rules", files.rules, "--train_file", documents.train, "--max_steps", "20"]
    flags += ["--model_name_or_path", encoder(), "--optim", "sgd", "--learning_rate", "0.02"]
    flags += ["--bf16", "false", "--test_file", documents.test, "--activation_checkpointing"]
    single = json.loads(run_cli("train", *flags, "--output_dir", tmp_path / "single").out)
    distributed = json.loads(
        run_on_two_ranks("train", *flags, "--output_dir", tmp_path / "distributed")
    )
    torch.testing.assert_close(*map(load_file, tmp_path.glob("*/model.safetensors")))
    assert distributed["test_samples"] == single["test_samples"] == 12 * 8


@pytest.mark.slow
def test_two_ranks_match_single_process_with_lora(run_cli, encoder, files, tmp_path):
    flags = ["--rules", files.rules, "--train_file", files.train, "--model_name_or_path", encoder()]
    flags += ["--lora_rank", "4", "--frozen_layers", "1", "--max_steps", "4", "--bf16", "false"]
    flags += ["--optim", "sgd", "--learning_rate", "0.02"]
    single, distributed = tmp_path / "single", tmp_path / "distributed"
    run_cli("train", *flags, "--output_dir", single)
    run_on_two_ranks("train", *flags, "--output_dir", distributed)
    torch.testing.assert_close(
        *(load_file(directory / "model.safetensors") for directory in (single, distributed))
    )

    flags = ["predict", "--model", distributed, "--input", files.train, "--precision", "int8"]
    assert run_on_two_ranks(*flags) == run_cli(*flags).out


@pytest.mark.slow
def test_two_ranks_match_single_process_self_training(run_cli, encoder, files, tmp_path):
    flags = ["--rules", files.rules, "--train_file", files.dev, "--unlabeled_file", files.train]
    flags += ["--model_name_or_path", encoder(), "--max_steps", "6", "--bf16", "false"]
    flags += ["--optim", "sgd", "--learning_rate", "0.02"]
    single, distributed = tmp_path / "single", tmp_path / "distributed"
    run_cli("train", *flags, "--output_dir", single)
    run_on_two_ranks("train", *flags, "--output_dir", distributed)
    weights = (load_file(directory / "model.safetensors") for directory in (single, distributed))
    # The ranks' teacher predicts in bf16 where the CPU has it.
    torch.testing.assert_close(*weights, atol=2e-4, rtol=0)


@pytest.mark.slow
def test_two_ranks_match_single_process_on_essays(run_cli, encoder, tmp_path):
    flags = ["essay", "train", "--train_file", write_jsonl(tmp_path / "in.jsonl", make_essays(21))]
    flags += ["--model", encoder(), "--frozen_layers", "1", "--max_steps", "5", "--bf16", "false"]
    flags += ["--optim", "sgd", "--learning_rate", "0.02", "--max_grad_norm", "0"]
    run_cli(*flags, "--output_dir", tmp_path / "single")
    batch_flags = ["--gradient_accumulation_steps", "2", "--activation_checkpointing"]
    run_on_two_ranks(*flags, *batch_flags, "--output_dir", tmp_path / "distributed")
    torch.testing.assert_close(*map(load_file, tmp_path.glob("*/model.safetensors")))
