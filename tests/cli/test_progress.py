"""Progress bars appear only on a terminal, and `--no_progress` turns them off."""

import os
import sys
from contextlib import suppress

import pytest

from ptr.cli import main
from ptr.utils import diagnostics
from tests.processes import start_function, wait_for_status

pytestmark = pytest.mark.slow

SEPARATOR = b"\0"


def run_commands(argvs):
    # A tiny model finishes before a bar would appear.
    diagnostics._PROGRESS_DELAY_SECONDS = 0
    for argv in argvs:
        assert main(list(map(str, argv))) == 0
        print(end=SEPARATOR.decode(), file=sys.stderr, flush=True)


@pytest.fixture
def argvs(commands, document_model_directory, documents, tmp_path):
    train_flags = ["--test_file", documents.test, "--output_dir", tmp_path / "out", "--overwrite"]
    flags = ["--model", document_model_directory, "--input", documents.test]
    return [[*commands["train"], *train_flags], ["predict", *flags], ["extract", *flags]]


def detect_progress_bars(stderr):
    """For each command, whether it wrote a carriage return."""
    return [b"\r" in output for output in stderr.split(SEPARATOR)[:-1]]


def test_redirected_stderr_has_no_progress_bar(argvs, tmp_path):
    status = wait_for_status(start_function(run_commands, argvs, stderr=tmp_path / "stderr"))
    stderr = (tmp_path / "stderr").read_bytes()
    assert (status, detect_progress_bars(stderr)) == (0, [False] * 3), stderr


def test_no_progress_disables_progress_bar_on_terminal(argvs):
    termios, tty = pytest.importorskip("termios"), pytest.importorskip("tty")
    controller, terminal = os.openpty()
    # In raw mode, a line feed is not translated to a carriage return and a line feed.
    tty.setraw(terminal)
    termios.tcsetwinsize(terminal, (24, 80))
    argvs = [*([*argv, "--no_progress"] for argv in argvs), *argvs]
    process, stderr = start_function(run_commands, argvs, stderr=os.ttyname(terminal)), b""
    with os.fdopen(controller, "rb", buffering=0) as stream:
        # Once the process has written, it has the terminal open too.
        stderr += stream.read(1)
        os.close(terminal)
        # On Linux, reading raises EIO once the process has exited.
        with suppress(OSError):
            while chunk := stream.read(4096):
                stderr += chunk
    assert wait_for_status(process) == 0, stderr
    assert detect_progress_bars(stderr) == [False] * 3 + [True] * 3, stderr
