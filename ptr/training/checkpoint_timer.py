"""Checkpoints by elapsed time: 500 steps take seconds on a GPU, and up to an hour on a CPU."""

from time import monotonic
from typing import Any

import torch
from accelerate import Accelerator
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

CHECKPOINT_INTERVAL_SECONDS = 180
_SYNCHRONIZATION_STEPS = 5
"""Ranks must agree on a save, and each synchronization makes them wait for their GPUs."""


class CheckpointTimer(TrainerCallback):
    def __init__(self, accelerator: Accelerator) -> None:
        self._accelerator = accelerator
        self._restart()

    def _restart(self, *_: Any, **__: Any) -> None:
        self._deadline = monotonic() + CHECKPOINT_INTERVAL_SECONDS

    on_train_begin = on_save = _restart

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        is_due = monotonic() >= self._deadline
        if args.world_size == 1:
            control.should_save |= is_due
        elif state.global_step % _SYNCHRONIZATION_STEPS == 0:
            due_count = self._accelerator.reduce(
                torch.tensor(int(is_due), device=args.device), "sum"
            )
            control.should_save |= bool(due_count)
