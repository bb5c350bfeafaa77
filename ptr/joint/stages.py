"""Inference on one batch of contexts: encode, tag, score the pairs, and rescore a few."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, Protocol

import numpy as np

from ptr.batching import Batch
from ptr.joint.contexts import ContextEncoder, EncodedContext
from ptr.joint.links import LinkScores, merge_by_score
from ptr.joint.packing import PairTable, decode_mentions, pack_contexts


class Stages(Protocol):
    """A joint model's computations. Label logits are calibrated, and no label is excluded."""

    @property
    def is_bucketed(self) -> bool:
        """Whether token counts should be padded to a few sizes."""

    @property
    def prompt_batch_size(self) -> int: ...

    def encode_contexts(self, batch: Batch) -> Any:
        """Return the `encoding` that the other stages take."""

    def tag_words(self, encoding: Any, batch: Batch) -> np.ndarray:
        """Return shape (words, levels, tags)."""

    def score_pairs(self, encoding: Any, batch: Batch) -> Sequence[np.ndarray]:
        """Return the pair head's label logits, the pair features, and any link logits."""

    def score_prompts(self, encoding: Any, batch: Batch) -> Sequence[np.ndarray]:
        """Return the prompt's label logits, and each mask's word logits."""


@dataclass(frozen=True)
class JointRunner:
    encoder: ContextEncoder

    def run_batch(
        self,
        stages: Stages,
        contexts: Sequence[EncodedContext],
        output_names: Sequence[str],
        screen: bool = True,
        uses_prompt: bool = True,
    ) -> list[list[Any]]:
        """Return, for each of `output_names`, one result per context.

        The names are "mentions", "pairs", "logits", "link_logits" and "word_logits", which has the
        words of all masks in one row. Without `screen`, the prompt rescores every pair that has a
        choice of labels. Without `uses_prompt`, it rescores none.
        """
        batch = pack_contexts(contexts, stages.is_bucketed)
        encoding = stages.encode_contexts(batch)
        if contexts[0].mentions is None:
            types = self.encoder.settings.entity_types
            mentions = decode_mentions(stages.tag_words(encoding, batch), contexts, types)
            contexts = [replace(c, mentions=m) for c, m in zip(contexts, mentions, strict=True)]
            contexts = [c.select_pairs(c) if c.select_pairs else c for c in contexts]
        table = PairTable(contexts, batch, self.encoder)
        outputs: dict[str, list[Any]] = {
            "mentions": [context.mentions for context in contexts],
            "pairs": table.list_pairs(),
        }
        if "logits" in output_names:
            links = "link_logits" in output_names and self.encoder.settings.links_mentions
            margin = (
                (self.encoder.settings.prompt_margin if screen else np.inf) if uses_prompt else 0
            )
            arrays = self._compute_logits(stages, encoding, table, margin, links)
            outputs["logits"], outputs["link_logits"] = map(table.split_by_context, arrays)
            if links:
                # In training, the head pools whole entities, not only the mentions of one name.
                linked = list(map(_link, contexts, outputs["link_logits"], strict=True))
                if any(map(operator.is_not, linked, contexts, strict=True)):
                    table = PairTable(linked, batch, self.encoder)
                    logits, _ = self._compute_logits(stages, encoding, table, margin, False)
                    outputs["logits"] = table.split_by_context(logits)
        if "word_logits" in output_names:
            indices = np.arange(len(table.label_masks))
            _, features, *_ = _run_pair_head(stages, encoding, table, indices)
            _, *word_logits = _run_prompts(stages, encoding, table, indices, features)
            outputs["word_logits"] = table.split_by_context(np.hstack(word_logits))
        return [outputs[name] for name in output_names]

    def _compute_logits(
        self, stages: Stages, encoding: Any, table: PairTable, margin: float, links: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """A link logit is NaN where the mentions differ in type, or without `links`."""
        settings, has_choice = self.encoder.settings, table.label_masks.sum(1) > 1
        logits = np.where(table.label_masks, np.float32(0), -np.inf)
        link_logits = np.full(len(logits), np.nan, np.float32)
        can_link = table.have_equal_types() & links
        indices = np.flatnonzero(has_choice | can_link)
        if not len(indices):
            return logits, link_logits
        head_logits, features, *others = _run_pair_head(stages, encoding, table, indices)
        logits[indices] += head_logits
        if links:
            link_logits[can_link] = others[0][can_link[indices], 0]
        if margin and (is_open := self._compute_margins(logits[indices]) < margin).any():
            indices, features = indices[is_open], features[is_open]
            prompt_logits, *_ = _run_prompts(stages, encoding, table, indices, features)
            logits[indices] += settings.prompt_weight * (prompt_logits - head_logits[is_open])
        return logits, link_logits

    def _compute_margins(self, logits: np.ndarray) -> np.ndarray:
        """Return the least change of a logit that would change each pair's labels."""
        if self.encoder.settings.is_multi_label:
            index = self.encoder.rules.labels.index(str(self.encoder.rules.negative))
            return np.abs(np.delete(logits, index, 1) - logits[:, [index]]).min(1)
        second, best = np.sort(logits)[:, -2:].T
        return best - second


def _link(context: EncodedContext, link_logits: np.ndarray) -> EncodedContext:
    """Return `context` itself if the scores merge none of its entities."""
    assert context.mentions is not None and context.pairs is not None
    entities = [mention.entity_index or 0 for mention in context.mentions]
    merged = merge_by_score(entities, LinkScores.from_logits(context.pairs, link_logits))
    mentions = [m._replace(entity_index=i) for m, i in zip(context.mentions, merged, strict=True)]
    return context if merged == entities else replace(context, mentions=mentions)


def _run_pair_head(
    stages: Stages, encoding: Any, table: PairTable, indices: np.ndarray
) -> list[np.ndarray]:
    batches = map(table.pack_pairs, table.iter_chunks(indices))
    outputs = [stages.score_pairs(encoding, batch) for batch in batches]
    return list(map(np.vstack, zip(*outputs, strict=True)))


def _run_prompts(
    stages: Stages, encoding: Any, table: PairTable, indices: np.ndarray, features: np.ndarray
) -> list[np.ndarray]:
    outputs = []
    for rows in map(list, batched(range(len(indices)), stages.prompt_batch_size, strict=False)):
        batch = table.pack_prompts(indices[rows], stages.is_bucketed)
        outputs.append(stages.score_prompts(encoding, batch | {"pair_features": features[rows]}))
    return list(map(np.vstack, zip(*outputs, strict=True)))
