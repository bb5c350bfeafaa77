"""Metrics on documents, against manually computed values."""

import json

import pytest

from tests.support import RULES_TOML, make_document, write_jsonl

NAMES = {"Ada": "PER", "Norvale": "ORG", "Ely": "LOC", "Bo": "PER"}
TEXT = "Ada joined Norvale in Ely. Bo stayed."
MENTIONS = make_document(TEXT, NAMES)["entities"]


def make_triple(subject, object_, relation):
    mentions = {"subject": MENTIONS[subject], "object": MENTIONS[object_]}
    return {"id": "0", **mentions, "relation": relation}


@pytest.fixture
def run_score(run_cli, tmp_path):
    def run_score(relations, predictions):
        (tmp_path / "rules.toml").write_text(RULES_TOML)
        gold = write_jsonl(tmp_path / "gold.jsonl", [make_document(TEXT, NAMES, relations)])
        flags = ["--gold", gold, "--predictions", write_jsonl(tmp_path / "p.jsonl", predictions)]
        return run_cli("score", "--rules", tmp_path / "rules.toml", *flags, "--json")

    return run_score


def get_precision_and_recall(result):
    metrics = json.loads(result.out)
    return metrics["precision"], metrics["recall"]


def test_triple_and_its_inverse_count_once(run_score):
    triples = [
        make_triple(0, 1, "works_for"),
        make_triple(1, 0, "employs"),
        make_triple(0, 2, "born_in"),
    ]
    assert get_precision_and_recall(run_score([(1, 0, "employs")], triples)) == (1 / 2, 1)
    result = run_score([(0, 1, "works_for")], [{"id": "0:1:0", "relation": "employs"}])
    assert get_precision_and_recall(result) == (1, 1)


@pytest.mark.parametrize("relation", [(3, 2, "born_in"), (0, 1, "born_in"), (1, 2, "based_in")])
def test_distant_further_or_unknown_relation_is_a_false_negative(run_score, relation):
    result = run_score([(0, 1, "works_for"), relation], [make_triple(0, 1, "works_for")])
    assert get_precision_and_recall(result) == (1, 1 / 2)
    is_reported = "1 annotated relations have no rule, and count as false negatives" in result.err
    assert is_reported == (relation[2] == "based_in")


def test_pairs_within_and_across_sentences_are_scored_separately(run_score):
    lines = [{"id": id_, "relation": "born_in"} for id_ in ("0:3:2", "0:3:1", "0:0:1")]
    metrics = json.loads(run_score([(0, 1, "born_in"), (3, 2, "born_in")], lines).out)
    assert (metrics["within_sentence_f1"], metrics["cross_sentence_f1"]) == (1, 2 / 3)
    assert run_score([], [{"id": "0:3:9", "relation": "born_in"}]).status == 2


def test_documents_for_other_rules_are_rejected(run_score):
    result = run_score([(1, 2, "based_in")], [])
    assert (result.status, result.out) == (2, "")
    assert "gold.jsonl, line 1: no rule has the label 'based_in'" in result.err


def test_wrong_span_and_empty_predictions_score_zero(run_score):
    wrong_span = make_triple(0, 1, "works_for") | {"subject": {"start": 0, "end": 2}}
    assert get_precision_and_recall(run_score([(0, 1, "works_for")], [wrong_span])) == (0, 0)
    assert get_precision_and_recall(run_score([(0, 1, "works_for")], [])) == (0, 0)
