import json

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr.data.formats.containers import read_source_records
from ptr.data.formats.invalid_records import parse_or_skip
from ptr.data.formats.records import to_input_records
from ptr.data.formats.registry import ReadOptions
from ptr.data.loading import read_input_records
from ptr.data.splits import read_dataset
from ptr.utils import limits
from ptr.utils.errors import FileError, LimitError, RecordError
from tests.data.exports import BRAT, EXPECTED, TEXT, write_brat
from tests.support import write_jsonl

SKIP_INVALID = ReadOptions(skip_invalid=True)
VALID_LINE = json.dumps({"text": "Ada met Bo", "subject": "Ada", "object": {"text": "Bo"}})
INVALID_LINES = st.integers(1, len(VALID_LINE) - 1).map(
    lambda length: VALID_LINE[:length]
) | st.sampled_from(
    ["7", "7 apples", "// note", '{"text": 1}', VALID_LINE + ",", VALID_LINE.replace("met Bo", "")]
)


def read_valid_records(path, raw_text=False):
    return list(read_input_records(path, raw_text, SKIP_INVALID))


@given(st.lists(st.just(VALID_LINE) | INVALID_LINES, max_size=8), st.sampled_from(["\n", "\r\n\n"]))
def test_skipping_preserves_valid_lines_and_ids(tmp_path_factory, lines, separator):
    lines = [*lines, VALID_LINE]
    path = tmp_path_factory.getbasetemp() / "skipping.jsonl"
    path.write_text(separator.join(lines), newline="")
    expected_ids = [str(index) for index, line in enumerate(lines) if line == VALID_LINE]
    assert [record.id for record in read_valid_records(path)] == expected_ids


@pytest.mark.parametrize(
    ("name", "content", "line_number"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "b\n{"text": "c"}\n{}', 2),
        ("a.json", '{\n"text": "a"\n}\n{\n"text": b\n}\n{\n"text": "c"\n}\n{}', 4),
        ("a.csv", "text,label\na,x\nb,b,x\nc,x\n,x", 3),
        ("a.tsv", 'text\tlabel\n"a"\tx\nb\tb\tx\nc\tx\n\tx', 3),
    ],
)
def test_one_warning_has_count_and_first_error(tmp_path, caplog, name, content, line_number):
    path = tmp_path / name
    path.write_text(content)
    assert [(record.id, record.text) for record in read_valid_records(path)] == [
        ("0", "a"),
        ("2", "c"),
    ]
    (warning,) = caplog.messages
    assert f"Skipped 2 of 4 records as invalid. The first: {path}, line {line_number}: " in warning
    with pytest.raises(RecordError, match=f"(?s)line {line_number}: .*`skip_invalid`.*2 of 4"):
        list(read_input_records(path))


def test_all_records_invalid_is_an_error(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text('0\t"<e1>a</e1><e2>"\nOther\n1\t"<e1>b</e1>\nOther\n')
    with pytest.raises(FileError, match=r"a.txt, line 1: .*No record is valid \(2 in total"):
        read_valid_records(path)


def test_record_over_size_limit_is_skipped(tmp_path):
    texts = ["a" * (limits.MAX_CONTEXT_LENGTH + 1), "b"]
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in texts])
    assert [record.text for record in read_valid_records(path)] == ["b"]
    with pytest.raises(LimitError, match="`skip_invalid`"):
        list(read_input_records(path))


def test_invalid_brat_documents_are_skipped(tmp_path, caplog):
    write_brat(tmp_path)
    (tmp_path / "1.txt").write_text(TEXT, encoding="utf-8")
    (tmp_path / "1.ann").write_text(BRAT.replace("17 21", "11 15"), encoding="utf-8")
    (tmp_path / "no_text.ann").write_text("")
    assert read_valid_records(tmp_path) == [EXPECTED]
    (warning,) = caplog.messages
    assert "2 of 3 records" in warning
    assert "1.ann, line 2" in warning


def test_file_error_is_not_skipped(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"text": "a"}])
    (tmp_path / "b.json").write_text('[{"text": "b"},')
    with pytest.raises(FileError, match=r"b.json: not valid JSON"):
        read_valid_records(tmp_path)


@pytest.mark.parametrize("storage", ["arrow", "jsonl"])
def test_invalid_dataset_rows_are_skipped(tmp_path, storage):
    rows = [{"text": ""}, {"text": "b"}]
    if storage == "arrow":
        datasets.DatasetDict(train=datasets.Dataset.from_list(rows)).save_to_disk(tmp_path)
    else:
        write_jsonl(tmp_path / "train.jsonl", rows)
    (record,) = read_dataset(str(tmp_path), None, ["train"], SKIP_INVALID)["train"]
    assert (record.id, record.text) == ("1", "b")


def test_python_row_error_does_not_mention_skip_invalid():
    with pytest.raises(RecordError, match="example 0") as error:
        to_input_records([{}])
    assert "skip_invalid" not in str(error.value)


def test_parse_or_skip_accepts_any_parser(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_text("e0\ta\ninvalid\ne2\tb\n")
    records = read_source_records(path, True, options=SKIP_INVALID)
    parsed = parse_or_skip(records, lambda record, index, _: (index, record["id"]), SKIP_INVALID)
    assert list(parsed) == [(0, "e0"), (2, "e2")]
    with pytest.raises(RecordError, match=r"line 2: expected id<TAB>label"):
        list(read_source_records(path, True))
