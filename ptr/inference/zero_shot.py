"""Relations without training: an entailment model reads each rule as a hypothesis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ptr.backends.base import Backend
from ptr.data.entity_types import compute_label_masks
from ptr.data.validation import check_template_fields
from ptr.inference.text_pair_scorer import TextPairScorer
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair
from ptr.schema.predictions import PairScores
from ptr.storage.entity_vocabulary import EntityVocabulary
from ptr.storage.schemas import PairSettings
from ptr.tokenization.text_pairs import TextPair
from ptr.tokenization.tokenizer import EncodedSequence
from ptr.utils.diagnostics import Diagnostics

_DEFAULT_ENTITY_TYPES = ("PER", "ORG", "LOC")


@dataclass(frozen=True)
class ZeroShotPairScorer:
    """A relation's logit is the log-odds of entailment, and the negative label's is 0."""

    rules: Rules
    text_pair_scorer: TextPairScorer
    uses_default_tagger = scores_all_pairs = True
    pair_settings = PairSettings()

    @property
    def backend(self) -> Backend[EncodedSequence]:
        return self.text_pair_scorer.backend

    @property
    def entity_vocabulary(self) -> EntityVocabulary:
        types = () if self.rules.constrained_types else _DEFAULT_ENTITY_TYPES
        return EntityVocabulary(mentions={type_: [] for type_ in types})

    def score(
        self,
        pairs: Sequence[CandidatePair],
        diagnostics: Diagnostics,
        explain: bool = False,
        screen: bool | None = None,
    ) -> PairScores:
        """There are no word logits and no pair filter, so the two options have no effect."""
        rules = self.rules
        check_template_fields(pairs, rules)
        logits = np.where(compute_label_masks(pairs, rules, True, diagnostics), 0.0, -np.inf)
        is_scored = np.isfinite(logits) & [label != rules.negative for label in rules.labels]
        text_pairs = [
            self._build_text_pair(pairs[row], rules.labels[column])
            for row, column in np.argwhere(is_scored).tolist()
        ]
        logits[is_scored] = self.text_pair_scorer.score(text_pairs, diagnostics)
        return PairScores(logits)

    def format_sentence(self, pair: CandidatePair, label: str) -> str:
        return self.rules.render_hypothesis(label, pair.get_template_fields())

    def _build_text_pair(self, pair: CandidatePair, label: str) -> TextPair:
        starts = [mention.start for mention in pair.mentions.values()] or [0]
        hypothesis = self.format_sentence(pair, label)
        return TextPair(pair.context.text, hypothesis, focus=sum(starts) // len(starts))
