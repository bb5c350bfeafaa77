import json
import unicodedata

import pytest

from ptr import InputError, RelationExtractor, load_examples
from ptr.data.formats.records import to_input_records
from ptr.data.loading import read_input_records
from tests.data.exports import (
    BRAT,
    EXPECTED,
    EXPORTS,
    NATIVE_DOCUMENT,
    TEXT,
    build_label_studio_task,
    write_brat,
    write_export,
)
from tests.support import get_shared_data, to_pairs


@pytest.mark.parametrize("name", [*EXPORTS, "brat"])
def test_document_formats_are_equivalent(model, tmp_path, name):
    path = write_brat(tmp_path) if name == "brat" else write_export(tmp_path, EXPORTS[name])
    assert list(read_input_records(path)) == [EXPECTED]
    extractor = RelationExtractor(model)
    assert extractor.predict(load_examples(path)) == extractor.predict([NATIVE_DOCUMENT])


def test_document_pairs_predict_like_examples(document_model_directory):
    extractor = RelationExtractor.from_pretrained(document_model_directory)
    examples = [pair.to_example().to_record() for pair in to_pairs([NATIVE_DOCUMENT])]
    assert extractor.predict(examples, explain=True) == extractor.predict(
        [NATIVE_DOCUMENT], explain=True
    )


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("prodigy", {"answer": "reject"}),
        ("label-studio", {"annotations": [{"result": [], "was_cancelled": True}]}),
    ],
)
def test_rejected_texts_are_excluded_and_counted(tmp_path, caplog, name, overrides):
    record = EXPORTS[name] | {"id": None}
    path = write_export(tmp_path, record | overrides, record | overrides, record)
    assert [document.id for document in read_input_records(path)] == ["2"]
    assert "Excluded 2 texts" in caplog.text


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [(28, 31, "UTF-16"), (32, 35, "UTF-8 bytes"), (7, 8, "tokens"), (27, 29, "inclusive")],
)
def test_wrong_offset_unit_is_diagnosed(tmp_path, start, end, cause):
    record = {"text": TEXT, "entities": [{"start": start, "end": end, "text": "Ely"}]}
    with pytest.raises(InputError, match=rf"export.json, record 1: entity 0 is named.*{cause}"):
        list(read_input_records(write_export(tmp_path, record)))


def test_wrong_offset_unit_is_diagnosed_without_entity_text():
    with pytest.raises(InputError, match="UTF-16"):
        to_input_records([{"text": TEXT, "entities": [{"start": 28, "end": 31}]}])


@pytest.mark.parametrize("name", ["documents", "label-studio"])
def test_nfd_text_with_nfc_offsets_is_rejected(name):
    decomposed = unicodedata.normalize("NFD", json.dumps(EXPORTS[name], ensure_ascii=False))
    with pytest.raises(InputError, match="NFD"):
        to_input_records([json.loads(decomposed)])


def test_entity_text_ignores_normalization_and_whitespace(tmp_path):
    annotations = unicodedata.normalize("NFD", BRAT).replace(" ", "\xa0")
    assert list(read_input_records(write_brat(tmp_path, annotations))) == [EXPECTED]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (
            NATIVE_DOCUMENT | {"relations": [{"subject": 0, "object": 3, "relation": "x"}]},
            "into the 3 entit",
        ),
        (NATIVE_DOCUMENT | {"relations": [{"subject": 0, "object": 1}]}, "has no label"),
        (
            build_label_studio_task(from_id="r0", to_id="unknown"),
            "entity unknown, which the document lacks",
        ),
        ({"text": TEXT, "label": [[0, 7, "PER"]]}, "the export has no relations"),
        (EXPORTS["conll04"] | {"tags": ["O"]}, "a tag for each of the 9 tokens"),
    ],
)
def test_invalid_document_is_rejected(record, message):
    with pytest.raises(InputError, match=message):
        to_input_records([record])


def test_brat_error_names_line(tmp_path):
    with pytest.raises(InputError, match=r"0.ann, line 2: T2 is named 'Nørd'"):
        list(read_input_records(write_brat(tmp_path, BRAT.replace("17 21", "11 15"))))


def test_conll04_matches_published_counts():
    documents = list(read_input_records(get_shared_data("conll04/train.json")))
    assert (len(documents), sum(len(document.relations) for document in documents)) == (922, 1283)
