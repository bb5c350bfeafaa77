"""What torch reports about the hardware: devices, native precisions and threads."""

from typing import Any

import torch

from ptr.modeling.encoder_adapters import get_adapter_class
from ptr.utils.environment import get_thread_count, has_default_launcher_threads, is_forked_process
from ptr.utils.errors import ArgumentError


def resolve_device(name: str | torch.device | None = None) -> torch.device:
    if name is None or name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ArgumentError(
            f"cannot use the device {str(name)!r}: {str(error).splitlines()[0]}. "
            "Leave `device` out to use the best available one."
        ) from None


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is many times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(capabilities.get("amx_bf16") or capabilities.get("avx512_bf16"))


def resolve_float_precision(config: Any, device: str | torch.device, precision: str) -> str:
    """Resolve "auto" to bf16 or fp32, and reject a `precision` that the architecture lacks."""
    requires_fp32 = get_adapter_class(config).requires_fp32
    if requires_fp32 and precision in ("bf16", "fp16"):
        raise ArgumentError(
            f"{config.model_type} models overflow in {precision}. Leave the precision out, or "
            "choose fp32."
        )
    if precision != "auto":
        return precision
    return "bf16" if has_native_bf16(torch.device(device)) and not requires_fp32 else "fp32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")


def configure_threads() -> None:
    """Share the cores among this machine's ranks, where the launcher gave each only one."""
    if is_forked_process():
        # OpenMP's thread pool does not survive a fork, and using it would hang.
        torch.set_num_threads(1)
    elif has_default_launcher_threads():
        torch.set_num_threads(get_thread_count())
