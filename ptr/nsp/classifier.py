"""Classifying examples by the scores of their text pairs."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched, islice
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import numpy as np
from more_itertools import collapse

from ptr.backends.runtime import RuntimeConfig
from ptr.inference.text_pair_scorer import TextPairScorer
from ptr.nsp.data import NSPExample, RawExamples, to_examples
from ptr.nsp.task import Task, resolve_model_and_task, resolve_task
from ptr.nsp.thresholds import assign_by_priors, compute_thresholds, normalize_priors
from ptr.utils.errors import ArgumentError, LabelError, RulesError
from ptr.utils.linear_models import compute_sigmoid

type Prediction = dict[str, Any]

_EXAMPLE_CHUNK_SIZE = 1024


class NSPClassifier:
    """Classifies texts with a next-sentence or an entailment head. It is picklable.

    Args:
        scorer: The loaded model. `from_pretrained` creates it.
        task: The prompts and labels.
    """

    def __init__(self, scorer: TextPairScorer, task: Task) -> None:
        self.scorer, self.task = scorer, task
        self._biases: dict[str, float] = {}

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: str | Path | None = None,
        task: Task | str | Path | None = None,
        labels: Sequence[str] | None = None,
        template: str | None = None,
        device: str | None = None,
        precision: str = "auto",
        **options: Any,
    ) -> Self:
        """Load a pretrained or a fine-tuned model.

        Args:
            name_or_path: A directory or a name on the Hub. The default is the task's model.
            task: A task, a built-in name or a TOML file. The default is a fine-tuned model's.
            labels: Label names that replace the task's.
            template: A prompt that replaces the task's.
            device: Such as "cpu" or "cuda:1". The default is the best available.
            precision: "auto", "int8", "bf16" or "fp32".
            **options: `revision`, `token`, `cache_dir`, `local_files_only` and `show_progress`.

        Returns:
            The classifier.
        """
        runtime, task = (
            RuntimeConfig(device, precision, **options),
            resolve_task(task, labels, template),
        )
        name, task = resolve_model_and_task(name_or_path, task, **runtime.hub_options)
        return cls(TextPairScorer.load(name, runtime), task)

    def predict(
        self,
        rows: RawExamples,
        shares: Mapping[str, float] | None = None,
        batch_size: int | None = None,
    ) -> list[Prediction]:
        """Classify `rows`. Without `shares`, no prediction depends on the other examples.

        Args:
            rows: A text, a record, an iterable of either, a DataFrame or a column batch.
            shares: For a task with a ranking, the proportions in which to assign the labels.
            batch_size: Apply `shares` within each batch of this many examples.

        Returns:
            The `id`, `label` and `score` of each example, in input order.
        """
        return list(self.predict_stream(rows, shares, batch_size))

    def predict_stream(
        self,
        rows: RawExamples,
        shares: Mapping[str, float] | None = None,
        batch_size: int | None = None,
    ) -> Iterator[Prediction]:
        """Lazily yield what `predict` returns. With `shares`, all of `rows` is scored first."""
        if batch_size is not None and shares is None:
            raise ArgumentError("`batch_size` has no effect without `shares`. Give both.")
        scored_examples = self._score_examples(to_examples(rows))
        if shares is not None:
            priors = normalize_priors(shares, self._get_ranking("`shares`"))
            scored_ids = [(example.id, scores[0]) for example, scores in scored_examples]
            indices = assign_by_priors(np.array([s for _, s in scored_ids]), priors, batch_size)
            for (id_, score), index in zip(scored_ids, indices, strict=True):
                yield self._build_ranked_prediction(id_, score, index)
        elif self.task.ranking:
            if not self.task.thresholds and len(self.task.ranking) > 2:
                raise ArgumentError(
                    "the task has no thresholds for this model. Fit them on labeled validation "
                    "examples, or give `shares`."
                )
            for example, (score,) in scored_examples:
                index = bisect_left(self.task.thresholds or [0], score)
                yield self._build_ranked_prediction(example.id, score, index)
        else:
            for example, scores in scored_examples:
                labels = self.task.get_allowed_labels(example)
                scores -= [self._biases.get(label, 0) for label in labels]
                probability = 1 / np.exp(scores - scores.max()).sum()
                yield _build_prediction(example.id, labels[int(scores.argmax())], probability)

    def fit_thresholds(self, dev: RawExamples) -> None:
        """Set the thresholds of a task with a ranking, to reproduce the proportions of the labels.

        Args:
            dev: Labeled validation examples, at least one for each label.
        """
        ranking, examples = self._get_ranking("fitting thresholds"), list(to_examples(dev))
        counts = Counter(map(self.task.resolve_label, examples))
        if missing := [label for label in ranking if label not in counts]:
            raise LabelError(
                f"thresholds need validation examples of every label; found none of {missing[0]!r}."
            )
        scores = np.array([scores[0] for _, scores in self._score_examples(examples)])
        thresholds = compute_thresholds(scores, normalize_priors(counts, ranking))
        self.task = replace(self.task, thresholds=thresholds)

    def remove_bias(self, reference: RawExamples) -> None:
        """Subtract each label's mean score on `reference` from its score in later predictions.

        Args:
            reference: Unlabeled examples that cover all the labels.
        """
        if not self.task.labels:
            raise RulesError("removing the bias needs a task with fixed [labels].")
        examples = (replace(example, candidates=()) for example in to_examples(reference))
        if not (scores := [scores for _, scores in self._score_examples(examples)]):
            raise ArgumentError("found no reference examples. Give texts of all the labels.")
        self._biases = dict(zip(self.task.labels, np.mean(scores, axis=0), strict=True))

    def _score_examples(
        self, examples: Iterable[NSPExample]
    ) -> Iterator[tuple[NSPExample, np.ndarray]]:
        """Yield each example with the mean log-odds of each allowed label's pairs."""
        scorer = self.scorer
        with scorer.backend.runtime.start_call("pair") as diagnostics:
            for chunk in batched(examples, _EXAMPLE_CHUNK_SIZE, strict=False):
                pairs = [self.task.build_pairs(example, scorer.is_entailment) for example in chunk]
                scores = iter(scorer.score(list(collapse(pairs)), diagnostics))
                for example, by_label in zip(chunk, pairs, strict=True):
                    yield example, np.array([fmean(islice(scores, len(p))) for p in by_label])

    def _get_ranking(self, operation: str) -> Sequence[str]:
        if not self.task.ranking:
            raise RulesError(
                f"{operation} needs a task with a ranking. This task compares the labels of each "
                "example."
            )
        return self.task.ranking

    def _build_ranked_prediction(self, id_: str, log_odds: float, index: int) -> Prediction:
        return _build_prediction(id_, self.task.ranking[index], float(compute_sigmoid(log_odds)))


def _build_prediction(id_: str, label: str, probability: float) -> Prediction:
    return {"id": id_, "label": label, "score": round(float(probability), 6)}
