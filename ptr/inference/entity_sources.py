"""Where entities come from if a model's own head does not find them: terms, and a tagger."""

import logging
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptr.data.entity_types import TypeMapper
from ptr.data.formats.documents import parse_document
from ptr.data.gazetteer import Gazetteer, Term
from ptr.inference.entity_tagger import EntityTagger
from ptr.rules import Rules
from ptr.schema.documents import Mention
from ptr.storage.entity_vocabulary import UNTYPED, EntityVocabulary
from ptr.utils.errors import ArgumentError, LabelError, add_error_location, truncate_repr

logger = logging.getLogger(__name__)

DEFAULT_NER_MODEL = "dslim/bert-base-NER"
_DEFAULT_NER_TYPES = ("PER", "ORG", "LOC", "MISC")
_SAMPLED_NAME_COUNT, _SAMPLED_CHARACTER_COUNT = 64, 200
_MIN_CAPITALIZED_FRACTION = 0.9
_MIN_TAGGED_FRACTION = 0.7
_ENTITY_SOURCE_HINT = (
    "give `entities` (a list of names) or `ner_model` (a token-classification model)"
)

type SpanFunction = Callable[[list[str]], Iterable[Iterable[Mapping[str, Any]]]]
"""From texts to each one's spans, which have `start`, `end` and optionally `type`."""
type EntitySources = tuple[Gazetteer | None, EntityTagger | None]


def call_span_function(function: SpanFunction, texts: Sequence[str]) -> list[list[Mention]]:
    results = list(function(list(texts)))
    if len(results) != len(texts):
        raise ArgumentError(
            f"expected `ner_model` to return a list of spans for each of {len(texts)} texts, found "
            f"{len(results)} results."
        )
    mentions = []
    for text, spans in zip(texts, results, strict=True):
        with add_error_location(f"`ner_model`, for the text {truncate_repr(text)}"):
            document = parse_document({"text": text, "entities": list(spans)}, "", "")
        mentions.append(list(document.mentions or ()))
    return mentions


def check_default_tagger_can_read(texts: Iterable[str]) -> None:
    """It knows only English, and would silently find nothing in another script."""
    letters = [c for text in texts for c in text[:_SAMPLED_CHARACTER_COUNT] if c.isalpha()]
    if 2 * sum(unicodedata.name(c, "").startswith("LATIN") for c in letters) < len(letters):
        raise ArgumentError(
            f"the text is not in Latin script, and the default tagger {DEFAULT_NER_MODEL} reads "
            f"only English. List the entities in the input, or {_ENTITY_SOURCE_HINT}."
        )


@dataclass(frozen=True)
class SourceSelector:
    rules: Rules
    vocabulary: EntityVocabulary
    type_mapper: TypeMapper
    load_tagger: Callable[[str | Path], EntityTagger]

    def load(self, terms: Sequence[Term] | None, ner_model: str | Path | None) -> EntitySources:
        # A term without a type takes the one that it had in training.
        known_types = {name.casefold(): type_ for name, type_ in self.vocabulary.get_terms()}
        terms = [(name, type_ or known_types.get(name.casefold())) for name, type_ in terms or ()]
        gazetteer = Gazetteer(terms) if terms else None
        tagger = None if ner_model is None else self.load_tagger(ner_model)
        types = {type_ for source in (gazetteer, tagger) if source for type_ in source.types}
        if types and not any(self.rules.accepts_type(self.type_mapper.map_type(t)) for t in types):
            raise build_type_error(self.rules, types)
        self._check_term_types([type_ for _, type_ in terms if type_])
        return gazetteer, tagger

    def select_defaults(self) -> EntitySources:
        """For an entailment model, and a trained model of format 3 or earlier."""
        names_by_type = self.vocabulary.mentions
        required = {*self.rules.constrained_types, *map(str.casefold, names_by_type)}
        covered = {str(self.type_mapper.map_type(each)).casefold() for each in _DEFAULT_NER_TYPES}
        if required == {UNTYPED}:
            tagger = self._load_tagger_for_untyped_names(names_by_type[UNTYPED])
        else:
            tagger = self.load_tagger(DEFAULT_NER_MODEL) if covered & required else None
        terms = [
            (name, type_)
            for name, type_ in self.vocabulary.get_terms()
            if tagger is None or (type_ or UNTYPED).casefold() not in {*covered, UNTYPED}
        ]
        if tagger is None and not terms:
            return None, None
        if tagger is not None:
            logger.info("Finding entities with %s.", DEFAULT_NER_MODEL)
        if terms:
            logger.warning(
                "Finding %s entities by the %d mentions seen in training. To find new ones, "
                f"{_ENTITY_SOURCE_HINT}.",
                ", ".join(sorted({type_ or "untyped" for _, type_ in terms})),
                len(terms),
            )
        return Gazetteer(terms) if terms else None, tagger

    def _check_term_types(self, types: list[str]) -> None:
        """If each term has an unknown type of its own, then the second column is not the types."""
        known_types = self.type_mapper.known_types
        mapped = {str(self.type_mapper.map_type(type_)).casefold() for type_ in types}
        if known_types and len(mapped) == len(types) > 0 and mapped.isdisjoint(known_types):
            raise LabelError(
                f"expected `entities` to have the types {', '.join(sorted(known_types.values()))}, "
                f"found {truncate_repr(types)}. If those are names, put one name on each line, "
                "followed by a tab. Otherwise, rename them with `type_map`."
            )

    def _load_tagger_for_untyped_names(self, names: list[str]) -> EntityTagger | None:
        """Return the default tagger if the untyped `names` are people, organizations or places."""
        if sum(name[0].isupper() for name in names) < _MIN_CAPITALIZED_FRACTION * len(names):
            return None
        tagger = self.load_tagger(DEFAULT_NER_MODEL)
        sample = tagger.find_mentions(names[:: max(1, len(names) // _SAMPLED_NAME_COUNT)])
        tagged_count = sum(any(each.type != "MISC" for each in mentions) for mentions in sample)
        return tagger if tagged_count >= _MIN_TAGGED_FRACTION * len(sample) else None


def build_missing_source_error() -> ArgumentError:
    return ArgumentError(
        "the text has no entities, and the model has no recognizer for its entity types. List them "
        f"in the input, or {_ENTITY_SOURCE_HINT}. To learn them, train on documents with the "
        "default recipe."
    )


def build_type_error(rules: Rules, types: Iterable[str | None]) -> LabelError:
    actual, expected = sorted(map(str, types)), sorted(rules.constrained_types.values())
    return LabelError(
        f"no entity matches any rule: expected the types {', '.join(expected)}; found "
        f"{', '.join(actual)}. Rename them with `type_map`, such as {actual[0]}={expected[0]}."
    )
