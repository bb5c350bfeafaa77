"""`train`: train and evaluate a relation model."""

import argparse
from os.path import expanduser
from typing import TYPE_CHECKING, Any

from ptr.cli.arguments import add_k_shot_flag, add_reader_flags, add_training_parser
from ptr.cli.training import run_training_command
from ptr.storage.model_directory import ENTITIES_FILE, PLAN_FILE
from ptr.training import CONTEXTS

if TYPE_CHECKING:
    from ptr.training.arguments import PTRArguments


def add_parser(commands: Any) -> None:
    parser = add_training_parser(commands, "train and evaluate a model")
    add = parser.add_argument
    add("--rules", help="a built-in name or a TOML file (default: a saved model's own)")
    add(
        "--model_name_or_path",
        help="a masked language model, or a saved ptr model (default: by language)",
    )
    add("--dataset_name", help="a data set on the Hub or in a local directory")
    add("--dataset_config_name", help="the configuration of --dataset_name")
    add_reader_flags(parser)
    add_k_shot_flag(parser)
    add("--unlabeled_file", help="more text to learn from, by self-training or from --teacher")
    add("--teacher", help="a trained model or an entailment model to distill")
    add("--entities", help="a term list that marks the entities of --unlabeled_file")
    add("--html", type=expanduser, help="also write a report that quotes the worst errors")
    add("--max_seq_length", type=int, help="longer texts are truncated (default: 512 tokens)")

    # These belong to PTRArguments, and are repeated here so that --help lists them.
    add("--recipe", choices=("default", "paper"), help="ptr's settings, or the published ones")
    add("--context", choices=CONTEXTS, help="where a pair's mentions may be (default: by the data)")
    add(
        "--multi_label",
        nargs="?",
        const=True,
        type=_parse_boolean,
        metavar="true|false",
        help="whether a pair may get several relations (default: by the data)",
    )
    add("--soft_learning_rate", type=float, help="the learning rate of {soft} tokens")
    add("--lora_rank", type=int, help="the rank of the LoRA updates; 0 is full fine-tuning")
    add("--frozen_layers", type=int, help="how many of the encoder's lowest layers are frozen")
    parser.set_defaults(run=run_train)


def _parse_boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"expected true or false, found {text!r}")
    return text.lower() == "true"


def run_train(arguments: argparse.Namespace) -> None:
    def train(args: PTRArguments) -> dict[str, Any]:
        from ptr.training.workflow import run_training

        names = run_training.__kwdefaults__ or {}
        return run_training(args, **{name: getattr(arguments, name) for name in names})

    run_training_command(arguments, train, [ENTITIES_FILE, PLAN_FILE])
