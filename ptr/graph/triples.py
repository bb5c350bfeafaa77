"""The input of a graph. These types are also the schema of the triples that `extract` writes."""

from typing import Annotated, Any

from msgspec import Meta, Struct

type _Name = Annotated[str, Meta(pattern=r"\A\S")]
type _Text = Annotated[str, Meta(min_length=1)]


class _Record(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    pass


class TripleMention(_Record, frozen=True):
    text: _Name
    name: _Name | None = None
    """The fullest name of the entity."""
    type: _Text | None = None
    entity_id: _Text | None = None
    start: int | None = None
    end: int | None = None
    aliases: tuple[_Name, ...] = ()
    """From a document: the texts of all mentions of the entity."""


class Sentence(_Record, frozen=True):
    text: _Text
    start: int | None = None
    end: int | None = None


class InputTriple(_Record, frozen=True):
    subject: TripleMention
    object: TripleMention
    relation: _Name
    id: _Text | None = None
    """The id of the document."""
    score: Annotated[float, Meta(ge=0, le=1)] | None = None
    evidence: tuple[Sentence, ...] = ()
    explanation: Any = None
