"""Measure entailment models: throughput and zero-shot extraction. See docs/benchmarks.md."""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from tables import Rows, print_table
from timing import run_command, run_converter, time_call

from ptr import RelationExtractor
from ptr.backends.hardware import has_native_bf16, resolve_device
from ptr.data.loading import read_input_records
from ptr.data.pairing import generate_pairs
from ptr.nsp import NSPClassifier, Task
from ptr.utils.file_io import write_json_lines

TOPICS = {"politics": "World", "sports": "Sports", "business": "Business", "technology": "Sci/Tech"}
TEMPLATE = "This text is about {label}."
TEXT_COUNT = 150


def measure_throughput(model: str, data: Path, directory: Path) -> Rows:
    run_converter("nsp", "agnews", input_dir=data / "agnews", output_dir=directory)
    pairs = list(generate_pairs(read_input_records(directory / "test.jsonl")))
    pairs = sorted(pairs[:: len(pairs) // TEXT_COUNT], key=lambda pair: len(pair.context.text))
    texts, rows = [pair.context.text for pair in pairs], {}

    def add_row(name: str, seconds: float, labels: list[str]) -> None:
        matches = [TOPICS[label] == pair.label for label, pair in zip(labels, pairs, strict=True)]
        rows[name] = {"call s": seconds, "accuracy": [100 * sum(matches) / len(matches)]}

    classifier = NSPClassifier.from_pretrained(model, labels=list(TOPICS), template=TEMPLATE)
    classifier.predict(texts[:8])
    seconds, predictions = time_call(partial(classifier.predict, texts))
    add_row("ptr", seconds, [prediction["label"] for prediction in predictions])
    native_dtype = torch.bfloat16 if has_native_bf16(resolve_device()) else torch.float32
    for name, dtype in {"transformers": native_dtype, "transformers, fp32": torch.float32}.items():
        pipeline = transformers.pipeline("zero-shot-classification", model, dtype=dtype)
        predict = partial(pipeline, hypothesis_template=TEMPLATE.format(label="{}"), batch_size=32)
        predict(texts[:8], list(TOPICS))
        seconds, predictions = time_call(partial(predict, texts, list(TOPICS)))
        add_row(name, seconds, [prediction["labels"][0] for prediction in predictions])
    return rows


def measure_extraction(model: str, data: Path, directory: Path, encoder: str) -> Rows:
    train_file, test_file = (data / "conll04" / f"{split}.json" for split in ("train", "test"))
    unlabeled_file, triples_file = directory / "unlabeled.jsonl", directory / "triples.jsonl"
    write_json_lines(
        unlabeled_file,
        (each.to_record() | {"relations": None} for each in read_input_records(train_file)),
    )
    flags = {"rules": "conll04", "teacher": model, "unlabeled_file": unlabeled_file}
    training = run_command(
        "train", **flags, model_name_or_path=encoder, output_dir=directory / "model"
    )
    rows: Rows = {}
    for name, source in {"entailment model": model, "student": str(directory / "model")}.items():
        extractor = RelationExtractor.from_pretrained(source, rules="conll04")
        extractor.extract(next(read_input_records(train_file)))
        seconds, triples = time_call(partial(extractor.extract, read_input_records(test_file)))
        write_json_lines(triples_file, triples)
        run = run_command(
            "score", "--json", rules="conll04", gold=test_file, predictions=triples_file
        )
        metrics = {key: [100 * run.result[key]] for key in ("precision", "recall", "micro_f1")}
        rows[name] = {"call s": seconds, **metrics}
    rows["student"]["training s"] = training.seconds
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=("throughput", "relations"))
    parser.add_argument("--data", type=Path, required=True, help="contains agnews/ and conll04/")
    parser.add_argument("--model", default=Task.load("rte").model)
    parser.add_argument("--student", default="distilbert/distilroberta-base")
    arguments = parser.parse_args()
    measure_relations = partial(measure_extraction, encoder=arguments.student)
    measure = measure_throughput if arguments.benchmark == "throughput" else measure_relations
    with TemporaryDirectory() as directory:
        print_table(arguments.model, measure(arguments.model, arguments.data, Path(directory)))


if __name__ == "__main__":
    main()
