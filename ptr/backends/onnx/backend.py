"""The backend for int8 and for exports."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from ptr.backends.base import Backend
from ptr.backends.runtime import RuntimeConfig
from ptr.batching import Batch, EncodedInput
from ptr.storage.model_directory import GRAPH_FILE
from ptr.utils.environment import get_thread_count
from ptr.utils.process_cache import ProcessCache

_STORED_OUTPUT_NAMES = {"pair_features": "cues"}


class ThreadedOnnxBackend[Input: EncodedInput](Backend[Input]):
    """Has a session for each of the serialized `graphs`, and shares the cores among batches."""

    batch_token_count = 256
    """Larger batches do not fit a CPU's cache."""

    def __init__(self, graphs: Mapping[str, bytes], runtime: RuntimeConfig) -> None:
        self.runtime = runtime
        self._sessions = ProcessCache(partial(_create_sessions, graphs))
        self._thread_count = get_thread_count()

    def warm_up(self) -> None:
        for thread_count in {1, self._thread_count}:
            self._sessions.get(thread_count)

    def _run_batches(
        self, batches: Sequence[Sequence[Input]], output_names: Sequence[str], **options: bool
    ) -> Iterator[Sequence[np.ndarray]]:
        if not batches:
            return
        # Given enough batches, each core runs its own, and never waits for another.
        worker_count = self._thread_count if len(batches) >= 2 * self._thread_count else 1
        # If a worker created the sessions, its malloc arena would retain the temporary memory.
        sessions = self._sessions.get(self._thread_count // worker_count)

        def run(inputs: Sequence[Input]) -> Sequence[Any]:
            return self._run_inputs(sessions, inputs, output_names, **options)

        if worker_count == 1:
            yield from map(run, batches)
            return
        with ThreadPoolExecutor(worker_count) as executor:
            yield from executor.map(run, batches)

    @abstractmethod
    def _run_inputs(
        self,
        sessions: Mapping[str, Any],
        inputs: Sequence[Input],
        output_names: Sequence[str],
        **options: bool,
    ) -> Sequence[Any]: ...


class OnnxBackend[Input: EncodedInput](ThreadedOnnxBackend[Input]):
    """`collate` returns the inputs of the serialized model `graph`."""

    def __init__(self, graph: bytes, collate: Callable[..., Batch], runtime: RuntimeConfig) -> None:
        super().__init__({GRAPH_FILE: graph}, runtime)
        self.graph, self.collate = graph, collate

    def run_batch(self, batch: Batch, output_names: Sequence[str]) -> list[np.ndarray]:
        return _run_graph(self._sessions.get(self._thread_count), batch, output_names)

    def _run_inputs(
        self,
        sessions: Mapping[str, Any],
        inputs: Sequence[Input],
        output_names: Sequence[str],
        **options: bool,
    ) -> list[np.ndarray]:
        return _run_graph(sessions, self.collate(inputs, **options), output_names)


def _run_graph(
    sessions: Mapping[str, Any], batch: Batch, output_names: Sequence[str]
) -> list[np.ndarray]:
    stored_names = [_STORED_OUTPUT_NAMES.get(name, name) for name in output_names]
    return sessions[GRAPH_FILE].run(stored_names, batch)


def _create_sessions(graphs: Mapping[str, bytes], thread_count: int) -> dict[str, Any]:
    return {name: create_session(graph, thread_count) for name, graph in graphs.items()}


def create_session(graph: bytes, thread_count: int) -> Any:
    # onnxruntime sends telemetry, unless this is set before it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    # Idle threads would keep spinning, and slow down the entity tagger that runs in between.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Planning memory for each shape gains nothing, since shapes hardly recur.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
