"""Locating entities in a text: by their strings, by tags, or by token positions."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from ptr.utils.errors import RecordError, truncate_repr

type Offsets = tuple[int, int]

INVISIBLE_CHARACTERS = r"\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff"
"""For a character class: soft hyphens, zero-width spaces and direction marks."""

_ENTITY_TAG = re.compile(r"(</?e[12]>)", re.IGNORECASE)
_BIO_PREFIX = re.compile(r"[BIMLUES][-_].", re.IGNORECASE)
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
# Korean has spaces, but writes particles directly after a name.
_SCRIPTS_WITHOUT_WORD_BOUNDARIES = (*_UNSPACED_SCRIPTS, "HANGUL")
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


def find_mentions(text: str, name: str) -> list[Offsets]:
    """Find the whole-word mentions of `name`, preferring case-sensitive matches."""
    forms = dict.fromkeys([name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))])
    pattern = "|".join(r"\s+".join(map(re.escape, form.split())) for form in forms)
    for flags in (re.NOFLAG, re.IGNORECASE):
        spans = [match.span(1) for match in re.finditer(f"(?=({pattern}))", text, flags)]
        spans = [span for span in spans if not any(is_inside_word(text, offset) for offset in span)]
        if spans:
            return spans
    raise RecordError(
        f"{truncate_repr(name)} has no whole-word match in {truncate_repr(text)}. "
        "Spell it as the text does, or add its start and end."
    )


def find_nearest_pair(subjects: list[Offsets], objects: list[Offsets]) -> tuple[Offsets, Offsets]:
    """Find the closest pair in two sorted lists. Overlapping pairs rank last."""

    def rank_pair(pair: tuple[Offsets, Offsets]) -> tuple[bool, bool, int]:
        subject, object_ = pair
        gap = max(subject[0], object_[0]) - min(subject[1], object_[1])
        return subject == object_, gap < 0, gap

    candidates = []
    for subject in subjects:
        first = bisect_left(objects, subject[0], key=lambda span: span[1] - 1)
        last = bisect_left(objects, subject[1], key=lambda span: span[0])
        candidates += [(subject, object_) for object_ in objects[max(first - 1, 0) : last + 1]]
    return min(candidates, key=rank_pair)


def has_tags(text: str) -> bool:
    return _ENTITY_TAG.search(text) is not None


def strip_tags(tagged: str) -> tuple[str, Offsets, Offsets]:
    """Return the plain text, and the spans of `<e1>` and `<e2>` in it."""
    parts = _ENTITY_TAG.split(tagged)
    tags = [tag.lower() for tag in parts[1::2]]
    if sorted(tags) != ["</e1>", "</e2>", "<e1>", "<e2>"]:
        raise RecordError(
            f"expected <e1>...</e1> and <e2>...</e2> once each, found {' '.join(tags) or 'no tag'}."
        )
    text, offsets = parts[0], {}
    for tag, following in zip(tags, parts[2::2], strict=True):
        # In "a<e2>bird</e2>" only the tag separates two words.
        if not tag.startswith("</") and is_inside_word(text[-1:] + following[:1], 1):
            text += " "
        offsets[tag] = len(text)
        text += following
    return text, (offsets["<e1>"], offsets["</e1>"]), (offsets["<e2>"], offsets["</e2>"])


def join_tokens(tokens: list[str], *spans: Offsets) -> tuple[str, list[Offsets]]:
    """Join `tokens` with spaces, and convert token `spans` (end exclusive) to character offsets."""
    words = [_BRACKETS.get(token, token) for token in tokens]
    starts = [0, *accumulate(len(word) + 1 for word in words)]
    return " ".join(words), [(starts[start], starts[end] - 1) for start, end in spans]


def decode_tags(tags: Sequence[str]) -> list[tuple[int, int, str]]:
    """Decode IO, BIO, BILOU or BIOES `tags` into token spans (end exclusive) and types."""
    spans: list[tuple[int, int, str]] = []
    open_type = None
    for index, tag in enumerate(tags):
        prefix, entity_type = (tag[0].upper(), tag[2:]) if _BIO_PREFIX.match(tag) else ("I", tag)
        if tag.upper() == "O":
            open_type = None
            continue
        start = spans.pop()[0] if prefix in "IMLE" and entity_type == open_type else index
        spans.append((start, index + 1, entity_type))
        open_type = entity_type if prefix in "BIM" else None
    return spans


def trim_span(text: str, start: int, end: int) -> Offsets:
    """Exclude leading and trailing whitespace from a span."""
    span_text = text[start:end]
    return end - len(span_text.lstrip()), start + len(span_text.rstrip())


def is_inside_word(text: str, offset: int) -> bool:
    """Whether a boundary at `offset` would split a word."""
    return 0 < offset < len(text) and all(
        unicodedata.category(char)[0] in "LMN"
        and not unicodedata.name(char, "").startswith(_SCRIPTS_WITHOUT_WORD_BOUNDARIES)
        for char in text[offset - 1 : offset + 1]
    )
