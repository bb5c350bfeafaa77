"""Train on documents with default flags, and score with given entities and from raw text."""

import argparse
import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tables import Rows, print_table
from timing import run_command

from ptr.data.loading import read_input_records
from ptr.data.pairing import generate_pairs
from ptr.inference.entity_sources import DEFAULT_NER_MODEL
from ptr.utils.file_io import write_json_lines
from ptr.writers.tabular import write_csv


@dataclass(frozen=True)
class Task:
    files: str
    """The path of a split, with {} for its name."""
    rules: str | None = None
    """None to draft them."""
    symmetric: str | None = None
    document_count: int | None = None
    """The size of a random draw, which depends on the seed."""
    is_spreadsheet: bool = False
    """Whether to train on the true relations alone, without types."""
    split_names: Mapping[str, str] = field(default_factory=dict)

    def get_path(self, data: Path, split: str) -> Path:
        return data / self.files.format(self.split_names.get(split, split))


_TRAINING_FLAGS = ("num_train_epochs", "learning_rate", "lora_rank", "frozen_layers")
_CONLL04 = "conll04/{}.json"
TASKS = {
    "conll04": Task(_CONLL04, "conll04"),
    "conll04-20": Task(_CONLL04, "conll04", document_count=20),
    "conll04-50": Task(_CONLL04, "conll04", document_count=50),
    "conll04-csv": Task(_CONLL04, is_spreadsheet=True),
    "scierc": Task("scierc/{}.json", symmetric="COMPARE,CONJUNCTION"),
    "music": Task("crossre/music-{}.json"),
    "music-de": Task("crossre/de/music-{}.json"),
    "music-zh": Task("crossre/zh/music-{}.json"),
    "ai": Task("crossre/ai-{}.json"),
    "bc5cdr": Task(
        "bc5cdr/CDR_{}Set.PubTator.txt",
        split_names={"train": "Training", "dev": "Development", "test": "Test"},
    ),
    "redocred": Task("redocred/{}_revised.json", split_names={"train": "dev"}),
}


def get_run_name(task: str, encoder: str | None = None, seed: int = 1) -> str:
    return f"{task}-{Path(encoder or 'default').name}-{seed}"


def write_training_file(task: Task, source: Path, seed: int, directory: Path) -> Path:
    records = list(read_input_records(source))
    if task.document_count:
        records = random.Random(seed).sample(records, task.document_count)
    if not task.is_spreadsheet:
        write_json_lines(path := directory / "train.jsonl", (each.to_record() for each in records))
        return path
    columns = "text", "subject", "object"
    rows = (
        [*map(pair.get_template_fields().get, columns), label]
        for pair in generate_pairs(records)
        for label in pair.labels
        if not pair.is_implicit_negative
    )
    write_csv(path := directory / "train.csv", [[*columns, "relation"], *rows])
    return path


def train_model(task: Task, seed: int, directory: Path, arguments: argparse.Namespace) -> Any:
    """Return the rules. A model that an earlier call trained is kept."""
    rules = task.rules or directory / "rules.toml"
    if not (directory / "model" / "all_results.json").exists():
        source = task.get_path(arguments.data, "train")
        is_derived = task.document_count or task.is_spreadsheet
        train_file = write_training_file(task, source, seed, directory) if is_derived else source
        directory.mkdir(parents=True, exist_ok=True)
        if task.rules is None and not Path(rules).exists():
            run_command("rules", "draft", input=train_file, output=rules, symmetric=task.symmetric)
        flags = {"rules": rules, "train_file": train_file, "model_name_or_path": arguments.encoder}
        flags |= {name: vars(arguments)[name] for name in _TRAINING_FLAGS}
        run = run_command(
            "train", "--overwrite", **flags, seed=seed, output_dir=directory / "model"
        )
        print(f"{directory.name}: trained in {run.seconds:.0f} s, {run.peak_megabytes:.0f} MB")
    return rules


def score_model(
    task: Task, rules: object, directory: Path, arguments: argparse.Namespace
) -> dict[str, float]:
    gold, texts = task.get_path(arguments.data, arguments.split), directory / "texts.jsonl"
    write_json_lines(
        texts, ({"id": each.id, "text": each.text} for each in read_input_records(gold))
    )
    output = directory / "predictions.jsonl"

    def extract(path: Path, **flags: object) -> None:
        model = directory / "model"
        run_command("extract", model=model, input=path, output=output, format="documents", **flags)

    def score(match: str) -> Any:
        flags = {"rules": rules, "gold": gold, "predictions": output, "match": match}
        return run_command("score", "--json", **flags).result

    extract(gold)
    given = score("boundaries")
    extract(texts)
    boundaries = score("boundaries")
    metrics = {
        "given entities": given["micro_f1"],
        "calibration error": given["calibration_error"],
        "entities": boundaries["entity_f1"],
        "raw text, boundaries": boundaries["micro_f1"],
    }
    if task.split_names:
        for name, scores in (("given", given), ("raw", boundaries)):
            metrics[f"{name}, within sentences"] = scores["within_sentence_f1"]
            metrics[f"{name}, across sentences"] = scores["cross_sentence_f1"]
    if not task.is_spreadsheet:
        metrics["raw text, strict"] = score("strict")["micro_f1"]
    if task.document_count:
        extract(texts, ner_model=DEFAULT_NER_MODEL)
        metrics["with the tagger, strict"] = score("strict")["micro_f1"]
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tasks", nargs="+", choices=TASKS)
    add("--data", type=Path, required=True, help="contains the corpora of TASKS")
    add("--output", type=Path, required=True, help="the directory that keeps the models")
    add("--encoder", help="in place of the one that suits the language")
    for name in _TRAINING_FLAGS:
        add(f"--{name}", help="overrides the default")
    add("--seeds", nargs="+", type=int, default=[1])
    add("--split", choices=("dev", "test"), default="test")
    arguments = parser.parse_args()
    rows: Rows = {}
    for name in arguments.tasks:
        for seed in arguments.seeds:
            directory = arguments.output / get_run_name(name, arguments.encoder, seed)
            rules = train_model(TASKS[name], seed, directory, arguments)
            for column, value in score_model(TASKS[name], rules, directory, arguments).items():
                rows.setdefault(name, {}).setdefault(column, []).append(100 * value)
    print_table(arguments.split, rows)


if __name__ == "__main__":
    main()
