"""Model outputs: scores, decoded predictions and triples. `to_record` gives the public dicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ptr.schema.documents import CandidatePair, Mention

if TYPE_CHECKING:
    import numpy as np

SCORE_DECIMALS = 6


@dataclass(frozen=True)
class PairScores:
    logits: np.ndarray
    """Shape (pairs, labels). Minus infinity for a label that is excluded."""
    word_logits: Sequence[np.ndarray] = ()
    """For explanations: one array per mask, of shape (pairs, that mask's label words)."""
    is_multi_label: bool = False
    """Whether each relation competes only with the negative label."""


class ScoredName(NamedTuple):
    """A label or a label word, and its probability."""

    name: str
    score: float

    def to_record(self, name_key: str) -> dict[str, Any]:
        return {name_key: self.name, "score": self.score}


@dataclass(frozen=True, slots=True)
class Explanation:
    sentence: str
    masks: Sequence[tuple[str, Sequence[ScoredName]]] = ()
    """Each mask's sub-prompt, and its most probable words."""

    def to_record(self) -> dict[str, Any]:
        masks = [
            {"sub_prompt": name, "words": [word.to_record("word") for word in words]}
            for name, words in self.masks
        ]
        return {"sentence": self.sentence, "masks": masks}


@dataclass(frozen=True, slots=True)
class Prediction:
    label: str
    score: float | None = None
    top_labels: Sequence[ScoredName] = ()
    explanation: Explanation | None = None
    relations: Sequence[ScoredName] | None = None
    """From a multi-label model: all of the pair's relations, the best first."""

    def split(self) -> list[Prediction]:
        """Return one prediction per label."""
        if not self.relations:
            return [self]
        best = replace(self, relations=None)
        return [best if x.name == self.label else Prediction(*x) for x in self.relations]

    def to_record(self) -> dict[str, Any]:
        record: dict[str, Any] = {"relation": self.label, "score": self.score}
        if self.relations is not None:
            record["relations"] = [label.to_record("relation") for label in self.relations]
        if self.top_labels:
            record["top_k"] = [label.to_record("relation") for label in self.top_labels]
        if self.explanation:
            record["explanation"] = self.explanation.to_record()
        return record


@dataclass(frozen=True, slots=True)
class Triple:
    """A predicted or gold relation between two mentions, with offsets into their document."""

    subject: Mention
    object: Mention
    prediction: Prediction

    @classmethod
    def from_pair(cls, pair: CandidatePair, prediction: Prediction) -> Triple:
        subject, object_ = (each.shift(pair.context.start) for each in pair.mentions.values())
        return cls(subject, object_, prediction)

    @property
    def label(self) -> str:
        return self.prediction.label
