import json
import shutil

import pytest

from tests.support import ROOT, RULES_TOML, make_records, read_jsonl, write_jsonl


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_train(run_cli, encoder, files, output_directory):
    """Train for two steps. `extra_flags` override the default flags."""
    flags = ["--rules", files.rules, "--train_file", files.train, "--max_steps", 2]
    flags += ["--model_name_or_path", encoder(), "--output_dir", output_directory]
    return lambda *extra_flags: run_cli("train", *flags, *extra_flags)


def read_json(path):
    return json.loads(path.read_text())


def test_training_learns_and_writes_documented_files(trained_model_directory):
    results = read_json(trained_model_directory / "all_results.json")
    assert (
        min(
            results[f"{split}_{average}_f1"]
            for split in ("eval", "test")
            for average in ("micro", "macro")
        )
        > 0.8
    )
    assert read_json(trained_model_directory / "train_ids.json") == [
        f"e{index}" for index in range(123)
    ]
    assert read_json(trained_model_directory / "config.json")["format_version"] == 5
    assert "test_micro_f1" in (trained_model_directory / "README.md").read_text()
    assert not list(trained_model_directory.glob("checkpoint-*"))


def test_predict_and_score_reproduce_test_results(
    run_cli, trained_model_directory, files, tmp_path
):
    predictions = tmp_path / "predictions.jsonl"
    run_cli(
        "predict",
        "--model",
        trained_model_directory,
        "--input",
        files.test,
        "--output",
        predictions,
    )
    assert read_jsonl(predictions) == read_jsonl(trained_model_directory / "test_predictions.jsonl")
    result = run_cli(
        "score",
        "--rules",
        files.rules,
        "--gold",
        files.test,
        "--predictions",
        predictions,
        "--json",
    )
    assert (
        json.loads(result.out)["micro_f1"]
        == read_json(trained_model_directory / "all_results.json")["test_micro_f1"]
    )


def test_k_shot_draws_from_train_and_dev_but_not_test(run_train, files, output_directory):
    result = run_train("--data_dir", files.directory, "--k_shot", 2, "--data_seed", 1)
    results = json.loads(result.out)
    assert [results[f"{split}_samples"] for split in ("train", "eval", "test")] == [8, 8, 21]
    first_ids = read_json(output_directory / "train_ids.json")
    run_train("--k_shot", 2, "--data_seed", 1, "--seed", 5, "--overwrite")
    assert read_json(output_directory / "train_ids.json") == first_ids
    run_train("--k_shot", 2, "--data_seed", 2, "--overwrite")
    assert read_json(output_directory / "train_ids.json") != first_ids


def test_flags_override_json_argument_file(run_cli, encoder, files, output_directory, tmp_path):
    flags = {"rules": files.rules, "train_file": files.train, "model_name_or_path": encoder()}
    flags |= {
        "output_dir": output_directory,
        "max_steps": 9,
        "bf16": False,
        "overwrite": True,
        "k_shot": 1,
    }
    (tmp_path / "arguments.json").write_text(json.dumps(flags | {"test_file": None}, default=str))
    results = json.loads(run_cli("train", tmp_path / "arguments.json", "--max_steps", 3).out)
    assert (results["train_steps"], results["train_samples"]) == (3, 4)


def test_nonempty_output_directory_requires_overwrite(
    run_train, trained_model_directory, output_directory
):
    shutil.copytree(trained_model_directory, output_directory)
    weights = (output_directory / "model.safetensors").read_bytes()
    result = run_train()
    assert (result.status, "--overwrite" in result.err) == (2, True)
    assert (
        "not empty"
        in run_train("--output_dir", "elsewhere", f"--output-dir={output_directory}").err
    )
    assert run_train("--resume_from_checkpoint").status == 2
    assert (output_directory / "model.safetensors").read_bytes() == weights

    assert run_train("--overwrite", "--model_name_or_path", output_directory).status == 0
    assert (output_directory / "model.safetensors").read_bytes() != weights
    assert not (output_directory / "test_predictions.jsonl").exists()


def test_saved_model_evaluates_with_stored_rules(run_cli, trained_model_directory, files):
    result = run_cli(
        "train",
        "--model_name_or_path",
        trained_model_directory,
        "--data_dir",
        files.directory,
        "--do_predict",
    )
    results = json.loads(result.out)
    assert (
        results["test_loss"] == read_json(trained_model_directory / "all_results.json")["test_loss"]
    )
    assert "train_loss" not in results


def test_continued_training_keeps_head_unless_rules_differ(
    run_train, trained_model_directory, tmp_path
):
    continued_results = json.loads(run_train("--model_name_or_path", trained_model_directory).out)
    other_rules = tmp_path / "other_rules.toml"
    other_rules.write_text(RULES_TOML.replace('"town"', '"city"'))
    result = run_train(
        "--model_name_or_path", trained_model_directory, "--rules", other_rules, "--overwrite"
    )
    assert "gets a new head" in result.err
    assert json.loads(result.out)["train_loss"] > continued_results["train_loss"]


def test_paper_recipe_keeps_best_checkpoint_and_ignores_types(run_train, files, output_directory):
    assert (
        run_train("--recipe", "paper", "--validation_file", files.dev, "--max_steps", 5).status == 0
    )
    best_metric = read_json(output_directory / "trainer_state.json")["best_metric"]
    assert read_json(output_directory / "all_results.json")["eval_micro_f1"] == best_metric
    assert read_json(output_directory / "config.json")["use_types"] is False


def test_unlabeled_test_file_gets_predictions_but_no_metrics(run_train, output_directory, tmp_path):
    records = [record | {"relation": None} for record in make_records(3)]
    result = run_train("--test_file", write_jsonl(tmp_path / "new.jsonl", records))
    assert "test_micro_f1" not in json.loads(result.out)
    assert len(read_jsonl(output_directory / "test_predictions.jsonl")) == 3


