"""What the commands that run a relation model share: flags, checks and loading the model."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from ptr.cli.arguments import add_reader_flags, add_runtime_flags, get_read_options
from ptr.data.loading import read_input_records
from ptr.schema.documents import InputRecord
from ptr.utils.environment import is_multi_process
from ptr.utils.errors import ArgumentError
from ptr.utils.file_io import STANDARD_INPUT

if TYPE_CHECKING:
    from ptr.inference.extractor import RelationExtractor

_PREFETCHED_RECORD_COUNT = 1000


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help="a trained or exported model, or an entailment model")
    add("--rules", help="the rules for an entailment model; a trained one must have the same")
    add_runtime_flags(parser)


def add_inference_flags(parser: argparse.ArgumentParser, has_prompt_flags: bool = True) -> None:
    add_model_flags(parser)
    add = parser.add_argument
    add("--input", default=STANDARD_INPUT, help="a file or a directory (default: standard input)")
    add("--output", help="the file to write (default: standard output)")
    if has_prompt_flags:
        add("--explain", action="store_true", help="add each mask's most probable words")
        add("--no_screen", dest="screen", action="store_false", help="run the prompt on every pair")
    add_reader_flags(parser)


def check_has_input(arguments: argparse.Namespace) -> None:
    if arguments.input == STANDARD_INPUT and (is_multi_process() or sys.stdin.isatty()):
        reason = "Several processes cannot share" if is_multi_process() else "Nothing is piped to"
        raise ArgumentError(f"expected `input`, a file or a directory. {reason} standard input.")


def prefetch[Item](records: Iterator[Item]) -> Iterator[Item]:
    """Read the first records now, so that an invalid file fails before the model is loaded."""
    return chain(list(islice(records, _PREFETCHED_RECORD_COUNT)), records)


def run_extractor[Result](
    arguments: argparse.Namespace,
    infer: Callable[[RelationExtractor, Iterator[InputRecord]], Iterator[Result]],
    write: Callable[[RelationExtractor, Iterator[Result]], None],
    raw_text: bool = False,
    **extractor_options: Any,
) -> None:
    """Stream the input through the model. Every rank runs `infer`, and the first one `write`."""
    from ptr.backends.distributed import initialize_distributed
    from ptr.data.validation import check_can_extract, check_can_predict, validate_records
    from ptr.inference.extractor import RelationExtractor

    check_has_input(arguments)
    options = get_read_options(arguments, is_streaming=True)
    records = prefetch(read_input_records(arguments.input, raw_text, options))
    with initialize_distributed(arguments.device) as distributed:
        extractor = RelationExtractor.from_pretrained(
            arguments.model,
            distributed.device,
            arguments.precision,
            arguments.rules,
            show_progress=arguments.show_progress,
            distributed=distributed,
            **extractor_options,
        )
        # Otherwise the extractor raises the same errors, without a second pass over the pairs.
        if arguments.skip_invalid:
            validate = check_can_extract if raw_text else check_can_predict
            records = validate_records(records, partial(validate, extractor.rules), True)
        distributed.write_on_first_rank(partial(write, extractor), infer(extractor, records))
