import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr.data.formats.records import parse_texts, to_input_records
from ptr.data.loading import read_input_records
from ptr.schema.documents import Document, Mention, Relation
from ptr.utils.errors import InputError
from tests.support import get_shared_data, write_jsonl

TEXT = "Ada left . Norvale Labs hired her ."
UNLABELED = {
    "doc_key": "d",
    "sentences": [["Ada", "left", "."], ["Norvale", "Labs", "hired", "her", "."]],
}
RECORD = UNLABELED | {
    "ner": [[], [[3, 4, "ORG"], [3, 3, "LOC"], [6, 6, "PER", 7.5, 0.9]]],
    "relations": [[], [[6, 6, 3, 4, "works_for", 2.5, 0.8]]],
    "clusters": [[[0, 0], [6, 6]]],
}


def assert_same_annotations(document, record):
    tokens = [token for sentence in record["sentences"] for token in sentence]

    def get_token_span(mention):
        return [document.text.count(" ", 0, offset) for offset in mention.offsets]

    mentions = document.mentions
    assert len(document.text.split(" ")) == len(tokens)
    assert [[*get_token_span(each), each.type] for each in mentions] == [
        row for rows in record["ner"] for row in rows
    ]
    assert [
        [*get_token_span(mentions[r.subject]), *get_token_span(mentions[r.object]), r.label]
        for r in document.relations
    ] == [row for rows in record["relations"] for row in rows]


def test_nested_entities_are_kept_and_scores_are_ignored():
    mentions = Mention(11, 23, "ORG"), Mention(11, 18, "LOC"), Mention(30, 33, "PER", "0")
    assert to_input_records(RECORD) == [
        Document("d", TEXT, mentions, (Relation(2, 0, "works_for"),))
    ]


def test_annotations_are_optional():
    assert to_input_records(UNLABELED) == list(parse_texts(UNLABELED)) == [Document("d", TEXT)]
    assert to_input_records(UNLABELED | {"ner": [[], []]}) == [Document("d", TEXT, ())]
    mentions, relations = (Mention(11, 23), Mention(30, 33)), (Relation(1, 0, "works_for"),)
    assert to_input_records(UNLABELED | {"relations": RECORD["relations"]}) == [
        Document("d", TEXT, mentions, relations, has_all_entities=False)
    ]


def test_sentences_beside_a_text_are_metadata():
    assert list(parse_texts({"text": "a", "sentences": [[0, 1]]})) == [Document("0", "a")]


@given(st.lists(st.lists(st.text("abé.", min_size=1), min_size=1), min_size=1), st.randoms())
def test_offsets_select_the_annotated_tokens(sentences, random):
    record, start = {"sentences": sentences, "ner": [], "relations": []}, 0
    for sentence in sentences:
        spans = [sorted(random.choices(range(start, start + len(sentence)), k=2)) for _ in "ab"]
        record["ner"].append([[*span, "T"] for span in spans])
        record["relations"].append([[*spans[0], *spans[1], "r"]])
        start += len(sentence)
    assert_same_annotations(to_input_records([record])[0], record)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"sentences": ["Ada left ."]}, "tokens of sentence 0 as a list of strings"),
        ({"ner": [[]]}, "one list of rows for each of the 2 sentences"),
        ({"ner": [[], [[3, 4]]]}, "ner[1][0]: expected [start, end, type], found [3, 4]"),
        ({"ner": [[], [[0, 1, "ORG"]]]}, "ner[1][0]: expected 3 <= start <= end <= 7"),
        ({"relations": [[], [[6, 6, "x", 4, "r"]]]}, "relations[1][0]: expected an integer"),
        ({"relations": [[[0, 0, 3, 4, "r"]], []]}, "relations[0][0]: a relation refers to"),
    ],
)
def test_invalid_row_is_located(run_cli, tmp_path, fields, message):
    path = write_jsonl(tmp_path / "in.json", [RECORD, RECORD | fields])
    result = run_cli("rules", "draft", "--input", path)
    assert result.status == 2
    assert "in.json, line 2" in result.err
    assert message in result.err


def test_scierc_is_read_completely():
    path = get_shared_data("scierc/dev.json")
    records = list(map(json.loads, path.read_text().splitlines()))
    for document, record in zip(read_input_records(path), records, strict=True):
        assert document.id == record["doc_key"]
        assert_same_annotations(document, record)


def test_multi_crossre_gives_the_text_before_tokenization():
    record = {"sentence": ["李", "明", "生于", "北京"], "ner": [[0, 1, "PER"], [3, 3, "LOC"]]}
    record |= {"sentence-detokenized": "李明生于北京"}
    (document,) = to_input_records([record | {"token2charspan": [[0, 1], [1, 2], [2, 4], [4, 6]]}])
    assert [document.text[m.start : m.end] for m in document.mentions] == ["李明", "北京"]
    with pytest.raises(InputError, match="token2charspan"):
        to_input_records([record])
