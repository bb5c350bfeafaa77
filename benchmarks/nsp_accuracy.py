"""The NSP-BERT tables of docs/benchmarks.md: accuracy on test examples."""

import argparse
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from timing import run_command, run_converter

from ptr.backends.runtime import RuntimeConfig
from ptr.inference.text_pair_scorer import TextPairScorer
from ptr.nsp import NSPClassifier, Task
from ptr.nsp.data import NSPExample, read_examples
from ptr.utils.file_io import write_json_lines

BERT = "google-bert/bert-base-uncased"
FEWCLUE = ("eprstmt", "tnews", "ocnli", "bustm", "csl", "chid", "cluewsc")
SAMPLE_SIZES = {"agnews": 2000, "coarsewsd": 1000, "tnews": 1000, "csl": 500, "chid": 400}
"""Other data sets are scored completely."""
PLAIN_WORDS = ("politics", "sports", "business", "technology")
CHOSEN_WORDS = ("international politics", "sports", "business and economy", "technology")
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "agnews": {
        f"one prompt, {word_set} words": {
            "prompts": ["{label} news"],
            "labels": {k: [v] for k, v in zip(Task.load("agnews").labels, words, strict=True)},
        }
        for word_set, words in {"plain": PLAIN_WORDS, "chosen": CHOSEN_WORDS}.items()
    },
    "sst2": {"entailment head": {"model": Task.load("rte").model}},
    "rte": {"next-sentence head": {"model": BERT}},
    "coarsewsd": {"no pointer": {"pointer": ""}},
    **{name: {} for name in FEWCLUE},
    "chid": {"no soft positions": {"soft_positions": False}},
    "cluewsc": {"no pointer": {"pointer": ""}},
}


@cache
def load_scorer(name: str) -> TextPairScorer:
    return TextPairScorer.load(name, RuntimeConfig())


def compute_accuracy(
    task: Task, examples: Sequence[NSPExample], validation: Sequence[NSPExample] = ()
) -> float:
    classifier = NSPClassifier(load_scorer(task.model), task)
    if task.ranking and validation:
        classifier.fit_thresholds(validation)
    predictions = classifier.predict(examples)
    return 100 * fmean(p["label"] == e.label for p, e in zip(predictions, examples, strict=True))


def compute_majority_accuracy(
    labeled: Sequence[NSPExample], examples: Sequence[NSPExample]
) -> float:
    """The accuracy of predicting the most frequent of an example's allowed labels."""
    counts = Counter(example.label for example in labeled)
    predicted_labels = (
        max(example.candidates or counts, key=counts.__getitem__) for example in examples
    )
    return 100 * fmean(
        label == e.label for label, e in zip(predicted_labels, examples, strict=True)
    )


def measure_dataset(
    name: str, data_directory: Path, directory: Path, k_shot: int | None
) -> dict[str, float]:
    source = data_directory / ("fewclue" if name in FEWCLUE else "") / name
    run_converter("nsp", name, input_dir=source, output_dir=directory)
    labeled = [
        example
        for split in ("train", "dev")
        for example in read_examples(directory / f"{split}.jsonl")
    ]
    examples = list(read_examples(directory / "test.jsonl"))
    size = min(SAMPLE_SIZES.get(name, len(examples)), len(examples))
    examples = [examples[math.floor(index * len(examples) / size)] for index in range(size)]
    task = Task.load("senses" if name == "coarsewsd" else name)
    metrics = {"examples": size, "majority": compute_majority_accuracy(labeled, examples)}
    if k_shot:
        test_file = directory / "sample.jsonl"
        write_json_lines(
            test_file, ({"text": example.text, "label": example.label} for example in examples)
        )
        files = {"train_file": directory / "train.jsonl", "test_file": test_file}
        run = run_command(
            "nsp", "train", task=name, k_shot=k_shot, output_dir=directory / "out", **files
        )
        return metrics | {"tuned": 100 * run.result["test_accuracy"]}
    metrics["default"] = compute_accuracy(task, examples)
    for variant, changes in VARIANTS[name].items():
        metrics[variant] = compute_accuracy(replace(task, **changes), examples, labeled)
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", choices=VARIANTS)
    parser.add_argument("--data", type=Path, required=True, help="has a directory per data set")
    parser.add_argument("--k_shot", type=int, help="fine-tune a single-sentence task first")
    arguments = parser.parse_args()
    for name in arguments.datasets:
        with TemporaryDirectory() as directory:
            metrics = measure_dataset(name, arguments.data, Path(directory), arguments.k_shot)
        print(f"{name}:", ", ".join(f"{k} {round(v, 1)}" for k, v in metrics.items()), flush=True)


if __name__ == "__main__":
    main()
