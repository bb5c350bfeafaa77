"""Documents whose relations hold between concept ids, not mentions, as in PubTator and BioC."""

import re
from collections.abc import Collection, Iterable, Sequence

from ptr.data.formats.documents import build_relation_record
from ptr.data.formats.fields import Record

type ConceptRelation = tuple[str, str, str | None]
"""The subject's id, the object's id and the label."""

_ABSENT_IDS = ("", "-", "-1", "None")
# tmVar's notation, as in p|SUB|R|114|H.
_VARIANT_ID = re.compile(r"\|(?:SUB|DEL|INS|INDEL|DUP|FS|Allele)\|")


class ConceptIdSplitter:
    """Splits a mention's id field. The ids that a file's relations use tell what separates."""

    def __init__(self, relations: Iterable[ConceptRelation]) -> None:
        self._relation_ids = {id_ for relation in relations for id_ in relation[:2]}
        self._id_characters = set("".join(self._relation_ids))

    def split(self, field: str, separators: str = ",|") -> list[str]:
        field = field.strip()
        if field in _ABSENT_IDS:
            return []
        if field in self._relation_ids or not separators:
            return [field]
        separator = separators[0]
        parts = [part.strip() for part in field.split(separator)]
        if separator == "|" and _VARIANT_ID.search(field):
            return [field]
        if separator in self._id_characters and self._relation_ids.isdisjoint(parts):
            parts = [field]
        ids = (id_ for part in parts for id_ in self.split(part, separators[1:]))
        return list(dict.fromkeys(ids))


def build_concept_annotations(
    mentions: Iterable[tuple[Record, Collection[str]]], relations: Sequence[ConceptRelation]
) -> dict[str, list[Record]]:
    """Return native "entities", with a mention once per id, and "relations"."""
    entities: list[Record] = []
    first_indices: dict[str | None, int] = {}
    for mention, ids in mentions:
        for id_ in [*ids] or (None,):
            first_indices.setdefault(id_, len(entities))
            entities.append({**mention, "entity_id": id_})
    return {
        "entities": entities,
        "relations": [build_relation_record(first_indices, *each) for each in relations],
    }
