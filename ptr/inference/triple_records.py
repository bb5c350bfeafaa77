"""A document's triples as the dicts that `extract` returns."""

from collections.abc import Sequence
from typing import Any

from ptr.data.evidence import find_evidence
from ptr.data.names import select_fullest_name
from ptr.data.segmentation import split_document
from ptr.schema.documents import Document, Mention
from ptr.schema.predictions import Triple


def build_triple_records(document: Document, triples: Sequence[Triple]) -> list[dict[str, Any]]:
    if not triples:
        return []
    text, sentences = document.text, split_document(document.blank_markup())
    texts = [text[mention.start : mention.end] for mention in document.mentions or ()]
    names = {
        entity.id: select_fullest_name(texts[index] for index in entity.mention_indices)
        for entity in document.group_entities()
        if entity.id is not None
    }

    def build_mention_record(mention: Mention) -> dict[str, Any]:
        record = mention.to_record(text)
        return record if mention.entity_id is None else record | {"name": names[mention.entity_id]}

    return [
        {
            "id": document.id,
            "subject": build_mention_record(triple.subject),
            "object": build_mention_record(triple.object),
            **triple.prediction.to_record(),
            "evidence": [
                {"start": start, "end": end, "text": text[start:end]}
                for start, end in find_evidence(text, sentences, (triple.subject, triple.object))
            ],
        }
        for triple in triples
    ]
