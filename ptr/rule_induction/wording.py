"""The templates and the fixed words of drafted rules, by language."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ptr.data.languages import ENGLISH


@dataclass(frozen=True)
class Wording:
    pair_template: str
    typed_template: str
    text_template: str
    cloze_template: str
    """For searching words. At a mask before a name, a model would predict adjectives."""
    entity_word: str
    negative_predicate: str
    type_words: Mapping[str, str]
    """Translations of the English words for common entity types."""


_ENGLISH_WORDING = Wording(
    pair_template="{text} The [subject] {subject} [predicate] the [object] {object}.",
    typed_template="{text} The [subject] {subject} ({subject_type:entity}) [predicate] "
    "the [object] {object} ({object_type:entity}).",
    text_template="{text} This is about [topic].",
    cloze_template="{text} {subject} is a [subject]. {subject} [predicate] {object}, which is a "
    "[object].",
    entity_word="entity",
    negative_predicate="is unrelated to",
    type_words={},
)
# These templates have no words. A multilingual encoder knows the English label words.
_NEUTRAL_WORDING = replace(
    _ENGLISH_WORDING,
    pair_template="{text} [subject] {subject} [predicate] [object] {object}.",
    typed_template="{text} [subject] {subject} ({subject_type:?}) [predicate] "
    "[object] {object} ({object_type:?}).",
    text_template="{text} ([topic])",
    cloze_template="{text} {subject} ([subject]) [predicate] {object} ([object]).",
)
_WORDINGS = {
    ENGLISH: _ENGLISH_WORDING,
    # An article would have to agree with the gender of the masked word.
    "de": replace(
        _NEUTRAL_WORDING,
        text_template="{text} Es geht um [topic].",
        entity_word="Objekt",
        negative_predicate="ist unabhängig von",
        type_words={"person": "Person", "organization": "Organisation", "location": "Ort"},
    ),
    "zh": Wording(
        pair_template="{text}[subject]{subject}[predicate][object]{object}。",
        typed_template="{text}[subject]{subject}({subject_type:实体})[predicate]"
        "[object]{object}({object_type:实体})。",
        text_template="{text}这是关于[topic]的。",
        cloze_template="{text}{subject}是[subject]。{subject}[predicate]{object}。{object}是[object]。",
        entity_word="实体",
        negative_predicate="无关",
        type_words={"person": "人物", "organization": "机构", "location": "地点"},
    ),
}


def get_wording(language: str | None) -> Wording:
    return _WORDINGS.get(language or "", _NEUTRAL_WORDING)
