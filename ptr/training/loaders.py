"""Data loaders for a dataset that has a `collate` method."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch.utils.data import DataLoader, RandomSampler, SequentialSampler
from transformers import TrainingArguments

from ptr.training.arguments import get_data_seed
from ptr.training.sampler import LengthGroupedStepSampler
from ptr.utils.errors import ArgumentError, suggest_closest_name

_PLAIN_SAMPLERS = {"random": RandomSampler, "sequential": SequentialSampler}


def create_training_loader(
    dataset: Any,
    lengths: Sequence[int],
    args: TrainingArguments,
    get_epoch: Callable[[], int],
    **sampler_options: Any,
) -> DataLoader[Any]:
    """`sampler_options` go to `LengthGroupedStepSampler`."""
    strategy = args.train_sampling_strategy
    sampler: Iterable[int]
    if strategy == "group_by_length":
        batch_size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        seed = get_data_seed(args)
        sampler = LengthGroupedStepSampler(lengths, batch_size, seed, get_epoch, **sampler_options)
    elif strategy in _PLAIN_SAMPLERS:
        sampler = _PLAIN_SAMPLERS[strategy](dataset)
    else:
        suggestion = suggest_closest_name(strategy, ["group_by_length", *_PLAIN_SAMPLERS])
        raise ArgumentError(f"`train_sampling_strategy` cannot be {strategy!r}. {suggestion}")
    return create_loader(dataset, args, sampler, args.train_batch_size, args.dataloader_drop_last)


def create_loader(
    dataset: Any,
    args: TrainingArguments,
    sampler: Iterable[int],
    batch_size: int,
    drop_last: bool = False,
) -> DataLoader[Any]:
    return DataLoader(
        dataset,
        batch_size,
        sampler=sampler,
        collate_fn=dataset.collate,
        drop_last=drop_last,
        num_workers=args.dataloader_num_workers,
        pin_memory=args.dataloader_pin_memory,
        persistent_workers=args.dataloader_persistent_workers,
        prefetch_factor=args.dataloader_prefetch_factor,
    )
