"""Time ptr and the transformers baseline on a GPU, with random weights. See docs/benchmarks.md."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from baseline import Baseline
from preparation import sample_baseline_batches, save_random_encoder
from tables import Rows, print_table
from timing import time_call

import ptr
from ptr.data.loading import read_input_records

TASKS = {
    "semeval": ("semeval/TRAIN_FILE.TXT", "semeval/TEST_FILE_FULL.TXT", "predict"),
    "conll04": ("conll04/train.json", "conll04/test.json", "extract"),
}
STEP_COUNT = 150
BASELINE_BATCH_SIZES = (64, 128, 256, 512)


def measure_min_seconds(call: Callable[[], object], round_count: int = 3) -> float:
    def call_and_synchronize() -> None:
        call()
        torch.cuda.synchronize()

    return min(time_call(call_and_synchronize)[0] for _ in range(round_count))


def measure_task(name: str, data: Path, encoder: str, output: str) -> Rows:
    train_file, test_file, method = TASKS[name]
    rules, records = ptr.Rules.load(name), list(read_input_records(data / test_file))
    model, args = ptr.PTRModel.from_encoder(encoder, rules), ptr.PTRArguments(max_steps=STEP_COUNT)
    trainer = ptr.PTRTrainer(model, args, read_input_records(data / train_file))
    ptr_times = {"train s": measure_min_seconds(trainer.train, 2)}
    trainer.save_model(output)
    predict = getattr(ptr.RelationExtractor.from_pretrained(output), method)
    ptr_times[f"{method} s"] = measure_min_seconds(partial(predict, records))
    ptr_times["one sentence ms"] = 1000 * measure_min_seconds(partial(predict, records[:1]), 20)

    baseline, batches = Baseline("transformers", encoder, rules), sample_baseline_batches(trainer)
    fit = partial(baseline.fit, trainer.train_dataset.pairs, batches, trainer.args.learning_rate)
    times = {"train s": measure_min_seconds(fit, 2)}
    baseline.eval().encoder.bfloat16()
    times[f"{method} s"] = min(
        measure_min_seconds(partial(baseline.predict, records, batch_size=size))
        for size in BASELINE_BATCH_SIZES
    )
    times["one sentence ms"] = 1000 * measure_min_seconds(
        partial(baseline.predict, records[:1]), 20
    )
    return {"ptr": ptr_times, "transformers": times}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="contains semeval/ and conll04/")
    parser.add_argument("--encoder", default="FacebookAI/roberta-large")
    arguments = parser.parse_args()
    with TemporaryDirectory() as encoder, TemporaryDirectory() as output:
        save_random_encoder(arguments.encoder, encoder)
        tables = {name: measure_task(name, arguments.data, encoder, output) for name in TASKS}
    for name, rows in tables.items():
        print_table(f"{name}, {torch.cuda.get_device_name()}", rows)


if __name__ == "__main__":
    main()
