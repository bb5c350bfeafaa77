"""Comparing entity names: their normal form, and the words that name no entity."""

import unicodedata
from collections.abc import Iterable

import regex

_IGNORED = regex.compile(r"[\p{Cf}®™]")
_DASH = regex.compile(r"[\p{Pd}\N{MINUS SIGN}]")
_APOSTROPHE = regex.compile(r"[\u2018\u2019\u02bc]")
_UNSPACED = r"[\W\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_OPTIONAL_SPACE = regex.compile(rf" (?:(?<={_UNSPACED} )|(?={_UNSPACED}))")
_PRONOUN = regex.compile(
    "i|me|my|we|us|our|you|your|he|him|his|she|her|it|its|they|them|their|(?:him|her|it)self|"
    "themselves|who|whom|whose|which|that|this|these|those|one|ones|both|former|latter|others?|"
    "ich|wir|er|ihn|ihm|sie|es|ihre?[mnrs]?|seine?[mnrs]?|der|die|das|diese?[mnrs]?|"
    "je|nous|ils?|elles?|lui|leurs?|qui|él|ellas?|ellos|sus?|el[ae]s?|lei|loro|hij|zij|"
    "он[аои]?|его|е[её]|их|[我你他她它]们?|其|彼女?ら?|それ|これ|그녀?|그들"  # noqa: RUF001
)
_DEMONSTRATIVE = regex.compile(
    r"(?:this|that|these|those|such|our|his|her|its|their|diese[mnrs]?|cet(?:te)?|ces|est[aeo]s?)"
    r" \p{Ll}|该|[这那][个些种家位]|[こそ]の"
)


def normalize_name(name: str) -> str:
    """Return a key that ignores letter case, white space and Unicode variants of a character.

    A space between two words is kept, because "Li Na" is not "Lina".
    """
    if not name.isascii():
        name = unicodedata.normalize("NFKC", _IGNORED.sub("", name))
        # Case folding would leave the dot of the Turkish "İ" as a combining mark.
        name = _APOSTROPHE.sub("'", _DASH.sub("-", name)).replace("İ", "I")
    return _OPTIONAL_SPACE.sub("", " ".join(name.casefold().split()))


def is_anaphor(name: str) -> bool:
    """Whether `name` refers to a different entity in each context, like "it" or "this method"."""
    name = " ".join(name.split())
    # "US" and "WHO" are names.
    if len(name) > 1 and name.isupper():
        return False
    name = name[:1].lower() + name[1:]
    return bool(_PRONOUN.fullmatch(name) or _DEMONSTRATIVE.match(name))


def select_fullest_name(names: Iterable[str]) -> str:
    """Return the first of the longest `names`. An anaphor is selected only if all are."""
    return max(names, key=lambda name: (not is_anaphor(name), len(name)))
