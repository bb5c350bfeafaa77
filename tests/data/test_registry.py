import io
import json
from itertools import count, islice, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr import load_examples
from ptr.data.formats.records import (
    DETECTION_SAMPLE_SIZE,
    parse_records,
    parse_texts,
    to_input_records,
)
from ptr.data.formats.registry import INPUT_FORMATS, ReadOptions, detect_format
from ptr.data.loading import read_input_records
from ptr.schema.documents import Document, Example
from ptr.utils.errors import ArgumentError, FileError, InputError, RecordError
from tests.data.exports import EXPECTED, EXPORTS, NATIVE_DOCUMENT, TEXT, write_brat
from tests.support import write_jsonl

DOCUMENTS = {name: record for name, record in EXPORTS.items() if name in INPUT_FORMATS}
RECORDS = DOCUMENTS | {
    "examples": {"text": TEXT, "subject": "Ash", "object": "Ely", "relation": "in"},
    "tacred": {"token": ["a", "b"], "subj_start": 0, "subj_end": 0, "obj_start": 1, "obj_end": 1},
    "opennre": {"token": ["a", "b"], "h": {"pos": [0, 1]}, "t": {"pos": [1, 2]}},
}
METADATA = [{"label": "news"}, {"subject": "Business"}, {"object": "x"}, {"t": 1}, {"h": 1}]


def parse_file(records, raw_text=False, **options):
    source_records = ((f"line {number}", record) for number, record in enumerate(records, 1))
    return list(parse_records(source_records, "", raw_text, ReadOptions(**options)))


def read_path(path, input_format):
    return list(read_input_records(path, options=ReadOptions(input_format)))


@pytest.mark.parametrize("name", RECORDS)
def test_detected_format_matches_explicit_format(name):
    assert detect_format([RECORDS[name]]) == name
    assert parse_file([RECORDS[name]], input_format=name) == parse_file([RECORDS[name]])


@pytest.mark.parametrize("raw_text", [False, True])
@pytest.mark.parametrize("metadata", METADATA)
@pytest.mark.parametrize("name", DOCUMENTS)
def test_document_metadata_is_ignored(name, metadata, raw_text):
    assert parse_file([DOCUMENTS[name] | metadata], raw_text) == [EXPECTED]


@pytest.mark.parametrize("metadata", METADATA)
def test_raw_text_metadata_is_ignored(metadata):
    assert parse_file([{"text": TEXT} | metadata], raw_text=True) == [Document("0", TEXT)]


@pytest.mark.parametrize("metadata", [{"entities": ["a"]}, {"entities": {}}, {"spans": [{}]}])
def test_labeled_text_metadata_is_ignored(metadata):
    record = {"text": TEXT, "label": "news"} | metadata
    assert parse_file([record]) == [Example("0", TEXT, relation="news")]


def test_missing_object_is_an_error_among_examples():
    with pytest.raises(RecordError, match="line 2: object: it is missing"):
        parse_file([RECORDS["examples"], {"text": TEXT, "subject": "Ash"}], raw_text=True)


@pytest.mark.parametrize("metadata", [{}, {"label": "news"}])
@pytest.mark.parametrize("empty_count", [1, 2 * DETECTION_SAMPLE_SIZE + 1])
def test_doccano_is_detected_after_unannotated_records(empty_count, metadata):
    empty_record = {"text": "a", "entities": [], "relations": []} | metadata
    first, *_, last = parse_file([empty_record] * empty_count + [EXPORTS["doccano"] | {"id": 0}])
    assert (first, last) == (Document("0", "a", (), ()), EXPECTED)


@pytest.mark.parametrize(("file_format", "record_format"), list(permutations(RECORDS, 2)))
def test_foreign_record_error_names_both_formats(file_format, record_format):
    message = f"format '{record_format}', but .* is '{file_format}'"
    with pytest.raises(RecordError, match=f"line 1: .*{message}"):
        parse_file([RECORDS[record_format]], input_format=file_format)
    if {file_format, record_format} != {"examples", "documents"}:
        with pytest.raises(RecordError, match=f"line 1: .*{message}.*separate file"):
            parse_file([RECORDS[record_format], RECORDS[file_format], RECORDS[file_format]])


