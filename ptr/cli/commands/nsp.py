"""`nsp predict` and `nsp train`: classify texts with sentence-level prompts."""

import argparse
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ptr.cli.arguments import (
    add_k_shot_flag,
    add_reader_flags,
    add_runtime_flags,
    add_training_parser,
    get_read_options,
)
from ptr.cli.inference import prefetch
from ptr.cli.training import find_split_paths, run_training_command
from ptr.storage.model_directory import TASK_FILE
from ptr.storage.output_paths import check_has_output_directory, check_outputs
from ptr.utils.errors import ArgumentError
from ptr.utils.file_io import write_json_lines

if TYPE_CHECKING:
    from ptr.nsp.task import Task
    from ptr.training.arguments import PTRArguments


def add_parser(commands: Any) -> None:
    nsp = commands.add_parser("nsp", help="classify texts by sentence-level prompts (NSP-BERT)")
    actions = nsp.add_subparsers(dest="action", required=True)
    parser = actions.add_parser("predict", help="classify records, with or without training")
    _add_task_flags(parser)
    add = parser.add_argument
    add("--input", required=True, help="JSON Lines or a table, with a 'text' in each record")
    add("--output", help="the file to write (default: standard output)")
    add("--reference_file", help="texts of all labels; each label's mean score on them is removed")
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive("--validation_file", help="labeled records that fit a ranking's thresholds")
    add_exclusive("--shares", help="the proportions of a ranking's labels: no=2,yes=1")
    add("--contrast_batch", type=int, help="apply --shares within batches of this many records")
    add_reader_flags(parser, has_formats=False)
    add_runtime_flags(parser)
    parser.set_defaults(run=run_predict)

    parser = add_training_parser(actions, "NSP-tuning")
    _add_task_flags(parser)
    add_k_shot_flag(parser)
    add_reader_flags(parser, has_formats=False)
    parser.set_defaults(run=run_train)


def _add_task_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--task", help="a built-in name or a TOML file (default: a fine-tuned model's own)")
    add("--labels", help="label names that replace the task's: sports,politics")
    add("--template", help='a prompt that replaces the task\'s: "This is about {label}."')
    add("--prompt_last", action="store_true", help="put the prompt after the text")
    add("--model", "--model_name_or_path", help="a next-sentence or entailment model")


def run_predict(arguments: argparse.Namespace) -> None:
    from ptr.backends.distributed import initialize_distributed
    from ptr.nsp.classifier import NSPClassifier
    from ptr.nsp.data import read_examples
    from ptr.nsp.task import resolve_model_and_task

    inputs = [arguments.input, arguments.task, arguments.validation_file, arguments.reference_file]
    check_outputs([arguments.output], inputs, [arguments.model])
    explicit_task, shares = _parse_task(arguments), _parse_shares(arguments.shares)
    _, task = resolve_model_and_task(arguments.model, explicit_task)
    options = get_read_options(arguments, is_streaming=True)
    read = partial(read_examples, options=options, validate=task.build_pairs)
    examples = prefetch(read(arguments.input))

    with initialize_distributed(arguments.device) as distributed:
        classifier = NSPClassifier.from_pretrained(
            arguments.model,
            explicit_task,
            device=distributed.device,
            precision=arguments.precision,
            show_progress=arguments.show_progress,
            distributed=distributed,
        )
        if arguments.validation_file:
            classifier.fit_thresholds(read(arguments.validation_file))
        if arguments.reference_file:
            classifier.remove_bias(read(arguments.reference_file))
        predictions = classifier.predict_stream(examples, shares, arguments.contrast_batch)
        distributed.write_on_first_rank(partial(write_json_lines, arguments.output), predictions)


def run_train(arguments: argparse.Namespace) -> None:
    check_has_output_directory(arguments.output_dir)
    task = _parse_task(arguments)

    def train(args: PTRArguments) -> dict[str, Any]:
        from ptr.nsp.workflow import run_nsp_training

        return run_nsp_training(
            args,
            split_paths=find_split_paths(arguments),
            task=task,
            model=arguments.model,
            k_shot=arguments.k_shot,
            skip_invalid=arguments.skip_invalid,
        )

    run_training_command(arguments, train, [TASK_FILE])


def _parse_task(arguments: argparse.Namespace) -> Task | None:
    from ptr.nsp.task import resolve_task

    task = resolve_task(arguments.task, arguments.labels, arguments.template)
    if not arguments.prompt_last:
        return task
    if task is None:
        raise ArgumentError("`prompt_last` modifies a task. Give `task` or `labels`.")
    return replace(task, prompt_first=False, thresholds=())


def _parse_shares(value: str | None) -> dict[str, float] | None:
    if value is None:
        return None
    try:
        entries = [entry.rsplit("=", 1) for entry in value.split(",")]
        return {label.strip(): float(prior) for label, prior in entries}
    except ValueError:
        raise ArgumentError(f"expected `shares` as LABEL=N,LABEL=N; found {value!r}.") from None
