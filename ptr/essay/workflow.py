"""`run_essay_training`: read, validate, train, evaluate and write the results."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ptr.data.formats.registry import ReadOptions
from ptr.essay.data import Columns, check_has_columns, read_essays
from ptr.essay.defaults import ALPHA, BETA, ENCODER, GAMMA
from ptr.essay.metrics import collect_ratings, compute_agreement
from ptr.essay.report import write_essay_report
from ptr.essay.scales import canonicalize_prompt, parse_scales
from ptr.essay.trainer import EssayTrainer
from ptr.training.arguments import PTRArguments
from ptr.training.results import METRIC_PREFIXES, finish_run, train_and_save, write_results

_REPORT_TITLES = {"test": "Test set", "validation": "Validation set"}


def run_essay_training(
    args: PTRArguments,
    *,
    split_paths: Mapping[str, str | Path],
    columns: Columns,
    model: str | Path = ENCODER,
    group_columns: Sequence[str] = (),
    score_range: str | Sequence[str] = (),
    alpha: float = ALPHA,
    beta: float = BETA,
    gamma: float = GAMMA,
    skip_invalid: bool = False,
) -> dict[str, Any]:
    """Do what `essay train` does once it has claimed the output directory, and return the results.

    `split_paths` has the file of "train", and optionally those of "validation" and "test".
    """
    options = ReadOptions(skip_invalid=skip_invalid)
    splits = {split: read_essays(path, columns, options) for split, path in split_paths.items()}
    train = splits.pop("train")
    for split, essays in splits.items():
        score_column = columns.scores[0] if split == "validation" else None
        check_has_columns(essays, [*group_columns, score_column])
    trainer = EssayTrainer(
        train,
        columns,
        args,
        model,
        splits.get("validation"),
        score_range=score_range,
        alpha=alpha,
        beta=beta,
        gamma=gamma,
    )
    scales, train = parse_scales(trainer.model.config.scales), trainer.train_dataset.essays
    # Checking before training keeps a test essay without a scale from wasting the run.
    for essay in splits.get("test", []):
        canonicalize_prompt(scales, essay)
    results = {"train_samples": len(train)} | train_and_save(trainer, (e.id for e in train))
    scorer = trainer.create_scorer()
    scored = {split: list(scorer.predict_stream(essays)) for split, essays in splits.items()}
    for split, scored_essays in scored.items():
        prefix = METRIC_PREFIXES[split]
        results[f"{prefix}_samples"] = len(scored_essays)
        for index, column in enumerate(columns.scores):
            if ratings := collect_ratings(scored_essays, scales, index):
                suffix, metrics = f"_{column}" if index else "", compute_agreement(ratings)
                results |= {f"{prefix}_{name}{suffix}": value for name, value in metrics.items()}
    write_report = partial(
        write_essay_report,
        essays_by_title={title: scored[s] for s, title in _REPORT_TITLES.items() if s in scored},
        score_columns=columns.scores,
        scales=scales,
        group_columns=group_columns,
        log_history=trainer.state.log_history,
    )
    predictions = [prediction for _, prediction in scored["test"]] if "test" in scored else None
    write_results(trainer, results, predictions, write_report)
    finish_run(trainer, results)
    return results
