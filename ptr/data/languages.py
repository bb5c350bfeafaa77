"""Identifying the language of texts. Languages are ISO 639-1 codes."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

ENGLISH = "en"

_MAX_SAMPLE_COUNT = 300
_MAX_SAMPLE_LENGTH = 1000
_MIN_CONFIDENCE = 0.5
_MIN_DOMINANT_FRACTION = 0.9
_WORD = re.compile(r"(?<!\S)[^\s\d]+(?!\S)")
"""Without digits: the identifier takes a run of numbers for Volapük."""


def sample_texts(texts: Iterable[str]) -> list[str]:
    """Return the beginnings of some distinct texts, whatever their order in `texts`."""
    distinct = sorted({text[:_MAX_SAMPLE_LENGTH] for text in texts})
    return distinct[:: len(distinct) // _MAX_SAMPLE_COUNT + 1]


def measure_languages(texts: Iterable[str]) -> dict[str, float]:
    """Return each language's fraction of `texts`, largest first. The default is English."""
    counts: Counter[str] = Counter()
    uncertain_texts = []
    for text in sample_texts(texts):
        language, confidence = classify_text(text)
        if confidence >= _MIN_CONFIDENCE:
            counts[language] += 1
        else:
            uncertain_texts.append(text)
    # Texts that are too short to be identified one by one may be long enough together.
    words = dict.fromkeys(word for text in uncertain_texts for word in _WORD.findall(text))
    language, confidence = classify_text(" ".join(words))
    if confidence >= _MIN_CONFIDENCE:
        counts[language] += len(uncertain_texts)
    fractions = {language: count / counts.total() for language, count in counts.most_common()}
    return fractions or {ENGLISH: 1.0}


def find_dominant_language(fractions: dict[str, float]) -> str | None:
    """Return None for a mixed set."""
    return next((name for name, each in fractions.items() if each >= _MIN_DOMINANT_FRACTION), None)


def classify_text(text: str) -> tuple[str, float]:
    """Return the most probable language of `text`, and its probability."""
    return _load_identifier().classify(text)


@cache
def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    # The others are mostly regional varieties, such as Wu, which take over Chinese sentences.
    identifier.set_languages([code for code in identifier.labels if len(code) == 2])
    return identifier
