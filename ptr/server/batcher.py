"""Running the requests that arrive during one model call together in the next."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

MAX_BATCH_COST = 20_000
"""In characters. A larger batch is no faster for each text, and delays all of its requests."""


class Job(Protocol):
    @property
    def batch_key(self) -> Hashable:
        """Jobs may share a batch if this is equal."""

    @property
    def cost(self) -> int: ...


class Batcher[Item: Job, Result]:
    """Calls `run_batch` in one thread. No job waits for a batch to fill."""

    def __init__(self, run_batch: Callable[[Sequence[Item]], Sequence[Result]]) -> None:
        self._run_batch = run_batch
        self._executor = ThreadPoolExecutor(1)
        self._queue: list[tuple[Item, asyncio.Future[Result]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, job: Item) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._queue.append((job, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain_queue())
        return await future

    async def _drain_queue(self) -> None:
        while self._queue:
            await self._complete(self._take_batch())

    def _take_batch(self) -> list[tuple[Item, asyncio.Future[Result]]]:
        """Take the oldest job, and those that fit with it."""
        (oldest, _), *others = self._queue
        batch, cost, self._queue = self._queue[:1], oldest.cost, []
        for job, future in others:
            fits = cost + job.cost <= MAX_BATCH_COST
            if fits and job.batch_key == oldest.batch_key:
                batch.append((job, future))
                cost += job.cost
            else:
                self._queue.append((job, future))
        return batch

    async def _complete(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        loop, jobs = asyncio.get_running_loop(), [job for job, _ in batch]
        try:
            results = await loop.run_in_executor(self._executor, self._run_batch, jobs)
        except Exception as error:
            if len(batch) > 1:
                # Halving isolates the job that failed, so that it fails no other.
                await self._complete(batch[: len(batch) // 2])
                await self._complete(batch[len(batch) // 2 :])
            elif not (future := batch[0][1]).cancelled():
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)
