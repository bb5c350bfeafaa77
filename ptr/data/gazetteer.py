"""Finding entities by their names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ptr.data.sentence_ends import SENTENCE_STARTERS, SPACED_STOPS
from ptr.data.spans import INVISIBLE_CHARACTERS, is_inside_word
from ptr.schema.documents import Mention

type Term = tuple[str, str | None]
"""A name and its type."""
type Units = tuple[str, ...]

# Outside Latin, Greek and Cyrillic, each character is a unit, since words may not be spaced.
_UNIT = re.compile(
    r"(?:(?=[\0-\u052f\u1e00-\u1fff\ufb00-\ufb06\uff10-\uff5a])[^\W_]|[\u0300-\u036f])+|\S"
)
_EQUIVALENT_MARKS = str.maketrans("\u2018\u2019\u2010\u2011\u2013\u201c\u201d", "''---\"\"")
_IGNORED_PATTERNS = (
    re.compile(rf"[\u200c\u200d{INVISIBLE_CHARACTERS}]|[-\u00ad](?<=\w.)[ \t]*[\r\n]\s*(?=\w)"),
    re.compile(rf"(?!\u200b)[\u200c\u200d{INVISIBLE_CHARACTERS}]"),
)
"""A hyphen at a line's end, or a zero-width space, may be within a word or between two."""
_SENTENCE_START = re.compile(rf"(?:[{SPACED_STOPS}\n]|\A)\W*\Z")
_MAX_LETTER_COUNTS = {1: 6, 2: 8, 3: 10}
"""By word count: up to this length, a name may be common words, as in "May" or "Take That"."""
_MAX_ACRONYM_LENGTH = 3
_LOOKBEHIND_LENGTH = 5


class Gazetteer:
    """Finds whole-word mentions by longest match. A short name must have its capitals."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self._cased_types: dict[Units, str | None] = {}
        self._caseless_types: dict[Units, str | None] = {}
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for name, entity_type in terms:
            name = _IGNORED_PATTERNS[0].sub("", name)
            if units := tuple(map(_normalize_unit, _UNIT.findall(name))):
                self._cased_types.setdefault(units, entity_type)
                self._lengths[units[0].casefold()].add(len(units))
                if not _is_case_sensitive(name):
                    self._caseless_types.setdefault(_casefold_units(units), entity_type)
        # A headline has "BERLIN", but "US" and "IT" are not the names "Us" and "It".
        for units, entity_type in list(self._cased_types.items()):
            if sum(map(len, units)) > _MAX_ACRONYM_LENGTH:
                self._cased_types.setdefault(tuple(map(str.upper, units)), entity_type)
        self.types = set(self._cased_types.values())

    def find_mentions(self, text: str) -> list[Mention]:
        if not _IGNORED_PATTERNS[0].search(text):
            return list(self._match_terms(text))
        candidates = []
        for pattern in _IGNORED_PATTERNS:
            ignored = {index for match in pattern.finditer(text) for index in range(*match.span())}
            offsets = [index for index in range(len(text)) if index not in ignored]
            for each in self._match_terms(pattern.sub("", text).replace("\u200b", " ")):
                candidates.append(
                    Mention(offsets[each.start], offsets[each.end - 1] + 1, each.type)
                )
        return merge_mentions(candidates)

    def _match_terms(self, text: str) -> Iterator[Mention]:
        matches = list(_UNIT.finditer(text))
        units = tuple(_normalize_unit(match[0]) for match in matches)
        previous_end = 0
        for index, unit in enumerate(units):
            start = matches[index].start()
            lengths = self._lengths.get(unit.casefold())
            if not lengths or start < previous_end or is_inside_word(text, start):
                continue
            for length in sorted(lengths, reverse=True):
                key, types = units[index : index + length], self._cased_types
                end = matches[index + len(key) - 1].end()
                if key not in types:
                    key, types = _casefold_units(key), self._caseless_types
                is_match = key in types and not is_inside_word(text, end)
                if is_match and not _is_sentence_starter(text, start, end):
                    yield Mention(start, previous_end := end, types[key])
                    break


def merge_mentions(mentions: Sequence[Mention]) -> list[Mention]:
    """Sort in text order. Of two overlapping mentions, the longer stays, or else the first."""
    merged: list[Mention] = []
    for mention in sorted(mentions, key=lambda mention: mention.start):
        if not merged or merged[-1].end <= mention.start:
            merged.append(mention)
        elif mention.end - mention.start > merged[-1].end - merged[-1].start:
            merged[-1] = mention
    return merged


def _is_case_sensitive(name: str) -> bool:
    max_letter_count = _MAX_LETTER_COUNTS.get(len(name.split()), 0)
    return name != name.lower() and sum(map(str.isalnum, name)) <= max_letter_count


def _is_sentence_starter(text: str, start: int, end: int) -> bool:
    """Whether the span is a word such as "It", whose capital comes from its position."""
    is_starter = text[start:end] in SENTENCE_STARTERS
    return is_starter and bool(_SENTENCE_START.search(text, start - _LOOKBEHIND_LENGTH, start))


def _normalize_unit(unit: str) -> str:
    if unit.isascii():
        return unit
    return unicodedata.normalize("NFKC", unit).translate(_EQUIVALENT_MARKS)


def _casefold_units(units: Units) -> Units:
    return tuple(unit.casefold() for unit in units)
