import datasets
import numpy as np
import pandas as pd
import pytest

from ptr.data.datasets import to_dataset
from ptr.data.formats.records import add_source_locations, parse_texts, to_input_records, to_rows
from ptr.data.loading import read_input_records
from ptr.schema.documents import Document, Example
from ptr.utils.errors import ArgumentError, RecordError
from tests.data.exports import EXPECTED, EXPORTS, NATIVE_DOCUMENT
from tests.support import make_records


@pytest.mark.parametrize(
    "row", ["a", {"text": "a"}, EXPORTS["crossre"], Example("0", "a"), EXPECTED]
)
def test_single_record_is_one_row(row):
    assert list(to_rows(row)) == [row]


@pytest.mark.parametrize(
    "convert",
    [
        datasets.Dataset.to_pandas,
        lambda dataset: dataset.to_pandas().convert_dtypes(),
        lambda dataset: dataset[:],
    ],
)
def test_columnar_input_is_read_by_rows(convert):
    expected = to_input_records([*make_records(2), NATIVE_DOCUMENT, {"text": "a", "label": "b"}])
    assert to_input_records(convert(to_dataset(expected))) == expected


def test_missing_cells_are_none_and_arrays_are_lists():
    frame = pd.DataFrame({"a": [np.nan], "b": [pd.NA], "c": [pd.NaT], "d": [[np.array([1, 2])]]})
    assert list(add_source_locations(frame, "row")) == [
        ("row 0", {"a": None, "b": None, "c": None, "d": [[1, 2]]})
    ]


def test_series_is_read_by_values():
    series = pd.Series(["a", "b"], index=[7, 3])
    assert list(parse_texts(series)) == [Document("0", "a"), Document("1", "b")]


def test_batched_map_passes_rows():
    dataset = datasets.Dataset.from_dict({"text": ["a", "b"], "id": ["x", "y"]})
    mapped = dataset.map(
        lambda batch: {"parsed": [document.id + document.text for document in parse_texts(batch)]},
        batched=True,
    )
    assert list(mapped["parsed"]) == ["xa", "yb"]


@pytest.mark.parametrize("column", [["x"], "xy"])
def test_column_of_another_length_is_rejected(column):
    with pytest.raises(RecordError, match="expected 'id' as a column of the same length"):
        to_rows({"text": ["a", "b"], "id": column})


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: [row for _, series in frame.iterrows() for row in to_rows(series)],
        datasets.Dataset.from_pandas,
    ],
)
@pytest.mark.parametrize("text_column", ["Text", "Sentence"])
def test_table_in_memory_is_read_as_its_file(tmp_path, convert, text_column):
    (path := tmp_path / "in.csv").write_text(
        f"{text_column},Subject,Object,Subject Type,object-type\na b,a,b,PER,ORG\nc d,d,c,,ORG"
    )
    expected = list(read_input_records(path))
    assert [example.subject.type for example in expected] == ["PER", None]
    assert to_input_records(convert(pd.read_csv(path))) == expected


@pytest.mark.parametrize("name", ["crossre", "spert", "conll04", "dygie"])
def test_batch_of_tokenized_records_is_read_by_rows(name):
    record = EXPORTS[name]
    batch = {key: [value, value] for key, value in record.items()}
    assert (list(to_rows(record)), list(to_rows(batch))) == ([record], [record, record])


def test_path_is_rejected_as_rows(tmp_path):
    with pytest.raises(ArgumentError, match="load_examples"):
        to_rows(tmp_path)