def test_truncated_texts_are_counted(run_train, tmp_path):
    records = make_records(4)
    records[1]["text"] += " and" * 200
    result = run_train("--train_file", write_jsonl(tmp_path / "long.jsonl", records))
    assert json.loads(result.out)["train_truncated"] == 1
    assert result.err.count("1 of 4 texts were truncated") == 1


@pytest.mark.parametrize("flag", ["--train_file", "--validation_file", "--test_file"])
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"relation": "work_for"}, "Did you mean 'works_for'"),
        ({"relation": None}, "Label every example"),
        ({"subject": {"start": 0, "end": 500}}, "outside its text"),
        ({"text": "x2" + " b" * 200, "subject": {"start": 0, "end": 400}}, "alone take"),
    ],
)
def test_invalid_example_is_rejected_before_training(
    run_train, output_directory, tmp_path, flag, overrides, message
):
    records = make_records(3)
    records[2] |= overrides
    result = run_train(flag, write_jsonl(tmp_path / "invalid.jsonl", records))
    assert result.status == 2
    assert "invalid.jsonl, line 3" in result.err
    assert message in result.err
    assert not list(output_directory.glob("*"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--learnig_rate", 1], "Did you mean '--learning_rate'"),
        (["--show_progress"], "Did you mean '--no_progress'"),
        (["--learning_rate", "fast"], "invalid float"),
        (["--per_device_train_batch_size", 0], "above 0"),
        (["--k_shot", 0], "at least 1"),
        (["--rules", "semevel"], "built-in name"),
        (["--train_file", "absent.jsonl"], "absent.jsonl"),
        (["--model_name_or_path", "absent/model"], "could not load the model"),
        (["--max_seq_length", 9999], "1 to 128"),
        (["--eval_strategy", "epoch"], "--validation_file"),
        (["--auto_find_batch_size"], "cannot be used"),
        (["--do_predict"], "--test_file"),
        (["--resume_from_checkpoint", "absent"], "checkpoint"),
    ],
)
def test_invalid_flag_is_rejected(run_train, flags, message):
    result = run_train(*flags)
    assert (result.status, message in result.err) == (2, True), result.err


@pytest.mark.parametrize("corpus", ["tacred", "tacrev", "retacred"])
def test_paper_argument_files_run(run_cli, encoder, output_directory, tmp_path, corpus):
    offsets = {"subj_start": 0, "subj_end": 0, "obj_start": 2, "obj_end": 2}
    record = {"token": ["ada", "met", "bo"], "subj_type": "PERSON", "obj_type": "PERSON"} | offsets
    records = [record | {"id": label, "relation": label} for label in ("per:spouse", "no_relation")]
    for split in ("train", "dev", "test"):
        (tmp_path / f"{split}.json").write_text(json.dumps(records))
    flags = ["--model_name_or_path", encoder(), "--max_seq_length", 128, "--data_dir", tmp_path]
    result = run_cli(
        "train", ROOT / "configs" / f"{corpus}.json", *flags, "--output_dir", output_directory
    )
    assert json.loads(result.out)["train_steps"] == 5
    assert not read_json(output_directory / "config.json")["use_types"]


def test_na_none_and_numeric_labels_stay_strings(run_cli, encoder, tmp_path):
    table, rules, output_directory = tmp_path / "in.csv", tmp_path / "rules.toml", tmp_path / "out"
    rows = [
        f"ada {verb} bo,ada,bo,{label}"
        for verb, label in [("met", "NA"), ("is", "None"), ("hired", 1)]
    ]
    table.write_text("\n".join(["text,subject,object,relation", *rows]))
    run_cli("rules", "draft", "--input", table, "--output", rules, "--negative", "NA")
    flags = ["--rules", rules, "--model_name_or_path", encoder(), "--learning_rate", "1e-2"]
    result = run_cli(
        "train",
        *flags,
        "--train_file",
        table,
        "--test_file",
        table,
        "--output_dir",
        output_directory,
    )
    assert json.loads(result.out)["test_micro_f1"] == 1
    assert [
        prediction["relation"]
        for prediction in read_jsonl(output_directory / "test_predictions.jsonl")
    ] == [
        "NA",
        "None",
        "1",
    ]


def test_training_writes_plan_and_versioned_run_file(run_train, output_directory):
    flags = ["--learning_rate", 0.002, "--per_device_train_batch_size", 5, "--save_steps", 2]
    assert run_train(*flags).status == 0
    plan = read_json(output_directory / "training_plan.json")
    expected = {"format_version": 3, "recipe": "default", "max_steps": 2, "learning_rate": 0.002}
    expected |= {"per_device_train_batch_size": 5, "use_types": True}
    assert {key: plan[key] for key in expected} == expected
    run_info = read_json(output_directory / "checkpoint-2" / "run.json")
    assert run_info.pop("digest")
    assert run_info == {"format_version": 3, "ranks": 1, "plan": plan}

    assert run_train("--recipe", "paper", "--max_steps", 1, "--overwrite").status == 0
    plan = read_json(output_directory / "training_plan.json")
    assert (plan["recipe"], plan["max_steps"], plan["use_types"]) == ("paper", 1, False)


def test_resume_rejects_newer_run_file_version(run_train, output_directory):
    run_train("--save_steps", 2)
    path = output_directory / "checkpoint-2" / "run.json"
    path.write_text(json.dumps(read_json(path) | {"format_version": 99}))
    result = run_train("--resume_from_checkpoint")
    assert (result.status, "Upgrade ptr" in result.err) == (2, True), result.err
