"""Encoded inputs to batches of arrays, which torch and onnxruntime both read.

A packed batch is one sequence of tokens without padding. Its `*_indices` arrays are padded tables
of indices into that sequence, and say which tokens attend to which.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ptr.tokenization.prompt_encoder import EncodedPair
from ptr.tokenization.tokenizer import EncodedSequence

type Batch = dict[str, np.ndarray]

DISTANCE_CLASS_COUNT = 16
"""The classes of the distance between two mentions, in each direction."""
_MENTION_MARGIN = 1
"""How many context tokens a prompt attends to beyond its two mentions."""
_OVERFLOW_FACTOR, _MAX_OVERFLOW = 8, 1024
_ONNX_INPUT_NAMES = {
    "label_mask": "allowed_labels",
    "token_indices": "text_rows",
    "token_mask": "text_mask",
    "output_indices": "output_rows",
    "prompt_token_indices": "prompt_rows",
    "key_indices": "prompt_keys",
    "key_mask": "prompt_mask",
    "mention_indices": "link_rows",
    "mention_mask": "link_mask",
    "distance_classes": "distances",
}
"""Stored in every model.onnx."""


class EncodedInput(Protocol):
    @property
    def shared_ids(self) -> tuple[int, ...]:
        """The leading tokens that a batch encodes once for all inputs that have them."""

    def __len__(self) -> int: ...


def get_sort_length(encoded: EncodedInput) -> int:
    """Sorting by this groups similar lengths, and keeps the pairs of a shared context together."""
    return len(encoded.shared_ids) or len(encoded)


def sort_longest_first(inputs: Sequence[EncodedInput]) -> list[int]:
    """Return indices into `inputs`. With the longest first, running out of memory fails early."""
    return sorted(range(len(inputs)), key=lambda index: -get_sort_length(inputs[index]))


def batch_by_token_count(
    inputs: Sequence[EncodedInput], target_token_count: int, contexts_only: bool = False
) -> list[list[int]]:
    """Group indices of `inputs`, longest first, into batches of about `target_token_count`."""
    batches: list[list[int]] = []
    token_budget, previous_ids = 0, None
    for index in sort_longest_first(inputs):
        shared_ids = inputs[index].shared_ids
        # Encoding a context again for a few more prompts costs more than a larger batch does.
        overflow = min(_OVERFLOW_FACTOR * len(shared_ids), _MAX_OVERFLOW)
        if token_budget + overflow * (shared_ids == previous_ids) <= 0:
            batches.append([])
            token_budget, previous_ids = target_token_count, None
        batches[-1].append(index)
        token_budget -= 1 if contexts_only else len(inputs[index]) - len(shared_ids)
        token_budget -= len(shared_ids) * (shared_ids != previous_ids)
        previous_ids = shared_ids
    return batches


def pad_sequences(rows: Sequence[Sequence[int]], pad_value: int) -> np.ndarray:
    indices, is_token = build_index_table([len(row) for row in rows])
    return np.where(is_token, np.concatenate(rows)[indices], pad_value)


def pad_input_ids(rows: Sequence[Sequence[int]], pad_token_id: int) -> Batch:
    """Return the padded inputs that any transformers encoder takes."""
    _, is_token = build_index_table([len(row) for row in rows])
    input_ids = pad_sequences(rows, pad_token_id)
    return {"input_ids": input_ids, "attention_mask": is_token.astype(np.int64)}


def pad_pairs(pairs: Sequence[EncodedPair], pad_token_id: int) -> Batch:
    return _stack_masks(pairs) | pad_input_ids([pair.input_ids for pair in pairs], pad_token_id)


def pack_sequences(sequences: Sequence[EncodedSequence], bucketed: bool = False) -> Batch:
    """Concatenate `sequences`, each of which attends only to itself.

    `bucketed` pads the token count to one of a few sizes, since a CPU compiles bf16 per shape.
    """
    batch = pack_tokens([each.input_ids for each in sequences])
    batch["type_ids"] = np.concatenate([each.type_ids for each in sequences])
    batch["position_ids"] = np.concatenate([each.position_ids for each in sequences])
    return pad_to_bucket(batch) if bucketed else batch


def pack_pairs(
    pairs: Sequence[EncodedPair], bucketed: bool = False, contexts_only: bool = False
) -> Batch:
    """Concatenate the distinct contexts of `pairs`, and separately their prompts, if they have any.

    A context attends to itself. A prompt attends to itself, and to its context from one mention
    to the other. So no pair's scores depend on the rest of its batch.

    With `contexts_only`, only the pair features are valid. One prompt stays, so no array is empty.
    """
    contexts: dict[tuple[int, ...], int] = {}
    context_indices = np.array([contexts.setdefault(p.context_ids, len(contexts)) for p in pairs])
    batch = _stack_masks(pairs) | pack_tokens(list(contexts))
    token_indices = batch["token_indices"]
    if not pairs[0].prompt_ids:
        batch["mask_positions"] += token_indices[context_indices, :1]
        return pad_to_bucket(batch) if bucketed else batch

    mentions = np.array([pair.mention_positions for pair in pairs])
    batch |= pack_mentions(batch, context_indices, mentions)
    scored = slice(1 if contexts_only else None)
    lengths = np.array([[len(pair.context_ids)] for pair in pairs[scored]])
    prompts = [pair.prompt_ids for pair in pairs[scored]], batch["mask_positions"][scored] - lengths
    preceding_count = len(batch["input_ids"]) if bucketed else None
    return batch | pack_prompts(
        batch, context_indices[scored], mentions[scored], *prompts, preceding_count
    )


def pack_mentions(contexts: Batch, context_indices: np.ndarray, mentions: np.ndarray) -> Batch:
    """Return the inputs of the pair features.

    `mentions` has a row per pair: the subject's first and last position, then the object's.
    """
    positions = np.arange(contexts["token_indices"].shape[1])
    # For each mention's first and last token: the span of the other mention.
    others = mentions[:, [[2, 3], [2, 3], [0, 1], [0, 1]], None]
    return {
        "mention_indices": context_indices[:, None] * len(positions) + mentions,
        "mention_mask": (others[:, :, 0] <= positions) & (positions <= others[:, :, 1]),
        "distance_classes": compute_distance_classes(mentions),
    }


def pack_prompts(
    contexts: Batch,
    context_indices: np.ndarray,
    mentions: np.ndarray,
    prompt_ids: Sequence[Sequence[int]],
    mask_positions: np.ndarray,
    bucket_offset: int | None = None,
) -> Batch:
    """Concatenate prompts that attend to packed `contexts`. `mask_positions` index each prompt.

    With `bucket_offset`, that many tokens and the prompts' are padded to a bucket together.
    """
    token_indices, prompts = contexts["token_indices"], pack_tokens(prompt_ids)
    positions = np.arange(token_indices.shape[1])
    lengths = contexts["token_mask"].sum(1, keepdims=True)[context_indices]
    first = mentions.min(1, keepdims=True) - _MENTION_MARGIN
    last = mentions.max(1, keepdims=True) + _MENTION_MARGIN
    is_special = (positions == 0) | (positions == lengths - 1)
    is_between = (first <= positions) & (positions <= last) & (positions < lengths)
    is_prompt, prompt_indices = prompts.pop("token_mask"), prompts["token_indices"]
    is_key = np.hstack([is_special | is_between, is_prompt])
    # Keys index the context tokens, followed by the prompt tokens.
    keys = [token_indices[context_indices], prompt_indices + len(contexts["input_ids"])]
    key_order, key_mask = build_index_table(is_key.sum(1))
    # A prompt's positions continue from the last context token that it attends to.
    prompts["position_ids"] += np.minimum(lengths, last + 2)[:, 0].repeat(is_prompt.sum(1))
    prompts = prompts if bucket_offset is None else pad_to_bucket(prompts, bucket_offset)
    return {
        "key_mask": key_mask,
        "key_indices": np.hstack(keys)[is_key][key_order],
        "mask_positions": prompt_indices[:, :1] + mask_positions,
        **{f"prompt_{name}": array for name, array in prompts.items()},
    }


def pack(prompts: Sequence[EncodedPair], contexts_only: bool = False) -> Batch:
    """Return the inputs of a relation model's model.onnx."""
    return to_onnx_inputs(pack_pairs(prompts, contexts_only=contexts_only))


