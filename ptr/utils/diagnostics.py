"""The mutable state of one call. Loaded models have none, so that calls cannot interfere."""

import logging
from collections.abc import Hashable
from typing import Any, Self

from ptr.utils.limits import check_pair_count

logger = logging.getLogger(__name__)

_PROGRESS_DELAY_SECONDS = 3


class Diagnostics:
    """Warning counts and progress of one call. As a context manager, it logs them on exit."""

    def __init__(self, progress_unit: str | None = None, max_pairs: int | None = None) -> None:
        """Without `progress_unit`, or if stderr is not a terminal, there is no progress bar."""
        self.input_count = self.truncated_count = self.untyped_count = self._max_length = 0
        self._max_pairs, self._pair_count = max_pairs, 0
        self._warned_keys: set[Hashable] = set()
        self._progress_unit = progress_unit
        self._progress_bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._progress_bar is not None:
            self._progress_bar.close()
        if self.truncated_count:
            logger.warning(
                "%d of %d texts were truncated to %d tokens.",
                self.truncated_count,
                self.input_count,
                self._max_length,
            )
        if self.untyped_count:
            logger.warning(
                "%d of %d examples lack an entity type. The template reads types, so give them "
                "for better predictions.",
                self.untyped_count,
                self.input_count,
            )

    def count_input(self, length: int, max_length: int) -> None:
        self.input_count += 1
        self.truncated_count += length > max_length
        self._max_length = max_length

    def count_pairs(self, count: int) -> None:
        """Call this before the pairs are scored."""
        self._pair_count += count
        check_pair_count(self._pair_count, self._max_pairs)

    def warn_once(self, key: Hashable, message: str) -> None:
        if key not in self._warned_keys:
            self._warned_keys.add(key)
            logger.warning("%s", message)

    def update_progress(self, completed: int = 0, added: int = 0) -> None:
        """The total grows by `added`, because a stream's length is not known in advance."""
        if self._progress_unit is None:
            return
        if self._progress_bar is None:
            # Commands that run no model start sooner without this import.
            from tqdm.auto import tqdm

            options = {"delay": _PROGRESS_DELAY_SECONDS, "leave": False, "disable": None}
            self._progress_bar = tqdm(total=0, unit=self._progress_unit, **options)
        bar = self._progress_bar
        bar.total += added
        bar.update(min(completed, bar.total - bar.n))
