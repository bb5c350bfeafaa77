"""How well a prompt matches a text, according to a next-sentence or an entailment head."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ptr.backends.base import Backend
from ptr.backends.onnx.sequence_model import SequenceModel
from ptr.backends.onnx.user_cache import UserCache
from ptr.backends.runtime import RuntimeConfig
from ptr.tokenization.text_pairs import TextPair, TextPairEncoder
from ptr.tokenization.tokenizer import EncodedSequence
from ptr.utils.diagnostics import Diagnostics

CACHE_PURPOSE = "text_pairs"
IS_NEXT_INDEX = 0


@dataclass(frozen=True)
class TextPairScorer:
    backend: Backend[EncodedSequence]
    encoder: TextPairEncoder
    entailment_index: int | None

    @classmethod
    def load(
        cls, name: str | Path, runtime: RuntimeConfig, cache: UserCache | None = None
    ) -> TextPairScorer:
        cache = cache or UserCache(name, runtime)
        if scorer := cls.load_cached(cache, runtime):
            return scorer
        from ptr.backends.torch_backend import cast_for_inference
        from ptr.inference.text_pair_model import TextPairModel

        loaded = TextPairModel.load(name, runtime.resolve_device(), **runtime.hub_options)
        created = loaded.create_scorer(runtime, cache)
        cast_for_inference(loaded.model, created.backend.runtime)
        return created

    @classmethod
    def load_cached(cls, cache: UserCache, runtime: RuntimeConfig) -> Self | None:
        model = SequenceModel.load_cached(cache, CACHE_PURPOSE, runtime)
        return cls.from_int8_model(model, runtime) if model else None

    @classmethod
    def from_int8_model(cls, model: SequenceModel, runtime: RuntimeConfig) -> Self:
        encoder = TextPairEncoder(model.tokenizer, model.settings["max_length"])
        return cls(model.create_backend(runtime), encoder, model.settings["entailment_index"])

    @property
    def is_entailment(self) -> bool:
        return self.entailment_index is not None

    def score(
        self, pairs: Sequence[TextPair], diagnostics: Diagnostics | None = None
    ) -> list[float]:
        """Return the log-odds that each pair's second segment follows, or is entailed."""
        sequences = self.encoder.encode(pairs, diagnostics)
        (rows,) = self.backend.run(sequences, ["logits"], diagnostics)
        if not rows:
            return []
        index = IS_NEXT_INDEX if self.entailment_index is None else self.entailment_index
        logits = np.array(rows)
        return (logits[:, index] - np.logaddexp.reduce(np.delete(logits, index, 1), 1)).tolist()
