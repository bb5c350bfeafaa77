"""Writing one sentence in each input format, without any code of ptr."""

import csv
import io
import json
from typing import NamedTuple
from xml.sax.saxutils import escape


class Sample(NamedTuple):
    """A sentence of distinct tokens, in which the first span has the relation "r" to the second."""

    tokens: list[str]
    token_spans: list[tuple[int, int]]

    @property
    def text(self):
        return " ".join(self.tokens)

    @property
    def names(self):
        return [" ".join(self.tokens[start:end]) for start, end in self.token_spans]

    def get_spans(self, measure=len):
        prefixes = ("".join(f"{t} " for t in self.tokens[:start]) for start, _ in self.token_spans)
        return [
            (measure(prefix), measure(prefix + name))
            for prefix, name in zip(prefixes, self.names, strict=True)
        ]


def build_bioc_document(sample, measure):
    annotations = [
        {"id": str(index), "text": name, "infons": {"type": "T", "identifier": f"D{index}"}}
        | {"locations": [{"offset": 3 + start, "length": end - start}]}
        for index, (name, (start, end)) in enumerate(
            zip(sample.names, sample.get_spans(measure), strict=True)
        )
    ]
    passages = [{"offset": 0, "text": "On"}, {"offset": 3, "text": sample.text}]
    passages[1]["annotations"] = annotations
    infons = {"entity1": "D0", "entity2": "D1", "type": "r", "novel": "No"}
    return {"id": "1", "passages": passages, "relations": [{"infons": infons}]}


def build_records(sample):
    """Return a JSON record for each format."""
    text, tokens, names, spans = sample.text, sample.tokens, sample.names, sample.get_spans()
    token_spans = sample.token_spans
    inclusive = [[start, end - 1] for start, end in token_spans]
    utf16_spans = sample.get_spans(lambda each: len(each.encode("utf-16-le")) // 2)
    entities = [{"start": start, "end": end, "label": "T"} for start, end in spans]
    relations = [{"head": 0, "tail": 1, "type": "r"}]
    tags = ["O"] * len(tokens)
    for start, end in token_spans:
        tags[start:end] = ["B-T"] + ["I-T"] * (end - start - 1)
    is_reversed = token_spans[0] > token_spans[1]
    regions = [
        {"id": str(index), "type": "labels", "value": entity | {"text": name, "labels": ["T"]}}
        for index, (entity, name) in enumerate(zip(entities, names, strict=True))
    ]
    arrow = {"type": "relation", "from_id": "0", "to_id": "1", "labels": ["r"]}
    return {
        "examples": {"text": text, "subject": entities[0], "object": names[1], "relation": "r"},
        "documents": {"text": text, "entities": entities, "relations": relations},
        "triples": {"text": text, "triples": [[names[0], "r", names[1]]]},
        "tacred": {"token": tokens, "relation": "r"}
        | dict(zip(("subj_start", "subj_end"), inclusive[0], strict=True))
        | dict(zip(("obj_start", "obj_end"), inclusive[1], strict=True)),
        "opennre": {"text": text, "h": {"pos": spans[0]}, "t": {"pos": spans[1]}, "relation": "r"},
        "fewrel": {
            "r": [
                {"tokens": tokens}
                | {r: ["", "Q", [list(range(*s))]] for r, s in zip("ht", token_spans, strict=True)}
            ]
        },
        "conll04": {"tokens": tokens, "tags": tags}
        | {"relations": [{"head": int(is_reversed), "tail": int(not is_reversed), "type": "r"}]},
        "spert": {"tokens": tokens, "relations": relations}
        | {"entities": [{"start": start, "end": end} for start, end in token_spans]},
        "crossre": {"sentence": tokens, "ner": [[*span, "T"] for span in inclusive]}
        | {"relations": [[*inclusive[0], *inclusive[1], "r"]]},
        "dygie": {"sentences": [tokens], "ner": [[[*span, "T"] for span in inclusive]]}
        | {"relations": [[[*inclusive[0], *inclusive[1], "r"]]], "clusters": [inclusive[:1]]},
        "docred": {"sents": [["On", "."], tokens], "labels": [{"h": 0, "t": 1, "r": "r"}]}
        | {"vertexSet": [[{"sent_id": 1, "pos": span, "type": "T"}] for span in token_spans]},
        "label-studio": {"data": {"text": text}, "annotations": [{"result": [*regions, arrow]}]},
        "doccano": {
            "text": text,
            "entities": [
                {"id": index, "start_offset": start, "end_offset": end, "label": "T"}
                for index, (start, end) in enumerate(utf16_spans)
            ],
            "relations": [{"from_id": 0, "to_id": 1, "type": "r"}],
        },
        "prodigy": {"text": text, "spans": entities}
        | {"relations": [{"head_span": entities[0], "child_span": entities[1], "label": "r"}]},
        "bioc": {"documents": [build_bioc_document(sample, lambda each: len(each.encode()))]},
    }


def build_files(sample):
    """Return the files of each format, by name. The first is the one to read."""
    text, names, spans = sample.text, sample.names, sample.get_spans()
    entities = list(enumerate(zip(names, spans, strict=True)))
    files = {
        name: {"a.json": json.dumps(record, ensure_ascii=False)}
        for name, record in build_records(sample).items()
    }
    for suffix, delimiter in (("csv", ","), ("tsv", "\t")):
        stream = io.StringIO()
        rows = [["text", "head", "tail", "relation"], [text, *names, "r"]]
        csv.writer(stream, delimiter=delimiter).writerows(rows)
        files[suffix] = {f"a.{suffix}": stream.getvalue()}
    tagged = text
    for index, (name, (start, end)) in sorted(entities, key=lambda each: -each[1][1][0]):
        tagged = f"{tagged[:start]}<e{index + 1}>{name}</e{index + 1}>{tagged[end:]}"
    files["semeval"] = {"a.txt": f'1\t"{tagged}"\nr\nComment:\n'}
    lines = "".join(f"T{i}\tT {start} {end}\t{name}\n" for i, (name, (start, end)) in entities)
    files["brat"] = {"a.ann": f"{lines}R1\tr Arg1:T0 Arg2:T1\n", "a.txt": text}
    lines = "".join(f"1\t{s + 3}\t{e + 3}\t{name}\tT\tD{i}\n" for i, (name, (s, e)) in entities)
    files["pubtator"] = {"a.txt": f"1|t|On\n1|a|{text}\n{lines}1\tr\tD0\tD1\n"}
    annotations = "".join(
        f'<annotation id="A{i}"><infon key="type">T</infon>'
        f'<location offset="{start}" length="{end - start}"/>'
        f"<text>{escape(name)}</text></annotation>"
        for i, (name, (start, end)) in entities
    )
    files["bioc xml"] = {
        "a.xml": '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE collection SYSTEM "BioC.dtd">'
        f"<collection><document><id>1</id><passage><offset>0</offset><text>{escape(text)}</text>"
        f'{annotations}<relation><infon key="type">r</infon><node refid="A0"/><node refid="A1"/>'
        "</relation></passage></document></collection>"
    }
    return files


def write_files(directory, files):
    """Return the path of the first file."""
    directory.mkdir(exist_ok=True)
    for name, content in files.items():
        (directory / name).write_bytes(content.encode(errors="surrogateescape"))
    return directory / next(iter(files))
