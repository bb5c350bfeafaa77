"""Runs that are interrupted, run out of resources, or are resumed with other inputs."""

import json
import shutil
import signal
import subprocess
import sys
import time
from itertools import count

import pytest
import torch
from safetensors.torch import load_file
from transformers import Trainer

from ptr.cli import run_with_error_handling
from tests.support import make_records, override_recipe, read_tree, write_jsonl


@pytest.mark.parametrize("truncated_name", ["trainer_state.json", "rng_state.pth"])
def test_resume_skips_corrupt_checkpoint_and_matches_uninterrupted_run(
    run_cli, command, tmp_path, truncated_name
):
    complete, corrupt = tmp_path / "complete", tmp_path / "corrupt"
    assert run_cli(*command, "--output_dir", complete, "--save_steps", 2).status == 0
    for name in ("checkpoint-4", "checkpoint-6"):
        shutil.copytree(complete / name, corrupt / name)
    for name in (truncated_name, "model.safetensors"):
        path = corrupt / "checkpoint-6" / name
        path.write_bytes(path.read_bytes()[:100])
    assert run_cli(*command, "--output_dir", corrupt, "--resume_from_checkpoint").status == 0
    assert_same_weights(complete, corrupt)


def test_resume_with_different_data_is_rejected(run_cli, command, tmp_path):
    flags = ["--output_dir", tmp_path / "out", "--save_steps", 4]
    run_cli(*command, *flags)
    command[-1].write_text(command[-1].read_text().replace(" met ", " at ", 1))
    result = run_cli(*command, *flags, "--resume_from_checkpoint")
    assert (result.status, "other rules or other data" in result.err) == (2, True)


@pytest.mark.parametrize("logging_strategy", ["steps", "no"])
def test_diverged_run_saves_no_model(run_cli, command, tmp_path, logging_strategy):
    flags = ["--learning_rate", 1e30, "--warmup_steps", 0, "--logging_strategy", logging_strategy]
    result = run_cli(*command, *flags, "--output_dir", tmp_path / "out")
    assert (result.status, "no longer finite" in result.err) == (2, True)
    assert not (tmp_path / "out" / "model.safetensors").exists()


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(KeyboardInterrupt, 130, ""), (Exception("No space left on device"), 2, "disk space")],
)
def test_failed_save_keeps_existing_model(
    run_cli, command, tmp_path, monkeypatch, error, status, message
):
    flags = ["--output_dir", tmp_path / "out", "--overwrite", "--save_strategy", "no"]
    run_cli(*command, *flags)
    before = read_tree(tmp_path / "out")

    def raise_error(*_, **__):
        raise error

    # The tokenizer is saved after the weights.
    monkeypatch.setattr("transformers.PreTrainedTokenizerBase.save_pretrained", raise_error)
    result = run_cli(*command, *flags, "--seed", 7)
    assert (result.status, message in result.err) == (status, True)
    assert read_tree(tmp_path / "out") == before


def test_out_of_memory_error_names_batch_size_flag(run_cli, command, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "training_step", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    result = run_cli(*command, "--output_dir", tmp_path / "out")
    assert (result.status, "--per_device_train_batch_size" in result.err) == (2, True)


def test_late_invalid_record_keeps_existing_output(run_cli, trained_model_directory, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [*make_records(1100), {"text": None}])
    output = write_jsonl(tmp_path / "out.jsonl", [{"earlier": 1}])
    assert (
        run_cli(
            "predict", "--model", trained_model_directory, "--input", source, "--output", output
        ).status
        == 2
    )
    assert json.loads(output.read_text()) == {"earlier": 1}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "out.jsonl"]


