"""Converting the triples of a document to ptr's own document format."""

from collections.abc import Mapping, Sequence
from typing import Any

from ptr.schema.documents import Document, Mention
from ptr.schema.predictions import SCORE_DECIMALS

type TripleRecord = Mapping[str, Any]

ROLES = ("subject", "object")

_MENTION_KEYS = ("start", "end", "type", "entity_id")
"""Offsets alone are ambiguous: a span is listed once for each of its types and entity ids."""
_PREDICTION_KEYS = ("relation", "score", "evidence", "explanation")


def build_document_record(document: Document, triples: Sequence[TripleRecord]) -> dict[str, Any]:
    """Return `document` with `triples` as its relations, which index its entities."""
    entities = [_build_entity_record(each, document.text) for each in document.mentions or ()]
    indices: dict[tuple[Any, ...], int] = {}
    for index, entity in enumerate(entities):
        indices.setdefault(_get_mention_key(entity), index)
    relations = [
        {role: indices[_get_mention_key(triple[role])] for role in ROLES}
        | {key: triple[key] for key in _PREDICTION_KEYS if key in triple}
        for triple in triples
    ]
    return {"id": document.id, "text": document.text, "entities": entities, "relations": relations}


def _build_entity_record(mention: Mention, text: str) -> dict[str, Any]:
    # Only an entity head scores its mentions.
    score = 1.0 if mention.score is None else round(float(mention.score), SCORE_DECIMALS)
    return mention.to_record(text) | {"score": score}


def _get_mention_key(record: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(map(record.get, _MENTION_KEYS))
