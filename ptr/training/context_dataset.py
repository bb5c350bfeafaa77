"""A joint model's training set. An item is a context, which is augmented and encoded per epoch."""

import logging
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from ptr.data.labeled_contexts import LabeledContext, MentionSwapper
from ptr.data.spans import Offsets
from ptr.joint.annotations import UNKNOWN_TAG, AnnotatedContext
from ptr.joint.contexts import ContextEncoder, TokenMention
from ptr.joint.tags import OUTSIDE, WordSpan, encode_tags
from ptr.schema.documents import CandidatePair, Mention, list_entity_indices
from ptr.storage.entity_vocabulary import UNTYPED
from ptr.storage.schemas import JointPlan
from ptr.tokenization.words import TokenizedText
from ptr.training.context_set import ContextSet
from ptr.training.dataset import IGNORED_LABEL
from ptr.training.sampler import PADDING_INDEX

logger = logging.getLogger(__name__)

TYPE_DROPOUT = 0.15
"""Given entities may have no types, and a recognized entity may have the wrong one."""
_MAX_PAIR_COUNT = 2000
"""Of one context in one step. Beyond it, negatives are sampled."""


class ContextDataset(Dataset[AnnotatedContext | None]):
    """An item is an `AnnotatedContext`, or None for the sampler's `PADDING_INDEX`."""

    def __init__(
        self,
        context_set: ContextSet,
        original_pairs: Sequence[CandidatePair],
        encoder: ContextEncoder,
        plan: JointPlan,
        seed: int,
    ) -> None:
        self.original_pairs, self.contexts = original_pairs, context_set.contexts
        encoder.check_mentions_fit(original_pairs)
        self.get_epoch: Callable[[], int] = int
        self._encoder, self.plan, self._seed = encoder, plan, seed
        self._swapper = MentionSwapper(self.contexts)
        self._type_ids = {type_.casefold(): id_ for id_, type_ in enumerate(plan.entity_types)}
        self._label_ids = {label: id_ for id_, label in enumerate(encoder.rules.labels)}
        self._items: list[tuple[int, range]] = []
        self.lengths, self.truncated_count = [], 0
        for index in context_set.order:
            (text,) = encoder.tokenize([self.contexts[index].text])
            windows = list(encoder.iter_windows(text))
            self._items += [(index, window) for window in windows]
            self.lengths += [len(window) + 1 for window in windows]
            self.truncated_count += len(windows) > 1 and plan.max_distance is None
        if self.truncated_count:
            logger.warning(
                "%d texts exceed %d tokens, and are read in overlapping windows. A relation whose "
                "mentions share no window is not learned.",
                self.truncated_count,
                encoder.max_length,
            )
        probabilities = context_set.sampling_probabilities
        self.sampling_probabilities = probabilities[[index for index, _ in self._items]]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> AnnotatedContext | None:
        if index == PADDING_INDEX:
            return None
        # The same item is drawn however a step is split over ranks, and after resuming.
        return self.encode_item(index, random.Random(f"{self._seed} {self.get_epoch()} {index}"))

    def collate(self, items: Iterable[AnnotatedContext | None]) -> dict[str, Any]:
        """The Trainer counts a step's contexts by `labels`."""
        contexts = list(filter(None, items))
        # A rank without contexts must still join the backward pass, so it runs an ignored one.
        labels = torch.tensor([0] * len(contexts) or [IGNORED_LABEL])
        return {"labels": labels, "contexts": contexts or [self.encode_item(0)]}

    def sample_items(self, token_count: int) -> list[AnnotatedContext]:
        """Return evenly spaced items, without augmentation, of about `token_count` in all."""
        step = math.ceil(sum(self.lengths) / token_count)
        return [self.encode_item(index) for index in range(0, len(self), step)]

    def iter_digest_inputs(self) -> Iterator[str]:
        def describe(mention: Mention) -> tuple[object, ...]:
            return *mention.offsets, mention.type

        for index, window in self._items:
            context = self.contexts[index]
            labels = [
                (*map(describe, k), max(v, key=v.__getitem__)) for k, v in context.pairs.items()
            ]
            yield repr((context.text, len(window), [*map(describe, context.entities)], labels))

    def encode_item(self, index: int, generator: random.Random | None = None) -> AnnotatedContext:
        """Without `generator`, the context is not augmented."""
        (context_index, window), encoder = self._items[index], self._encoder
        context = self.contexts[context_index]
        is_complete = len(window) < encoder.window_length and not window.start
        if generator and is_complete:
            context = self._swapper.swap(context, self.plan.swap_probability, generator)
        (text,) = encoder.tokenize([context.text])
        window = next(encoder.iter_windows(text)) if is_complete else window
        encoded, offset = encoder.encode_window(text, window), encoder.get_offset(window)

        mentions: dict[Mention, TokenMention] = {}
        distinct = dict.fromkeys([*context.entities, *(m for p in context.pairs for m in p)])
        for mention, entity_index in zip(distinct, list_entity_indices(distinct), strict=True):
            first, last = text.find_tokens(mention.offsets)
            if first in window and last in window:
                is_dropped = generator and generator.random() < TYPE_DROPOUT
                type_ = None if is_dropped else mention.type
                mentions[mention] = TokenMention(
                    first + offset, last + offset, type_, None, entity_index
                )
        pairs = [pair for pair in context.pairs if all(each in mentions for each in pair)]
        prompt_count = 0
        if generator:
            generator.shuffle(pairs)
            prompt_count = self.plan.prompt_count * (
                generator.random() < self.plan.prompt_probability
            )
        pairs.sort(key=lambda pair: context.pairs[pair].get(str(encoder.rules.negative), 0))
        pairs, indices = pairs[:_MAX_PAIR_COUNT], {each: i for i, each in enumerate(mentions)}
        targets = np.zeros((len(pairs), len(self._label_ids)), np.float32)
        for row, pair in zip(targets, pairs, strict=True):
            for label, weight in context.pairs[pair].items():
                row[self._label_ids[label]] = weight
        pair_indices = np.array([[indices[each] for each in pair] for pair in pairs], int)
        return AnnotatedContext(
            replace(encoded, mentions=[*mentions.values()], pairs=pair_indices.reshape(-1, 2)),
            self._encode_tags(context, text, encoded.words - offset),
            targets,
            context.has_all_entities,
            context.has_all_relations,
            prompt_count,
        )

    def _encode_tags(
        self, context: LabeledContext, text: TokenizedText, words: np.ndarray
    ) -> np.ndarray:
        """`words` are those of one window, as indices into `text`."""
        starts, ends = text.offsets[words[:, 0], 0], text.offsets[words[:, 1], 1]

        def find_words(span: Offsets) -> tuple[int, int]:
            return int(ends.searchsorted(span[0], "right")), int(starts.searchsorted(span[1])) - 1

        spans = [
            WordSpan(first, last, self._type_ids[(mention.type or UNTYPED).casefold()])
            for mention in context.entities
            for first, last in [find_words(mention.offsets)]
            if first <= last
        ]
        tags = encode_tags(spans, len(words), self.plan.level_count)
        for first, last in map(find_words, context.unknown_spans):
            rows = tags[first : last + 1]
            rows[(rows == OUTSIDE).all(1)] = UNKNOWN_TAG
        return tags
