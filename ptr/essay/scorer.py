"""Scoring essays with a trained model."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from more_itertools import constrained_batches, split_into

from ptr.backends.runtime import RuntimeConfig
from ptr.essay.data import Columns, Essay, Prediction, RawEssays, ScoredEssay, to_essays
from ptr.essay.loading import LoadedEssayModel, load_essay_model
from ptr.essay.outputs import EssayOutput, compute_essay_output
from ptr.essay.scales import canonicalize_prompt, get_essay_scales, parse_scales
from ptr.essay.tokenization import WindowEncoder
from ptr.utils.diagnostics import Diagnostics

logger = logging.getLogger(__name__)

_CHARACTER_CHUNK_SIZE = 1_000_000
_ESSAY_OVERHEAD_CHARACTERS = 100
"""Bounds the number of very short essays in a chunk."""


class EssayScorer:
    """Scores essays, and detects those that are off topic. It is picklable.

    Create one with `from_pretrained`, or with `EssayTrainer.create_scorer`.
    """

    def __init__(self, model: LoadedEssayModel) -> None:
        self.backend, self._heads, self._settings = model.backend, model.arrays, model.settings
        self.columns = Columns(**model.settings["columns"])
        self.scales = parse_scales(model.settings["scales"])
        lengths = model.settings["essay_tokens"], model.settings["prompt_tokens"]
        self._encoder = WindowEncoder(model.tokenizer, *lengths)

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: str | Path,
        device: str | None = None,
        precision: str = "auto",
        **options: Any,
    ) -> Self:
        """Load a model that `EssayTrainer` saved.

        Args:
            name_or_path: A directory or a name on the Hub.
            device: Such as "cpu" or "cuda:1". The default is the best available.
            precision: "auto", "int8", "bf16" or "fp32".
            **options: `revision`, `token`, `cache_dir`, `local_files_only` and `show_progress`.

        Returns:
            The scorer.
        """
        return cls(load_essay_model(name_or_path, RuntimeConfig(device, precision, **options)))

    def predict(self, essays: RawEssays) -> list[Prediction]:
        """Score `essays`.

        Args:
            essays: A text, a record, an iterable of either, a DataFrame, a column batch, or the
                `Path` of a file.

        Returns:
            For each essay, in input order: `id`, `score`, `raw_score`, `scores`, `off_topic`,
            `predicted_prompt` and `flag`.
        """
        rows = [essays] if isinstance(essays, str) else essays
        stream = self.predict_stream(to_essays(rows, self.columns, reads_scores=False))
        return [prediction for _, prediction in stream]

    def predict_stream(self, essays: Iterable[Essay]) -> Iterator[ScoredEssay]:
        """Lazily yield each parsed essay, with its canonical prompt, and its prediction."""
        unseen_prompts = set()
        for essay, output in self.compute_outputs(essays):
            prediction = self._build_prediction(essay, output)
            if prediction["flag"] == "unseen_prompt":
                unseen_prompts.add(essay.prompt)
            yield essay, prediction
        if unseen_prompts:
            logger.warning(
                "The model was not trained on %d of the prompts, such as %r. Their essays are "
                "flagged, and are scored on its only scale.",
                len(unseen_prompts),
                min(unseen_prompts),
            )

    def compute_outputs(
        self, essays: Iterable[Essay]
    ) -> Iterator[tuple[Essay, EssayOutput | None]]:
        """Yield each essay, with its canonical prompt, and its output. An empty essay has None."""
        chunks = constrained_batches(
            (canonicalize_prompt(self.scales, essay) for essay in essays),
            _CHARACTER_CHUNK_SIZE,
            get_len=lambda essay: len(essay.text) + _ESSAY_OVERHEAD_CHARACTERS,
            strict=False,
        )
        with self.backend.runtime.start_call("window") as diagnostics:
            for chunk in chunks:
                nonempty = [essay for essay in chunk if not essay.is_empty]
                outputs = self._run_model(nonempty, diagnostics) if nonempty else iter(())
                yield from ((essay, None if essay.is_empty else next(outputs)) for essay in chunk)

    def _run_model(
        self, essays: Sequence[Essay], diagnostics: Diagnostics
    ) -> Iterator[EssayOutput]:
        essay_windows = self._encoder.encode(essays)
        windows = [window for windows in essay_windows for window in windows]
        (pooled_states,) = self.backend.run(windows, ["pooled_states"], diagnostics)
        states = map(np.stack, split_into(pooled_states, map(len, essay_windows)))
        return map(partial(compute_essay_output, self._heads), essay_windows, states, strict=True)

    def _build_prediction(self, essay: Essay, output: EssayOutput | None) -> Prediction:
        settings = self._settings
        if output is None:
            return {
                "id": essay.id,
                "score": None,
                "raw_score": None,
                "scores": dict.fromkeys(self.columns.scores),
                "off_topic": 1.0,
                "predicted_prompt": None,
                "flag": "empty",
            }
        scales = get_essay_scales(self.scales, essay)
        raw_scores = [
            scale.denormalize(factor * score + offset)
            for scale, score, (factor, offset) in zip(
                scales, output.normalized_scores, settings["score_rescaling"], strict=True
            )
        ]
        scores = [scale.round_score(raw) for scale, raw in zip(scales, raw_scores, strict=True)]
        has_off_topic = settings["detects_off_topic"] and essay.prompt
        predicted_prompt = settings["predicts_prompt"] and settings["prompts"][output.prompt_index]
        return {
            "id": essay.id,
            "score": scores[0],
            "raw_score": round(raw_scores[0], 4),
            "scores": dict(zip(self.columns.scores, scores, strict=True)),
            "off_topic": round(output.off_topic_probability, 6) if has_off_topic else None,
            "predicted_prompt": predicted_prompt or None,
            "flag": None if essay.prompt in self.scales[0] else "unseen_prompt",
        }
