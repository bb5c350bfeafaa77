"""What `extract` writes for Label Studio and Doccano reads back as the same annotations."""

import json
from dataclasses import replace
from itertools import permutations
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr.data.formats.records import parse_records
from ptr.data.loading import read_input_records
from ptr.inference.triple_records import build_triple_records
from ptr.schema.documents import Document, Mention
from ptr.schema.predictions import Prediction, Triple
from ptr.writers.annotations import build_annotation
from ptr.writers.doccano import build_doccano_record
from ptr.writers.label_studio import LabelSet, build_config, build_prediction
from tests.support import make_document, read_jsonl, write_jsonl

WORDS = ("Ada", "😀x", "北京", "<b>", "a\r\nb", "é")


@st.composite
def draw_results(draw):
    words, text, mentions = draw(st.lists(st.sampled_from(WORDS), min_size=1, max_size=5)), "", []
    for word in words:
        type_, entity_id = draw(st.sampled_from([("A", "1"), ("A", None), (None, None)]))
        mentions.append(Mention(len(text), len(text) + len(word), type_, entity_id))
        text += f"{word} "
    facts = [(*pair, label) for pair in permutations(mentions, 2) for label in "rs"]
    facts = draw(st.lists(st.sampled_from(facts), unique=True)) if facts else []
    document = Document("d7", text, tuple(mentions))
    triples = [Triple(a, b, Prediction(label, 0.5)) for a, b, label in facts]
    return document, build_triple_records(document, triples)


def export_from_label_studio(annotation):
    data = {"text": annotation.text, "ptr_id": annotation.id}
    return {"id": 1, "data": data, "annotations": [build_prediction(annotation)]}


@pytest.mark.parametrize("export", [export_from_label_studio, build_doccano_record])
@given(result=draw_results())
def test_accepted_predictions_read_back(export, result):
    expected, triples = result
    (actual,) = parse_records([("line 1", export(build_annotation(*result)))])
    assert (actual.id, actual.text) == (expected.id, expected.text)
    assert [(m.offsets, m.type) for m in actual.mentions] == [
        (m.offsets, m.type) for m in expected.mentions
    ]
    assert actual.list_entity_indices() == expected.list_entity_indices()
    assert sorted(
        (actual.mentions[each.subject].start, actual.mentions[each.object].start, each.label)
        for each in actual.relations
    ) == sorted((x["subject"]["start"], x["object"]["start"], x["relation"]) for x in triples)


@given(draw_results())
def test_label_studio_gets_one_relation_per_ordered_pair(result):
    results = build_prediction(build_annotation(*result))["result"]
    pairs = [(each["from_id"], each["to_id"]) for each in results if each["type"] == "relation"]
    assert len(pairs) == len(set(pairs))


@given(draw_results())
def test_doccano_offsets_select_the_name_in_utf16(result):
    document, record = result[0], build_doccano_record(build_annotation(*result))
    encoded = document.text.encode("utf-16-le")
    assert [
        encoded[2 * each["start_offset"] : 2 * each["end_offset"]].decode("utf-16-le")
        for each in record["entities"]
    ] == [document.text[each.start : each.end] for each in document.mentions]


def test_mentions_that_were_linked_after_scoring_get_no_arrow():
    document = Document("d", "a a", (Mention(0, 1, "A", "e1"), Mention(2, 3, "A", "e1")))
    assert len(build_annotation(document, []).arrows) == 1
    assert build_annotation(replace(document, is_linked_after_scoring=True), []).arrows == []


def test_labels_stay_text_in_the_configuration():
    labels = ['"/><Image name="x', "R&D"]
    root = ElementTree.fromstring(build_config(LabelSet(labels, labels)))
    assert [tag.get("value") for tag in root.iter("Label")] == labels
    assert [tag.get("value") for tag in root.iter("Relation")] == labels


def test_extract_writes_tasks_and_a_configuration_with_every_label(
    run_cli, document_export, tmp_path
):
    rows = [{"text": "ada works at x0."}, make_document("a b", {"a": "PER", "b": "PLANET"})]
    flags = ["--model", document_export, "--input", write_jsonl(tmp_path / "in.jsonl", rows)]
    result = run_cli("extract", *flags, "--format=label-studio", "--output", tmp_path / "a.json")
    assert "a.label_config.xml" in result.err
    tasks = json.loads((tmp_path / "a.json").read_text())
    assert [task["data"]["text"] for task in tasks] == [row["text"] for row in rows]
    assert tasks[0]["predictions"][0]["result"][-1]["labels"] == ["works_for"]
    root = ElementTree.parse(tmp_path / "a.label_config.xml")
    assert {tag.get("value") for tag in root.iter("Label")} == {"DATE", "FIRM", "PER", "PLANET"}
    assert {tag.get("value") for tag in root.iter("Relation")} == {"born_in", "works_for"}

    result = run_cli("extract", *flags, "--format=label-studio")
    assert json.loads(result.out) == tasks
    assert "<Relations" in result.err


def test_extract_writes_doccano_records_that_train_reads(
    run_cli, document_export, documents, tmp_path
):
    flags = ["extract", "--model", document_export, "--input", documents.test, "--output"]
    run_cli(*flags, tmp_path / "a.jsonl", "--format", "doccano")
    run_cli(*flags, tmp_path / "b.jsonl", "--format", "documents")
    assert "start_offset" in read_jsonl(tmp_path / "a.jsonl")[0]["entities"][0]
    actual, expected = (list(read_input_records(tmp_path / x)) for x in ("a.jsonl", "b.jsonl"))
    assert actual == expected
    assert any(document.relations for document in actual)
