"""Measure the F1 of ptr's recipes and of the marker classifier, for docs/benchmarks.md.

Each run appends a record to the results file, and a recorded run is not repeated.
"""

import argparse
import json
import random
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from summary import Record, draw_curves, print_summary
from timing import call_in_subprocess, run_command, run_converter

from ptr.data.loading import read_input_records
from ptr.training import DEFAULT_ENCODER
from ptr.utils.file_io import write_json_lines

RESULTS_FILE = Path(__file__).with_name("accuracy.jsonl")
VALIDATION_SIZE = 1000
_METRICS = ("micro_f1", "macro_f1", "precision", "recall", "calibration_error")
_FEW_SHOT_SYSTEMS = ("default", "paper", "marker")


@dataclass(frozen=True)
class Corpus:
    train_file: str
    test_file: str
    dev_file: str | None = None


CORPORA = {
    "semeval": Corpus("semeval/TRAIN_FILE.TXT", "semeval/TEST_FILE_FULL.TXT"),
    "conll04": Corpus("conll04/train.json", "conll04/test.json", "conll04/dev.json"),
    "trec": Corpus("trec/train.txt", "trec/test.txt"),
}


@dataclass(frozen=True)
class Setting:
    corpus: str
    k_shot: int | None
    systems: tuple[str, ...] = ("default",)
    encoder: str = DEFAULT_ENCODER
    argv: tuple[str, ...] = ()
    marker_learning_rate: float = 2e-4
    """Tuned on held-out SemEval examples. Runs of over 200 steps can diverge with it."""


SETTINGS = {
    "semeval-8": Setting("semeval", 8, (*_FEW_SHOT_SYSTEMS, "unlabeled")),
    "semeval-16": Setting("semeval", 16, _FEW_SHOT_SYSTEMS),
    "semeval-32": Setting("semeval", 32, _FEW_SHOT_SYSTEMS, marker_learning_rate=1e-4),
    "conll04-8": Setting("conll04", 8, _FEW_SHOT_SYSTEMS),
    "trec-8": Setting("trec", 8, ("default", "marker"), marker_learning_rate=1e-4),
    "semeval": Setting("semeval", None),
    "semeval-large": Setting(
        "semeval",
        None,
        encoder="FacebookAI/roberta-large",
        argv=("--lora_rank=32", "--frozen_layers=6"),
    ),
}


def generate_runs(arguments: argparse.Namespace) -> Iterator[Record]:
    """Yield the fields that identify each run."""
    for name, seed in product(arguments.settings, arguments.seeds):
        setting = SETTINGS[name]
        for system in (s for s in setting.systems if s in (arguments.systems or setting.systems)):
            run = {"setting": name, "system": system, "seed": seed, "split": arguments.split}
            if system == "marker":
                run["learning_rate"] = (
                    arguments.marker_learning_rate or setting.marker_learning_rate
                )
                run["step_factor"] = arguments.marker_step_factor
            yield run


def read_records(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def measure_run(run: Record, data: Path, directory: Path) -> Record:
    setting = SETTINGS[run["setting"]]
    train_file, test_file = _prepare_splits(setting.corpus, run["split"], data, directory)
    model, predictions_file = directory / "model", directory / "model" / "test_predictions.jsonl"
    flags = {"rules": setting.corpus, "train_file": train_file, "test_file": test_file}
    flags |= {"k_shot": setting.k_shot, "seed": run["seed"]}
    if run["system"] == "marker":
        schedule = {name: run[name] for name in ("learning_rate", "step_factor")}
        step_count = call_in_subprocess(
            "marker.py",
            "train_and_predict",
            encoder=setting.encoder,
            output=predictions_file,
            **flags,
            **schedule,
        ).result
    else:
        step_count = run_command(
            "train",
            *["--resume_from_checkpoint"] * any(model.glob("checkpoint-*/trainer_state.json")),
            "--overwrite",
            *setting.argv,
            model_name_or_path=setting.encoder,
            output_dir=model,
            recipe="paper" if run["system"] == "paper" else "default",
            # Its labels are never read.
            unlabeled_file=train_file if run["system"] == "unlabeled" else None,
            **flags,
        ).result["train_steps"]
    scores = run_command(
        "score", "--json", rules=setting.corpus, gold=test_file, predictions=predictions_file
    )
    return run | {"steps": step_count} | {name: round(scores.result[name], 4) for name in _METRICS}


def _prepare_splits(name: str, split: str, data: Path, directory: Path) -> tuple[Path, Path]:
    """Return the training file and the file to score."""
    corpus = CORPORA[name]
    train, test = data / corpus.train_file, data / corpus.test_file
    if name == "trec":
        run_converter(name, train_file=train, test_file=test, output_dir=directory / name)
        train, test = directory / name / "train.jsonl", directory / name / "test.jsonl"
    if split == "test":
        return train, test
    if corpus.dev_file:
        return train, data / corpus.dev_file
    records = [record.to_record() for record in read_input_records(train)]
    random.Random(0).shuffle(records)
    write_json_lines(directory / "train.jsonl", records[VALIDATION_SIZE:])
    write_json_lines(directory / "dev.jsonl", records[:VALIDATION_SIZE])
    return directory / "train.jsonl", directory / "dev.jsonl"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("settings", nargs="*", help=f"any of {', '.join(SETTINGS)}; omit to only print the table")
    add("--data", type=Path, default=Path(), help="contains semeval/, conll04/ and trec/")
    add("--systems", nargs="+", choices=[*_FEW_SHOT_SYSTEMS, "unlabeled"])
    add("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add("--split", choices=["dev", "test"], default="test", help="tune on dev")
    add("--marker_learning_rate", type=float)
    add("--marker_step_factor", type=float, default=1, help="multiplies its step count")
    add("--results_file", type=Path, default=RESULTS_FILE)
    add("--work_dir", type=Path, default=Path("runs"), help="stores an interrupted run")
    add("--figure", type=Path, help="draw F1 against K into this SVG file")
    arguments = parser.parse_args()
    if unknown_names := [name for name in arguments.settings if name not in SETTINGS]:
        parser.error(f"unknown setting {unknown_names[0]}. Choose from {', '.join(SETTINGS)}.")
    for run in generate_runs(arguments):
        if not any(
            run.items() <= record.items() for record in read_records(arguments.results_file)
        ):
            directory = arguments.work_dir / "-".join(map(str, run.values()))
            record = measure_run(run, arguments.data, directory)
            with arguments.results_file.open("a") as file:
                print(json.dumps(record), file=file)
            shutil.rmtree(directory)
    records = [
        record
        for record in read_records(arguments.results_file)
        if record["split"] == arguments.split
    ]
    print_summary(records)
    if arguments.figure:
        draw_curves(records, arguments.figure)


if __name__ == "__main__":
    main()
