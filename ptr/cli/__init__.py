"""The command line. Commands import torch only once they run, and only if they need it."""

import argparse
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from ptr import __version__
from ptr.cli.arguments import expand_training_argv
from ptr.cli.commands import (
    data_check,
    demo,
    essay,
    export,
    extract,
    graph,
    nsp,
    predict,
    rules_check,
    rules_draft,
    score,
    select,
    serve,
    train,
)
from ptr.cli.messages import FlagFormatter
from ptr.cli.resource_errors import format_resource_error
from ptr.utils.environment import is_first_rank
from ptr.utils.errors import InputError

INVALID_INPUT_STATUS = 2
_SIGNAL_OFFSET = 128
_RESEND_DELAY_SECONDS = 0.05
INTERRUPTED_STATUS = _SIGNAL_OFFSET + signal.SIGINT


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ptr-re", description="Relation extraction by prompt tuning with rules."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for command in (train, predict, extract, graph, select, serve, score, export, nsp, essay, demo):
        command.add_parser(commands)
    rules = commands.add_parser("rules", help="check or draft a rule file")
    subcommands = rules.add_subparsers(dest="subcommand", required=True)
    for command in (rules_check, rules_draft):
        command.add_parser(subcommands)
    data = commands.add_parser("data", help="check a data set")
    data_check.add_parser(data.add_subparsers(dest="subcommand", required=True))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return run_with_error_handling(lambda: _dispatch(list(sys.argv[1:] if argv is None else argv)))


def run_with_error_handling(run: Callable[[], None]) -> int:
    """Call `run` with its messages on standard error, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logger, handler = logging.getLogger("ptr"), logging.StreamHandler()
    handler.setFormatter(FlagFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if is_first_rank() else logging.ERROR)
    try:
        with _exit_on_termination():
            run()
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, which would print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        logger.error("error: %s", format_resource_error(error) or error)
        return INVALID_INPUT_STATUS
    except KeyboardInterrupt:
        return INTERRUPTED_STATUS
    except Exception as error:
        if not (message := format_resource_error(error)):
            raise
        logger.error("error: %s", message)
        return INVALID_INPUT_STATUS
    finally:
        logger.removeHandler(handler)
    return 0


@contextmanager
def _exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into SystemExit, so that temporary files are removed."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    with ExitStack() as handlers:
        for name in ("SIGTERM", "SIGHUP") if is_main_thread else ():
            number = getattr(signal, name, None)
            # `nohup` ignores SIGHUP, and an embedding program may have handlers of its own.
            if number and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda received, _: sys.exit(_SIGNAL_OFFSET + received))
                handlers.callback(signal.signal, number, signal.SIG_DFL)
        if is_main_thread:
            handlers.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
            sys.unraisablehook = partial(_resend_lost_signal, sys.unraisablehook)
        yield


def _resend_lost_signal(previous_hook: Callable[[Any], object], error: Any) -> None:
    """Python ignores an exception in `__del__`, also the one that a signal raises there."""
    match error.exc_value:
        case KeyboardInterrupt():
            number: int = signal.SIGINT
        case SystemExit(code=int(status)) if status > _SIGNAL_OFFSET:
            number = status - _SIGNAL_OFFSET
        case _:
            previous_hook(error)
            return
    # Without a delay, the handler would run within this hook, and be ignored again.
    threading.Timer(_RESEND_DELAY_SECONDS, os.kill, (os.getpid(), number)).start()


def _dispatch(argv: list[str]) -> None:
    parser = build_parser()
    command = argv[: 2 if argv[:1] in (["nsp"], ["essay"]) else 1]
    if command[-1:] == ["train"]:
        # The flags of TrainingArguments are parsed later, because listing them imports torch.
        expanded = command + expand_training_argv(argv[len(command) :])
        arguments, training_argv = parser.parse_known_args(expanded)
        arguments.training_argv = training_argv
    else:
        arguments = parser.parse_args(argv)
    if not getattr(arguments, "show_progress", True):
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    arguments.run(arguments)
