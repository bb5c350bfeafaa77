"""Converting BioC documents, from XML or JSON, to native documents."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ptr.data.formats.concepts import ConceptIdSplitter, ConceptRelation, build_concept_annotations
from ptr.data.formats.context import Converter, ParseContext
from ptr.data.formats.documents import build_relation_record
from ptr.data.formats.fields import (
    Record,
    get_record_list_field,
    get_required_field,
    get_string_field,
    has_list_field,
    normalize_record,
    parse_integer,
)
from ptr.data.offset_units import locate_named_spans
from ptr.data.spans import Offsets
from ptr.utils import limits
from ptr.utils.errors import FileError, InputError, RecordError, truncate_repr

_LIST_TAGS = ("passage", "sentence", "annotation", "location", "relation", "node")
_ID_KEYS = ("identifier", "mesh", "concept_id")
_LABEL_KEYS = ("relation", "relation type", "type")
_ARGUMENT_KEYS = (("entity1", "entity2"), ("role1", "role2"), ("gene1", "gene2"))
# The specification counts bytes, and most corpora count characters.
_OFFSET_UNITS = ("characters", "utf-8")


class _Segment(NamedTuple):
    """A passage, or one of its sentences."""

    offset: int
    text: str


def is_bioc(record: Record) -> bool:
    match record.get("passages"):
        case [Mapping() as passage, *_]:
            return "offset" in passage
    return False


def parse_bioc_xml(content: str, path: str | Path) -> Iterator[tuple[str, Record]]:
    """Yield the documents of a collection in the shape of BioC's JSON."""
    # Imported here, so that commands start sooner.
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(content.lstrip())
    except ElementTree.ParseError as error:
        raise FileError(f"not valid XML ({error}). Fix the syntax there.", path) from None
    if root.tag != "collection":
        name = "UIMA XMI" if root.tag.endswith("XMI") else f"XML with the root <{root.tag}>"
        raise FileError(
            f"found {name}, which ptr does not read. Convert it to BioC, brat or JSON Lines.", path
        )
    for number, document in enumerate(root.iterfind("document"), 1):
        yield f"{path}, document {number}", _convert_element(document, _LIST_TAGS)


def _convert_element(element: Any, list_tags: Sequence[str]) -> Record:
    record: dict[str, Any] = dict(element.attrib)
    record["infons"] = {each.get("key"): each.text for each in element.iterfind("infon")}
    record |= {each.tag: each.text for each in element if each.tag in ("id", "offset", "text")}
    # An element contains only the tags after its own, which bounds the recursion.
    for index, tag in enumerate(list_tags):
        children = element.iterfind(tag)
        record[f"{tag}s"] = [_convert_element(each, list_tags[index + 1 :]) for each in children]
    return record


def create_converter(documents: Iterable[Record], context: ParseContext) -> Converter:
    has_relations, concept_relations = False, []
    for document in documents:
        # The error of an invalid document is raised when it is converted.
        with suppress(InputError):
            relations = _collect(_list_containers(document), "relations")
            has_relations |= bool(relations)
            concept_relations += [
                _parse_concept_relation(r) for r in relations if not _has_nodes(r)
            ]
    return partial(_convert_document, ConceptIdSplitter(concept_relations), has_relations)


def _convert_document(
    splitter: ConceptIdSplitter, is_labeled: bool, record: Record, _: str
) -> Record:
    get_required_field(record, "passages")
    containers = _list_containers(record)
    segments = [
        _Segment(parse_integer(get_required_field(each, "offset")), each["text"])
        for passage in get_record_list_field(record, "passages")
        for each in ([passage] if passage.get("text") else _collect([passage], "sentences"))
        if isinstance(each.get("text"), str) and each["text"]
    ]
    # BC5CDR repeats the parts of a composite mention, which itself has all of their ids.
    annotations = [
        each
        for each in _collect(containers, "annotations")
        if _get_infons(each).get("compositerole") != "IndividualMention"
    ]
    text, mentions = _join_segments(sorted(segments), annotations)
    relations = _collect(containers, "relations")
    document: dict[str, Any] = {"id": record.get("id", ""), "text": text}
    if any(map(_has_nodes, relations)):
        indices = {get_string_field(each, "id"): index for index, each in enumerate(annotations)}
        document["entities"] = mentions
        document["relations"] = [_convert_node_relation(each, indices) for each in relations]
    else:
        id_fields = (get_string_field(_get_infons(each), *_ID_KEYS) for each in annotations)
        ids = (splitter.split(field or "") for field in id_fields)
        concept_relations = list(map(_parse_concept_relation, relations))
        document |= build_concept_annotations(zip(mentions, ids, strict=True), concept_relations)
    if not is_labeled:
        del document["relations"]
    return document


