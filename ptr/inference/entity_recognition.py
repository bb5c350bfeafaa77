"""Annotating documents with their mentions."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ptr.data.entity_types import TypeMapper
from ptr.data.gazetteer import Term, merge_mentions
from ptr.data.pairing import iter_contexts
from ptr.inference.entity_linking import assign_entity_ids
from ptr.inference.entity_sources import (
    EntitySources,
    SourceSelector,
    SpanFunction,
    build_missing_source_error,
    build_type_error,
    call_span_function,
    check_default_tagger_can_read,
)
from ptr.inference.entity_tagger import EntityTagger
from ptr.inference.head_recognition import DecisionRule, HeadRecognizer, Recognition
from ptr.inference.joint_scorer import JointScorer
from ptr.inference.pair_scorer import PairScorer
from ptr.schema.documents import CandidatePair, Context, Document, Mention
from ptr.schema.predictions import Prediction
from ptr.utils.diagnostics import Diagnostics
from ptr.utils.process_cache import ProcessCache

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AnnotatedChunk:
    documents: list[Document] = field(default_factory=list)
    """With mentions, whose types have the model's names, and without relations."""
    relations: list[tuple[CandidatePair, Prediction]] = field(default_factory=list)
    """Those that were found in the pass that recognized their mentions."""
    unscored_contexts: dict[int, set[Context]] = field(default_factory=dict)
    """For the documents of that pass, by index: the contexts whose pairs it left out."""
    unlinked_indices: set[int] = field(default_factory=set)
    """The documents whose recognized mentions are yet to be merged into entities."""

    def add_relations(self, index: int, recognition: Recognition) -> None:
        """`recognition` has the mentions of a document before they were renamed and linked."""
        document = self.documents[index]
        mentions = dict(zip(recognition.mentions, document.mentions or (), strict=True))
        self.unscored_contexts[index] = recognition.unscored_contexts
        for context, *ends, prediction in recognition.relations:
            subject, object_ = (mentions.get(each) for each in ends)
            if subject and object_ and subject.entity_key != object_.entity_id:
                subject, object_ = subject.shift(-context.start), object_.shift(-context.start)
                pair = CandidatePair(document.id, context, subject, object_, (), document.source)
                self.relations.append((pair, prediction))


