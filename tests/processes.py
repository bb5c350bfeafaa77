"""Running commands in other processes, without importing torch again for each."""

import multiprocessing
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from ptr.cli import main

_TIMEOUT_SECONDS = 240
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["ptr.cli", "ptr.training.workflow"])


def start_function(function, *arguments, stdout=os.devnull, stderr=os.devnull, **variables):
    """`stdout` and `stderr` are paths. The function's result is the exit status."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    process = _CONTEXT.Process(
        target=_run_redirected, args=(function, arguments, stdout, stderr, environment), daemon=True
    )
    process.start()
    return process


def start_command(argv, **options):
    return start_function(main, list(map(str, argv)), **options)


def wait_for_status(process):
    process.join(_TIMEOUT_SECONDS)
    process.kill()
    return process.exitcode


def _run_redirected(function, arguments, stdout, stderr, environment):
    os.environ.update(environment)
    for path, descriptor in ((stdout, 1), (stderr, 2)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOCTTY), descriptor)
    sys.exit(function(*arguments))


@contextmanager
def run_service(model, *flags, api_key=""):
    """Run `serve` on a free port, and yield its `process` and `url`."""
    argv = [sys.executable, "-m", "ptr", "serve", "--model", model, "--port", "0", *map(str, flags)]
    environment = os.environ | {"PTR_API_KEY": api_key}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(argv, env=environment, **options) as process:
        try:
            line = process.stdout.readline()
            url = re.search(r"http://\S+", line)
            assert url, line + process.stdout.read()
            yield SimpleNamespace(process=process, url=url[0])
        finally:
            process.kill()
