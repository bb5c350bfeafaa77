"""`run_training`: read, validate, train, evaluate and write the results."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ptr.data.formats.registry import ReadOptions
from ptr.data.loading import has_structured_records, read_input_records
from ptr.data.pairing import generate_pairs
from ptr.data.sampling import draw_k_shot_examples
from ptr.data.splits import read_dataset, read_split_directory
from ptr.data.term_lists import load_terms
from ptr.data.validation import (
    check_template_fields,
    prepare_evaluation_records,
    resolve_labels,
    validate_records,
    validate_unique_ids,
)
from ptr.evaluation.alignment import AlignedPrediction
from ptr.evaluation.metrics import compute_metrics, format_metrics
from ptr.evaluation.report import find_most_confident_errors, write_evaluation_report
from ptr.inference.decoding import add_explanations
from ptr.inference.extractor import RelationExtractor
from ptr.inference.pair_scorer import PairScorer
from ptr.modeling import PTRConfig, PTRModel
from ptr.modeling.loading import load_config
from ptr.rules import Rules
from ptr.schema.documents import Example, InputRecord
from ptr.storage.model_directory import ENTITIES_FILE, PLAN_FILE
from ptr.storage.output_directory import RunPaths, check_contains_no_model, claim_output_directory
from ptr.storage.output_paths import check_has_output_directory
from ptr.training.arguments import PTRArguments, get_data_seed
from ptr.training.dataset import EvaluationDataset
from ptr.training.encoder_selection import select_encoder
from ptr.training.results import METRIC_PREFIXES, finish_run, train_and_save, write_results
from ptr.training.self_training import read_unlabeled_records, train_teacher
from ptr.training.trainer import PTRTrainer
from ptr.utils.errors import ArgumentError

logger = logging.getLogger(__name__)

type Splits = dict[str, list[InputRecord]]

_STAGE_ARGUMENTS = {"train": "do_train", "validation": "do_eval", "test": "do_predict"}
_REPORT_TITLES = {"test": "Test set", "validation": "Validation set"}


def run_training(
    args: PTRArguments | None = None,
    *,
    rules: Rules | str | Path | None = None,
    model_name_or_path: str | Path | None = None,
    train_file: str | Path | None = None,
    validation_file: str | Path | None = None,
    test_file: str | Path | None = None,
    data_dir: str | Path | None = None,
    dataset_name: str | None = None,
    dataset_config_name: str | None = None,
    unlabeled_file: str | Path | None = None,
    teacher: str | Path | None = None,
    entities: str | Path | None = None,
    k_shot: int | None = None,
    max_seq_length: int | None = None,
    html: str | Path | None = None,
    input_format: str | None = None,
    skip_invalid: bool = False,
    offset_unit: str | None = None,
) -> dict[str, Any]:
    """Do what the `train` command does. The keywords are its flags.

    Args:
        args: The training arguments. `output_dir` is required unless nothing is trained.

    Returns:
        The contents of all_results.json.

    Raises:
        InputError: An argument or a file is invalid, or `output_dir` must not be replaced.
    """
    args = copy(args or PTRArguments())
    output_dir = args.output_dir if args.is_explicit("output_dir") else None
    files = {"train": train_file, "validation": validation_file, "test": test_file}
    rule_file = None if isinstance(rules, Rules) else rules
    data_paths = [*files.values(), unlabeled_file, entities, rule_file, dataset_name]
    paths = RunPaths(
        data_paths, data_dir, [model_name_or_path, teacher], html, [ENTITIES_FILE, PLAN_FILE]
    )
    with ExitStack() as stack:
        if args.should_save:
            resume = args.resume_from_checkpoint
            stack.enter_context(claim_output_directory(output_dir, args.overwrite, resume, paths))
        rules = Rules.load(rules) if isinstance(rules, str | Path) else rules
        options = ReadOptions(input_format, skip_invalid, offset_unit)
        splits = _read_splits(args, files, data_dir, dataset_name, dataset_config_name, options)
        if teacher and unlabeled_file:
            splits.setdefault("train", [])
        _check_stages(args, output_dir, splits, uses_unlabeled_data=bool(teacher or unlabeled_file))
        if output_dir is None:
            # The Trainer creates its directory even if nothing is saved.
            args.output_dir = stack.enter_context(TemporaryDirectory())

        if model_name_or_path is None:
            model_name_or_path = _select_encoder(splits, unlabeled_file, skip_invalid)
        if rules is None and teacher and not _load_saved_rules(model_name_or_path):
            rules = RelationExtractor.from_pretrained(teacher).rules
        if rules is not None:
            splits = _validate_splits(splits, rules, skip_invalid)
        create_model = partial(
            _load_model, model_name_or_path, rules, max_seq_length, "train" in splits
        )
        model = create_model()
        if rules is None:
            rules, splits = model.rules, _validate_splits(splits, model.rules, skip_invalid)
        if k_shot is not None:
            for split in splits.keys() - {"test"}:
                pairs = resolve_labels(generate_pairs(splits[split], rules), rules)
                splits[split] = [*draw_k_shot_examples(pairs, k_shot, get_data_seed(args))]

        train, validation, unlabeled = splits.get("train"), splits.get("validation"), None
        if unlabeled_file:
            unlabeled = read_unlabeled_records(unlabeled_file, rules, skip_invalid)
        if is_self_training := bool(unlabeled) and teacher is None:
            # An invalid term list must not waste the teacher's training.
            has_terms = entities is not None and bool(load_terms(entities))
            teacher = train_teacher(
                create_model, args, splits["train"], validation, unlabeled or [], has_terms
            )
        trainer = PTRTrainer(
            model,
            args,
            train,
            validation,
            unlabeled_dataset=unlabeled,
            teacher=teacher,
            entities=entities,
        )
        return _run_stages(trainer, splits.get("test"), html, is_self_training)


def _read_splits(
    args: PTRArguments,
    files: Mapping[str, str | Path | None],
    data_dir: str | Path | None,
    dataset_name: str | None,
    dataset_config_name: str | None,
    options: ReadOptions,
) -> Splits:
    """`do_train`, `do_eval` and `do_predict` select among the splits, if any of them is set."""
    explicit = {s: getattr(args, n) for s, n in _STAGE_ARGUMENTS.items() if args.is_explicit(n)}
    allowed = [split for split in _STAGE_ARGUMENTS if explicit.get(split, True)]
    splits = {
        split: list(read_input_records(path, options=options))
        for split in allowed
        if (path := files[split]) is not None
    }
    requested = [split for split in allowed if split in explicit]
    remaining = [split for split in requested or allowed if split not in splits]
    if data_dir and dataset_name:
        raise ArgumentError("`data_dir` and `dataset_name` are both set. Give only one.")
    if data_dir:
        splits |= read_split_directory(data_dir, remaining, options)
    elif dataset_name:
        splits |= read_dataset(dataset_name, dataset_config_name, remaining, options)
    return splits


def _check_stages(
    args: PTRArguments, output_dir: str | None, splits: Splits, uses_unlabeled_data: bool
) -> None:
    if uses_unlabeled_data and "train" not in splits:
        raise ArgumentError(
            "without `train_file`, training needs both `teacher` and `unlabeled_file`."
        )
    for split, name in _STAGE_ARGUMENTS.items():
        if args.is_explicit(name) and getattr(args, name) and split not in splits:
            raise ArgumentError(f"`{name}` needs data. Give `{split}_file`.")
    if not splits:
        raise ArgumentError("found no data. Give `train_file`, `data_dir` or `dataset_name`.")
    if "train" in splits:
        check_has_output_directory(output_dir)
    else:
        args.push_to_hub = False
        if output_dir is not None:
            check_contains_no_model(Path(output_dir))
    if "validation" not in splits and (args.eval_strategy != "no" or args.eval_on_start):
        raise ArgumentError("evaluating during training needs data. Give `validation_file`.")


def _select_encoder(splits: Splits, unlabeled_file: str | Path | None, skip_invalid: bool) -> str:
    if "train" not in splits:
        raise ArgumentError("evaluating needs a trained model. Give `model_name_or_path`.")
    records = splits["train"]
    if unlabeled_file and not records:
        options = ReadOptions(skip_invalid=skip_invalid)
        raw_text = not has_structured_records(unlabeled_file)
        records = list(read_input_records(unlabeled_file, raw_text, options))
    return select_encoder(record.text for record in records)


def _validate_splits(splits: Splits, rules: Rules, skip_invalid: bool) -> Splits:
    splits = {
        split: records if split == "train" else prepare_evaluation_records(records, rules)
        for split, records in splits.items()
    }
    for split, records in splits.items():
        needs_labels = split != "test" or any(map(_is_labeled, records))
        validate = partial(_validate_record, rules, needs_labels)
        splits[split] = list(validate_records(records, validate, skip_invalid))
    if "test" in splits:
        # `score` will match the test predictions by id.
        splits["test"] = validate_unique_ids(splits["test"], skip_invalid)
    return splits


def _validate_record(rules: Rules, needs_labels: bool, record: InputRecord) -> None:
    pairs = list(generate_pairs([record], rules))
    check_template_fields(pairs, rules)
    resolve_labels(pairs, rules, allow_unlabeled=not needs_labels)


def _is_labeled(record: InputRecord) -> bool:
    return (record.relation if isinstance(record, Example) else record.relations) is not None


def _load_saved_rules(name: str | Path) -> Rules | None:
    config = load_config(name)
    return config.parse_rules() if isinstance(config, PTRConfig) else None


def _load_model(
    name: str | Path, rules: Rules | None, max_seq_length: int | None, for_training: bool
) -> PTRModel:
    saved_rules = _load_saved_rules(name)
    if for_training and rules is not None and rules != saved_rules:
        if saved_rules is not None:
            logger.warning("The rules differ from those of %s, so it gets a new head.", name)
        return PTRModel.from_encoder(name, rules, max_seq_length)
    if for_training and saved_rules is None:
        raise ArgumentError("training a new model needs `rules`: a built-in name or a TOML file.")
    model = PTRModel.from_pretrained(name)
    if rules is not None:
        rules.check_matches_model(model.rules, str(name))
    if max_seq_length is not None:
        model.set_max_seq_length(max_seq_length)
    return model


def _run_stages(
    trainer: PTRTrainer,
    test: list[InputRecord] | None,
    html: str | Path | None,
    keeps_teacher: bool,
) -> dict[str, Any]:
    rules, train = trainer.model.rules, trainer.train_dataset
    results: dict[str, Any] = {}
    # Encoding the test set before training keeps an invalid example from wasting the run.
    test_dataset = (
        None if test is None else EvaluationDataset(test, trainer.model, allow_unlabeled=True)
    )
    if train is not None:
        results |= train_and_save(trainer, (p.id for p in train.original_pairs), keeps_teacher)
        results["train_samples"] = len(train.original_pairs)
        results["train_truncated"] = trainer.train_dataset.truncated_count
    aligned: dict[str, list[AlignedPrediction]] = {}
    end_to_end: dict[str, dict[str, float]] = {}
    predictions = None
    for split, dataset in {"test": test_dataset, "validation": trainer.eval_dataset}.items():
        if dataset is None:
            continue
        prefix, title = METRIC_PREFIXES[split], _REPORT_TITLES[split]
        logits, _, metrics = trainer.predict(dataset, metric_key_prefix=prefix)
        if dataset.is_labeled:
            aligned[title] = dataset.align_logits(logits)
        if f"{prefix}_end_to_end_f1" in metrics:
            end_to_end[title] = {k.removeprefix(f"{prefix}_"): v for k, v in metrics.items()}
            scores = end_to_end[title]["entity_f1"], end_to_end[title]["end_to_end_f1"]
            logger.info("%s from raw text: entity F1 %.4f, end-to-end F1 %.4f.", title, *scores)
        if split == "validation":
            trainer.log(metrics)
        else:
            decoded = zip(dataset.pairs, dataset.decode_logits(logits), strict=True)
            predictions = [{"id": pair.id, **each.to_record()} for pair, each in decoded]
            if dataset.is_labeled:
                logger.info("\n%s", format_metrics(compute_metrics(rules, aligned[title])))
        results |= metrics | {f"{prefix}_samples": len(dataset)}
        results[f"{prefix}_truncated"] = dataset.truncated_count
    write_report = partial(
        write_evaluation_report,
        rules=rules,
        log_history=trainer.state.log_history,
        end_to_end_by_title=end_to_end,
    )
    write_results(
        trainer,
        results,
        predictions,
        partial(write_report, aligned_by_title=aligned, quote_examples=False),
    )
    if html and trainer.is_world_process_zero():
        scorer = trainer.create_scorer()
        write_report(
            html, aligned_by_title={t: _explain_errors(scorer, a) for t, a in aligned.items()}
        )
    finish_run(trainer, results)
    return results


def _explain_errors(
    scorer: PairScorer, aligned: Sequence[AlignedPrediction]
) -> list[AlignedPrediction]:
    """Add an explanation to each error that the report shows."""
    indices = find_most_confident_errors(scorer.rules, aligned)
    # A relation across sentences has no prediction to explain.
    errors = {index: each for index in indices if (each := aligned[index].prediction)}
    pairs, explained = [aligned[index].pair for index in errors], list(aligned)
    predictions = add_explanations(scorer, pairs, list(errors.values()))
    for index, error in zip(errors, predictions, strict=True):
        explained[index] = replace(aligned[index], prediction=error)
    return explained
