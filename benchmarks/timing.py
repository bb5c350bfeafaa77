"""Each measurement runs in a new process, to include its start-up time and peak memory."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ptr.data.loading import read_input_records

_WARM_UP_CALL_COUNT, _TIMED_CALL_COUNT = 10, 100


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_megabytes: float
    result: Any
    """The process's standard output, parsed as JSON."""


def _run_python(*argv: object) -> Measurement:
    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, argv)], stdout=stdout, stderr=stderr)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            sys.exit(f"{argv} failed:\n{stderr.read()[-3000:]}")
        return Measurement(seconds, usage.ru_maxrss / 1024, json.loads(stdout.read() or "null"))


def run_command(*argv: str, **flags: object) -> Measurement:
    """Run a command of ptr."""
    return _run_python("-m", "ptr", *argv, *_format_flags(flags))


def run_converter(name: str, *argv: str, **flags: object) -> Measurement:
    """Run a script of data_scripts/."""
    script = Path(__file__).parents[1] / "data_scripts" / f"{name}.py"
    return _run_python(script, *argv, *_format_flags(flags))


def _format_flags(flags: dict[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in flags.items() if value is not None]


def call_in_subprocess(script: str, function: str, **arguments: object) -> Measurement:
    """Call `function` of a `script` in this directory."""
    return _run_python(
        Path(__file__).with_name(script), function, json.dumps(arguments, default=str)
    )


def dispatch_call(functions: dict[str, Any]) -> None:
    """The entry point of a script that `call_in_subprocess` starts."""
    stdout, sys.stdout = sys.stdout, sys.stderr
    print(json.dumps(functions[sys.argv[1]](**json.loads(sys.argv[2]))), file=stdout)


def time_call(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def measure_median_latency(predict: Callable[[Any], object], path: str) -> float:
    """Return the median seconds of a warm call of `predict` on one new record of `path`."""
    records = islice(read_input_records(path), _WARM_UP_CALL_COUNT + _TIMED_CALL_COUNT)
    durations = [time_call(partial(predict, record.to_record()))[0] for record in records]
    return statistics.median(durations[_WARM_UP_CALL_COUNT:])
