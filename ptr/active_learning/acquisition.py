"""What labeling a text would teach, as weights on features that texts can share.

The value of a set of texts is a concave function of each feature's total weight. So a name or a
wording that is already covered adds little, and a rare relation adds more than a frequent one.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from ptr.data.names import normalize_name
from ptr.data.spans import Offsets
from ptr.schema.documents import Document
from ptr.writers.documents import ROLES, TripleRecord

type Features = Mapping[Hashable, float]

MIN_RELATION_SCORE = 0.05
"""A pair whose best relation is less probable is taken to be certainly negative."""
_MAX_WORDING_LENGTH = 80
_COST_EXPONENT = 0.5
"""At 0, the longest texts win. At 1, each selected text has less to correct."""
_MIN_COST_LENGTH = 60
"""In characters: reading even the shortest text takes some time."""


def compute_predicted_features(document: Document, triples: Sequence[TripleRecord]) -> Features:
    text, features = document.text, defaultdict[Hashable, float](float)
    for mention in document.mentions or ():
        if mention.score is not None:
            features[_get_name_key(text, mention.offsets)] += _compute_entropy(mention.score)
    for triple in triples:
        label, score = triple["relation"], triple["score"]
        key = _get_wording_key(
            text, label, *((triple[x]["start"], triple[x]["end"]) for x in ROLES)
        )
        features[key] += _compute_entropy(score)
        features[label] += score
    return features


def compute_labeled_features(document: Document) -> Features:
    text, mentions = document.text, document.mentions or ()
    features = defaultdict[Hashable, float](float)
    for mention in mentions:
        features[_get_name_key(text, mention.offsets)] += 1
    for relation in document.relations or ():
        spans = mentions[relation.subject].offsets, mentions[relation.object].offsets
        features[_get_wording_key(text, relation.label, *spans)] += 1
        features[relation.label] += 1
    return features


def compute_gain(features: Features, coverage: Features, text_length: int) -> float:
    """Return what `features` add to `coverage`, discounted by the effort of labeling the text."""
    gains = (math.log1p(weight / (1 + coverage.get(key, 0))) for key, weight in features.items())
    return sum(gains) / max(text_length, _MIN_COST_LENGTH) ** _COST_EXPONENT


def _compute_entropy(probability: float) -> float:
    return -sum(p * math.log2(p) for p in (probability, 1 - probability) if p > 0)


def _get_name_key(text: str, span: Offsets) -> Hashable:
    return (normalize_name(text[slice(*span)]),)


def _get_wording_key(text: str, label: str, subject: Offsets, object_: Offsets) -> Hashable:
    (_, start), (end, _) = sorted((subject, object_))
    return label, normalize_name(text[start : min(end, start + _MAX_WORDING_LENGTH)])
