"""Converting PubTator files to native documents."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from ptr.data.formats.concepts import ConceptIdSplitter, ConceptRelation, build_concept_annotations
from ptr.data.formats.fields import Record
from ptr.data.offset_validation import SpanAnnotation, validate_span_offsets
from ptr.utils.errors import InputError, RecordError, add_error_location, truncate_repr

type NumberedLine = tuple[int, str]

_DOCUMENT_ID = re.compile(r"[^|\t]*")
_PASSAGE = re.compile(r"[^|\s]+\|([ta])\|(.*)")
_MENTION = re.compile(r"[^\t]+\t(\d{1,9})\t(\d{1,9})\t([^\t]*)\t([^\t]*)(?:\t([^\t]*).*)?")
_RELATION = re.compile(r"[^\t]+\t(?!\d+\t\d+\t)([^\t]+)\t([^\t]+)\t([^\t]+).*")


def is_pubtator(first_line: str) -> bool:
    match = _PASSAGE.fullmatch(first_line)
    return match is not None and match[1] == "t"


def parse_pubtator(content: str, path: str | Path) -> Iterator[tuple[str, Record | InputError]]:
    # Lines are not stripped, because offsets count the spaces after a title.
    lines = [each for each in enumerate(re.split(r"\r\n?|\n", content), 1) if each[1].strip()]
    relations = [relation for _, line in lines if (relation := _match_relation(line))]
    splitter = ConceptIdSplitter(relations)
    for id_, group in groupby(lines, key=lambda each: _DOCUMENT_ID.findall(each[1])[0]):
        document_lines = list(group)
        location = f"{path}, line {document_lines[0][0]}"
        try:
            document = _convert_document(document_lines, splitter, path)
        except InputError as error:
            error.location = error.location or location
            yield location, error
            continue
        if not relations:
            # A file without any relation is unlabeled, not all negative.
            del document["relations"]
        yield location, {"id": id_, **document}


def _match_relation(line: str) -> ConceptRelation | None:
    match = None if _PASSAGE.fullmatch(line) else _RELATION.fullmatch(line)
    return (match[2].strip(), match[3].strip(), match[1]) if match else None


def _convert_document(
    lines: list[NumberedLine], splitter: ConceptIdSplitter, path: str | Path
) -> dict[str, object]:
    passages = [match for _, line in lines if (match := _PASSAGE.fullmatch(line))]
    if "".join(match[1] for match in passages) not in ("t", "ta"):
        raise RecordError(
            "expected one ID|t|title line and at most one ID|a|abstract line per document, found "
            f"{truncate_repr(lines[0][1])}. Give every line of a document the same, unique id."
        )
    text = " ".join(match[2] for match in passages)
    mentions, relations = [], []
    for line_number, line in lines:
        if _PASSAGE.fullmatch(line):
            continue
        with add_error_location(f"{path}, line {line_number}"):
            if match := _MENTION.fullmatch(line):
                start, end = int(match[1]), int(match[2])
                validate_span_offsets(text, [SpanAnnotation("the mention", (start, end), match[3])])
                mention = {"start": start, "end": end, "text": match[3], "type": match[4]}
                mentions.append((mention, splitter.split(match[5] or "")))
            elif relation := _match_relation(line):
                relations.append(relation)
            else:
                raise RecordError(
                    "expected a PubTator mention (ID, start, end, text, type, concept id) or "
                    f"relation (ID, label, two concept ids), found {truncate_repr(line)}. "
                    "Separate the fields with tabs."
                )
    return {"text": text, **build_concept_annotations(mentions, relations)}
