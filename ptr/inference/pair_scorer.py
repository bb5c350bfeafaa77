"""The interface between an extractor and its model, and its implementation for PTR."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ptr.backends.base import Backend
from ptr.data.entity_types import compute_label_masks
from ptr.data.validation import check_template_fields
from ptr.inference.pair_filter import apply_pair_filter
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair
from ptr.schema.predictions import PairScores
from ptr.storage.entity_vocabulary import EntityVocabulary
from ptr.storage.schemas import PairSettings
from ptr.tokenization.prompt_encoder import EncodedPair, PromptEncoder
from ptr.utils.diagnostics import Diagnostics
from ptr.utils.errors import ModelError


@runtime_checkable
class PairScorer(Protocol):
    @property
    def rules(self) -> Rules: ...

    @property
    def entity_vocabulary(self) -> EntityVocabulary: ...

    @property
    def backend(self) -> Backend[Any]: ...

    @property
    def uses_default_tagger(self) -> bool:
        """Whether entities in raw text may be recognized without the user naming a source."""

    @property
    def scores_all_pairs(self) -> bool | None:
        """Whether the scores hold for any pair of a text. None if that is unknown."""

    @property
    def pair_settings(self) -> PairSettings: ...

    def score(
        self,
        pairs: Sequence[CandidatePair],
        diagnostics: Diagnostics,
        explain: bool = False,
        screen: bool | None = None,
    ) -> PairScores:
        """`screen` is True in `extract`, None in `predict`, and False to run every prompt."""

    def format_sentence(self, pair: CandidatePair, label: str) -> str:
        """Return the sentence that the model reads for `label`, for an explanation."""


@dataclass(frozen=True)
class PromptPairScorer:
    """Scores pairs with a PTR model."""

    backend: Backend[EncodedPair]
    prompt_encoder: PromptEncoder
    entity_vocabulary: EntityVocabulary
    pair_filter: Sequence[float] | None = None
    uses_default_tagger: bool = True
    scores_all_pairs: bool | None = None
    pair_settings: PairSettings = field(default_factory=PairSettings)

    @property
    def rules(self) -> Rules:
        return self.prompt_encoder.rules

    def score(
        self,
        pairs: Sequence[CandidatePair],
        diagnostics: Diagnostics,
        explain: bool = False,
        screen: bool | None = None,
    ) -> PairScores:
        """With `screen`, a pair that the model's filter rejects can only be negative."""
        rules = self.rules
        check_template_fields(pairs, rules)
        masks = compute_label_masks(pairs, rules, self.prompt_encoder.use_types, diagnostics)
        logits = np.where(masks, 0.0, -np.inf)
        # Skip inference where the entity types allow only one label, unless `explain` is set.
        indices = np.flatnonzero(explain | (np.sum(masks, axis=1) > 1))
        encoded = self.prompt_encoder.encode(
            [pairs[index] for index in indices.tolist()], diagnostics
        )
        if screen and self.pair_filter and encoded:
            is_candidate = apply_pair_filter(self.backend, self.pair_filter, encoded)
            is_negative = [label == rules.negative for label in rules.labels]
            logits[indices[~is_candidate]] = np.where(is_negative, 0.0, -np.inf)
            indices, encoded = indices[is_candidate], list(compress(encoded, is_candidate))
        mask_words = rules.mask_words if explain else []
        word_logits = [np.zeros((len(pairs), len(words))) for words in mask_words]
        if encoded:
            names = ["logits", *list_word_logit_names(len(mask_words))]
            outputs = self.backend.run(encoded, names, diagnostics)
            for array, rows in zip([logits, *word_logits], outputs, strict=True):
                array[indices] = rows
        return PairScores(logits, word_logits)

    def format_sentence(self, pair: CandidatePair, label: str) -> str:
        return format_prompt(self.rules, pair, label)


def check_scores_all_pairs(scorer: PairScorer) -> None:
    if scorer.scores_all_pairs is False:
        raise ModelError(
            "the model was trained on single pairs with their own negatives, so it would give "
            "false relations to the other pairs of a text. Use predict on single pairs, or train "
            "on documents, or on the true relations without the negative rows."
        )


def format_prompt(rules: Rules, pair: CandidatePair, label: str) -> str:
    return rules.render_template(label, pair.get_template_fields() | {"text": ""})


def list_word_logit_names(mask_count: int) -> list[str]:
    return [f"word_logits_{index}" for index in range(mask_count)]
