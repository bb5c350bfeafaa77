"""`RelationExtractor`: records to contexts and pairs, to scores, to predictions and triples."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from more_itertools import constrained_batches

from ptr.backends.runtime import RuntimeConfig
from ptr.data.formats.records import add_source_locations, parse_records, parse_texts
from ptr.data.pairing import generate_pairs
from ptr.data.term_lists import RawTerms, load_terms
from ptr.inference.decoding import compute_pair_probabilities, iter_pair_chunks, predict_pairs
from ptr.inference.entity_recognition import AnnotatedChunk, EntityRecognizer
from ptr.inference.entity_sources import SpanFunction
from ptr.inference.entity_tagger import EntityTagger
from ptr.inference.extraction import extract_triples
from ptr.inference.head_recognition import DecisionRule
from ptr.inference.loading import create_pair_scorer, load_pair_scorer
from ptr.inference.pair_scorer import PairScorer, check_scores_all_pairs
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, Document, InputRecord, to_document
from ptr.utils.diagnostics import Diagnostics
from ptr.utils.errors import ArgumentError, RulesError
from ptr.writers.documents import build_document_record

if TYPE_CHECKING:
    from ptr.modeling import PTRModel

type Inputs = (
    str | InputRecord | Mapping[str, Any] | Iterable[str | InputRecord | Mapping[str, Any]]
)
"""One record or several: also a `datasets.Dataset`, a DataFrame or a batch of columns."""

# Large enough to sort into even batches, and small enough for memory to stay flat.
_CHARACTER_CHUNK_SIZE = 100_000


class RelationExtractor:
    """Predicts relations and extracts triples. It is immutable, thread-safe and picklable.

    Args:
        model: A model in memory. After training it further, create a new extractor.
        precision: "auto", "int8", "bf16" or "fp32".
        ner_model: Recognizes entities in place of the model's entity head: a token-classification
            model, or a function from a list of texts to a list of span dicts for each.
        entities: Names to recognize, likewise: a file, a list, or a dict with their types.
        type_map: New names for entity types.
        show_progress: Whether long calls show a progress bar on a terminal.
    """

    __slots__ = ("_max_pairs", "_recognizer", "_scorer")

    def __init__(
        self,
        # Quoted, because inspect.signature evaluates it and PTRModel would import torch.
        model: "PTRModel | PairScorer",  # noqa: UP037
        precision: str = "auto",
        *,
        ner_model: str | Path | SpanFunction | None = None,
        entities: RawTerms | None = None,
        type_map: Mapping[str, str] | None = None,
        show_progress: bool = True,
    ) -> None:
        runtime = RuntimeConfig(precision=precision, show_progress=show_progress)
        scorer = model if isinstance(model, PairScorer) else create_pair_scorer(model, runtime)
        # The tagger is another repository, and resolves the precision for its own architecture.
        tagger_runtime = replace(scorer.backend.runtime, precision=precision, revision=None)
        self._scorer = scorer
        self._max_pairs: int | None = None
        self._recognizer = EntityRecognizer(
            scorer,
            partial(EntityTagger.load, runtime=tagger_runtime),
            None if entities is None else load_terms(entities),
            ner_model,
            type_map,
        )

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: str | Path,
        device: str | None = None,
        precision: str = "auto",
        rules: Rules | str | Path | None = None,
        *,
        ner_model: str | Path | SpanFunction | None = None,
        entities: RawTerms | None = None,
        type_map: Mapping[str, str] | None = None,
        **options: Any,
    ) -> RelationExtractor:
        """Load a trained model, an export or an entailment model.

        Args:
            name_or_path: A directory, or a repository on the Hub.
            device: Such as "cpu" or "cuda:1". The default is an accelerator if there is one.
            rules: The rules that an entailment model reads. A trained model must have the same.
            **options: `revision`, `token`, `cache_dir` and `local_files_only`, as in transformers.
                All but the first apply to the entity tagger too. Also `show_progress`.

        The other arguments are those of the constructor.

        Raises:
            InputError: The model cannot be loaded, or an argument is invalid.
        """
        runtime = RuntimeConfig(device, precision, **options)
        rules = Rules.load(rules) if isinstance(rules, str | Path) else rules
        scorer = load_pair_scorer(name_or_path, runtime, rules)
        if rules is not None:
            rules.check_matches_model(scorer.rules, str(name_or_path))
        return cls(scorer, precision, ner_model=ner_model, entities=entities, type_map=type_map)

    @property
    def rules(self) -> Rules:
        return self._scorer.rules

    @property
    def scorer(self) -> PairScorer:
        return self._scorer

    @property
    def entity_types(self) -> list[str]:
        """The types of the training set and of the rules."""
        return self._recognizer.known_types

    def with_pair_limit(self, max_pairs: int) -> Self:
        """Return a copy whose calls raise `InputError` instead of scoring more pairs than this."""
        limited = copy(self)
        limited._max_pairs = max_pairs
        return limited

    def warm_up(self, raw_text: bool = False) -> None:
        """Load what the first call would: with `raw_text`, the entity recognizer too."""
        self._scorer.backend.warm_up()
        if raw_text:
            self._recognizer.warm_up()

    def predict(
        self, examples: Inputs, top_k: int | None = None, explain: bool = False, screen: bool = True
    ) -> list[dict[str, Any]]:
        """Predict the relation of each example, and of each pair of a document.

        Args:
            examples: Examples, or documents with entities.
            top_k: Adds this many of the most probable labels, as `top_k`.
            explain: Adds the predicted rule's sentence and each mask's words, as `explanation`.
            screen: If False, a model with a pair head runs the prompt on every pair.

        Returns:
            The `id`, `relation` and `score` (a probability) of each pair, in input order. A
            multi-label model adds `relations`: all that are more probable than the negative label.
        """
        return list(self.predict_stream(examples, top_k, explain, screen))

    def predict_stream(
        self, examples: Inputs, top_k: int | None = None, explain: bool = False, screen: bool = True
    ) -> Iterator[dict[str, Any]]:
        """Yield the results of `predict`, reading `examples` lazily."""
        if top_k is not None and top_k < 1:
            raise ArgumentError(f"`top_k` must be at least 1, found {top_k}.")
        with self._start_call() as diagnostics:
            for pairs in iter_pair_chunks(self._generate_pairs(examples)):
                diagnostics.count_pairs(len(pairs))
                predictions = predict_pairs(
                    self._scorer, pairs, diagnostics, top_k, explain, None if screen else False
                )
                for pair, prediction in zip(pairs, predictions, strict=True):
                    yield {"id": pair.id, **prediction.to_record()}

    def predict_proba(self, examples: Inputs) -> np.ndarray:
        """Return probabilities: one row per result of `predict`, one column per `rules.labels`.

        A multi-label model's rows do not sum to 1.
        """
        return compute_pair_probabilities(self._scorer, self._generate_pairs(examples))

    def extract(
        self,
        documents: Inputs,
        threshold: float | None = None,
        explain: bool = False,
        screen: bool = True,
    ) -> list[dict[str, Any]]:
        """Extract the triples of raw texts or documents.

        Args:
            documents: Entities are recognized in those that list none.
            threshold: Gives each pair its most probable relation if that has at least this score,
                even where the negative label is more probable. A multi-label model gives all such.
            explain: As in `predict`.
            screen: If False, the prompt runs on every pair.

        Returns:
            The `id`, `subject`, `object`, `relation`, `score` and `evidence` of each triple.
        """
        results = self.extract_stream(documents, threshold, explain, screen)
        return [triple for _, triples in results for triple in triples]

    def extract_stream(
        self,
        documents: Inputs,
        threshold: float | None = None,
        explain: bool = False,
        screen: bool = True,
    ) -> Generator[tuple[Document, list[dict[str, Any]]]]:
        """Yield each document, with its mentions, and its triples, reading `documents` lazily."""
        return self.extract_by_rule(documents, DecisionRule(threshold, screen), explain)

    def extract_by_rule(
        self, documents: Inputs, rule: DecisionRule, explain: bool = False
    ) -> Generator[tuple[Document, list[dict[str, Any]]]]:
        self._check_can_extract(rule.threshold)
        with self._start_call() as diagnostics:
            for chunk in self._annotate_chunks(documents, diagnostics, rule):
                yield from extract_triples(self._scorer, chunk, diagnostics, rule, explain)

    def annotate(
        self,
        documents: Inputs,
        threshold: float | None = None,
        explain: bool = False,
        screen: bool = True,
    ) -> list[dict[str, Any]]:
        """Like `extract`, but return each document with its scored `entities` and `relations`."""
        results = self.extract_stream(documents, threshold, explain, screen)
        return [build_document_record(document, triples) for document, triples in results]

    def recognize_entities(self, documents: Inputs) -> Iterator[Document]:
        """Yield the documents as `extract` pairs them: with mentions, and without relations."""
        with self._start_call() as diagnostics:
            for chunk in self._annotate_chunks(documents, diagnostics):
                yield from chunk.documents

    def _annotate_chunks(
        self, inputs: Inputs, diagnostics: Diagnostics, rule: DecisionRule | None = None
    ) -> Iterator[AnnotatedChunk]:
        chunks = constrained_batches(
            map(to_document, parse_texts(inputs)),
            _CHARACTER_CHUNK_SIZE,
            get_len=lambda document: len(document.text) + 1,
            strict=False,
        )
        return self._recognizer.annotate_chunks(chunks, diagnostics, rule)

    def _generate_pairs(self, examples: Inputs) -> Iterator[CandidatePair]:
        max_distance = self._scorer.pair_settings.max_distance
        return generate_pairs(parse_examples(examples), None, max_distance)

    def _start_call(self) -> Diagnostics:
        return self._scorer.backend.runtime.start_call("input", self._max_pairs)

    def _check_can_extract(self, threshold: float | None) -> None:
        if threshold is not None and not 0 <= threshold <= 1:
            raise ArgumentError(f"`threshold` must be from 0 to 1, found {threshold}.")
        if self.rules.negative is None:
            raise RulesError(
                "the model's rules have no negative label, so every pair would get a relation. "
                "Use predict, or add a negative rule and train again."
            )
        if not self.rules.has_entity_fields:
            raise RulesError(
                "the model's template lacks {subject} or {object}, so it cannot tell pairs apart. "
                "Use predict."
            )
        check_scores_all_pairs(self._scorer)


def parse_examples(examples: Inputs) -> Iterator[InputRecord]:
    """Annotations are dropped, so that a document's labels need no rules."""
    for record in parse_records(add_source_locations(examples, "example"), options=None):
        yield replace(record, relations=None) if isinstance(record, Document) else record
