"""`demo`: train on the built-in examples, and extract triples from raw text."""

import argparse
import logging
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ptr
from ptr.training import DEFAULT_ENCODER
from ptr.utils.file_io import read_text

logger = logging.getLogger(__name__)

DEMO_DIRECTORY = Path(ptr.__file__).parent / "demo"


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("demo", help="train on a few built-in examples and show triples")
    parser.add_argument(
        "--model_name_or_path", default=DEFAULT_ENCODER, help="default: %(default)s"
    )
    parser.set_defaults(run=run_demo)


def run_demo(arguments: argparse.Namespace) -> None:
    rules = ptr.Rules.load(DEMO_DIRECTORY / "rules.toml")
    examples = ptr.load_examples(DEMO_DIRECTORY / "train.jsonl")
    logger.info(
        "Training on %d sentences with %d labels in %s",
        len(examples),
        len(rules.labels),
        DEMO_DIRECTORY,
    )
    model = ptr.PTRModel.from_encoder(arguments.model_name_or_path, rules)
    with redirect_stdout(sys.stderr), TemporaryDirectory() as directory:
        args = ptr.PTRArguments(directory, save_strategy="no", logging_strategy="no")
        ptr.PTRTrainer(model, args, train_dataset=examples).train()

    text = read_text(DEMO_DIRECTORY / "news.txt")
    triples = ptr.RelationExtractor(model).extract(text)
    print(text)
    for triple in triples:
        subject, object_ = triple["subject"]["text"], triple["object"]["text"]
        print(f"({subject}, {triple['relation']}, {object_})  {triple['score']:.2f}")
