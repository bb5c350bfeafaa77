"""Scoring given pairs with a joint model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptr.backends.base import Backend
from ptr.data.entity_types import compute_label_masks
from ptr.data.validation import check_template_fields
from ptr.inference.pair_scorer import format_prompt
from ptr.joint.contexts import ContextEncoder, EncodedContext, TokenMention
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, list_entity_indices
from ptr.schema.predictions import PairScores
from ptr.storage.entity_vocabulary import EntityVocabulary
from ptr.storage.schemas import PairSettings
from ptr.tokenization.words import TokenizedText
from ptr.utils.diagnostics import Diagnostics


@dataclass(frozen=True)
class JointScorer:
    backend: Backend[EncodedContext]
    encoder: ContextEncoder
    entity_vocabulary: EntityVocabulary
    uses_default_tagger, scores_all_pairs = False, True

    @property
    def rules(self) -> Rules:
        return self.encoder.rules

    @property
    def pair_settings(self) -> PairSettings:
        return self.encoder.settings

    def score(
        self,
        pairs: Sequence[CandidatePair],
        diagnostics: Diagnostics,
        explain: bool = False,
        screen: bool | None = None,
    ) -> PairScores:
        """If `screen` is False, the prompt rescores every pair."""
        rules = self.rules
        check_template_fields(pairs, rules)
        masks = np.array(compute_label_masks(pairs, rules, True, diagnostics), bool)
        masks = masks.reshape(len(pairs), len(rules.labels))
        # A pair that is not scored has the negative label, or the only one that its types allow.
        has_choice = masks.sum(1) > 1
        is_negative = np.array([label == rules.negative for label in rules.labels])
        logits = np.where(masks & (is_negative | ~has_choice[:, None]), np.float32(0), -np.inf)
        indices = np.flatnonzero(has_choice).tolist()
        self._run_pairs(pairs, indices, logits, "logits", diagnostics, screen is not False)
        word_logits = self.score_words(pairs) if explain else ()
        return PairScores(logits, word_logits, self.pair_settings.is_multi_label)

    def score_words(self, pairs: Sequence[CandidatePair]) -> list[np.ndarray]:
        """Return each mask's word logits. A separate run cannot change a score by rounding."""
        ends = np.cumsum(list(map(len, self.rules.mask_words)))
        word_logits = np.empty((len(pairs), ends[-1]), np.float32)
        self._run_pairs(pairs, range(len(pairs)), word_logits, "word_logits", Diagnostics())
        return np.split(word_logits, ends[:-1], axis=1)

    def format_sentence(self, pair: CandidatePair, label: str) -> str:
        return format_prompt(self.rules, pair, label)

    def _run_pairs(
        self,
        pairs: Sequence[CandidatePair],
        indices: Iterable[int],
        output: np.ndarray,
        output_name: str,
        diagnostics: Diagnostics,
        screen: bool = True,
    ) -> None:
        """Write the rows `indices` of `output`."""
        groups = defaultdict(list)
        for index in indices:
            groups[pairs[index].context.text, pairs[index].context.passage].append(index)
        tokenized = self.encoder.tokenize([text for text, _ in groups])
        contexts, order = [], []
        for text, (_, passage), members in zip(tokenized, groups, groups.values(), strict=True):
            # A passage has too many distant pairs for each to get a context of its own.
            skips_distant = bool(passage) and output_name == "logits"
            for context, rows in self._encode_pairs(
                text, [pairs[i] for i in members], skips_distant
            ):
                contexts.append(context)
                order += [members[row] for row in rows]
            length = self.encoder.max_length
            for _ in () if passage else members:
                diagnostics.count_input(len(text.ids) - self.encoder.window_length + length, length)
        if contexts:
            (arrays,) = self.backend.run(contexts, [output_name], diagnostics, screen=screen)
            output[order] = np.vstack(arrays)

    def _encode_pairs(
        self, text: TokenizedText, pairs: Sequence[CandidatePair], skips_distant: bool
    ) -> Iterator[tuple[EncodedContext, list[int]]]:
        """Yield contexts of `text`, each with the indices of the `pairs` that it has.

        A long text's pair is read in the window that it is most central in. If no window has both
        mentions, the tokens around each are joined, unless `skips_distant` is set.
        """
        encoder, passage = self.encoder, pairs[0].context.passage
        ids: dict[Any, int] = {}
        for mention in passage.mentions if passage else ():
            ids.setdefault(mention, len(ids))
        rows = np.array(
            [[ids.setdefault(m, len(ids)) for m in (pair.subject, pair.object)] for pair in pairs]
        )
        mentions, entity_indices = list(ids), list_entity_indices(ids)
        spans = np.array([text.find_tokens(mention.offsets) for mention in mentions])
        windows = list(encoder.iter_windows(text))
        groups: dict[Sequence[int], list[int]] = defaultdict(list)
        for index, window in enumerate(encoder.find_windows(text, spans[rows]).tolist()):
            if window >= 0:
                groups[windows[window]].append(index)
            elif not skips_distant:
                pair_spans = spans[rows[index]].tolist()
                groups[encoder.select_tokens(text, pairs[index], pair_spans)].append(index)
        for retained, members in groups.items():
            local = np.unique(rows[members])
            if passage and isinstance(retained, range):
                # An entity is pooled over all of its mentions in the window.
                local = np.flatnonzero(((retained.start <= spans) & (spans < retained.stop)).all(1))
            positions = np.searchsorted(retained, spans[local]) + len(encoder.prefix_ids)
            encoded = [
                TokenMention(a, b, mentions[i].type, None, entity_indices[i] if passage else None)
                for i, (a, b) in zip(local.tolist(), positions.tolist(), strict=True)
            ]
            input_ids = encoder.add_special_tokens(text.ids[list(retained)])
            local_rows = local.searchsorted(rows[members])
            yield EncodedContext(input_ids, text.words[:0], encoded, local_rows), members
