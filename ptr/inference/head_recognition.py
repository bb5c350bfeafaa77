"""Raw text through a joint model: its entities and their relations, in one encoder pass."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from more_itertools import constrained_batches

from ptr.data.linking import link_by_name
from ptr.data.pairing import iter_contexts
from ptr.data.passages import list_nearby_pairs
from ptr.inference.decoding import find_relations
from ptr.inference.joint_scorer import JointScorer
from ptr.joint.contexts import EncodedContext, TokenMention
from ptr.joint.links import LinkScores
from ptr.schema.documents import Context, Document, Mention
from ptr.schema.predictions import SCORE_DECIMALS, PairScores, Prediction
from ptr.tokenization.words import TokenizedText
from ptr.utils.diagnostics import Diagnostics

_BATCH_CHARACTER_COUNT = 200_000
"""The tokenizer's output and the logits are large, so a long document is processed in parts."""
_NO_PAIRS = np.empty((0, 2), int)


class DecisionRule(NamedTuple):
    threshold: float | None = None
    screen: bool = True
    uses_prompt: bool = True
    """If False, the pairs of recognized mentions keep the pair head's scores."""


class FoundRelation(NamedTuple):
    context: Context
    subject: Mention
    object: Mention
    prediction: Prediction


@dataclass
class Recognition:
    """What was found in one document, with offsets into it.

    Overlapping windows may disagree, so a relation or link may have a span that is no mention.
    """

    mentions: list[Mention] = field(default_factory=list)
    relations: list[FoundRelation] = field(default_factory=list)
    unscored_contexts: set[Context] = field(default_factory=set)
    links: list[tuple[list[Mention], LinkScores]] = field(default_factory=list)

    def collect_links(self) -> LinkScores:
        """Return the link scores by indices into `mentions`."""
        indices = {mention: index for index, mention in enumerate(self.mentions)}
        pairs = [np.array([indices.get(m, -1) for m in x], int)[s.pairs] for x, s in self.links]
        probabilities = np.concatenate([[], *(scores.probabilities for _, scores in self.links)])
        is_valid = (stacked := np.vstack([_NO_PAIRS, *pairs])).min(1) >= 0
        return LinkScores(stacked[is_valid], probabilities[is_valid])


@dataclass(frozen=True)
class _Window:
    context: Context
    text: TokenizedText
    index: int
    tokens: range
    offset: int
    """A token's position in the window, minus its index in `text`."""
    own_tokens: range
    """A mention is taken from the window that has its first token nearest to the middle."""

    def to_mention(self, mention: TokenMention) -> Mention:
        start = self.text.offsets.item(mention.first - self.offset, 0)
        end = self.text.offsets.item(mention.last - self.offset, 1)
        return Mention(start, end, mention.type, score=round(mention.score or 0, SCORE_DECIMALS))


@dataclass(frozen=True)
class HeadRecognizer:
    scorer: JointScorer

    def recognize(
        self, documents: Mapping[int, Document], diagnostics: Diagnostics, rule: DecisionRule | None
    ) -> dict[int, Recognition]:
        """Without `rule`, no relations are returned."""
        encoder, results = self.scorer.encoder, {index: Recognition() for index in documents}
        names = ["mentions"]
        if rule or encoder.settings.links_mentions:
            names += ["pairs", "logits", "link_logits"]
        for batch in constrained_batches(
            iter_contexts(documents, encoder.settings.max_distance),
            _BATCH_CHARACTER_COUNT,
            get_len=lambda each: len(each[1].text),
            strict=False,
        ):
            tokenized = encoder.tokenize([context.text for _, context in batch])
            windows = [
                (results[index], window)
                for (index, context), text in zip(batch, tokenized, strict=True)
                for window in self._iter_windows(context, text)
            ]
            inputs = [self._encode_window(*each, diagnostics) for each in windows]
            options = {"screen": rule.screen, "uses_prompt": rule.uses_prompt} if rule else {}
            outputs = self.scorer.backend.run(inputs, names, diagnostics, **options)
            for (result, window), *output in zip(windows, *outputs, strict=True):
                self._add_output(result, window, rule, *output)
        return results

    def _iter_windows(self, context: Context, text: TokenizedText) -> Iterator[_Window]:
        encoder = self.scorer.encoder
        windows = list(encoder.iter_windows(text))
        middles = [(following.start + each.stop) // 2 for each, following in pairwise(windows)]
        for index, own in enumerate(pairwise([0, *middles, len(text.ids)])):
            tokens = windows[index]
            yield _Window(context, text, index, tokens, encoder.get_offset(tokens), range(*own))

    def _encode_window(
        self, result: Recognition, window: _Window, diagnostics: Diagnostics
    ) -> EncodedContext:
        encoded = self.scorer.encoder.encode_window(window.text, window.tokens)
        if not window.context.passage and len(window.tokens) < len(window.text.ids):
            # A long sentence's pairs are scored once all of its mentions are known.
            result.unscored_contexts.add(window.context)
            return replace(encoded, pairs=_NO_PAIRS)

        def select_pairs(found: EncodedContext) -> EncodedContext:
            if window.context.passage:
                found = self._select_nearby_pairs(window, found)
            all_count = math.perm(len(found.mentions or ()), 2)
            diagnostics.count_pairs(all_count if found.pairs is None else len(found.pairs))
            return found

        return replace(encoded, select_pairs=select_pairs)

    def _select_nearby_pairs(self, window: _Window, encoded: EncodedContext) -> EncodedContext:
        encoder, found, passage = (
            self.scorer.encoder,
            encoded.mentions or [],
            window.context.passage,
        )
        assert passage and encoder.settings.max_distance is not None
        mentions = list(map(window.to_mention, found))
        if encoder.settings.links_mentions:
            indices = link_by_name(window.context.text, mentions)
            found = [m._replace(entity_index=i) for m, i in zip(found, indices, strict=True)]
        nearby = list_nearby_pairs(mentions, encoder.settings.max_distance, passage.overlap_start)
        pairs = np.array(nearby, int).reshape(-1, 2)
        spans = np.array([each[:2] for each in found], int).reshape(-1, 2) - window.offset
        is_own = encoder.find_windows(window.text, spans[pairs]) == window.index
        return replace(encoded, mentions=found, pairs=pairs[is_own])

    def _add_output(
        self,
        result: Recognition,
        window: _Window,
        rule: DecisionRule | None,
        found: Sequence[TokenMention],
        *scores: Any,
    ) -> None:
        context, settings = window.context, self.scorer.pair_settings
        mentions = [window.to_mention(each).shift(context.start) for each in found]
        end = context.start + (
            context.passage.overlap_start if context.passage else len(context.text)
        )
        result.mentions += [
            mention
            for mention, each in zip(mentions, found, strict=True)
            if each.first - window.offset in window.own_tokens and mention.start < end
        ]
        if not (scores and len(scores[0])):
            return
        pairs, logits, link_logits = scores
        if settings.links_mentions:
            result.links.append((mentions, LinkScores.from_logits(pairs, link_logits)))
        pair_scores = PairScores(logits, (), settings.is_multi_label)
        for row, label in (
            find_relations(pair_scores, self.scorer.rules, rule.threshold) if rule else ()
        ):
            subject, object_ = (mentions[index] for index in pairs[row])
            result.relations.append(FoundRelation(context, subject, object_, Prediction(*label)))
