import os
import subprocess
import sys

import psutil
import pytest
import torch
import transformers

from ptr import InputError, PTRArguments
from ptr.backends.hardware import resolve_device
from ptr.backends.runtime import RuntimeConfig


@pytest.mark.parametrize(
    ("capabilities", "flags", "expected"),
    [
        ({"avx2": True}, {}, "no"),
        ({"amx_bf16": True}, {}, "bf16"),
        ({"amx_bf16": True}, {"bf16": False}, "no"),
        ({"avx2": True}, {"bf16": True}, "bf16"),
    ],
)
def test_training_precision_follows_the_cpu_unless_explicit(
    monkeypatch, capabilities, flags, expected
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert PTRArguments(use_cpu=True, **flags).mixed_precision == expected


@pytest.mark.parametrize("name", ["cuda:99", "abacus"])
def test_unavailable_device_is_rejected(name):
    with pytest.raises(InputError, match="cannot use the device"):
        resolve_device(name)


@pytest.mark.slow
@pytest.mark.parametrize("explicit", [False, True])
def test_only_launcher_defaults_are_overridden(tmp_path, explicit):
    script = tmp_path / "show.py"
    script.write_text(
        "import torch\n"
        "from ptr import PTRArguments\n"
        "from ptr.backends import hardware\n"
        "torch.cpu.get_capabilities = lambda: {'amx_bf16': True}\n"
        "hardware.configure_threads()\n"
        "print(torch.get_num_threads(), PTRArguments(use_cpu=True).mixed_precision)\n"
    )
    flags = ["--num_cpu_threads_per_process", "1", "--mixed_precision=no"] if explicit else []
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    command = [sys.executable, "-m", "accelerate.commands.launch", *flags, script]
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    threads, precision = output.stdout.split()
    several_cores = min(psutil.cpu_count(logical=False), len(os.sched_getaffinity(0))) > 1
    assert (int(threads) > 1) == (several_cores and not explicit)
    assert precision == ("no" if explicit else "bf16")


@pytest.mark.parametrize(
    ("precision", "hidden_size", "supports_int8", "prefers_int8", "has_bf16", "expected"),
    [
        ("auto", 768, True, None, False, "int8"),
        ("auto", 128, True, None, False, "fp32"),
        ("auto", 768, False, None, True, "bf16"),
        ("auto", 768, True, False, False, "fp32"),
        ("auto", 128, True, True, True, "int8"),
        ("int8", 128, True, False, False, "int8"),
        ("fp32", 768, True, True, True, "fp32"),
    ],
)
def test_precision_policy(
    monkeypatch, precision, hidden_size, supports_int8, prefers_int8, has_bf16, expected
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": has_bf16})
    config = transformers.BertConfig(hidden_size=hidden_size, num_attention_heads=2)
    runtime = RuntimeConfig("cpu", precision).resolve(config, supports_int8, prefers_int8)
    assert runtime.precision == expected
