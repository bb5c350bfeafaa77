"""One document in each document format."""

import json

from ptr.schema.documents import Document, Mention, Relation

TEXT = "Zoë Ash works at Nørd 😀 in Ely ."
SPANS = [(0, 7, "PER"), (17, 21, "ORG"), (27, 30, "LOC")]
TOKEN_SPANS = [(0, 2, "PER"), (4, 5, "ORG"), (7, 8, "LOC")]
EXPECTED = Document(
    "0", TEXT, tuple(Mention(*span) for span in SPANS), (Relation(0, 1, "works_for"),)
)
NATIVE_DOCUMENT = {
    "text": TEXT,
    "entities": [{"start": start, "end": end, "type": type_} for start, end, type_ in SPANS],
    "relations": [{"subject": 0, "object": 1, "relation": "works_for"}],
}
REGIONS = [
    {"id": f"r{start}", "type": "labels", "from_name": "label", "to_name": "text"}
    | {"value": {"start": start, "end": end, "text": TEXT[start:end], "labels": [type_]}}
    for start, end, type_ in SPANS
]


def build_label_studio_task(**relation_fields):
    relation = {"type": "relation", "labels": ["works_for"], **relation_fields}
    return {"id": 0, "data": {"text": TEXT}, "annotations": [{"result": [*REGIONS, relation]}]}


PRODIGY_SPANS = [{"start": start, "end": end, "label": type_} for start, end, type_ in SPANS]
EXPORTS = {
    "documents": NATIVE_DOCUMENT,
    "conll04": {
        "tokens": TEXT.split(),
        "tags": ["B-PER", "L-PER", "O", "O", "U-ORG", "O", "O", "U-LOC", "O"],
        "relations": [{"head": 0, "tail": 1, "type": "works_for"}],
    },
    "spert": {
        "tokens": TEXT.split(),
        "entities": [
            {"start": start, "end": end, "type": type_} for start, end, type_ in TOKEN_SPANS
        ],
        "relations": [{"head": 0, "tail": 1, "type": "works_for"}],
    },
    "crossre": {
        "sentence": TEXT.split(),
        "ner": [[start, end - 1, type_] for start, end, type_ in TOKEN_SPANS],
        "relations": [[0, 1, 4, 4, "works_for", "", False, False]],
    },
    "dygie": {
        "sentences": [TEXT.split()],
        "ner": [[[start, end - 1, type_] for start, end, type_ in TOKEN_SPANS]],
        "relations": [[[0, 1, 4, 4, "works_for"]]],
    },
    "label-studio": build_label_studio_task(from_id="r0", to_id="r17", direction="right"),
    "label-studio, reversed": build_label_studio_task(from_id="r17", to_id="r0", direction="left"),
    "doccano": {
        "text": TEXT,
        "entities": [
            {"id": start + 5, "start_offset": start, "end_offset": end, "label": type_}
            for start, end, type_ in SPANS
        ],
        "relations": [{"id": 1, "from_id": 5, "to_id": 22, "type": "works_for"}],
    },
    "prodigy": {
        "text": TEXT,
        "tokens": [{"text": token, "id": id_} for id_, token in enumerate(TEXT.split())],
        "spans": PRODIGY_SPANS,
        "relations": [
            {"head": 1, "child": 4, "label": "works_for"}
            | {"head_span": PRODIGY_SPANS[0], "child_span": PRODIGY_SPANS[1]}
        ],
        "answer": "accept",
    },
    "prodigy, by tokens": {
        "text": TEXT,
        "spans": [
            span | {"token_start": start, "token_end": end - 1}
            for span, (start, end, _) in zip(PRODIGY_SPANS, TOKEN_SPANS, strict=True)
        ],
        "relations": [{"head": 1, "child": 4, "label": "works_for"}],
    },
}
BRAT = (
    "T1\tPER 0 7\tZoë Ash\nT2\tORG 17 21\tNørd\nT3\tLOC 27 30\tEly\n"
    "R1\tworks_for Arg1:T1 Arg2:T2\t\n#1\tAnnotatorNotes T1\ta note\nA1\tUnsure T2\n"
)


def write_export(directory, *records):
    path = directory / "export.json"
    path.write_text(json.dumps(records))
    return path


def write_brat(directory, annotations=BRAT):
    (directory / "0.txt").write_text(TEXT, encoding="utf-8")
    (directory / "0.ann").write_text(annotations, encoding="utf-8")
    return directory
