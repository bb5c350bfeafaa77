import csv
import io
import json

import pytest
import transformers

import ptr.pipeline
from ptr import PTRModel, RelationExtractor, Rules
from tests.support import make_document, make_documents, read_jsonl, write_jsonl

TEXT = "😀 dov left us\r\n\r\nada works at x0 and a thing."
TERMS = {"PER": ["ada", "dov"], "FIRM": ["x0", "y"]}
TRIPLE = {
    "subject": {"text": "ada", "start": 17, "end": 20, "type": "PER"},
    "object": {"text": "x0", "start": 30, "end": 32, "type": "FIRM"},
    "relation": "works_for",
    "evidence": [{"start": 17, "end": 45, "text": "ada works at x0 and a thing."}],
}


def omit_keys(triple, *keys):
    return {key: value for key, value in triple.items() if key not in keys}


@pytest.fixture
def run_extract(run_cli, document_model_directory, tmp_path):
    (tmp_path / "terms.json").write_text(json.dumps(TERMS))
    flags = ["--model", document_model_directory, "--entities", tmp_path / "terms.json"]
    return lambda *extra_flags: run_cli("extract", *flags, *extra_flags)


def test_file_directory_stdin_and_python_give_same_triples(
    run_extract, document_model_directory, tmp_path, monkeypatch
):
    path = tmp_path / "texts" / "news.txt"
    path.parent.mkdir()
    path.write_bytes(TEXT.encode())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    actual = [json.loads(run_extract("--input", source).out) for source in (path, path.parent, "-")]
    assert [triple["id"] for triple in actual] == ["news", "news", "0"]
    assert [omit_keys(triple, "id", "score") for triple in actual] == [TRIPLE] * 3

    extractor = RelationExtractor.from_pretrained(document_model_directory, entities=TERMS)
    assert (
        extractor.extract(TEXT)
        == extractor.extract([{"text": TEXT}, "", {"text": " "}])
        == [actual[2]]
    )
    pipeline = transformers.pipeline(
        ptr.pipeline.TASK, str(document_model_directory), entities=TERMS
    )
    assert (pipeline(TEXT), pipeline([TEXT, "nothing"])) == ([actual[2]], [[actual[2]], []])


def test_scores_of_triples_and_predictions_match_training_results(
    run_cli, run_extract, document_model_directory, documents, tmp_path
):
    run_extract("--input", documents.test, "--output", tmp_path / "triples.jsonl")
    run_extract("--input", documents.test, "--output", tmp_path / "triples.csv")
    reported_f1 = json.loads((document_model_directory / "all_results.json").read_text())[
        "test_micro_f1"
    ]
    assert reported_f1 > 0.6
    flags = ["--rules", documents.test.with_name("rules.toml"), "--gold", documents.test, "--json"]
    for path in [*tmp_path.glob("triples.*"), document_model_directory / "test_predictions.jsonl"]:
        assert (
            json.loads(run_cli("score", *flags, "--predictions", path).out)["micro_f1"]
            == reported_f1
        )


def test_higher_threshold_gives_fewer_triples(run_extract, documents):
    counts = [
        run_extract("--input", documents.test, "--threshold", value).out.count("\n")
        for value in (0, 0.5, 1)
    ]
    # Each of the 12 documents has two pairs of a person and a firm.
    assert 24 == counts[0] > counts[1] > counts[2] == 0


def test_symmetric_relation_gives_one_triple(encoder):
    table = {"no": {"p": "is"}, "met": {"p": "met", "inverse": "met"}}
    rules = Rules({"template": "{text} {subject} [p] {object}", "negative": "no", "rules": table})
    document = make_document("ada met bo", {"bo": None, "ada": None})
    document["entities"] *= 2
    (triple,) = RelationExtractor(PTRModel.from_encoder(encoder(), rules)).extract(document, 0)
    assert (triple["subject"]["text"], triple["object"]["text"]) == ("ada", "bo")


def test_pair_score_is_independent_of_batch(document_model_directory):
    extractor = RelationExtractor.from_pretrained(document_model_directory)
    documents = make_documents(9)
    unbatched_scores = [
        triple["score"]
        for document in documents
        for triple in extractor.extract(document, threshold=0)
    ]
    batched_scores = [triple["score"] for triple in extractor.extract(documents, threshold=0)]
    assert batched_scores == pytest.approx(unbatched_scores, abs=1e-5)


def test_csv_output_escapes_formulas(run_extract, tmp_path):
    entities = [{"start": 0, "end": 4, "type": "PER"}, {"start": 9, "end": 12, "type": "FIRM"}]
    path = write_jsonl(
        tmp_path / "a.jsonl", [{"id": "@1", "text": "=1+1 met -x,", "entities": entities}]
    )
    output = run_extract("--input", path, "--threshold", 0, "--format", "csv", "--explain").out
    (row,) = csv.DictReader(io.StringIO(output))
    assert (row["id"], row["subject"], row["object"]) == ("'@1", "'=1+1", "'-x,")
    assert row["explanation"].startswith("The person =1+1")


def test_late_invalid_record_keeps_existing_output(run_extract, tmp_path):
    records = [{"text": "a", "entities": []}] * 1500 + [{"text": 7}]
    output = write_jsonl(tmp_path / "triples.jsonl", [{"old": 1}])
    result = run_extract("--input", write_jsonl(tmp_path / "a.jsonl", records), "--output", output)
    assert (result.status, "line 1501" in result.err) == (2, True)
    assert read_jsonl(output) == [{"old": 1}]


def test_extract_rejects_invalid_arguments(run_cli, run_extract, encoder, documents, tmp_path):
    PTRModel.from_encoder(encoder(), Rules.load("trec")).save_pretrained(tmp_path / "trec")
    drugs = write_jsonl(tmp_path / "a.jsonl", [make_document("a b", {"a": "DRUG", "b": "DRUG"})])
    for flags, message in [
        (["--model", tmp_path / "trec"], "no negative label"),
        (["--threshold", "50"], "from 0 to 1"),
        (["--type_map", "PER"], "OLD=NEW"),
        (["--input", drugs], "no entity matches any rule"),
        (["--html", documents.test], "is the input file"),
    ]:
        result = run_extract("--input", documents.test, *flags)
        assert (result.status, result.out, message in result.err) == (2, "", True)
