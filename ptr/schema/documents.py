"""Input records (examples and documents), and the candidate pairs that are generated from them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True, slots=True)
class Mention:
    """A span that names an entity. Offsets count characters, and `end` is exclusive."""

    start: int
    end: int
    type: str | None = None
    entity_id: str | None = None
    score: float | None = field(default=None, compare=False)
    """The probability that an entity head gives the span and its type."""

    @property
    def offsets(self) -> tuple[int, int]:
        return self.start, self.end

    @property
    def entity_key(self) -> str | Mention:
        """Equal for the mentions of one entity, within one document."""
        return self.entity_id or self

    def shift(self, offset: int) -> Mention:
        return Mention(
            self.start + offset, self.end + offset, self.type, self.entity_id, self.score
        )

    def to_record(self, text: str) -> dict[str, Any]:
        name = text[self.start : self.end]
        record = {"text": name, "start": self.start, "end": self.end, "type": self.type}
        return record if self.entity_id is None else record | {"entity_id": self.entity_id}


@dataclass(frozen=True, slots=True)
class Entity:
    """The mentions of a document that share an `entity_id`, or one mention that has none."""

    id: str | None
    mention_indices: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Relation:
    """An annotation. `subject` and `object` index the document's mentions."""

    subject: int
    object: int
    label: str


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    text: str
    mentions: tuple[Mention, ...] | None = None
    """None if the entities have yet to be recognized."""
    relations: tuple[Relation, ...] | None = None
    """None if the document is unlabeled."""
    source: str = field(default="", compare=False)
    """The file and line, for error messages."""
    unknown_label_relations: tuple[Relation, ...] = ()
    """Relations whose label has no rule. Evaluation counts them as false negatives."""
    has_all_entities: bool = True
    """False if only the entities of the relations are annotated."""
    markup_spans: tuple[tuple[int, int], ...] = field(default=(), compare=False)
    """The sorted parts of `text` in which no entity is recognized, such as code blocks."""
    is_linked_after_scoring: bool = field(default=False, compare=False)
    """Whether the entity ids were added to relations that hold between single mentions."""

    def blank_markup(self) -> Document:
        """Replace `markup_spans` with spaces, which changes no offset."""
        parts, offset = [], 0
        for start, end in self.markup_spans:
            start, end = max(start, offset), max(end, offset)
            parts += [self.text[offset:start], re.sub(r"\S", " ", self.text[start:end])]
            offset = end
        return replace(self, text="".join([*parts, self.text[offset:]])) if parts else self

    def group_entities(self) -> list[Entity]:
        mentions, groups = self.mentions or (), defaultdict(list)
        for index, first_index in enumerate(self.list_entity_indices()):
            groups[first_index].append(index)
        return [Entity(mentions[first].entity_id, tuple(each)) for first, each in groups.items()]

    def list_entity_indices(self) -> list[int]:
        return list_entity_indices(self.mentions or ())

    def to_record(self) -> dict[str, Any]:
        record: dict[str, Any] = {"id": self.id, "text": self.text}
        if self.mentions is not None:
            record["entities"] = [mention.to_record(self.text) for mention in self.mentions]
        if self.relations is not None:
            record["relations"] = [
                {"subject": relation.subject, "object": relation.object, "relation": relation.label}
                for relation in self.relations
            ]
        return record


@dataclass(frozen=True, slots=True)
class Example:
    """A text with one pair of mentions, or with none for text classification."""

    id: str
    text: str
    subject: Mention | None = None
    object: Mention | None = None
    relation: str | None = None
    source: str = field(default="", compare=False)

    def to_pair(self) -> CandidatePair:
        labels = () if self.relation is None else (self.relation,)
        context = Context(self.text)
        return CandidatePair(self.id, context, self.subject, self.object, labels, self.source)

    def to_record(self) -> dict[str, Any]:
        record: dict[str, Any] = {"id": self.id, "text": self.text}
        for role, mention in self.to_pair().mentions.items():
            fields = mention.to_record(self.text)
            record[role] = {key: value for key, value in fields.items() if value is not None}
        if self.relation is not None:
            record["relation" if self.subject else "label"] = self.relation
        return record


InputRecord = Example | Document


@dataclass(frozen=True, slots=True, eq=False)
class Passage:
    """Marks a context whose pairs may cross sentences. Offsets are relative to the context."""

    mentions: tuple[Mention, ...]
    overlap_start: int
    """From here on, the text also begins the next passage."""


@dataclass(frozen=True, slots=True)
class Context:
    """The text that the encoder reads: a sentence or passage of a document, or an example."""

    text: str
    start: int = 0
    """The offset of `text` in its document."""
    document_index: int | None = None
    """The document's position among the input records. None for an example."""
    passage: Passage | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class CandidatePair:
    """The unit that a model scores. The offsets of its mentions are relative to `context`."""

    id: str
    context: Context
    subject: Mention | None = None
    object: Mention | None = None
    labels: tuple[str, ...] = ()
    """An ordered set: annotated labels precede implied inverses. Empty if unlabeled."""
    source: str = field(default="", compare=False)
    is_implicit_negative: bool = False
    """Whether the pair is negative only because no relation is annotated for it."""

    @property
    def label(self) -> str | None:
        return self.labels[0] if self.labels else None

    @property
    def is_from_document(self) -> bool:
        return self.context.document_index is not None

    @property
    def types(self) -> tuple[str | None, str | None]:
        return (
            self.subject.type if self.subject else None,
            self.object.type if self.object else None,
        )

    @property
    def mentions(self) -> dict[str, Mention]:
        """The mentions by role: "subject" and "object"."""
        roles = {"subject": self.subject, "object": self.object}
        return {role: mention for role, mention in roles.items() if mention}

    def get_template_fields(self) -> dict[str, str]:
        fields = {"text": self.context.text}
        for role, mention in self.mentions.items():
            fields[role] = self.context.text[mention.start : mention.end]
            if mention.type:
                fields[f"{role}_type"] = mention.type
        return fields

    def with_label(self, label: str) -> CandidatePair:
        return replace(self, labels=(label,))

    def to_example(self) -> Example:
        text = self.context.text
        return Example(self.id, text, self.subject, self.object, self.label, self.source)


def list_entity_indices(mentions: Iterable[Mention]) -> list[int]:
    """Return, for each mention, the index of its entity's first mention."""
    firsts: dict[str, int] = {}
    return [
        index if mention.entity_id is None else firsts.setdefault(mention.entity_id, index)
        for index, mention in enumerate(mentions)
    ]


def to_document(record: InputRecord) -> Document:
    if isinstance(record, Document):
        return record
    if not (record.subject and record.object):
        return Document(record.id, record.text, source=record.source)
    relations = None if record.relation is None else (Relation(0, 1, record.relation),)
    mentions = record.subject, record.object
    return Document(record.id, record.text, mentions, relations, record.source)
