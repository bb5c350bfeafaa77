"""Selecting a pretrained encoder for the language of the training texts."""

import logging
from collections.abc import Iterable

from ptr.data.languages import ENGLISH, find_dominant_language, measure_languages, sample_texts
from ptr.training import DEFAULT_ENCODER

logger = logging.getLogger(__name__)

_CHINESE_ENCODER = "google-bert/bert-base-chinese"
_MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"
_MULTILINGUAL_BERT_LANGUAGES = (ENGLISH, "de", "es", "fr", "it", "nl", "pl", "pt", "ru", "sv", "zh")
"""It was pretrained on Wikipedia alone, where these languages are large."""
_XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
_MIN_COVERED_FRACTION = 0.9
_MAX_CAPITALIZED_FRACTION = 0.1
_MAX_LOGGED_LANGUAGE_COUNT = 3


def select_encoder(texts: Iterable[str]) -> str:
    """The result depends only on the set of `texts`, so a resumed run gets the same."""
    sample = sample_texts(texts)
    fractions = measure_languages(sample)
    language = find_dominant_language(fractions)
    largest = list(fractions.items())[:_MAX_LOGGED_LANGUAGE_COUNT]
    reason = ", ".join(f"{fraction:.0%} {name}" for name, fraction in largest)
    covered_fraction = sum(fractions.get(name, 0) for name in _MULTILINGUAL_BERT_LANGUAGES)
    encoder = _MULTILINGUAL_BERT if covered_fraction >= _MIN_COVERED_FRACTION else _XLM_ROBERTA
    if language == ENGLISH:
        encoder = DEFAULT_ENCODER
    elif language == "zh":
        # bert-base-chinese reads every word that has a capital letter as the unknown token.
        if sum(text != text.lower() for text in sample) > _MAX_CAPITALIZED_FRACTION * len(sample):
            reason += ", with names in Latin letters"
        else:
            encoder = _CHINESE_ENCODER
    logger.info(
        "Selected the encoder %s for the language of the training texts (%s). To use another, "
        "set `model_name_or_path`.",
        encoder,
        reason,
    )
    return encoder
