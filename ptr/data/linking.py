"""Merging the mentions of a text into entities, by their names.

A wrong merge gives one entity the facts of another, so an ambiguous name is not merged.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from ptr.data import short_forms
from ptr.data.names import is_anaphor, normalize_name
from ptr.schema.documents import Mention
from ptr.utils.disjoint_sets import DisjointSets

_OPENING = regex.compile(
    r"""["”»]?\s{0,3}[(（]\s{0,3}(?:(?:以下)?简称|以下|hereafter|kurz)?[\s:：、"“「„]{0,3}"""  # noqa: RUF001
)
_CLOSING = regex.compile(r"""[\s"”“」]{0,3}[)）;,]""")  # noqa: RUF001
_INNER_DEFINITION = regex.compile(r"([^(（]+)[(（]([^(（)）]+)[)）]")  # noqa: RUF001
_AFFIX = regex.compile(r"^[Tt]he\s+(?=\S)|(?<=\w)\s?['\u2019]s$|(?<=\p{Ll})\.$")
_PLURAL = regex.compile(r"s$(?<=\b\p{Ll}{2,}[^\Wisu]s|\p{Lu}{2}s)")
_HYPHEN = regex.compile(r"(?<=\p{L}) ?- ?(?=\p{L})")
_DOTTED_ACRONYM = regex.compile(r"(?:\p{Lu}\.){1,9}\p{Lu}\s?\.?")
_DEFINITE_NOUN = regex.compile(r"[Tt]he\s+\p{Ll}+")
_MAX_SHORT_FORM_WORD_COUNT = 6

type _NamePair = tuple[str, str]
"""A short form and the name that it stands for."""


class _Definition(NamedTuple):
    offset: int
    short_form: str
    long_form: str


def link_by_name(text: str, mentions: Sequence[Mention]) -> list[int]:
    """Return, for each of `mentions`, the index of the first mention of its entity.

    Mentions of one type are merged if their names are equal, if `text` defines one as the
    abbreviation of the other, or if one is a short form of the other and of no third entity.
    """
    indices_by_type = defaultdict(list)
    for index, mention in enumerate(mentions):
        name = text[mention.start : mention.end]
        if name.strip() and not (is_anaphor(name) or _DEFINITE_NOUN.fullmatch(name)):
            indices_by_type[mention.type].append(index)
    first_indices = list(range(len(mentions)))
    for entity_type, indices in indices_by_type.items():
        entities = _Linker(text, [mentions[index] for index in indices], entity_type).link()
        first_index_by_entity: dict[str, int] = {}
        for index, entity in zip(indices, entities, strict=True):
            first_indices[index] = first_index_by_entity.setdefault(entity, index)
    return first_indices


def _simplify_name(name: str) -> str:
    """Remove an article, a possessive and optional punctuation."""
    name = _AFFIX.sub("", name.strip())
    return name.replace(".", "") if _DOTTED_ACRONYM.fullmatch(name) else _HYPHEN.sub(" ", name)


