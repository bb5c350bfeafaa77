"""The exports of Doccano, Label Studio and brat, as their real users get them."""

import pytest

from ptr import InputError, load_examples
from ptr.data.formats.records import parse_texts, to_input_records
from ptr.data.loading import read_input_records
from ptr.schema.documents import Document, Relation
from tests.data.exports import EXPECTED, EXPORTS, REGIONS, TEXT, write_export


def list_names(document):
    return [document.text[each.start : each.end] for each in document.mentions]


def build_doccano_record(text, *spans):
    entities = [
        {"id": index, "label": "X", "start_offset": start, "end_offset": end}
        for index, (start, end) in enumerate(spans)
    ]
    return {"text": text, "entities": entities, "relations": []}


def build_task(*results, **data):
    return {"id": 0, "data": data or {"text": TEXT}, "annotations": [{"result": list(results)}]}


def build_region(id_, start, end, text, control="labels"):
    value = {"start": start, "end": end, "text": text, control: ["X"]}
    return {"id": id_, "type": control, "value": value}


ARROW = {"type": "relation", "from_id": "r0", "to_id": "r17"}
LABELED_ARROW = ARROW | {"labels": ["works_for"]}
AMBIGUOUS_RECORD = build_doccano_record("😀王明住在北京市", (2, 4))


@pytest.mark.parametrize(
    ("text", "span", "name"),
    [
        ("😀😀 Ada left", (5, 8), "Ada"),
        ("😀王明住在北京市", (2, 4), "王明"),
        ("a\r\nb\r\nAda left", (4, 7), "Ada"),
        ("👩‍👩‍👧 Ada left", (2, 5), "Ada"),
        ("👩‍👩‍👧 Ada left", (6, 9), "Ada"),
    ],
)
def test_doccano_offsets_are_converted(text, span, name):
    assert list_names(to_input_records(build_doccano_record(text, span))[0]) == [name]


def test_ambiguous_doccano_text_follows_its_file(caplog):
    documents = to_input_records([AMBIGUOUS_RECORD, build_doccano_record("a\r\nAda met", (2, 5))])
    assert list(map(list_names, documents)) == [["明住"], ["Ada"]]
    assert "2 texts as graphemes" in caplog.text


def test_offset_unit_overrides_detection(tmp_path):
    (row,) = load_examples(write_export(tmp_path, AMBIGUOUS_RECORD), offset_unit="Characters")
    assert row["entities"][0]["text"] == "明住"


def test_doccano_span_may_split_a_word(caplog):
    record = build_doccano_record("Zoë's café Norvale", (0, 3), (11, 14))
    assert list_names(to_input_records(record)[0]) == ["Zoë", "Nor"]
    assert not caplog.messages
    to_input_records(build_doccano_record("Zoë 😀 Norvale", (0, 3), (9, 11)))
    assert "1 entities start or end inside a word" in caplog.text


def test_unused_blank_spans_are_dropped_and_counted(caplog):
    blanks = build_region("a", 3, 4, " "), build_region("b", 5, 5, "")
    assert to_input_records(build_task(*blanks, *REGIONS, LABELED_ARROW)) == [EXPECTED]
    assert "Dropped 2 entities" in caplog.text
    assert list_names(to_input_records(build_doccano_record("a b", (1, 2), (2, 3)))[0]) == ["b"]
    with pytest.raises(InputError, match="only whitespace"):
        to_input_records(build_task(*blanks, *REGIONS, LABELED_ARROW | {"from_id": "a"}))


def test_arrows_need_labels_only_if_some_have_one():
    task = build_task(*REGIONS, ARROW)
    assert to_input_records(task)[0].relations == (Relation(0, 1, "related_to"),)
    with pytest.raises(InputError, match="example 0: a relation has no label"):
        to_input_records([task, EXPORTS["label-studio"]])


def test_text_is_the_field_that_the_regions_fit():
    data = {"text": "Another text", "body": TEXT, "notes": "n" * 99}
    documents = to_input_records([build_task(*REGIONS, LABELED_ARROW, **data), build_task(**data)])
    assert documents == [EXPECTED, Document("0", TEXT, (), ())]


def test_label_studio_region_may_count_utf16_or_escape_a_line_break():
    task = build_task(build_region("a", 3, 10, "Ada\\nAsh"), text="😀 Ada\nAsh")
    assert list_names(to_input_records(task)[0]) == ["Ada\nAsh"]


def test_hypertext_region_is_read_only_with_plain_offsets():
    region = build_region("a", 0, 3, "Zoë", "hypertextlabels")
    assert list_names(to_input_records(build_task(region))[0]) == ["Zoë"]
    region["value"] |= {"start": "/p[1]/text()[1]", "startOffset": 0}
    with pytest.raises(InputError, match="'hypertextlabels'"):
        to_input_records(build_task(region))


def test_unannotated_task_is_raw_text():
    tasks = [{"data": {"text": "a"}, "annotations": []}, {"data": {"text": "b"}}]
    assert list(parse_texts(tasks)) == [Document("0", "a"), Document("1", "b")]


def read_brat_document(directory, text, annotations):
    (directory / "a.txt").write_bytes(text.encode())
    (directory / "a.ann").write_bytes(annotations.encode())
    (document,) = read_input_records(directory)
    return document


@pytest.mark.parametrize(
    ("text", "annotations", "names"),
    [
        ("a  b and c", "T1\tX 0 4;9 10\ta  b c", ["a  b and c"]),
        ("左和右手", "T1\tX 0 1;3 4\t左手", ["左和右手"]),
        ("Ada\nAsh\nMay b", "T1\tX 0 11\tAda\nAsh\nMay\nT2\tX 12 13\tb", ["Ada\nAsh\nMay", "b"]),
        ("a\r\nAda", "T1\tX 3 6\tAda\r\n", ["Ada"]),
        ("a\r\nAda", "T1\tX 2 5\tAda\r\n", ["Ada"]),
        ("\ufeffa Ada", "T1\tX 3 6\tAda", ["Ada"]),
        ("\ufeffa Ada", "T1\tX 2 5\tAda", ["Ada"]),
    ],
)
def test_brat_names_confirm_their_offsets(tmp_path, text, annotations, names):
    assert list_names(read_brat_document(tmp_path, text, annotations)) == names


def test_brat_error_names_the_differing_characters(tmp_path):
    with pytest.raises(
        InputError, match="quotation marks differ: the name has '\"' where the text has '“'"
    ):
        read_brat_document(tmp_path, "Ada “Al” Ash", 'T1\tX 0 12\tAda "Al" Ash')