@pytest.mark.slow
def test_closed_pipe_exits_without_error(document_export, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", make_records(3000))
    argv = [sys.executable, "-m", "ptr", "predict", "--model", document_export, "--input", source]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


@pytest.fixture
def one_minute_steps(monkeypatch):
    monkeypatch.setattr("ptr.training.checkpoint_timer.monotonic", count(step=60).__next__)


def interrupt_after_steps(monkeypatch, step_count):
    """Make the training step that follows `step_count` complete ones raise KeyboardInterrupt."""
    steps, training_step = count(), Trainer.training_step

    def interrupting_step(*args, **kwargs):
        if next(steps) == step_count:
            raise KeyboardInterrupt
        return training_step(*args, **kwargs)

    monkeypatch.setattr(Trainer, "training_step", interrupting_step)


def assert_same_weights(*directories):
    weights = (load_file(directory / "model.safetensors") for directory in directories)
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_default_run_saves_checkpoints_by_elapsed_time(
    run_cli, command, tmp_path, monkeypatch, one_minute_steps
):
    complete, interrupted = tmp_path / "complete", tmp_path / "interrupted"
    run_cli(*command, "--output_dir", complete)
    interrupt_after_steps(monkeypatch, 7)
    assert run_cli(*command, "--output_dir", interrupted).status == 130
    assert [path.name for path in interrupted.iterdir()] == ["checkpoint-6"]
    assert run_cli(*command, "--output_dir", interrupted, "--resume_from_checkpoint").status == 0
    assert_same_weights(complete, interrupted)


def test_explicit_save_steps_disables_timed_checkpoints(
    run_cli, command, tmp_path, one_minute_steps
):
    run_cli(*command, "--output_dir", tmp_path / "out", "--save_steps", 4)
    names = sorted(path.name for path in tmp_path.glob("out/checkpoint-*"))
    assert names == ["checkpoint-4", "checkpoint-8"]


@pytest.mark.parametrize("step_count", [4, 9, 12], ids=["teacher", "between", "student"])
def test_self_training_resumes_in_either_phase(
    run_cli, commands, files, tmp_path, monkeypatch, one_minute_steps, step_count
):
    command = [*commands["train"], "--unlabeled_file", files.dev]
    complete, interrupted = tmp_path / "complete", tmp_path / "interrupted"
    run_cli(*command, "--output_dir", complete)
    run_cli(*commands["train"], "--output_dir", interrupted, "--save_steps", 4)
    interrupt_after_steps(monkeypatch, step_count)
    assert run_cli(*command, "--output_dir", interrupted, "--overwrite").status == 130
    result = run_cli(*command, "--output_dir", interrupted, "--resume_from_checkpoint")
    assert result.status == 0, result.err
    assert ("Training a teacher" in result.err) == (step_count < 12)
    assert_same_weights(complete, interrupted)
    assert not list(interrupted.glob("checkpoint-*"))


@pytest.mark.parametrize(
    ("command_name", "target"),
    [
        ("train", "ptr.training.post_training.fit_calibration"),
        ("train", "ptr.training.post_training.measure_int8_error"),
        ("train", "ptr.training.trainer.save_int8_cache"),
        ("essay train", "ptr.essay.trainer.EssayTrainer._fit_score_rescaling"),
    ],
)
def test_failed_post_training_step_keeps_weights(
    run_cli, commands, tmp_path, monkeypatch, disable_size_thresholds, command_name, target
):
    def raise_error(*_):
        raise RuntimeError("injected")

    override_recipe(monkeypatch, max_int8_error=10)
    run_cli(*commands[command_name], "--output_dir", tmp_path / "expected")
    monkeypatch.setattr(target, raise_error)
    result = run_cli(*commands[command_name], "--output_dir", tmp_path / "actual")
    assert (result.status, "injected" in result.err) == (0, True)
    assert_same_weights(tmp_path / "expected", tmp_path / "actual")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_removes_the_partial_output(run_cli, trained_model_directory, tmp_path, name):
    run_cli("export", "--model", trained_model_directory, "--output", tmp_path / "model")
    output, signal_number = (
        write_jsonl(tmp_path / "out.jsonl", [{"earlier": 1}]),
        getattr(signal, name),
    )
    argv = [sys.executable, "-m", "ptr", "predict", "--model", tmp_path / "model"]
    with subprocess.Popen(
        [*argv, "--output", output],
        stdin=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    ) as process:
        process.stdin.writelines(json.dumps(record) + "\n" for record in make_records(1500))
        process.stdin.flush()
        while not list(tmp_path.glob(".*.partial")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal_number)
        assert process.wait(60) == 128 + signal_number
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "out.jsonl"]
    assert json.loads(output.read_text()) == {"earlier": 1}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_termination_within_a_finalizer_is_not_lost():
    class Finalized:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def run():
        Finalized()
        time.sleep(30)

    with pytest.raises(SystemExit, match=str(128 + signal.SIGTERM)):
        run_with_error_handling(run)
