"""What can be known about a process and its machine without importing torch."""

import os
import sys
from pathlib import Path

import psutil

PRECISIONS = ("auto", "fp32", "bf16", "int8")

_ACCELERATOR_FILES = ("accel", "dri", "dxg", "kfd", "nvidiactl")
_IMPORTING_PROCESS_ID = os.getpid()


def may_have_accelerator() -> bool:
    return sys.platform != "linux" or any(Path("/dev", n).exists() for n in _ACCELERATOR_FILES)


def is_launched_on_cpu() -> bool:
    return os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")


def is_multi_process() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


def is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def is_forked_process() -> bool:
    return os.getpid() != _IMPORTING_PROCESS_ID


def is_launcher_default(variable: str, value: str, flag: str) -> bool:
    """Whether `accelerate launch` set `variable` to `value` because `flag` was not given."""
    if os.environ.get(variable) != value or "ACCELERATE_DYNAMO_BACKEND" not in os.environ:
        return False
    # The environment does not tell the launcher's defaults from the user's choices.
    launcher = psutil.Process(os.getppid())
    flags = {each.split("=")[0].replace("-", "_").lstrip("_") for each in launcher.cmdline()}
    return flag not in flags and variable not in launcher.environ()


def has_default_launcher_threads() -> bool:
    return is_launcher_default("OMP_NUM_THREADS", "1", "num_cpu_threads_per_process")


def get_thread_count() -> int:
    """Return the count that the user set, or else this rank's fraction of the cores."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdigit() and not has_default_launcher_threads():
        return max(1, int(requested))
    core_count = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        core_count = min(core_count, len(os.sched_getaffinity(0)))
    return max(1, core_count // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))
