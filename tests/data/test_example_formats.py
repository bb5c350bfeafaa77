"""Other corpora's examples are read correctly or rejected, and never read as plain texts."""

import json

import datasets
import pytest

from ptr import InputError
from ptr.data.formats.records import parse_texts, to_input_records
from ptr.data.formats.registry import ReadOptions
from ptr.data.loading import read_input_records
from ptr.schema.documents import Document, Example, Mention, Relation
from tests.support import make_rules, write_jsonl

TEXT = "Ada Ash runs Norvale Labs in Ely ."
TOKENS = TEXT.split()
EXPECTED = Example("0", TEXT, Mention(0, 7), Mention(13, 25), "runs")


def read_content(tmp_path, name, content, **options):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return list(read_input_records(tmp_path / name, options=ReadOptions(**options)))


@pytest.mark.parametrize(
    "header",
    [
        "sentence,head,tail,relation",
        "text,e1,e2,label",
        "Context,Entity 1,Entity 2,Relation Type",
        "text,head_text,tail_text,predicate",
        "text,subj,obj,rel",
    ],
)
def test_other_column_names_are_read(tmp_path, header):
    assert read_content(tmp_path, "a.csv", f"{header}\n{TEXT},Ada Ash,Norvale Labs,runs") == [
        EXPECTED
    ]


def test_offset_column_selects_an_occurrence():
    row = {"sentence": "a b a", "head": "a", "head_offset": "4", "tail": "b", "head_type": "X"}
    assert to_input_records(row)[0].subject == Mention(4, 5, "X")


def test_fewrel_is_read_as_published_and_from_the_hub(tmp_path):
    example = {"tokens": TOKENS, "h": ["ada", "Q1", [[0, 1]]], "t": ["labs", "Q2", [[3, 4], [6]]]}
    assert read_content(tmp_path, "a.json", json.dumps({"runs": [example]}, indent=1)) == [EXPECTED]
    entities = {"head": {"type": "Q1", "indices": [[0, 1]]}, "tail": {"indices": [[3, 4]]}}
    assert to_input_records({"tokens": TOKENS, "relation": "runs"} | entities) == [EXPECTED]


@pytest.mark.parametrize("is_exclusive", [False, True])
@pytest.mark.parametrize(("change_case", "count"), [(str, 1), (str.lower, 10)])
def test_tacred_ends_are_detected(is_exclusive, change_case, count):
    record = {"token": list(map(change_case, TOKENS)), "subj_start": 0, "obj_start": 3}
    record |= {"subj_end": 1 + is_exclusive, "obj_end": 4 + is_exclusive}
    one_token = record | {"obj_start": 6, "obj_end": 6 + is_exclusive}
    records = [record] * count + [one_token] * (count > 1)
    example = to_input_records(records)[0]
    assert (example.subject, example.object) == (EXPECTED.subject, EXPECTED.object)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"drug": "Ada Ash", "effect": "Ely"}, "fields 'drug', 'effect'"),
        ({"ent_a": "Q1", "ent_b": "Q2"}, "fields 'ent_a', 'ent_b'"),
        ({"ents": [{"begin": 0}]}, "fields 'ents'"),
        ({"entities": '[{"start": 0, "end": 3}]'}, "fields 'entities'"),
        ({"text": "[E1]a[/E1] [E2]b[/E2]"}, "entity marker"),
        ({"denotations": []}, "PubAnnotation"),
        ({"annotation_id": 1, "label": '[{"start": 0}]'}, "Label Studio's JSON-MIN or CSV"),
    ],
)
def test_unread_annotations_are_an_error(tmp_path, fields, message):
    content = json.dumps({"text": TEXT, "label": "x"} | fields)
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        read_content(tmp_path, "a.jsonl", content)
    assert read_content(tmp_path, "a.jsonl", content, input_format="examples")[0].subject is None


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "#FORMAT=WebAnno TSV 3.3\n", "WebAnno TSV"),
        ("a.conll", "Ada NNP B-PER\nruns VBZ O\n", "token-per-line"),
        ("a.xmi", '<?xml version="1.0"?><x:XMI xmlns:x="u"/>', "UIMA XMI"),
        ("a.parquet", "PAR1", "Parquet file.*`dataset_name`"),
        ("a.json", '{"passages": [{"offsets": []}], "entities": [{"text": ["a"]}]}', "BigBio"),
        ("a.xls", "", "spreadsheet"),
        ("a.pdf", "%PDF", "raw pdf document"),
    ],
)
def test_unsupported_format_is_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, name, content)


def test_tokens_alone_are_raw_text():
    assert list(parse_texts({"tokens": TOKENS})) == [Document("0", TEXT)]


@pytest.mark.parametrize("is_transposed", [False, True])
def test_nested_class_labels_become_names(is_transposed):
    integer = datasets.Value("int64")
    entity = {"start": integer, "end": integer, "type": datasets.ClassLabel(names=["PER", "ORG"])}
    relation = {"head": integer, "tail": integer, "type": datasets.ClassLabel(names=["runs"])}
    row = {
        "tokens": TOKENS,
        "entities": [{"start": 0, "end": 2, "type": 0}, {"start": 3, "end": 5, "type": 1}],
        "relations": [{"head": 0, "tail": 1, "type": 0}],
    }
    features = {"tokens": datasets.List(datasets.Value("string"))}
    for name, feature in (("entities", entity), ("relations", relation)):
        features[name] = datasets.List(feature)
        if is_transposed:
            features[name] = {key: datasets.List(value) for key, value in feature.items()}
            row[name] = {key: [each[key] for each in row[name]] for key in feature}
    dataset = datasets.Dataset.from_list([row], datasets.Features(features))
    mentions = Mention(0, 7, "PER"), Mention(13, 25, "ORG")
    assert to_input_records(dataset) == [Document("0", TEXT, mentions, (Relation(0, 1, "runs"),))]


@pytest.mark.parametrize("spelling", ["Café.", "Cafe\u0301", "\uff23afé", "Café\u200b"])
def test_type_spellings_are_one_type(spelling):
    row = {"text": "a b", "subject": "a", "object": "b", "subject_type": spelling}
    assert to_input_records(row)[0].subject.type == "Café"
    rules = make_rules()
    assert rules["works_for"].allows_types("\uff30ER.", None)


def test_default_id_differs_from_every_given_id(tmp_path):
    examples = read_content(tmp_path, "a.csv", "id,text\n,a\n,b\n0,c\n9,d")
    assert [each.id for each in examples] == ["#0", "1", "0", "9"]
    write_jsonl(tmp_path / "a.jsonl", [{"text": "e"}])
    assert [each.id for each in read_input_records(tmp_path)][::4] == ["a.csv:0", "a.jsonl:0"]
