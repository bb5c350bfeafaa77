"""Where and in which precision a model runs: the one precision policy of all models."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ptr.backends.distributed import DistributedContext
from ptr.utils.diagnostics import Diagnostics
from ptr.utils.environment import PRECISIONS, may_have_accelerator
from ptr.utils.errors import ArgumentError, suggest_closest_name

MIN_INT8_HIDDEN_SIZE = 256
"""A smaller encoder is fast without quantization."""


@dataclass(frozen=True)
class RuntimeConfig:
    """How a model is loaded and run: what the user requested or, from `resolve`, what is used.

    Attributes:
        device: Such as "cpu" or "cuda:1". The default is an accelerator if there is one.
        precision: "auto", "int8", "bf16" or "fp32".
        distributed: The processes that share the batches.
        show_progress: Whether long calls show a progress bar on a terminal.
        revision: A branch, tag or commit on the Hub. `token`, `cache_dir` and `local_files_only`
            are as in transformers too.
    """

    device: str | None = None
    precision: str = "auto"
    distributed: DistributedContext = field(default_factory=DistributedContext)
    show_progress: bool = True
    revision: str | None = None
    token: str | bool | None = field(default=None, repr=False)
    cache_dir: str | Path | None = None
    local_files_only: bool = False

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            suggestion = suggest_closest_name(self.precision, PRECISIONS)
            raise ArgumentError(f"unknown `precision` {self.precision!r}. {suggestion}")

    @property
    def hub_options(self) -> dict[str, Any]:
        names = "revision", "token", "cache_dir", "local_files_only"
        return {name: getattr(self, name) for name in names}

    def resolve_device(self, requires_cpu: bool = False) -> str:
        """Imports torch only if the machine may have an accelerator that could be used."""
        name, requires_cpu = self.device, requires_cpu or self.precision == "int8"
        if str(name).partition(":")[0] == "cpu":
            return "cpu"
        if name in (None, "auto") and (requires_cpu or not may_have_accelerator()):
            return "cpu"
        if requires_cpu:
            raise ArgumentError(
                f"int8 and exported models run on a CPU, not {name}. Leave `device` out."
            )
        from ptr.backends.hardware import resolve_device

        return str(resolve_device(name))

    def uses_int8(self, prefers_int8: bool) -> bool:
        is_default = self.precision == "auto" and prefers_int8 and self.resolve_device() == "cpu"
        return self.precision == "int8" or is_default

    def resolve(self, config: Any, supports_int8: bool, prefers_int8: bool | None = None) -> Self:
        """Replace the defaults with a device and a precision for the encoder of `config`.

        `prefers_int8` is the result of a model's own check. Without one, the size decides.
        """
        from ptr.backends.hardware import configure_threads, resolve_float_precision

        configure_threads()
        device = self.resolve_device()
        if self.precision == "int8" and not supports_int8:
            raise ArgumentError(
                f"there is no int8 implementation of this {config.model_type} model. Leave "
                "`precision` out."
            )
        if prefers_int8 is None:
            prefers_int8 = supports_int8 and config.hidden_size >= MIN_INT8_HIDDEN_SIZE
        if self.uses_int8(prefers_int8):
            return replace(self, device=device, precision="int8")
        precision = resolve_float_precision(config, device, self.precision)
        return replace(self, device=device, precision=precision)

    def start_call(self, progress_unit: str, max_pairs: int | None = None) -> Diagnostics:
        shows_progress = self.show_progress and self.distributed.rank == 0
        return Diagnostics(progress_unit if shows_progress else None, max_pairs)
