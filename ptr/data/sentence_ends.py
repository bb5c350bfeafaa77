"""The punctuation marks that end a sentence.

For English, these rules make fewer errors than the libraries in benchmarks/sentences.py. The
abbreviations of other languages are those of sentencex.
"""

# ruff: noqa: RUF001, SIM905

import re
from collections.abc import Iterator
from functools import lru_cache

import sentencex

from ptr.data.languages import ENGLISH, classify_text
from ptr.data.spans import INVISIBLE_CHARACTERS

SPACED_STOPS = ".!?…।॥؟۔։።။។"
UNSPACED_STOPS = "。！？｡"

_SENTENCE_END = re.compile(
    # A title or a quotation may end with a stop, within a sentence.
    rf"[{UNSPACED_STOPS}](?<![{UNSPACED_STOPS}].)[{UNSPACED_STOPS}]*+"
    r"(?![》〉、，]|[」』][とっ、])[”’」』）]*"
    r"|[!?](?<=[\u4e00-\u9fff].)(?=[\u4e00-\u9fff])"
    rf"""|(?P<stop>[{SPACED_STOPS}])(?:["'”’“»«)\]*_]{{1,3}}|\[\d{{1,3}}\]){{0,3}}"""
    rf"""(?=[{INVISIBLE_CHARACTERS}]?\s[\s"'`“‘„«»(\[¿¡*_>{INVISIBLE_CHARACTERS}]{{0,9}}"""
    r"(?P<next>[^\W_]{1,20}\.?))"
)
_LAST_WORD = re.compile(r"(?:[^\W\u3040-\u9fff]|\.)*$")
_INITIALS = re.compile(r"(?:\w{1,2}\.)+\w|[^\W\d]")
_NUMBER_OF_ITEM = re.compile(r"[\r\n][ \t#]*\d{1,3}$")
_GERMAN_ORDINAL = re.compile(
    r"\b(?i:d(?:e[mnrs]|as|ie)|[ai]m|vom|zu[mr]|beim|(?:ihr|sein)(?:e[mnrs]?)?)\s(?:\d{1,3}|[IVX]+)$"
)
"""sentencex knows only the ordinals before a month."""
_ENGLISH_PHRASE = re.compile(r" (?:the|and|that|which|with|from|were|said) (?!the )[a-z]{2}")
"""An English title within another language has capitals, and so does not match."""
_LOOKBEHIND_LENGTH = 14
_LANGUAGE_SAMPLE_LENGTH = 600
_LANGUAGES_WITH_ABBREVIATIONS = "bg ca cs da de el es fi fr it kk nl pl pt ru sk uk".split()

_TITLES = frozenset(
    "adm capt cf cmdr col cpl dr e.g fr ft gen gov hon i.e lt maj messrs mlle mme mr mrs ms mt "
    "pres prof pvt rep reps rev sen sens sgt sra supt v vs".split()
)
_ABBREVIATIONS = frozenset(
    "al approx assn ave blvd bros ca co corp dept ed eds eq est etc fig figs inc jr ltd no nos pp "
    "rd ref sr st univ vol".split()
)
_CAPITALIZED_ABBREVIATIONS = frozenset(
    "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec Ala Ariz Ark Calif Colo Conn Del Fla Ga Ill "
    "Ind Kan Ky La Mass Md Mich Minn Miss Mo Mont Neb Nev Okla Ore Pa Tenn Tex Va Vt Wash Wis "
    "Wyo".split()
)
SENTENCE_STARTERS = frozenset(
    "A After An And As At But For He Her His However I If In It Its Later On Our She That The "
    "Their Then There These They This We When Das Der Die Er Es Sie".split()
)


def find_punctuation_boundaries(text: str) -> Iterator[tuple[int, bool]]:
    """Yield the offset after each mark that ends a sentence, and whether that is certain."""
    has_capitals = not text.islower()
    for match in _SENTENCE_END.finditer(text):
        next_word, offset = match["next"], match.start()
        if next_word is None:
            yield match.end(), text[offset] == "。"
        elif has_capitals and next_word[0].islower():
            continue
        elif match["stop"] != "." or _is_full_stop(text, offset, next_word):
            # "6. 0" may be one number, and "Yeah! Yeah!" or "Wait... Go" one title.
            is_plain = match["stop"] not in "!?…" and text[offset - 1 : offset] != "."
            is_certain = is_plain and next_word[0].isalpha()
            yield match.end(), is_certain or next_word in SENTENCE_STARTERS


def is_abbreviation(word: str) -> bool:
    """Whether `word` is an English abbreviation or initials, if a full stop follows it."""
    return (
        word.lower() in _ABBREVIATIONS
        or (word.title() if word.isupper() else word) in _CAPITALIZED_ABBREVIATIONS
        or _INITIALS.fullmatch(word) is not None
    )


def _is_full_stop(text: str, offset: int, next_word: str) -> bool:
    preceding = "\n" * (offset < _LOOKBEHIND_LENGTH)
    preceding += text[max(offset - _LOOKBEHIND_LENGTH, 0) : offset]
    # Tokenized text has "Dr ." and "3 ." too, but keeps the full stop of other abbreviations.
    is_detached, preceding = preceding.endswith(" "), preceding.removesuffix(" ")
    word = _LAST_WORD.findall(preceding)[0]
    if word.lower() in _TITLES or _NUMBER_OF_ITEM.search(preceding):
        return False
    if next_word in SENTENCE_STARTERS or (is_detached and not word.isdigit()):
        return True
    if is_abbreviation(word) or _GERMAN_ORDINAL.search(preceding):
        return False
    # Only a number depends on the word after it, as in "3. Oktober".
    phrase = f"{word}. {next_word if word.isdigit() and next_word[0].isalpha() else 'Word'}"
    start = max(offset - _LANGUAGE_SAMPLE_LENGTH // 2, 0)
    sample = text[start : start + _LANGUAGE_SAMPLE_LENGTH]
    # The language identifier takes a second to load, so it runs only if the result depends on it.
    if not word or _ENGLISH_PHRASE.search(sample) or not _is_joined_in_any_language(phrase):
        return True
    language, _ = classify_text(sample)
    return language == ENGLISH or not _is_joined(phrase, language)


@lru_cache(maxsize=2**14)
def _is_joined_in_any_language(phrase: str) -> bool:
    return any(_is_joined(phrase, language) for language in _LANGUAGES_WITH_ABBREVIATIONS)


def _is_joined(phrase: str, language: str) -> bool:
    """Whether the full stop within `phrase` ends no sentence in `language`."""
    return len(sentencex.segment(language, f"word {phrase} word")) == 1
