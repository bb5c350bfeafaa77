"""The int8 models in the user's cache directory, from which a command starts without torch."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path
from xxhash import xxh3_128_hexdigest

from ptr import __version__
from ptr.backends.runtime import RuntimeConfig
from ptr.storage.model_directory import CONFIG_FILE
from ptr.storage.model_files import find_optional_file
from ptr.utils.errors import InputError

logger = logging.getLogger(__name__)

_CACHE_VERSION = 1
"""Raise it whenever an entry's files or graphs change."""
_SOURCE_FILE = "source.txt"


class UserCache:
    """The entries of the model `name`: one for each `purpose`, of its current files only."""

    def __init__(self, name: str | Path, runtime: RuntimeConfig) -> None:
        self._name, self._runtime = name, runtime
        self._local_path = Path(name).resolve() if Path(name).is_dir() else None
        key = repr((str(self._local_path or name), runtime.revision))
        self._directory = (
            user_cache_path("ptr-re", False) / "int8" / xxh3_128_hexdigest(key.encode())
        )

    def load[Model](self, purpose: str, read: Callable[[Path], Model]) -> Model | None:
        """Return None if int8 is not in use, or the entry is absent, damaged or stale."""
        with suppress(InputError, OSError, ValueError, EOFError):
            return read(self._directory / self._version / purpose) if self._version else None
        return None

    def save(self, purpose: str, write: Callable[[Path], None]) -> None:
        if not self._version:
            return
        target = self._directory / self._version / purpose
        try:
            self._directory.mkdir(0o700, parents=True, exist_ok=True)
            self._remove_obsolete_entries()
            target.parent.mkdir(exist_ok=True)
            with TemporaryDirectory(dir=target.parent) as staging:
                write(Path(staging))
                shutil.rmtree(target, ignore_errors=True)
                Path(staging).rename(target)
        except OSError as error:
            # Another process may have saved the same entry at the same time.
            if not target.is_dir():
                message = "Could not cache the int8 model in %s (%s), so each start builds it."
                logger.warning(message, self._directory.parent, error.strerror)

    @cached_property
    def _version(self) -> str | None:
        """Changes with the commit on the Hub, or with any file of a local model."""
        if not self._runtime.uses_int8(prefers_int8=True):
            return None
        config = find_optional_file(self._name, CONFIG_FILE, **self._runtime.hub_options)
        if config is None:
            return None
        state: object = config.parent.name
        if self._local_path:
            stats = ((x.name, x.stat()) for x in sorted(self._local_path.iterdir()) if x.is_file())
            state = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats]
        return xxh3_128_hexdigest(repr((__version__, _CACHE_VERSION, state)).encode())

    def _remove_obsolete_entries(self) -> None:
        """Remove this model's earlier versions, and the local models that no longer exist."""
        if self._local_path:
            (self._directory / _SOURCE_FILE).write_bytes(bytes(self._local_path))
        obsolete = [path for path in self._directory.glob("*/") if path.name != self._version]
        for source in self._directory.parent.glob(f"*/{_SOURCE_FILE}"):
            if (path := source.read_bytes()) and not os.path.isdir(path):  # noqa: PTH112
                obsolete.append(source.parent)
        for directory in obsolete:
            shutil.rmtree(directory, ignore_errors=True)
