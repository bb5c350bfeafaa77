"""A pretrained encoder in int8, as it runs and is cached. Nothing here imports torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from ptr.backends.onnx.backend import OnnxBackend
from ptr.backends.onnx.storage import read_graph_files, write_graph_files
from ptr.backends.onnx.user_cache import UserCache
from ptr.backends.runtime import MIN_INT8_HIDDEN_SIZE, RuntimeConfig
from ptr.batching import Batch, pack_sequences, to_onnx_inputs
from ptr.storage.model_directory import GRAPH_FILE
from ptr.storage.schemas import StoredModel
from ptr.tokenization.tokenizer import TextTokenizer

WORD_EMBEDDINGS, TYPE_EMBEDDINGS = "word_embeddings", "type_embeddings"
_MANIFEST_FILE = "manifest.json"


class _Manifest(StoredModel):
    digest: str
    mask_token: str | None
    unk_token: str | None
    hidden_size: int
    array_names: list[str]
    settings: dict[str, Any]


@dataclass(frozen=True)
class SequenceModel:
    graph: bytes
    tokenizer: TextTokenizer
    hidden_size: int
    arrays: Mapping[str, np.ndarray]
    """The embedding tables, without which the graph is built much sooner, and any of its user."""
    settings: Mapping[str, Any]
    """What its user needs beside the graph, as JSON values."""

    @classmethod
    def load_cached(cls, cache: UserCache, purpose: str, runtime: RuntimeConfig) -> Self | None:
        model = cache.load(purpose, cls._load)
        if model is None or not runtime.uses_int8(model.hidden_size >= MIN_INT8_HIDDEN_SIZE):
            return None
        runtime.resolve_device(requires_cpu=True)
        return model

    @classmethod
    def _load(cls, directory: Path) -> Self:
        manifest = _Manifest.load(directory / _MANIFEST_FILE)
        graphs, backend = read_graph_files(directory, [GRAPH_FILE], manifest.digest)
        # A small job reads only a few rows of the embeddings.
        arrays = {x: np.asarray(np.load(directory / f"{x}.npy", "r")) for x in manifest.array_names}
        tokenizer = TextTokenizer(backend, manifest.mask_token, manifest.unk_token)
        return cls(graphs[GRAPH_FILE], tokenizer, manifest.hidden_size, arrays, manifest.settings)

    def save(self, directory: Path) -> None:
        digest = write_graph_files(directory, {GRAPH_FILE: self.graph}, self.tokenizer)
        for name, array in self.arrays.items():
            np.save(directory / f"{name}.npy", array)
        _Manifest(
            digest=digest,
            mask_token=self.tokenizer.mask_token,
            unk_token=self.tokenizer.unk_token,
            hidden_size=self.hidden_size,
            array_names=list(self.arrays),
            settings=dict(self.settings),
        ).save(directory / _MANIFEST_FILE)

    def create_backend(
        self, runtime: RuntimeConfig, pack: Callable[[Any], Batch] = pack_sequences
    ) -> OnnxBackend[Any]:
        """The backend's output is "logits", or "pooled_states".

        For the latter, `pack` adds `pooling_weights` of shape (sequences, vectors, tokens).
        """
        tables = self.arrays[WORD_EMBEDDINGS], self.arrays.get(TYPE_EMBEDDINGS)
        runtime = replace(runtime, device="cpu", precision="int8")
        return OnnxBackend(self.graph, partial(_embed_batch, pack, *tables), runtime)


def _embed_batch(
    pack: Callable[[Any], Batch], words: np.ndarray, types: np.ndarray | None, sequences: Any
) -> Batch:
    batch = pack(sequences)
    embeddings, type_ids = words[batch.pop("input_ids")], batch.pop("type_ids")
    batch["embeddings"] = embeddings if types is None else embeddings + types[type_ids]
    return to_onnx_inputs(batch)
