"""The interface of all inference: sort, batch, run, and restore the order."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from ptr.backends.runtime import RuntimeConfig
from ptr.batching import EncodedInput, batch_by_token_count
from ptr.utils.diagnostics import Diagnostics


class Backend[Input: EncodedInput](ABC):
    """Runs a model on encoded inputs. A backend is thread-safe and picklable."""

    runtime: RuntimeConfig
    batch_token_count: int

    def run(
        self,
        inputs: Sequence[Input],
        output_names: Sequence[str],
        diagnostics: Diagnostics | None = None,
        **options: bool,
    ) -> list[list[Any]]:
        """Return, for each of `output_names`, one result per input. Ranks share the batches."""
        distributed, diagnostics = self.runtime.distributed, diagnostics or Diagnostics()
        batches = batch_by_token_count(
            inputs, self.batch_token_count, options.get("contexts_only", False)
        )
        local_batches = batches[distributed.rank :: distributed.world_size]
        local_inputs = [[inputs[index] for index in batch] for batch in local_batches]
        diagnostics.update_progress(added=len(inputs))
        rows: list[tuple[Any, ...]] = []
        outputs = self._run_batches(local_inputs, output_names, **options)
        for batch, arrays in zip(local_batches, outputs, strict=True):
            rows += zip(batch, *arrays, strict=True)
            diagnostics.update_progress(len(batch) * distributed.world_size)
        rows = sorted(distributed.gather(rows), key=itemgetter(0))
        return [[row[column + 1] for row in rows] for column in range(len(output_names))]

    def warm_up(self) -> None:  # noqa: B027
        """Create now whatever the first call would."""

    @abstractmethod
    def _run_batches(
        self, batches: Sequence[Sequence[Input]], output_names: Sequence[str], **options: bool
    ) -> Iterator[Sequence[np.ndarray]]:
        """Yield each batch's outputs, whose first dimension is the batch."""