def _list_containers(document: Record) -> list[Record]:
    """Return the document, its passages and their sentences. Each may have annotations."""
    passages = get_record_list_field(document, "passages")
    return [document, *passages, *_collect(passages, "sentences")]


def _collect(containers: Iterable[Record], key: str) -> list[Record]:
    return [each for container in containers for each in get_record_list_field(container, key)]


def _get_infons(record: Record) -> Record:
    return normalize_record(record.get("infons", {}))


def _join_segments(
    segments: Sequence[_Segment], annotations: Sequence[Record]
) -> tuple[str, list[Record]]:
    """Return the document's text, with each segment at its offset if possible, and its mentions."""
    if not segments:
        raise RecordError("found no passage with a 'text'. Export the documents with their text.")
    limits.check_size(
        "the text", segments[-1].offset, "characters", limits.MAX_DOCUMENT_LENGTH, "Split it."
    )
    offsets = [segment.offset for segment in segments]
    spans = list(map(_get_covering_span, annotations))
    indices_by_segment: list[list[int]] = [[] for _ in segments]
    for index, ((start, _), _) in enumerate(spans):
        indices_by_segment[max(bisect_right(offsets, start) - 1, 0)].append(index)
    parts, length, mentions = list[str](), 0, {}
    for (offset, text), indices in zip(segments, indices_by_segment, strict=True):
        # A title without a full stop must not run into the next passage.
        separator = " " if parts and parts[-1].endswith((".", "?", "!")) else "\n"
        parts += [separator * max(offset - length, bool(parts)), text]
        start = length + len(parts[-2])
        length = start + len(text)
        local = [((spans[i][0][0] - offset, spans[i][0][1] - offset), spans[i][1]) for i in indices]
        located = locate_named_spans(text, local, _OFFSET_UNITS) or [span for span, _ in local]
        for index, span in zip(indices, located, strict=True):
            mentions[index] = {
                "start": start + span[0],
                "end": start + span[1],
                "text": spans[index][1],
                "type": _get_infons(annotations[index]).get("type"),
            }
    return "".join(parts), [mentions[index] for index in range(len(annotations))]


def _get_covering_span(annotation: Record) -> tuple[Offsets, str | None]:
    """Return the span that covers all locations, and its text unless it is discontinuous."""
    boundaries = []
    for location in get_record_list_field(annotation, "locations"):
        start = parse_integer(get_required_field(location, "offset"))
        boundaries += [start, start + parse_integer(get_required_field(location, "length"))]
    name = get_string_field(annotation, "text")
    if not boundaries:
        raise RecordError(f"the annotation {truncate_repr(name)} has no location. Add one.")
    return (min(boundaries), max(boundaries)), name if len(boundaries) == 2 else None


def _has_nodes(relation: Record) -> bool:
    # PubTator 3 adds one node, which is not an argument, to a relation between concept ids.
    return has_list_field(relation, "nodes") and len(relation["nodes"]) > 1


def _convert_node_relation(relation: Record, indices: Mapping[str | None, int]) -> Record:
    nodes = get_record_list_field(relation, "nodes")
    if len(nodes) != 2:
        raise RecordError(f"expected a relation with two nodes, found {len(nodes)}.")
    if get_string_field(nodes[0], "role") == "Arg2":
        nodes.reverse()
    subject_id, object_id = (get_string_field(node, "refid") for node in nodes)
    label = get_string_field(_get_infons(relation), *_LABEL_KEYS)
    return build_relation_record(indices, subject_id, object_id, label)


def _parse_concept_relation(relation: Record) -> ConceptRelation:
    infons = _get_infons(relation)
    # BC5CDR names the arguments after their types.
    other_keys = tuple(key for key in infons if key not in _LABEL_KEYS)
    keys = next((pair for pair in _ARGUMENT_KEYS if pair[0] in infons), other_keys)
    if len(keys) != 2:
        raise RecordError(
            "expected a relation with two nodes, or with the infons entity1 and entity2; found "
            f"{truncate_repr(infons)}."
        )
    subject_id, object_id = (_get_argument_id(infons, key) for key in keys)
    return subject_id, object_id, get_string_field(infons, *_LABEL_KEYS)


def _get_argument_id(infons: Record, key: str) -> str:
    if isinstance(value := get_required_field(infons, key), Mapping):
        return get_string_field(normalize_record(value), "identifier") or ""
    id_ = get_string_field(infons, key) or ""
    # PubTator 3's XML has "type|id".
    return id_.split("|", 1)[-1] if key.startswith("role") else id_
