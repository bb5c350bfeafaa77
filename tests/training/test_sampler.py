import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ptr.training.sampler import PADDING_INDEX, LengthGroupedStepSampler


def split_into_steps(sampler, batch_size):
    positions = np.array(list(sampler)).reshape(-1, batch_size)
    return [step[step != PADDING_INDEX] for step in positions]


@given(
    st.lists(st.integers(1, 200), min_size=1, max_size=80), st.integers(1, 20), st.integers(0, 9)
)
def test_epoch_has_each_example_once_in_even_steps(lengths, batch_size, seed):
    sampler = LengthGroupedStepSampler(lengths, batch_size, seed, get_epoch=lambda: 0)
    steps = split_into_steps(sampler, batch_size)
    assert sorted(np.concatenate(steps)) == list(range(len(lengths)))
    assert max(map(len, steps)) - min(map(len, steps)) <= 1
    assert len(list(sampler)) == len(sampler)


def test_steps_need_little_padding_and_change_with_the_epoch():
    lengths = np.random.default_rng(0).integers(10, 100, 640)
    sampler = LengthGroupedStepSampler(lengths, 16, seed=0, get_epoch=lambda: 0)
    first = list(sampler)
    assert (
        sum(lengths[step].max() * len(step) for step in split_into_steps(sampler, 16))
        < 1.12 * lengths.sum()
    )
    assert list(sampler) == first
    assert list(LengthGroupedStepSampler(lengths, 16, seed=0, get_epoch=lambda: 1)) != first


def test_epoch_follows_the_probabilities_and_keeps_groups_together():
    probabilities, groups = np.tile([1, 0.5, 0.25, 0.25], 40), np.arange(160) // 4
    counts = np.zeros(160)
    for epoch in range(200):
        sampler = LengthGroupedStepSampler(
            [30] * 160, 8, 0, lambda e=epoch: e, groups, probabilities
        )
        drawn = np.concatenate(split_into_steps(sampler, 8))
        counts[drawn] += 1
        assert len(set(drawn)) == len(drawn) == 80
        assert (
            sum(len(set(groups[step])) for step in split_into_steps(sampler, 8))
            <= 40 + len(sampler) // 8
        )
    np.testing.assert_allclose(counts.reshape(40, 4).mean(0) / 200, probabilities[:4], atol=0.02)
