"""Writing the documents format, and scoring it."""

import json

import pytest

from ptr.data.formats.records import to_input_records
from ptr.data.loading import read_input_records
from ptr.evaluation.report import write_evaluation_report
from ptr.inference.triple_records import build_triple_records
from ptr.schema.documents import Document, Mention, Relation
from ptr.schema.predictions import Explanation, Prediction, Triple
from ptr.writers.triples import write_triples
from tests.support import RULES_TOML, make_document, make_rules, read_jsonl, write_jsonl

TEXT = "ada works at big firm in town"
RELATIONS = [(0, 1, "works_for"), (0, 2, "born_in")]
EMPTY = {"id": "empty", "text": "a thing", "entities": [], "relations": []}
GOLD = {"id": "d"} | make_document(TEXT, {"ada": "P", "big firm": "F", "town": "T"}, RELATIONS)
PREDICTED = {"id": "d"} | make_document(TEXT, {"ada": "p", "firm": "F", "town": "F"}, RELATIONS)
UNTYPED = GOLD | {"entities": [entity | {"type": None} for entity in GOLD["entities"]]}


@pytest.fixture
def run_score(run_cli, tmp_path):
    (rules := tmp_path / "rules.toml").write_text(RULES_TOML)

    def run_score(predictions, *flags, gold=(EMPTY, GOLD)):
        if isinstance(predictions, list):
            predictions = write_jsonl(tmp_path / "predictions.jsonl", predictions)
        argv = ["--gold", write_jsonl(tmp_path / "gold.jsonl", gold), "--predictions", predictions]
        result = run_cli("score", "--rules", rules, "--json", *argv, *flags)
        result.metrics = json.loads(result.out or "null")
        return result

    return run_score


def make_results(*records):
    """What `extract_stream` yields for a model that predicts the annotations of `records`."""
    for document in to_input_records(list(records)):
        triples = []
        for relation in document.relations:
            mentions = document.mentions[relation.subject], document.mentions[relation.object]
            prediction = Prediction(relation.label, 0.75, explanation=Explanation("a sentence"))
            triples += build_triple_records(document, [Triple(*mentions, prediction)])
        yield document, triples


def test_relations_index_mentions_that_share_offsets(tmp_path):
    mentions = (
        *(Mention(0, 3, "P", score=0.12345678), Mention(0, 3, "F"), Mention(0, 3, "F", "1")),
        Mention(18, 21),
    )
    relations = tuple(Relation(index, 3, "works_for") for index in (2, 1, 0))
    documents = [Document("empty", "", (), ()), Document("d", TEXT, mentions, relations)]
    path, html = tmp_path / "out.jsonl", tmp_path / "out.html"
    write_triples(make_results(*documents), path, "documents", html)
    assert list(read_input_records(path)) == documents
    record = read_jsonl(path)[1]
    assert [entity["score"] for entity in record["entities"]] == [0.123457, 1, 1, 1]
    assert record["relations"][0] == {
        **{"subject": 2, "object": 3, "relation": "works_for", "score": 0.75},
        "explanation": {"sentence": "a sentence", "masks": []},
        "evidence": [{"start": 0, "end": 29, "text": record["text"]}],
    }
    assert "works_for" in html.read_text()


@pytest.mark.parametrize("output_format", ["documents", "jsonl", "csv"])
@pytest.mark.parametrize(("match", "f1"), [("strict", 0), ("boundaries", 0.5), ("overlap", 1)])
def test_every_output_format_has_the_same_score(run_score, tmp_path, output_format, match, f1):
    write_triples(make_results(EMPTY, PREDICTED), tmp_path / "out", output_format)
    metrics = run_score(tmp_path / "out", "--match", match).metrics
    assert (metrics["micro_f1"], metrics["missing"]) == (f1, 0)
    assert metrics["calibration_error"] == abs(0.75 - f1)
    assert metrics.get("entity_f1") == (1 / 3 if output_format == "documents" else None)


def test_default_match_is_boundaries(run_score):
    assert run_score([EMPTY, PREDICTED]).metrics["micro_f1"] == 0.5


@pytest.mark.parametrize("fields", [{"entities": [], "relations": []}, {"entities": []}, {}])
def test_empty_document_has_only_false_negatives(run_score, fields):
    other = GOLD | {"id": "other"}
    predictions = [{"id": "d", "text": TEXT} | fields, other]
    metrics = run_score(predictions, "--match", "strict", gold=[GOLD, other]).metrics
    assert (metrics["precision"], metrics["entity_precision"]) == (1, 1)
    assert (metrics["recall"], metrics["entity_recall"]) == (0.5, 0.5)


def test_missing_document_is_counted(run_score):
    result = run_score([EMPTY], "--match", "strict")
    assert (result.metrics["entity_f1"], result.metrics["missing"]) == (0, 1)
    assert "1 of 2 documents are missing" in result.err


def test_pair_predictions_are_not_documents(run_score):
    line = {"id": "d:0:1", "relation": "works_for", "relations": [{"relation": "works_for"}]}
    metrics = run_score([line], "--match", "strict").metrics
    assert (metrics["precision"], metrics["recall"]) == (1, 0.5)
    assert "entity_f1" not in metrics


def test_untyped_entities_are_compared_by_span(run_score):
    result = run_score([EMPTY, UNTYPED])
    assert result.metrics["entity_f1"] == 1
    assert "compares spans only" in result.err
    assert run_score([UNTYPED], "--match", "strict", gold=[UNTYPED]).metrics["micro_f1"] == 1


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([UNTYPED], "no predicted entity has a 'type'"),
        (next(make_results(UNTYPED))[1], "set --match to 'boundaries'"),
        ([GOLD, EMPTY | {"text": "a think"}], "line 2: the text of 'empty' differs"),
        ([EMPTY | {"text": "a think"}], "offset 6: expected 'g', found 'k'"),
        ([GOLD, GOLD], "line 2: the id 'd' is also used"),
        ([GOLD | {"id": "x"}], "such as 'x', are not in"),
        ([GOLD | {"text": None}], "line 1: 'text' is missing"),
        ([GOLD | make_document(TEXT, {"ada": "P"}, [(0, 0, "x")])], "line 1: relation 0: "),
    ],
)
def test_invalid_predictions_are_rejected(run_score, predictions, message):
    result = run_score(predictions, "--match", "strict")
    assert result.status == 2
    assert message in result.err


def test_score_report_names_the_matching_rule(run_score, tmp_path):
    run_score([EMPTY, PREDICTED], "--match", "overlap", "--html", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Matching rule: overlap" in page
    assert "entity F1</dt><dd>0.333" in page
    assert "given entities" not in page


def test_report_shows_end_to_end_metrics_in_their_section(tmp_path):
    names = [f"{a}_{b}" for a in ("entity", "end_to_end") for b in ("f1", "precision", "recall")]
    metrics = {name: index / 10 for index, name in enumerate(names)}
    path = tmp_path / "report.html"
    sections = {"validation": [], "test": []}
    write_evaluation_report(path, make_rules(), sections, end_to_end_by_title={"test": metrics})
    validation, test = path.read_text().split("<h2>test</h2>")
    assert "end-to-end" not in validation
    assert "Relations with given entities" in test
    assert "end-to-end F1</dt><dd>0.300" in test
    assert "entity recall</dt><dd>0.200" in test
