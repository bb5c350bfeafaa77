"""The order of the training examples."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from torch.utils.data import Sampler

PADDING_INDEX = -1
"""Fills a step that has fewer examples than the batch size."""


class LengthGroupedStepSampler(Sampler[int]):
    """Divides an epoch into optimizer steps of `batch_size` indices, each of similar lengths.

    A step has the same examples however it is split over ranks and accumulation. Examples are
    spread evenly over the steps and padded with `PADDING_INDEX`, so that no step is tiny and no
    example is repeated to fill a rank.

    Examples with the same group id, which have one length, stay together. Each example is in an
    epoch with its sampling probability.
    """

    def __init__(
        self,
        lengths: Sequence[int],
        batch_size: int,
        seed: int,
        get_epoch: Callable[[], int],
        group_ids: Sequence[int] | None = None,
        sampling_probabilities: np.ndarray | None = None,
    ) -> None:
        count, probabilities = len(lengths), sampling_probabilities
        self._lengths = np.array(lengths)
        self._group_ids = np.arange(count) if group_ids is None else np.array(group_ids)
        self._probabilities = np.ones(count) if probabilities is None else probabilities
        self._batch_size, self._seed = batch_size, seed
        self._epoch_size = max(1, round(self._probabilities.sum()))
        self._step_count = math.ceil(self._epoch_size / batch_size)
        # `set_epoch` does not reach a sampler when several ranks resume.
        self._get_epoch = get_epoch

    def __len__(self) -> int:
        return self._step_count * self._batch_size

    def __iter__(self) -> Iterator[int]:
        generator = np.random.default_rng([self._seed, self._get_epoch()])
        # The jitter changes an example's neighbors from one epoch to the next.
        lengths = self._lengths * generator.uniform(0.92, 1.08, len(self._lengths))[self._group_ids]
        indices = self._sample_indices(generator)
        indices = indices[np.argsort(lengths[indices], kind="stable")]
        steps = np.array_split(indices, self._step_count)
        for step in generator.permutation(self._step_count):
            yield from steps[step].tolist()
            yield from [PADDING_INDEX] * (self._batch_size - len(steps[step]))

    def _sample_indices(self, generator: np.random.Generator) -> np.ndarray:
        """Draw exactly one epoch's indices, including all whose probability is 1."""
        probabilities = self._probabilities
        if self._epoch_size == len(probabilities) == len(set(self._group_ids)):
            return np.arange(self._epoch_size)
        # Pareto sampling: rank by the odds of a uniform number over the odds of the probability.
        uniform = generator.random(len(probabilities))
        with np.errstate(divide="ignore"):
            keys = uniform / (1 - uniform) * (1 - probabilities) / probabilities
        return generator.permutation(np.argsort(keys)[: self._epoch_size])