class _Linker:
    """Links the mentions of one type. An entity is a set of normalized names."""

    def __init__(self, text: str, mentions: Sequence[Mention], entity_type: str | None) -> None:
        self._text, self._mentions, self._type = text, mentions, entity_type
        self._entities = DisjointSets[str]()
        self._keys: dict[str, str] = {}
        self._first_offsets: dict[str, int] = {}
        for mention in sorted(mentions, key=lambda each: each.offsets):
            self._first_offsets.setdefault(self._get_name(mention), mention.start)

    def link(self) -> list[str]:
        """Return the representative name of each mention's entity."""
        for name in self._first_offsets:
            self._find_entity(name)
        definitions = sorted([*self._find_inner_definitions(), *self._find_adjacent_definitions()])
        self._merge_unambiguous((each.short_form, each.long_form) for each in definitions)
        # The text's own definition overrides a guess, even if it is ambiguous.
        defined = {self._find_entity(each.short_form) for each in definitions}
        self._merge_unambiguous(
            (short_form, name)
            for short_form, name in self._find_undefined_acronyms()
            if self._find_entity(short_form) not in defined
        )
        self._merge_unambiguous(self._find_company_names())
        if short_forms.is_person_type(self._type) is not False:
            self._merge_personal_names()
        return list(self._resolve_mentions(definitions))

    def _resolve_mentions(self, definitions: Sequence[_Definition]) -> Iterator[str]:
        """An abbreviation with several definitions stands for the latest one."""
        redefinitions = defaultdict(list)
        for definition in definitions:
            entity = self._find_entity(definition.short_form)
            if entity != self._find_entity(definition.long_form):
                redefinitions[entity].append(definition)
        for mention in self._mentions:
            entity = self._find_entity(self._get_name(mention))
            candidates = redefinitions.get(entity, ())
            count = bisect_right(candidates, mention.start, key=lambda each: each.offset)
            yield self._find_entity(candidates[count - 1].long_form) if count else entity

    def _get_name(self, mention: Mention) -> str:
        return self._text[mention.start : mention.end]

    def _find_entity(self, name: str) -> str:
        if name not in self._keys:
            self._keys[name] = normalize_name(name)
            simple_name = _simplify_name(name)
            for variant in {simple_name, _PLURAL.sub("", simple_name)} - {name}:
                self._entities.merge(self._keys[name], normalize_name(variant))
        return self._entities.find(self._keys[name])

    def _merge_unambiguous(self, pairs: Iterable[_NamePair]) -> None:
        """Merge each short form that stands for only one entity."""
        names_by_short_form = defaultdict(list)
        for short_form, name in pairs:
            names_by_short_form[self._find_entity(short_form)].append(name)
        for short_form, names in names_by_short_form.items():
            entity, *others = {self._find_entity(name) for name in names}
            if not others:
                self._entities.merge(short_form, entity)

    def _is_definition(self, short_form: str, long_form: str) -> bool:
        # Without a type, the acronym may be a person's party or a city's country.
        return short_forms.is_abbreviation_of(short_form, long_form) or (
            self._type is not None and short_forms.is_foreign_acronym(short_form, long_form)
        )

    def _find_inner_definitions(self) -> Iterator[_Definition]:
        """Find the mentions that include their abbreviation: "word error rate (WER)"."""
        for name, offset in self._first_offsets.items():
            if match := _INNER_DEFINITION.fullmatch(name):
                long_form, short_form = match[1].strip(), match[2].strip()
                if short_forms.is_abbreviation_of(short_form, long_form):
                    self._merge_unambiguous([(name, long_form)])
                    yield _Definition(offset, short_form, long_form)

    def _find_adjacent_definitions(self) -> Iterator[_Definition]:
        """Find each mention in parentheses that abbreviates or expands the preceding mention."""
        enclosed_names, preceding_mentions = {}, {}
        # Of nested mentions, the longest remains.
        for mention in sorted(self._mentions, key=lambda each: each.end - each.start):
            if _CLOSING.match(self._text, mention.end):
                enclosed_names[mention.start] = self._get_name(mention)
            if match := _OPENING.match(self._text, mention.end):
                preceding_mentions[match.end()] = mention
        for offset, mention in preceding_mentions.items():
            if enclosed_name := enclosed_names.get(offset):
                name = self._get_name(mention)
                if self._is_definition(enclosed_name, name):
                    yield _Definition(mention.start, enclosed_name, name)
                elif short_forms.is_abbreviation_of(name, enclosed_name):
                    yield _Definition(mention.start, name, enclosed_name)

    def _find_undefined_acronyms(self) -> Iterator[_NamePair]:
        simple_names = {name: _PLURAL.sub("", _simplify_name(name)) for name in self._first_offsets}
        acronyms = set(filter(short_forms.is_acronym, simple_names.values()))
        for name, simple_name in simple_names.items():
            acronym = short_forms.build_acronym(short_forms.remove_legal_form(simple_name))
            if acronym in acronyms:
                yield acronym, name

    def _find_company_names(self) -> Iterator[_NamePair]:
        for name in self._first_offsets:
            if (short_form := short_forms.remove_legal_form(name)) not in (name, ""):
                yield short_form, name

    def _merge_personal_names(self) -> None:
        """Merge "Curie" with "Marie Curie", unless the name of another entity contains it."""
        is_person = short_forms.is_person_type(self._type)
        names_by_part, names_by_short_form = defaultdict(list), defaultdict(list)
        keys_by_name = {}
        for name in self._first_offsets:
            words = short_forms.split_name(_AFFIX.sub("", name))
            keys = keys_by_name[name] = tuple(map(normalize_name, words))
            for length in range(1, min(len(keys), _MAX_SHORT_FORM_WORD_COUNT + 1)):
                for start in range(len(keys) - length + 1):
                    names_by_part[keys[start : start + length]].append(name)
            if is_person or short_forms.is_personal_name(words):
                for short_form in short_forms.list_personal_short_forms(words):
                    # "Apple" is not "Apple Music".
                    if is_person or short_form[-1] == words[-1]:
                        names_by_short_form[tuple(map(normalize_name, short_form))].append(name)
        # Fuller names first: "Curie" is unambiguous once "Marie S. Curie" has "Marie Curie".
        for name in sorted(keys_by_name, key=lambda each: -len("".join(keys_by_name[each]))):
            keys = keys_by_name[name]
            full_names = names_by_short_form.pop(keys, None)
            # A text introduces a person by the full name, which it need not do for a city.
            if full_names and (
                is_person or self._first_offsets[full_names[0]] < self._first_offsets[name]
            ):
                self._merge_unambiguous((name, each) for each in full_names + names_by_part[keys])
