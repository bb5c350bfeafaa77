"""`run_nsp_training`: read, validate, train, evaluate and write the results."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from ptr.data.formats.invalid_records import parse_or_skip
from ptr.data.formats.registry import ReadOptions
from ptr.data.sampling import draw_k_shot_indices
from ptr.nsp.data import NSPExample, read_examples
from ptr.nsp.task import Task, resolve_model_and_task
from ptr.nsp.trainer import NSPTrainer
from ptr.training.arguments import PTRArguments, get_data_seed
from ptr.training.results import METRIC_PREFIXES, finish_run, train_and_save, write_results


def run_nsp_training(
    args: PTRArguments,
    *,
    split_paths: Mapping[str, str | Path],
    task: Task | None = None,
    model: str | Path | None = None,
    k_shot: int | None = None,
    skip_invalid: bool = False,
) -> dict[str, Any]:
    """Do what `nsp train` does once it has claimed the output directory, and return the results.

    `split_paths` has the file of "train", and optionally those of "validation" and "test".
    """
    model, task = resolve_model_and_task(model, task)
    options, splits = ReadOptions(skip_invalid=skip_invalid), {}
    for split, path in split_paths.items():
        examples = list(read_examples(path, options, task.build_pairs))
        if split != "test" or any(example.label is not None for example in examples):
            located = ((example.location, example) for example in examples)
            examples = list(parse_or_skip(located, partial(_resolve_label, task), options))
        if split != "test" and k_shot is not None:
            # Candidates differ between examples, so all such examples count as one label.
            keys = [(e.id, e.label if task.labels or task.ranking else None) for e in examples]
            examples = [examples[i] for i in draw_k_shot_indices(keys, k_shot, get_data_seed(args))]
        splits[split] = examples
    results: dict[str, Any] = {f"{METRIC_PREFIXES[s]}_samples": len(splits[s]) for s in splits}
    train, predictions = splits.pop("train"), {}
    trainer = NSPTrainer(task, train, args, model)
    results |= train_and_save(trainer, (example.id for example in train))
    for split, examples in splits.items():
        predictions[split] = trainer.create_classifier().predict(examples)
        if examples[0].label is not None:
            results[f"{METRIC_PREFIXES[split]}_accuracy"] = fmean(
                prediction["label"] == example.label
                for prediction, example in zip(predictions[split], examples, strict=True)
            )
    write_results(trainer, results, predictions.get("test"))
    finish_run(trainer, results)
    return results


def _resolve_label(task: Task, example: NSPExample, *_: object) -> NSPExample:
    return replace(example, label=task.resolve_label(example))
