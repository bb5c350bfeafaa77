"""The inputs of a joint model's stages, for one batch of contexts."""

from collections.abc import Iterator, Sequence

import numpy as np

from ptr.batching import (
    Batch,
    build_index_table,
    compute_distance_classes,
    pack_prompts,
    pack_tokens,
    pad_to_bucket,
)
from ptr.joint.contexts import ContextEncoder, EncodedContext, TokenMention
from ptr.joint.tags import decode_spans
from ptr.storage.entity_vocabulary import UNTYPED

WORD_TOKEN_COUNT = 4
_PAIR_CHUNK_SIZE = 2048


def pack_contexts(contexts: Sequence[EncodedContext], bucketed: bool = False) -> Batch:
    batch = pack_tokens([context.input_ids for context in contexts])
    starts = batch["token_indices"][:, 0]
    words = np.vstack([each.words + start for each, start in zip(contexts, starts, strict=True)])
    # A word's tag depends on its first and last token, and on their neighbors.
    indices = np.hstack([words, words + np.array([-1, 1])]).clip(0, len(batch["input_ids"]) - 1)
    return (pad_to_bucket(batch) if bucketed else batch) | {"word_indices": indices}


def decode_mentions(
    tag_logits: np.ndarray, contexts: Sequence[EncodedContext], entity_types: Sequence[str]
) -> list[list[TokenMention]]:
    types = [None if each == UNTYPED else each for each in entity_types]
    all_spans = decode_spans(tag_logits, [len(context.words) for context in contexts])
    return [
        [TokenMention(words[a][0], words[b][1], types[id_], score) for a, b, id_, score in spans]
        for words, spans in zip((c.words.tolist() for c in contexts), all_spans, strict=True)
    ]


def list_ordered_pairs(mention_count: int) -> np.ndarray:
    """Return shape (pairs, 2), in the order of `itertools.permutations`."""
    return np.argwhere(~np.eye(mention_count, dtype=bool))


