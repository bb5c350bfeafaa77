"""The files of a relation model's graph: an export, or the int8 cache in a model's directory."""

import hashlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import xxhash
from tokenizers import Tokenizer

from ptr.backends.runtime import RuntimeConfig
from ptr.storage.model_directory import (
    CACHE_DIRECTORY,
    GRAPH_FILE,
    HEAD_GRAPHS,
    SETTINGS_FILE,
    TOKENIZER_FILE,
)
from ptr.storage.schemas import OnnxSettings
from ptr.tokenization.tokenizer import TextTokenizer
from ptr.utils.errors import FileError, ModelError
from ptr.utils.file_io import create_staging_directory

_SOURCE_FILES = ("config.json", "tokenizer*.json", "*.safetensors")


@dataclass(frozen=True)
class OnnxModel:
    graphs: Mapping[str, bytes]
    """By file name."""
    tokenizer: TextTokenizer
    settings: OnnxSettings

    @classmethod
    def load(cls, directory: Path, settings: OnnxSettings) -> Self:
        names = GRAPH_FILE, *(HEAD_GRAPHS if settings.joint else ())
        graphs, backend = read_graph_files(directory, names, settings.digest)
        return cls(
            graphs, TextTokenizer(backend, settings.mask_token, settings.unk_token), settings
        )

    def save(self, directory: Path, source_digest: str = "") -> None:
        digest = write_graph_files(directory, self.graphs, self.tokenizer)
        digests = {"digest": digest, "source_digest": source_digest}
        self.settings.model_copy(update=digests).save(directory / SETTINGS_FILE)


def write_graph_files(
    directory: Path, graphs: Mapping[str, bytes], tokenizer: TextTokenizer
) -> str:
    """Return the digest that `read_graph_files` checks."""
    files = {**graphs, TOKENIZER_FILE: tokenizer.backend.to_str().encode()}
    for name, content in files.items():
        (directory / name).write_bytes(content)
    return _compute_digest(*files.values())


def read_graph_files(
    directory: Path, names: Iterable[str], digest: str
) -> tuple[dict[str, bytes], Tokenizer]:
    graphs = {name: (directory / name).read_bytes() for name in names}
    tokenizer = (directory / TOKENIZER_FILE).read_bytes()
    if digest != _compute_digest(*graphs.values(), tokenizer):
        raise ModelError("the files have changed since the export. Export again.", directory)
    return graphs, Tokenizer.from_buffer(tokenizer)


def is_export(directory: Path) -> bool:
    return (directory / SETTINGS_FILE).is_file()


def save_int8_cache(model: OnnxModel, model_directory: Path) -> None:
    source_digest = _compute_source_digest(model_directory)
    with create_staging_directory(model_directory / CACHE_DIRECTORY) as staging_directory:
        model.save(staging_directory, source_digest)


def load_int8_cache(model_directory: Path, runtime: RuntimeConfig) -> OnnxModel | None:
    """Return None if `runtime` is not int8, or the cache is absent, damaged or stale."""
    directory = model_directory / CACHE_DIRECTORY
    with suppress(FileError, ModelError, OSError), ThreadPoolExecutor(1) as executor:
        settings = OnnxSettings.load(directory / SETTINGS_FILE)
        if runtime.uses_int8(settings.prefers_int8):
            # Hashing releases the GIL, so it overlaps with loading.
            source_digest = executor.submit(_compute_source_digest, model_directory)
            model = OnnxModel.load(directory, settings)
            return model if source_digest.result() == settings.source_digest else None
    return None


def _compute_source_digest(model_directory: Path) -> str:
    digest: Any = xxhash.xxh3_128()
    for pattern in _SOURCE_FILES:
        for path in sorted(model_directory.glob(pattern)):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _compute_digest(*contents: bytes) -> str:
    return "".join(map(xxhash.xxh3_64_hexdigest, contents))
