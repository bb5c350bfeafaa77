"""The short forms of a name: abbreviations, surnames and names without a legal form."""

import regex

_MAX_ABBREVIATION_LENGTH = 12
_MAX_NAME_WORD_COUNT = 7
_WORD = regex.compile(r"[\w&]+")
_UNCASED_NAME = regex.compile(r"\p{Lo}\P{Cased}*")
_NAME_WORD = regex.compile(r"""[^\s.·・•"“”]+""")
_CAPITALIZED_WORD = regex.compile(r"\p{Lu}(?:['\u2019-]?\p{L})*(?<=^.|\p{Ll})")
_LEGAL_FORM = regex.compile(
    r"(?:[\s,]{1,3}(?:Inc|Incorporated|Corp|Corporation|Co|Ltd|Limited|LLC|LLP|PLC|plc|GmbH|AG|"
    r"S\.?A|S\.?p\.?A|N\.?V|B\.?V|AB|ASA|Oyj?)\s?\.?){1,2}$|(?:股份)?有限(?:责任)?公司$|株式会社"
)
_PERSON_TYPE = regex.compile(
    r"(?:\b|_)(?:pers?|peop(?:le)?|person[aens]{0,3}|pessoa|persoon|human|персона)(?:\b|_)|"
    r"author|artist|writer|scientist|researcher|politician|人物|人名|^人$|인물"
)
_NON_PERSON_TYPE = regex.compile(
    r"^(?:gpe|fac|norp|ort|other)$|loc|place|city|country|state|region|org|company|misc|event|"
    r"product|date|time|award|disease|chemical|drug|gene|method|task|term|地|机构|组织"
)
# Each of these makes another name out of the one that follows it: "New York" is not "York".
_MODIFIER = regex.compile(
    r"(?:north|south)?(?:east|west)?(?:ern)?|new|old|great|greater|little|upper|lower|inner|outer|"
    r"central|middle|near|far|native|latin|british|french|dutch|american|papua|equatorial|saint|"
    r"st|sankt|san|santa|santo|são|fort|port|lake|mount|mt|cape|la|le|el|los|las|baja|bad|neu|"
    r"nuev[ao]|nouvel(?:le)?|nov[ao]"
)
_INSTITUTION = regex.compile(
    r"univers.*|college|school|institut.*|academy|hospital|museum|bank|party|court|council|"
    r"church|group|club|hotel|airport|station|city|county|state|river|island|award|prize|war"
)
_SPOUSE_TITLE = regex.compile(r"mrs|mme|frau|sra|lady")
_TITLE = regex.compile(r"mr|ms|dr|prof|professor|sir|king|queen|president|senator|herr")
_PARTICLE = regex.compile(r"v[ao]n|de[lnr]?|della|d[aiou]s?|l[ae]|bin|ibn|al|te[nr]|zu")
_GENERATION = regex.compile(r"jr|sr|[ivx]+")


def is_abbreviation_of(short_form: str, long_form: str) -> bool:
    """Whether `short_form`, which the text gives in parentheses, abbreviates `long_form`.

    Its characters occur in order, and the first starts a word (Schwartz and Hearst, 2003).
    """
    short_words, words = (_WORD.findall(each.casefold()) for each in (short_form, long_form))
    characters = "".join(short_words)
    if not 0 < len(characters) <= _MAX_ABBREVIATION_LENGTH or len(short_form) >= len(long_form):
        return False
    # "University of Texas (Texas)" gives a location.
    if set(short_words) <= set(words) and not short_form.isupper():
        return False
    first_index = next((i for i, word in enumerate(words) if word[0] == characters[0]), len(words))
    remaining = iter("".join(words[first_index:]))
    return all(character in remaining for character in characters)


def is_foreign_acronym(short_form: str, long_form: str) -> bool:
    """Whether an acronym follows a name in a script without capitals: "世界卫生组织 (WHO)"."""
    return is_acronym(short_form) and bool(_UNCASED_NAME.fullmatch(long_form))


def is_acronym(name: str) -> bool:
    return name.isupper() and 1 < len(name) <= _MAX_ABBREVIATION_LENGTH


def build_acronym(name: str) -> str:
    """Return the initials of `name`, without those of the lower-case words of a proper name."""
    words = _WORD.findall(name)
    initials = "".join(word[0] for word in words if word[0].isupper())
    return initials if len(initials) > 1 else "".join(word[0] for word in words).upper()


def remove_legal_form(name: str) -> str:
    return _LEGAL_FORM.sub("", name)


def split_name(name: str) -> list[str]:
    return _NAME_WORD.findall(name)


def is_person_type(entity_type: str | None) -> bool | None:
    """Return None if the name of the type does not tell."""
    type_name = (entity_type or "").casefold()
    if _PERSON_TYPE.search(type_name):
        return True
    return False if _NON_PERSON_TYPE.search(type_name) else None


def list_personal_short_forms(words: list[str]) -> list[list[str]]:
    """Return the short forms of the name of a person."""
    if (
        not 1 < len(words) <= _MAX_NAME_WORD_COUNT
        or _GENERATION.fullmatch(words[-1].casefold())
        or _SPOUSE_TITLE.fullmatch(words[0].casefold())
        or any(word.islower() and not _PARTICLE.fullmatch(word) for word in words)
    ):
        return []
    short_forms = [words[index:] for index in range(1, len(words))]
    if not _TITLE.fullmatch(words[0].casefold()):
        initials = [word[0] for word in words[:-1]]
        given_names = [words[:1], initials[:1], initials, [words[0], *initials[1:]]]
        short_forms += [words[:1], *([*each, words[-1]] for each in given_names)]
    return [each for each in short_forms if each != words]


def is_personal_name(words: list[str]) -> bool:
    """Whether a name of an unknown type has the form of "Marie Curie" or "John F. Kennedy"."""
    keys = [word.casefold() for word in words]
    return (
        1 < len(words) <= 3
        and all(map(_CAPITALIZED_WORD.fullmatch, words))
        and not any(map(_MODIFIER.fullmatch, keys[:-1]))
        and not any(map(_INSTITUTION.fullmatch, keys))
    )
