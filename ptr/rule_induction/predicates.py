"""Turning the words of an English label into a predicate: "part of" into "is part of"."""

# ruff: noqa: SIM905

import re
from collections.abc import Iterator

MAX_PHRASE_LENGTH = 3

_ARTICLES = ("a", "an", "the")
_CONJUNCTIONS = ("and", "or")
_PREPOSITIONS = frozenset(
    "about after against as at before by during for from in into of on than to under "
    "with within".split()
)
_FINITE_VERBS = frozenset(
    "are can consists could did does had has have is may must was were will".split()
)
_BASE_VERBS = frozenset(
    "acquire activate affect apply attend belong bind buy cause compare compete contain create "
    "decrease depend develop die employ evaluate follow include increase induce inhibit interact "
    "invest kill know lead live make manage marry operate own prevent produce reduce regulate "
    "reside sell study supply teach treat use work write".split()
)
_PARTICIPLE = re.compile(
    r"\w{2,}[^e]ed|born|built|held|known|made|present|sold|spoken|used|written"
)
_PLURAL_NOUN = re.compile(r"\w+(?:er|or|ing|ent|ant|ion|ie|ic|age|ate|ame|ym|ee|ype|ct)s")
_THIRD_PERSON_VERB = re.compile(r"\w{2,}[^aisu]s")
_ADJECTIVE = re.compile(r"\w+(?:ical|ial|oral|usal)")
_PART_NOUNS = frozenset("instance member part subclass type".split())
"""In "member of team", the subject is the member. In "place of birth", the object is the place."""


def generate_predicates(words: list[str]) -> Iterator[list[str]]:
    """Yield phrases that can stand between a subject and an object, the best first."""
    if len(words) > MAX_PHRASE_LENGTH:
        words = [word for word in words if word not in _ARTICLES] or words
    if not all(word.isalpha() for word in words):
        return
    index = next((i for i, word in enumerate(words) if word in _PREPOSITIONS), len(words))
    head, preposition, tail = words[:index], words[index : index + 1], words[index + 1 :]
    head = [word for word in head if word not in _CONJUNCTIONS]
    nouns = [word for word in words if word not in (*_PREPOSITIONS, *_CONJUNCTIONS)]
    if not head:
        yield ["is", *words][:MAX_PHRASE_LENGTH]
    elif verb := _find_verb(words):
        if len(words) > MAX_PHRASE_LENGTH:
            yield [verb, *[*head[1:], *preposition][-2:]]
            words = nouns
        yield [verb, *words[1:][-2:]]
    elif preposition == ["of"] and tail:
        if head[-1] in _PART_NOUNS:
            yield ["is", head[-1], "of"]
            yield ["is", tail[-1], head[-1]]
        yield ["has", tail[-1], head[-1]]
    elif preposition:
        if tail and not _is_participle(head[0]) and not _is_participle(head[-1]):
            yield ["has", tail[-1], head[-1]]
        elif _PLURAL_NOUN.fullmatch(head[-1]) and preposition != ["of"]:
            yield ["has", head[-1], *preposition]
        yield ["is", next(filter(_is_participle, head), head[-1]), *preposition]
        yield ["is", *preposition, nouns[-1]]
    elif _is_participle(head[0]):
        yield head[:MAX_PHRASE_LENGTH]
    elif len(head) == 1 and _ADJECTIVE.fullmatch(head[0]):
        yield ["has", *head, "relation"]
    else:
        yield ["has", *head[-2:]]
        yield ["has", *head[:2]]


def _find_verb(words: list[str]) -> str | None:
    """Return the first word in the third person singular, or None unless it is a verb."""
    first, second = [*words, ""][:2]
    if first in _FINITE_VERBS:
        return first
    # "cause of death" and "schools attended" begin with nouns, and so does "work location".
    if second == "of" or _is_participle(second):
        return None
    if first in _BASE_VERBS:
        return _conjugate(first) if not second or second in _PREPOSITIONS else None
    is_inflected = _THIRD_PERSON_VERB.fullmatch(first) and not _PLURAL_NOUN.fullmatch(first)
    return first if is_inflected or first in map(_conjugate, _BASE_VERBS) else None


def _conjugate(verb: str) -> str:
    return re.sub(r"(?<=[^aeou])y$", "ie", verb) + ("es" if verb.endswith("ch") else "s")


def _is_participle(word: str) -> bool:
    return _PARTICIPLE.fullmatch(word) is not None
