"""Sharing inference among the processes of `accelerate launch`.

accelerate imports torch, so a single process does without it.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ptr.utils.environment import is_launched_on_cpu, is_multi_process


@dataclass(frozen=True)
class DistributedContext:
    """The default is a single process."""

    rank: int = 0
    world_size: int = 1
    device: str | None = None

    def gather[Item](self, items: list[Item]) -> list[Item]:
        """Return the `items` of all ranks, on every rank."""
        if self.world_size == 1:
            return items
        from accelerate.utils import gather_object

        return gather_object(items)

    def write_on_first_rank[Item](
        self, write: Callable[[Iterator[Item]], None], results: Iterator[Item]
    ) -> None:
        """The other ranks consume `results` too, because that runs their batches."""
        if self.rank == 0:
            write(results)
        else:
            deque(results, maxlen=0)


@contextmanager
def initialize_distributed(device: str | None) -> Iterator[DistributedContext]:
    """Join the launcher's other processes, if there are any."""
    if not is_multi_process():
        yield DistributedContext(device=device)
        return

    from accelerate import PartialState

    from ptr.backends.hardware import resolve_device

    state = PartialState(cpu=is_launched_on_cpu() or resolve_device(device).type == "cpu")
    yield DistributedContext(state.process_index, state.num_processes, str(state.device))
    state.wait_for_everyone()
    state.destroy_process_group()