class EntityRecognizer:
    """Uses `terms` and `ner_model` if either is given, or else what the model provides."""

    def __init__(
        self,
        scorer: PairScorer,
        load_tagger: Callable[[str | Path], EntityTagger],
        terms: Sequence[Term] | None = None,
        ner_model: str | Path | SpanFunction | None = None,
        type_map: Mapping[str, str] | None = None,
    ) -> None:
        self._rules, vocabulary = scorer.rules, scorer.entity_vocabulary
        self._type_mapper = TypeMapper(self._rules, vocabulary.types, type_map or {})
        self._renames_types = bool(type_map)
        # Keeps a loop of short calls from repeating one warning. No result depends on it.
        self._logged_types: set[str | None] = set()
        has_no_source = terms is None and ner_model is None
        self._head = None
        if has_no_source and isinstance(scorer, JointScorer):
            self._head = HeadRecognizer(scorer)
        self._links_mentions = scorer.pair_settings.links_mentions
        self._uses_defaults = has_no_source and scorer.uses_default_tagger
        self._span_function = ner_model if callable(ner_model) else None
        selector = SourceSelector(self._rules, vocabulary, self._type_mapper, load_tagger)
        self._sources: ProcessCache[EntitySources] = ProcessCache(
            selector.select_defaults
            if self._uses_defaults
            else partial(selector.load, terms, None if callable(ner_model) else ner_model)
        )

    @property
    def known_types(self) -> list[str]:
        return sorted(self._type_mapper.known_types.values())

    def warm_up(self) -> None:
        if tagger := self._sources.get()[1]:
            tagger.warm_up()

    def annotate_chunks(
        self,
        chunks: Iterable[Sequence[Document]],
        diagnostics: Diagnostics,
        rule: DecisionRule | None = None,
    ) -> Iterator[AnnotatedChunk]:
        """Recognize entities in the documents that list none.

        With `rule`, a joint model finds their relations in the same pass.

        Raises:
            LabelError: At the end, if no entity of any chunk matched a rule.
        """
        is_usable_by_type: dict[str | None, bool] = {}
        # Pairs must be scored with the types that they end up with.
        rule = None if self._renames_types else rule
        for documents in chunks:
            chunk = AnnotatedChunk()
            recognitions: dict[int, Recognition] = {}
            pending = {i: d.blank_markup() for i, d in enumerate(documents) if not d.mentions}
            recognized: Mapping[int, Sequence[Mention]] = {}
            if self._head:
                recognitions = self._head.recognize(pending, diagnostics, rule)
                recognized = {index: each.mentions for index, each in recognitions.items()}
            elif pending and (self._span_function or any(self._sources.get())):
                recognized = self._run_sources(pending)
            # Among documents that list entities, an empty list needs no recognizer.
            elif any(each.mentions is None for each in pending.values()) or (
                len(pending) == len(documents) and not is_usable_by_type
            ):
                raise build_missing_source_error()
            for index, document in enumerate(documents):
                mentions = recognized.get(index, document.mentions or ())
                mapped = [replace(m, type=self._type_mapper.map_type(m.type)) for m in mentions]
                self._add_document(chunk, document, mapped, recognitions.get(index))
                if rule and index in recognitions:
                    chunk.add_relations(index, recognitions[index])
                for type_ in dict.fromkeys(mention.type for mention in mapped):
                    is_own = bool(self._head) and index in pending
                    matches = is_own or self._rules.accepts_type(type_)
                    # The types of a term list or a tagger were checked when it was loaded.
                    is_usable = matches or (index in pending and not self._span_function)
                    is_usable_by_type[type_] = is_usable or is_usable_by_type.get(type_, False)
                    if not matches:
                        self._log_unmatched_type(type_)
            yield chunk
        if is_usable_by_type and not any(is_usable_by_type.values()):
            raise build_type_error(self._rules, is_usable_by_type)

    def _add_document(
        self,
        chunk: AnnotatedChunk,
        document: Document,
        mentions: Sequence[Mention],
        recognition: Recognition | None,
    ) -> None:
        """A model that pools each entity's mentions needs them merged before it scores a pair."""
        if all(mention.entity_id is None for mention in mentions):
            if self._links_mentions:
                scores = recognition.collect_links() if recognition else None
                mentions = assign_entity_ids(document.text, mentions, scores)
            elif not document.mentions:
                chunk.unlinked_indices.add(len(chunk.documents))
        chunk.documents.append(replace(document, mentions=tuple(mentions), relations=None))

    def _run_sources(self, documents: Mapping[int, Document]) -> dict[int, list[Mention]]:
        gazetteer, tagger = self._sources.get()
        texts = [document.text for document in documents.values()]
        tagged: dict[int, list[Mention]] = {index: [] for index in documents}
        if self._span_function:
            tagged = dict(
                zip(documents, call_span_function(self._span_function, texts), strict=True)
            )
        elif tagger:
            if self._uses_defaults:
                check_default_tagger_can_read(texts)
            sentences = list(iter_contexts(documents))
            by_sentence = tagger.find_mentions([context.text for _, context in sentences])
            for (index, context), mentions in zip(sentences, by_sentence, strict=True):
                tagged[index] += [
                    m.shift(context.start) for m in mentions if self._keeps_tagger_type(str(m.type))
                ]
        if gazetteer is None:
            return tagged
        matched = map(gazetteer.find_mentions, texts)
        merged = (merge_mentions(a + b) for a, b in zip(matched, tagged.values(), strict=True))
        return dict(zip(tagged, merged, strict=True))

    def _keeps_tagger_type(self, type_: str) -> bool:
        """The default tagger contributes only the types that the relation model was trained on."""
        known_types, mapped = self._type_mapper.known_types, str(self._type_mapper.map_type(type_))
        is_known = mapped.casefold() in known_types if known_types else mapped != "MISC"
        return is_known or not self._uses_defaults

    def _log_unmatched_type(self, type_: str | None) -> None:
        if type_ not in self._logged_types and logger.isEnabledFor(logging.WARNING):
            self._logged_types.add(type_)
            logger.warning(
                "Entities of the type %s match no rule, so they get no relation. If they should, "
                "rename the type with `type_map`.",
                type_,
            )
