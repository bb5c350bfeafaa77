"""No command replaces or removes a file that ptr did not write."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
import torch
from transformers import Trainer

from ptr import InputError, PTRArguments, PTRModel, PTRTrainer
from tests.support import ROOT, TRAINING_COMMANDS, make_records, read_tree

USER_FILES = [
    "README.md",
    "config.json",
    "checkpoint-2024/notes.txt",
    "test_predictions.jsonl",
    "all_results.json",
    "report.html",
    "model.safetensors",
    "graph.json",
    "notes.txt",
]


def write_user_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('{"owner": "user"}')


def assert_rejected(run_cli, directory, *argv):
    before = read_tree(directory)
    result = run_cli(*argv)
    assert (result.status, read_tree(directory)) == (2, before), result.err
    return result.err


@pytest.fixture
def model_directory(trained_model_directory, tmp_path):
    return shutil.copytree(trained_model_directory, tmp_path / "model")


@pytest.mark.parametrize("names", [*([name] for name in USER_FILES), USER_FILES], ids="+".join)
def test_overwrite_rejects_a_directory_of_user_files(
    run_cli, commands, trained_model_directory, tmp_path, names
):
    directory = tmp_path / "project"
    for name in names:
        write_user_file(directory / name)
    for argv in (*commands.values(), ["export", "--model", trained_model_directory]):
        error = assert_rejected(run_cli, directory, *argv, "--output_dir", directory, "--overwrite")
        assert str(directory) in error


def test_overwrite_rejects_the_base_encoder(run_cli, command, next_sentence, tmp_path):
    directory = shutil.copytree(next_sentence, tmp_path / "encoder")
    flags = ["--model_name_or_path", directory, "--output_dir", directory, "--overwrite"]
    assert "ptr did not write it" in assert_rejected(run_cli, directory, *command, *flags)


@pytest.mark.parametrize(
    ("earlier", "later"),
    list(product([*TRAINING_COMMANDS, "export", "evaluate", "self-train"], TRAINING_COMMANDS)),
)
def test_overwrite_gives_same_files_as_fresh_run(
    run_cli, commands, trained_model_directory, files, tmp_path, earlier, later
):
    reused, fresh = tmp_path / "reused", tmp_path / "fresh"
    argv = {
        "export": ["export", "--model", trained_model_directory],
        "evaluate": [
            "train",
            "--model_name_or_path",
            trained_model_directory,
            "--test_file",
            files.test,
        ],
        "self-train": [*commands["train"], "--unlabeled_file", files.dev, "--save_steps", 4],
    }.get(earlier) or [*commands[earlier], "--test_file", commands[earlier][-1], "--save_steps", 4]
    assert run_cli(*argv, "--output_dir", reused).status == 0
    if earlier == "train":
        run_cli("predict", "--model", reused, "--input", files.test, "--precision", "int8")
        assert (reused / "int8").is_dir()
    user_files = ["notes.txt", "checkpoint-best/notes.txt"]
    for name in user_files:
        write_user_file(reused / name)
    flags = [*commands[later], "--save_total_limit", 1, "--overwrite"]
    result = run_cli(*flags, "--output_dir", reused)
    assert result.status == 0, result.err
    run_cli(*flags, "--output_dir", fresh)
    actual, expected = read_tree(reused), read_tree(fresh)
    assert actual.keys() == {*expected, *user_files}
    assert not (reused / "int8").exists()
    for name in ("model.safetensors", "config.json", "tokenizer.json", "README.md"):
        assert actual[name] == expected[name]


@pytest.mark.parametrize("stored", ["stored/relations_3", "stored/essay_1", "stored/nsp_1"])
def test_overwrite_accepts_a_stored_model(run_cli, commands, tmp_path, stored):
    directory = shutil.copytree(ROOT / "tests" / stored, tmp_path / "out")
    (directory / "README.md").write_text(
        "---\nlibrary_name: ptr\ntags: [relation-extraction, prompt-tuning]\n---\n\n"
        "# A PTR relation classifier\n\nTrained with ptr.\n\n| train_samples | 4 |\n"
    )
    assert run_cli(*commands["train"], "--output_dir", directory, "--overwrite").status == 0
    assert not (directory / "task.toml").exists()


@pytest.mark.parametrize("name", ["README.md", "checkpoint-2024/notes.txt", "checkpoint-5-old/a"])
def test_overwrite_rejects_user_file_with_reserved_name(run_cli, command, model_directory, name):
    write_user_file(model_directory / name)
    argv = [*command, "--output_dir", model_directory, "--overwrite"]
    assert name.split("/")[0] in assert_rejected(run_cli, model_directory, *argv)


@pytest.mark.parametrize("edit", ["{} License: MIT", "License: MIT\n{}"])
def test_overwrite_rejects_an_edited_model_card(run_cli, commands, model_directory, edit):
    card = model_directory / "README.md"
    card.write_text(edit.format(card.read_text()))
    argv = [*commands["train"], "--output_dir", model_directory, "--overwrite"]
    assert "README.md" in assert_rejected(run_cli, model_directory, *argv)


def test_overwrite_rejects_an_input_that_it_would_replace(run_cli, commands, files, tmp_path):
    directory = tmp_path / "out"
    argv = [*commands["train"], "--output_dir", directory, "--overwrite"]
    run_cli(*argv, "--test_file", files.test, "--save_steps", 4)
    predictions = shutil.copy(files.test, directory / "test_predictions.jsonl")
    for flags in (
        ["--test_file", predictions],
        ["--model_name_or_path", directory / "checkpoint-4"],
        ["--data_dir", directory],
    ):
        assert str(flags[1]) in assert_rejected(run_cli, directory, *argv, *flags)


def test_evaluation_does_not_replace_training_results(run_cli, model_directory, files, tmp_path):
    argv = ["train", "--model_name_or_path", model_directory, "--overwrite", "--output_dir"]
    flags = ["--test_file", files.dev]
    assert "holds a model" in assert_rejected(
        run_cli, model_directory, *argv, model_directory, *flags
    )
    assert run_cli(*argv, tmp_path / "scores", *flags).status == 0
    assert run_cli(*argv, tmp_path / "scores", "--validation_file", files.dev).status == 0
    assert read_tree(tmp_path / "scores").keys() == {"all_results.json", "report.html"}


def test_no_output_file_replaces_part_of_a_model(
    run_cli, model_directory, trained_model_directory, files, tmp_path
):
    run_cli("predict", "--model", model_directory, "--input", files.test, "--precision", "int8")
    (tmp_path / "link.json").symlink_to(model_directory / "config.json")
    targets = [model_directory / name for name in [*read_tree(model_directory), "graph.json"]]
    for target, model in product(
        [*targets, tmp_path / "link.json"], [model_directory, trained_model_directory]
    ):
        source = ["--model", model, "--input", files.test]
        for argv in (
            ["predict", *source, "--output"],
            ["extract", *source, "--html"],
            ["nsp", "predict", *source, "--output"],
            ["essay", "predict", *source, "--output"],
            ["score", "--rules", files.rules, "--gold", files.test, "--predictions", "x", "--html"],
            ["train", "--model_name_or_path", model, "--test_file", files.test, "--html"],
        ):
            assert "saved model" in assert_rejected(run_cli, model_directory, *argv, target)
    argv = ["predict", "--model", model_directory, "--input", files.test, "--output"]
    assert [run_cli(*argv, model_directory / "new.jsonl").status for _ in range(2)] == [0, 0]


def test_no_output_file_replaces_part_of_a_pretrained_model(run_cli, entailment, files, tmp_path):
    directory = shutil.copytree(entailment, tmp_path / "model")
    argv = ["predict", "--model", directory, "--rules", files.rules, "--input", files.test]
    for name in read_tree(directory):
        assert "saved model" in assert_rejected(
            run_cli, directory, *argv, "--output", directory / name
        )


@pytest.mark.parametrize("argv", [["predict"], ["extract"], ["essay", "predict"]])
def test_no_output_replaces_redirected_input(
    run_cli, trained_model_directory, files, tmp_path, monkeypatch, argv
):
    path = shutil.copy(files.test, tmp_path / "in.jsonl")
    with path.open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        error = assert_rejected(
            run_cli, tmp_path, *argv, "--model", trained_model_directory, "--output", path
        )
    assert "is the input file" in error


@pytest.mark.slow
def test_standard_output_is_not_appended_to_the_input(trained_model_directory, files, tmp_path):
    path = shutil.copy(files.test, tmp_path / "in.jsonl")
    argv = [
        sys.executable,
        "-m",
        "ptr",
        "predict",
        "--model",
        trained_model_directory,
        "--input",
        path,
    ]
    with path.open("a") as stream:
        assert subprocess.run(argv, stdout=stream, check=False).returncode == 2
    assert path.read_bytes() == files.test.read_bytes()


def test_concurrent_run_in_same_directory_is_rejected(
    run_cli, command, trained_model_directory, tmp_path, monkeypatch
):
    directory, training_step, results = tmp_path / "out", Trainer.training_step, []

    def start_second_runs(*args, **kwargs):
        monkeypatch.setattr(Trainer, "training_step", training_step)
        # The lock excludes another thread as it does another process.
        with ThreadPoolExecutor(1) as executor:
            for argv in (
                command,
                [*command, "--overwrite"],
                ["export", "--model", trained_model_directory],
            ):
                results.append(executor.submit(run_cli, *argv, "--output_dir", directory).result())
        return training_step(*args, **kwargs)

    monkeypatch.setattr(Trainer, "training_step", start_second_runs)
    assert run_cli(*command, "--output_dir", directory).status == 0
    assert [(result.status, "another run" in result.err) for result in results] == [(2, True)] * 3
    assert not list(directory.glob(".*"))


def test_files_of_killed_run_do_not_block_next_run(run_cli, command, tmp_path):
    directory = tmp_path / "out"
    for name in (".ptr.lock", f".staging-{'0' * 32}/config.json", f".{'a' * 32}.partial"):
        write_user_file(directory / name)
    assert run_cli(*command, "--output_dir", directory).status == 0
    write_user_file(directory / "checkpoint-3" / "rng_state_1.pth")
    assert run_cli(*command, "--output_dir", directory, "--overwrite").status == 0
    assert not [*directory.glob(".*"), *directory.glob("checkpoint-*")]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file modes")
@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_file_modes_follow_umask(run_cli, command, tmp_path, request, umask):
    earlier_umask = os.umask(umask)
    request.addfinalizer(lambda: os.umask(earlier_umask))
    run_cli(*command, "--output_dir", tmp_path / "out", "--save_steps", 4)
    modes = {
        (tmp_path / "out" / name).stat().st_mode & 0o777 for name in read_tree(tmp_path / "out")
    }
    assert modes == {0o666 & ~umask}


def test_python_does_not_save_over_another_model(model, encoder, tmp_path):
    directory = shutil.copytree(encoder(), tmp_path / "encoder")
    before = read_tree(directory)
    trainer = PTRTrainer(model, PTRArguments(directory, overwrite=True), make_records(8))
    for call in (trainer.train, trainer.save_model):
        with pytest.raises(InputError, match="ptr did not write it"):
            call()
    assert (trainer.state.global_step, read_tree(directory)) == (0, before)


def test_python_removes_only_the_results_of_an_earlier_model(model, model_directory):
    trainer = PTRTrainer(model, PTRArguments(model_directory, max_steps=2), make_records(8))
    trainer.train()
    trainer.save_state()
    trainer.save_model()
    assert not (model_directory / "all_results.json").exists()
    assert json.loads((model_directory / "trainer_state.json").read_text())["global_step"] == 2


@pytest.mark.parametrize("is_same_model", [True, False])
def test_python_keeps_results_only_for_same_model(model, model_directory, is_same_model):
    model = PTRModel.from_pretrained(model_directory) if is_same_model else model
    PTRTrainer(model, PTRArguments(model_directory)).save_model()
    assert (model_directory / "all_results.json").exists() == is_same_model


def test_python_saves_trained_weights_beside_a_conflicting_directory(model, tmp_path):
    write_user_file(tmp_path / "out" / "entities.json")
    trainer = PTRTrainer(model, PTRArguments(tmp_path / "run", max_steps=2), make_records(8))
    trainer.train()
    with pytest.raises(InputError, match="The model is saved in") as error:
        trainer.save_model(tmp_path / "out")
    (rescue_directory,) = tmp_path.glob("out-*")
    assert str(rescue_directory) in str(error.value)
    assert read_tree(tmp_path / "out") == {"entities.json": b'{"owner": "user"}'}
    saved = PTRModel.from_pretrained(rescue_directory)
    torch.testing.assert_close(saved.state_dict(), model.state_dict())


def test_overwrite_accepts_the_metrics_that_python_saved(run_cli, commands, model, tmp_path):
    trainer = PTRTrainer(model, PTRArguments(tmp_path / "out", max_steps=2), make_records(8))
    trainer.save_metrics("train", trainer.train().metrics)
    trainer.save_model()
    assert run_cli(*commands["train"], "--output_dir", tmp_path / "out", "--overwrite").status == 0
    assert not (tmp_path / "out" / "train_results.json").exists()


def test_overwrite_removes_checkpoints_when_it_resumes_from_elsewhere(run_cli, command, tmp_path):
    reused, source = tmp_path / "reused", tmp_path / "source"
    run_cli(*command, "--output_dir", reused, "--max_steps", 20, "--save_steps", 10)
    run_cli(*command, "--output_dir", source, "--save_steps", 2)
    flags = ["--resume_from_checkpoint", source / "checkpoint-2", "--save_total_limit", 2]
    assert (
        run_cli(*command, "--output_dir", reused, "--overwrite", "--save_steps", 2, *flags).status
        == 0
    )
    assert {path.name for path in reused.glob("checkpoint-*")} == {"checkpoint-6", "checkpoint-8"}


def test_invalid_output_path_is_rejected_before_training(run_cli, commands, files, tmp_path):
    dataset = shutil.copytree(files.directory, tmp_path / "dataset")
    (tmp_path / "child.toml").write_text('extends = "dataset/rules.toml"')
    argv = [*commands["train"], "--rules", tmp_path / "child.toml", "--dataset_name", dataset]
    assert run_cli(*argv, "--output_dir", tmp_path / "earlier", "--save_steps", 8).status == 0
    for name in (
        *("dataset/test.jsonl", "dataset/rules.toml", "child.toml/page.html"),
        *("out", "out/report.html", "earlier/checkpoint-8/optimizer.pt"),
    ):
        assert_rejected(
            run_cli, tmp_path, *argv, "--output_dir", tmp_path / "out", "--html", tmp_path / name
        )
    assert_rejected(
        run_cli, tmp_path, *argv, "--output_dir", tmp_path / "earlier/checkpoint-8/tuned"
    )
