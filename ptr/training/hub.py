"""Uploading a model to the Hub: a fixed list of files, never an entire directory."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import CommitInfo, CommitOperationAdd, HfApi

from ptr.storage.model_directory import CARD_FILE
from ptr.utils.errors import OutputError

logger = logging.getLogger(__name__)


class HubRepository:
    """A model repository, which is created if it is absent: private unless `private` is False."""

    def __init__(self, name: str, token: str | None, private: bool | None) -> None:
        self._api = HfApi(token=token)
        with _convert_hub_errors(name):
            url = self._api.create_repo(name, private=private is not False, exist_ok=True)
        self.repo_id: str = url.repo_id
        self._executor = ThreadPoolExecutor(1)
        self._pending: Future[CommitInfo] | None = None

    @property
    def is_uploading(self) -> bool:
        return self._pending is not None and not self._pending.done()

    def start_upload(
        self, paths: Sequence[Path], card: str, message: str, revision: str | None
    ) -> Future[CommitInfo]:
        """Commit `paths` and the model `card`, after any earlier upload."""
        # The source may be a checkpoint, which can be removed before the upload ends.
        snapshot = TemporaryDirectory()
        operations = [CommitOperationAdd(CARD_FILE, card.encode())]
        copies = [Path(shutil.copy(path, snapshot.name)) for path in paths]

        def upload() -> CommitInfo:
            with snapshot, _convert_hub_errors(self.repo_id):
                operations.extend(CommitOperationAdd(path.name, path) for path in copies)
                return self._api.create_commit(
                    self.repo_id, operations, commit_message=message, revision=revision
                )

        self._pending = self._executor.submit(upload)
        return self._pending


def log_failed_upload(upload: Future[CommitInfo]) -> None:
    if error := upload.exception():
        logger.warning("A checkpoint was not uploaded: %s", error)


@contextmanager
def _convert_hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The client's HTTP, connection and validation errors share no base class.
        raise OutputError(
            f"could not write to the Hub repository {name!r}: {' '.join(str(error).split())} "
            "Check `hub_model_id`, `hub_token` and the network."
        ) from error
