"""entities.json: the entity types of the training set."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import ConfigDict

from ptr.data.gazetteer import Term
from ptr.schema.documents import InputRecord, to_document
from ptr.storage.schemas import StoredModel

UNTYPED = ""


class EntityVocabulary(StoredModel):
    model_config = ConfigDict(extra="forbid")

    types: list[str] = []  # noqa: RUF012
    """Every type in the training set."""
    mentions: dict[str, list[str]] = {}  # noqa: RUF012
    """Only in models of format 3 or earlier, whose default recognizer looks these names up."""

    def add_types(self, records: Iterable[InputRecord]) -> Self:
        mentions = (each for record in records for each in to_document(record).mentions or ())
        types = {*self.types, *(mention.type for mention in mentions if mention.type)}
        return self.model_copy(update={"types": sorted(types)})

    def get_terms(self) -> list[Term]:
        return [(name, type_ or None) for type_, names in self.mentions.items() for name in names]


def load_entity_vocabulary(path: str | Path | None, types: list[str] | None) -> EntityVocabulary:
    """A model that was shared without entities.json has only the `types` of its config."""
    if path is not None and Path(path).is_file():
        return EntityVocabulary.load(path)
    return EntityVocabulary(types=types or [])