def to_onnx_inputs(batch: Batch) -> Batch:
    """Join the contexts and prompts of a packed `batch`, and give its arrays their stored names."""
    batch = dict(batch)
    if "prompt_input_ids" in batch:
        for name in ("mask_positions", "prompt_token_indices"):
            batch[name] = batch[name] + len(batch["input_ids"])
        offsets = {"input_ids": 0, "position_ids": 0, "output_indices": batch["token_indices"].size}
        for name, offset in offsets.items():
            batch[name] = np.concatenate([batch[name], batch.pop(f"prompt_{name}") + offset])
    return {get_onnx_input_name(name): array for name, array in batch.items()}


def get_onnx_input_name(name: str) -> str:
    return _ONNX_INPUT_NAMES.get(name, name)


def compute_distance_classes(mentions: np.ndarray) -> np.ndarray:
    firsts, lasts = mentions[:, ::2], mentions[:, 1::2]
    distances = (firsts.max(1) - lasts.min(1)).clip(min=1)
    classes = (1.5 * np.log2(distances)).astype(np.int64).clip(max=DISTANCE_CLASS_COUNT - 1)
    return classes + DISTANCE_CLASS_COUNT * (firsts[:, 0] < firsts[:, 1])


def _stack_masks(pairs: Sequence[EncodedPair]) -> Batch:
    # The Trainer counts a batch's examples by its first entry.
    return {
        "mask_positions": np.array([pair.mask_positions for pair in pairs]),
        "label_mask": np.array([pair.label_mask for pair in pairs]),
    }


def pack_tokens(rows: Sequence[Sequence[int]]) -> Batch:
    token_indices, token_mask = build_index_table([len(row) for row in rows])
    return {
        "input_ids": np.concatenate(rows),
        "position_ids": token_mask.nonzero()[1],
        "token_indices": token_indices,
        "token_mask": token_mask,
        # Where each token is in the flattened `token_indices`.
        "output_indices": np.flatnonzero(token_mask),
    }


def pad_to_bucket(batch: Batch, preceding_count: int = 0) -> Batch:
    """Pad the token count, with `preceding_count`, to one of eight sizes per power of two."""
    length = preceding_count + len(batch["input_ids"])
    padding = 0, -length % max(16, 2 ** (length.bit_length() - 4))
    return {name: np.pad(each, padding) if each.ndim == 1 else each for name, each in batch.items()}


def build_index_table(lengths: Sequence[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of consecutive runs, each padded with its last, and the unpadded mask."""
    column = np.asarray(lengths)[:, None]
    steps = np.arange(column.max())
    return column.cumsum(0) - column + np.minimum(steps, column - 1), steps < column
