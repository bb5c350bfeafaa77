"""A cache for resources, such as thread pools, that cannot cross a process boundary."""

import os
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any


class ProcessCache[Value]:
    """Calls `create(*key)` once per key and process. It is thread-safe, and pickles as empty."""

    def __init__(self, create: Callable[..., Value]) -> None:
        self._create = create
        # A forked child keeps its parent's entries: destroying them would join dead threads.
        self._by_process: dict[int, tuple[Lock, dict[Hashable, Value]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessCache, (self._create,)

    def get(self, *key: Hashable) -> Value:
        lock, values = self._by_process.setdefault(os.getpid(), (Lock(), {}))
        with lock:
            if key not in values:
                values[key] = self._create(*key)
            return values[key]