class PairTable:
    """The pairs of packed `contexts`, which have their mentions. Methods take indices of pairs."""

    def __init__(
        self, contexts: Sequence[EncodedContext], batch: Batch, encoder: ContextEncoder
    ) -> None:
        self._contexts, self._batch, self._encoder = contexts, batch, encoder
        self._mentions = [mention for context in contexts for mention in context.mentions or ()]
        counts = [len(context.mentions or ()) for context in contexts]
        self._starts = np.cumsum([0, *counts])
        pairs = [
            (list_ordered_pairs(count) if context.pairs is None else context.pairs) + start
            for context, count, start in zip(contexts, counts, self._starts, strict=False)
        ]
        self._pairs = np.vstack(pairs)
        self.context_indices = np.repeat(range(len(contexts)), list(map(len, pairs)))
        self._spans = np.array([each[:2] for each in self._mentions], int).reshape(-1, 2)
        firsts: dict[tuple[int, int | None], int] = {}
        keys = [(i, m.entity_index) for i, c in enumerate(contexts) for m in c.mentions or ()]
        self._entity_indices = np.array(
            [i if key[1] is None else firsts.setdefault(key, i) for i, key in enumerate(keys)], int
        )
        # The id 0 is for a mention whose type is absent or unknown.
        ids = {type_.casefold(): id_ for id_, type_ in enumerate(encoder.settings.entity_types, 1)}
        types = [mention.type for mention in self._mentions]
        self._type_ids = np.array([ids.get(t.casefold(), 0) if t else 0 for t in types], int)
        rules = [encoder.rules[label] for label in encoder.rules.labels]
        roles = {
            type_: [
                (rule.allows_types(type_, None), rule.allows_types(None, type_)) for rule in rules
            ]
            for type_ in set(types)
        }
        allowed = np.array([roles[type_] for type_ in types], bool).reshape(-1, len(rules), 2)
        self.label_masks = allowed[self._pairs[:, 0], :, 0] & allowed[self._pairs[:, 1], :, 1]

    def split_by_context(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, self.context_indices.searchsorted(range(1, len(self._contexts))))

    def list_pairs(self) -> list[np.ndarray]:
        """Return each context's pairs, as indices of its mentions."""
        return self.split_by_context(self._pairs - self._starts[self.context_indices, None])

    def have_equal_types(self) -> np.ndarray:
        return np.equal(*self._type_ids[self._pairs].T)

    def get_entity_indices(self) -> np.ndarray:
        """Return shape (pairs, 2). Each entity of the batch has its own index."""
        return self._entity_indices[self._pairs]

    def have_known_entities(self) -> np.ndarray:
        is_known = np.array([each.entity_index is not None for each in self._mentions], bool)
        return is_known[self._pairs].all(1)

    def iter_chunks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        return (indices[i : i + _PAIR_CHUNK_SIZE] for i in range(0, len(indices), _PAIR_CHUNK_SIZE))

    def pack_pairs(self, indices: np.ndarray) -> Batch:
        """Return the inputs of the pair head, for ascending `indices`.

        What concerns one mention is computed once, in a table of shape (contexts, mentions).
        """
        contexts, rows, pair_counts = np.unique(
            self.context_indices[indices], return_inverse=True, return_counts=True
        )
        starts = self._starts[contexts, None]
        table, is_mention = build_index_table(np.diff(self._starts)[contexts])
        table += starts - table[:, :1]
        spans, entities, width = self._spans[table], self._entity_indices[table], table.shape[1]
        columns = self._pairs[indices] - starts[rows]
        pair_mentions = rows[:, None] * width + columns
        token_indices = self._batch["token_indices"][contexts]
        positions, mentions = np.arange(token_indices.shape[1]), self._get_positions(indices)
        after, before = mentions[:, 1::2].min(1)[:, None], mentions[:, ::2].max(1)[:, None]
        is_between = (after < positions) & (positions < before)
        is_inside = (spans[..., :1] <= positions) & (positions <= spans[..., 1:])
        context_pairs, is_pair = build_index_table(pair_counts)
        weights = {
            "between_weights": is_between / is_between.sum(1, keepdims=True).clip(min=1),
            "mention_weights": is_inside,
            "entity_weights": (entities[:, :, None] == entities[:, None]) & is_mention[:, None],
        }
        return {name: each.astype(np.float32) for name, each in weights.items()} | {
            "context_token_indices": token_indices,
            "mention_token_indices": token_indices[:, :1, None] + spans,
            "mention_row_indices": contexts[:, None, None] * len(positions) + spans,
            "type_ids": self._type_ids[table],
            "pair_mentions": pair_mentions,
            # Into shape (contexts, mentions, mentions): each mention's attention to the other.
            "pair_cells": pair_mentions * width + columns[:, ::-1],
            "context_pairs": context_pairs,
            "pair_slots": np.flatnonzero(is_pair),
            "distance_classes": compute_distance_classes(mentions),
        }

    def pack_prompts(self, indices: np.ndarray, bucketed: bool = False) -> Batch:
        context_indices = self.context_indices[indices]
        prompts = [
            self._encoder.build_prompt(self._contexts[index].input_ids, *mentions)
            for index, pair in zip(context_indices, self._pairs[indices], strict=True)
            for mentions in [[self._mentions[each] for each in pair]]
        ]
        ids, mask_positions = zip(*prompts, strict=True)
        mentions = self._get_positions(indices)
        batch = pack_prompts(
            self._batch,
            context_indices,
            mentions,
            ids,
            np.array(mask_positions),
            0 if bucketed else None,
        )
        # After a full window, the encoder has no further positions.
        batch["prompt_position_ids"] = batch["prompt_position_ids"].clip(
            max=self._encoder.max_length - 1
        )
        return self._batch | batch | {"distance_classes": compute_distance_classes(mentions)}

    def _get_positions(self, indices: np.ndarray) -> np.ndarray:
        return self._spans[self._pairs[indices]].reshape(-1, 4)
