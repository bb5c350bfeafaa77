import pytest

from tests.support import TRAINING_COMMANDS, make_essays, make_records, write_jsonl


@pytest.fixture
def commands(encoder, next_sentence, files, tmp_path):
    """The arguments of a short run of each training command. The last is the training file."""
    labeled_records = [{"text": r["text"], "label": r["relation"]} for r in make_records(20)]
    task = tmp_path / "task.toml"
    task.write_text('prompts = ["a {label}", "{label} is"]')
    inputs = {
        "train": (["--rules", files.rules, "--model_name_or_path", encoder()], make_records(40)),
        "nsp train": (
            [
                "--model",
                next_sentence,
                "--task",
                task,
                "--labels",
                "works_for,none,employs,born_in",
            ],
            labeled_records,
        ),
        "essay train": (["--model", encoder(), "--frozen_layers", 1], make_essays(20)),
    }
    return {
        name: [
            *(*name.split(), *flags, "--max_steps", 8, "--learning_rate", 1e-3),
            *("--train_file", write_jsonl(tmp_path / f"{name}.jsonl", records)),
        ]
        for name, (flags, records) in inputs.items()
    }


@pytest.fixture(params=TRAINING_COMMANDS)
def command(request, commands):
    return commands[request.param]
