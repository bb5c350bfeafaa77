"""Converting brat's standoff files to native documents."""

import re
from codecs import BOM_UTF8
from itertools import batched, permutations, product
from pathlib import Path
from typing import Any, NamedTuple

from ptr.data.formats.documents import assign_entity_ids, build_relation_record
from ptr.data.formats.fields import Record
from ptr.data.offset_units import OffsetConverter
from ptr.data.offset_validation import SpanAnnotation, is_same_name, validate_span_offsets
from ptr.data.spans import Offsets
from ptr.utils.errors import RecordError, add_error_location, truncate_repr
from ptr.utils.file_io import iter_numbered_lines, read_bytes, read_text

_ANNOTATION_START = re.compile(r"([TREAMN#]\d+|\*) \S+ \S")
_ENTITY = re.compile(r"(T\S*)\s+(\S+) (\d{1,9} \d{1,9}(?:;\d{1,9} \d{1,9})*)(?:\s+(.*))?")
_RELATION = re.compile(r"R\S*\s+(\S+) (\S+):(\S+) (\S+):(\S+)(?:\s.*)?")
_EVENT = re.compile(r"(E\S*)\s+\S+:(\S+).*")
_EQUIVALENCE = re.compile(r"\*\s+(\S+) (.+)")
# brat writes every symmetric, transitive relation as an equivalence, also "OR" and "Overlap".
_COREFERENCE_LABEL = re.compile(
    r"equiv.*|co[-_]?ref.*|alias.*|ident(ity|ical)?|same([-_]?(as|entity))?", re.IGNORECASE
)
_ATTRIBUTE_AND_NOTE_PREFIXES = "AMN#"


class _Entity(NamedTuple):
    location: str
    id: str
    type: str
    fragments: list[Offsets]
    name: str


def read_brat(path: Path) -> Record:
    """Read the document of the .ann file `path` and its .txt file."""
    text_path = path.with_suffix(".txt")
    text = read_text(text_path)
    raw_entities: list[_Entity] = []
    event_triggers, unresolved_relations, clusters = {}, [], []
    continues_name = False
    for line_number, raw_line in iter_numbered_lines(read_text(path)):
        line = " ".join(raw_line.split())
        location = f"{path}, line {line_number}"
        if continues_name and not _ANNOTATION_START.match(line):
            raw_entities[-1] = raw_entities[-1]._replace(name=f"{raw_entities[-1].name} {line}")
            continues_name = _is_name_incomplete(raw_entities[-1], text)
            continue
        continues_name = False
        if match := _ENTITY.fullmatch(line):
            boundaries = map(int, re.findall(r"\d+", match[3]))
            fragments = [(start, end) for start, end in batched(boundaries, 2, strict=True)]
            raw_entities.append(_Entity(location, match[1], match[2], fragments, match[4] or ""))
            continues_name = _is_name_incomplete(raw_entities[-1], text)
        elif match := _RELATION.fullmatch(line):
            ids = (match[5], match[3]) if match[2] == "Arg2" else (match[3], match[5])
            unresolved_relations.append((location, ids, match[1]))
        elif match := _EQUIVALENCE.fullmatch(line):
            if _COREFERENCE_LABEL.fullmatch(match[1]):
                clusters.append(match[2].split())
            else:
                pairs = permutations(match[2].split(), 2)
                unresolved_relations += [(location, ids, match[1]) for ids in pairs]
        elif match := _EVENT.fullmatch(line):
            event_triggers[match[1]] = match[2]
        elif line[0] not in _ATTRIBUTE_AND_NOTE_PREFIXES:
            raise RecordError(
                "expected a brat line such as T1<TAB>Person 0 3<TAB>Ada or "
                f"R1<TAB>Knows Arg1:T1 Arg2:T2, found {truncate_repr(line)}.",
                location,
            )
    has_bom = read_bytes(text_path, len(BOM_UTF8)) == BOM_UTF8
    entity_ids = assign_entity_ids(
        [event_triggers.get(id_, id_) for id_ in ids] for ids in clusters
    )
    entities = [
        _convert_entity(text, entity) | {"entity_id": entity_ids.get(entity.id)}
        for entity in _convert_offsets(text, raw_entities, has_bom)
    ]
    entity_indices = {entity.id: index for index, entity in enumerate(raw_entities)}
    relations = []
    for location, ids, label in unresolved_relations:
        with add_error_location(location):
            subject_id, object_id = (event_triggers.get(id_, id_) for id_ in ids)
            relations.append(build_relation_record(entity_indices, subject_id, object_id, label))
    return {"text": text, "entities": entities, "relations": relations}


def _is_name_incomplete(entity: _Entity, text: str) -> bool:
    """Some tools write a mention's line break, so that its name continues on the next line."""
    actual = _join_fragments(text, entity)
    has_line_break = "\n" in actual or "\r" in actual
    return has_line_break and len("".join(entity.name.split())) < len("".join(actual.split()))


def _join_fragments(text: str, entity: _Entity) -> str:
    return " ".join(text[start:end] for start, end in entity.fragments)


def _convert_offsets(text: str, entities: list[_Entity], has_bom: bool) -> list[_Entity]:
    """Some brat versions count a byte order mark, or count CRLF as one character."""
    for unit, shift in product(("characters", "crlf"), range(1 + has_bom)):
        converter, converted = OffsetConverter(text, unit), []
        for entity in entities:
            spans = (
                converter.convert((start - shift, end - shift)) for start, end in entity.fragments
            )
            converted.append(entity._replace(fragments=[span for span in spans if span]))
            if len(converted[-1].fragments) < len(entity.fragments) or not is_same_name(
                entity.name, _join_fragments(text, converted[-1])
            ):
                break
        else:
            return converted
    return entities


def _convert_entity(text: str, entity: _Entity) -> dict[str, Any]:
    # A discontinuous mention is read as the span that covers its fragments.
    start, end = min(map(min, entity.fragments)), max(map(max, entity.fragments))
    is_confirmed = is_same_name(entity.name, _join_fragments(text, entity))
    name = text[start:end] if is_confirmed else entity.name or None
    with add_error_location(entity.location):
        validate_span_offsets(text, [SpanAnnotation(entity.id, (start, end), name)])
    return {"start": start, "end": end, "type": entity.type, "text": text[start:end]}