@given(st.lists(st.sampled_from(list(RECORDS)), min_size=1), st.sampled_from([None, *RECORDS]))
def test_record_is_parsed_correctly_or_skipped(names, input_format):
    records = [RECORDS[name] | {"id": index} for index, name in enumerate(names)]
    expected = [parse_file([record])[0] for record in records]
    assert to_input_records(records) == expected
    if input_format in (None, *names):
        actual = parse_file(records, input_format=input_format, skip_invalid=True)
        assert actual == [expected[int(record.id)] for record in actual]


@given(
    st.sampled_from(list(RECORDS.values())),
    st.dictionaries(
        st.sampled_from(sorted({key for record in RECORDS.values() for key in record})),
        st.sampled_from([None, 1, "a", [], [1], ["a"], [[]], [{}], {}, {"pos": 1}]),
        max_size=3,
    ),
    st.sampled_from([None, *INPUT_FORMATS]),
)
def test_any_record_is_parsed_or_raises_input_error(record, overrides, input_format):
    try:
        assert len(parse_file([record | overrides], input_format=input_format)) <= 1
    except InputError as error:
        assert error.location.startswith("line 1")


def test_native_formats_can_be_mixed(tmp_path):
    records = [RECORDS["examples"], NATIVE_DOCUMENT, {"text": "a", "label": "b"}, {"text": "c"}]
    path = write_jsonl(tmp_path / "mixed.jsonl", records)
    expected = list(read_input_records(path))
    assert list(map(type, expected)) == [Example, Document, Example, Example]
    assert to_input_records(load_examples(path)) == expected
    assert list(parse_texts([*records[:2], expected[2], "c"])) == [
        *expected[:3],
        Document("3", "c"),
    ]


def test_detection_reads_a_bounded_sample():
    indices = count()
    records = parse_records((f"line {index}", {"text": "a"}) for index in indices)
    assert len(list(islice(records, 3))) == 3
    assert next(indices) == DETECTION_SAMPLE_SIZE


def test_format_is_detected_per_file_in_a_directory(tmp_path):
    for name, record in DOCUMENTS.items():
        write_jsonl(tmp_path / f"{name}.jsonl", [record | {"id": 0}])
    assert read_path(write_brat(tmp_path), None) == [EXPECTED] * (len(DOCUMENTS) + 1)
    assert read_path(tmp_path, "brat") == [EXPECTED]


@pytest.mark.parametrize("name", ["", "0.csv", "0.jsonl", "0.txt"])
def test_text_format_reads_one_document_per_record(tmp_path, name):
    (tmp_path / "0.csv").write_text(f'id,text,label\n0,"{TEXT}",news')
    write_jsonl(tmp_path / "0.jsonl", [NATIVE_DOCUMENT | {"id": 0}])
    write_brat(tmp_path)
    assert read_path(tmp_path / name, "text") == [Document("0", TEXT)] * (1 if name else 3)


def test_input_format_resolves_ambiguous_records():
    assert parse_file([EXPORTS["spert"] | {"text": TEXT}], input_format="spert") == [EXPECTED]
    assert parse_file([NATIVE_DOCUMENT | {"label": "news"}], input_format="examples") == [
        Example("0", TEXT, relation="news")
    ]


def test_input_format_overrides_the_extension(tmp_path):
    content = json.dumps(NATIVE_DOCUMENT)
    for name in ("0.txt", "0.md"):
        (tmp_path / name).write_text(content)
    assert list(read_input_records(tmp_path / "0.txt", True, ReadOptions("documents"))) == [
        EXPECTED
    ]
    assert read_path(tmp_path / "0.md", "text") == [Document("0", content)]
    with pytest.raises(RecordError, match="line 1: expected SemEval"):
        read_path(tmp_path / "0.txt", "semeval")
    with pytest.raises(FileError, match=r"0\.ann"):
        read_path(tmp_path / "0.txt", "brat")


def test_input_format_applies_to_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'{"text": "a"}')))
    assert read_path("-", "text") == [Document("0", '{"text": "a"}')]
    with pytest.raises(ArgumentError, match="standard input"):
        read_path("-", "brat")


def test_input_format_ignores_case_and_underscores():
    assert ReadOptions("Label_Studio") == ReadOptions("label-studio")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("input_format", "docano", "Did you mean 'doccano'"), ("skip_invalid", "no", "True or False")],
)
def test_invalid_option_is_rejected(name, value, message):
    with pytest.raises(ArgumentError, match=message) as error:
        ReadOptions(**{name: value})
    assert error.value.parameter == name
