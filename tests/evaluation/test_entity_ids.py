"""Mentions that share an `entity_id` are one entity, from pairing to scoring."""

import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr import PTRModel, RelationExtractor, Rules, load_examples, score_files
from tests.support import make_document, make_rules, to_pairs, write_jsonl

RULES = make_rules()
NAMES = {"ada": "PER", "x0": "FIRM", "she": "PER", "eli": "PER", "x1": "FIRM"}
ENTITY_IDS = ["person", "firm", "person", "person", "firm"]
DOCUMENT = make_document(
    "ada works at x0 and she is a thing. eli met x1.", NAMES, [(0, 1, "works_for")]
)
DOCUMENT["entities"] = [
    mention | {"entity_id": id_}
    for mention, id_ in zip(DOCUMENT["entities"], ENTITY_IDS, strict=True)
]


def make_triple(document, subject, object_, label, keys=("start", "end", "entity_id")):
    subject, object_ = (
        {key: document["entities"][index][key] for key in keys} for index in (subject, object_)
    )
    return {"id": "0", "subject": subject, "object": object_, "relation": label}


def score_triples(directory, document, predictions):
    """Return the precision, the recall, and the numbers of gold and predicted triples."""
    gold = write_jsonl(directory / "gold.jsonl", [document])
    metrics = score_files(RULES, gold, write_jsonl(directory / "predictions.jsonl", predictions))
    rows = metrics["per_relation"].values()
    counts = (sum(row[key] for row in rows) for key in ("gold", "predicted"))
    return metrics["precision"], metrics["recall"], *counts


def test_relation_labels_all_mention_pairs_of_two_entities():
    assert {pair.id: pair.label for pair in to_pairs([DOCUMENT], RULES)} == {
        **dict.fromkeys(["0:0:1", "0:2:1", "0:3:4"], "works_for"),
        **dict.fromkeys(["0:1:0", "0:1:2", "0:4:3"], "employs"),
    }


def test_extract_gives_one_triple_per_entity_pair(encoder):
    table = {"no": {"p": "is"}, "yes": {"p": "was", "subject_types": ["PER"]}}
    rules = Rules({"template": "{text} {subject} [p] {object}", "negative": "no", "rules": table})
    model = PTRModel.from_encoder(encoder(), rules)
    extractor = RelationExtractor(model)
    mention_triples = extractor.extract(make_document(DOCUMENT["text"], NAMES), threshold=0)
    candidates = [triple for triple in mention_triples if triple["object"]["type"] == "FIRM"]
    assert len(candidates) == 3
    expected = max(candidates, key=lambda triple: triple["score"])
    expected["subject"]["entity_id"], expected["object"]["entity_id"] = "person", "firm"
    expected["subject"]["name"], expected["object"]["name"] = "ada", "x0"
    expected["score"] = pytest.approx(expected["score"], abs=1e-5)
    assert extractor.extract(DOCUMENT, threshold=0) == [expected]


def test_extract_output_scores_as_one_triple(run_cli, document_model_directory, tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", [DOCUMENT])
    flags = ["--model", document_model_directory, "--input", path, "--threshold", 0]
    triples = [json.loads(line) for line in run_cli("extract", *flags).out.splitlines()]
    entity_pairs = {(each["subject"]["entity_id"], each["object"]["entity_id"]) for each in triples}
    labels = [triple["relation"] for triple in triples]
    assert (entity_pairs, len(labels)) == ({("person", "firm")}, len(set(labels)))
    assert score_triples(tmp_path, DOCUMENT, triples) == (1 / len(labels), 1, 1, len(labels))


@pytest.mark.parametrize(
    "keys", [("start", "end", "entity_id"), ("start", "end")], ids=["ids", "offsets"]
)
def test_score_counts_one_triple_per_entity_pair(tmp_path, keys):
    triples = [(2, 1, "works_for"), (3, 4, "works_for"), (4, 3, "employs"), (3, 4, "born_in")]
    predictions = [make_triple(DOCUMENT, *triple, keys) for triple in triples]
    assert score_triples(tmp_path, DOCUMENT, predictions) == (1 / 2, 1, 1, 2)


def test_score_counts_predictions_of_mention_pairs_once(tmp_path):
    labels = {"0:0:1": "none", "0:2:1": "works_for", "0:4:3": "employs"}
    predictions = [{"id": id_, "relation": label} for id_, label in labels.items()]
    assert score_triples(tmp_path, DOCUMENT, predictions) == (1, 1, 1, 1)


def test_load_examples_keeps_entity_ids(tmp_path):
    without_ids = make_document("bo met y", {"bo": "PER", "y": "FIRM"})
    dataset = load_examples(write_jsonl(tmp_path / "in.jsonl", [DOCUMENT, without_ids]))
    actual = [[mention["entity_id"] for mention in mentions] for mentions in dataset["entities"]]
    assert actual == [ENTITY_IDS, [None, None]]
    assert to_pairs(dataset, RULES) == to_pairs([DOCUMENT, without_ids], RULES)


@given(
    st.lists(st.sampled_from(["a", "b", "c", None]), min_size=2, max_size=7),
    st.booleans(),
    st.data(),
)
def test_pairs_and_metrics_match_brute_force(tmp_path_factory, entity_ids, has_ids, data):
    entities = [id_ or index for index, id_ in enumerate(entity_ids)]
    index_pairs = [
        (a, b) for a, b in permutations(range(len(entities)), 2) if entities[a] != entities[b]
    ]
    relation = st.tuples(st.sampled_from(index_pairs), st.sampled_from(RULES.relations))
    relations = (
        st.lists(relation.map(lambda each: (*each[0], each[1])), max_size=6)
        if index_pairs
        else st.just([])
    )
    gold, predicted = data.draw(relations), data.draw(relations)
    names = {f"n{index}": "PER" for index in range(len(entities))}
    document = make_document(" ".join(names), names, gold)
    for mention, id_ in zip(document["entities"], entity_ids, strict=True):
        mention["entity_id"] = id_

    def to_entity_triples(relations):
        """Each triple as the set of its equivalent forms: itself and its inverse."""
        inverses = {"works_for": "employs", "employs": "works_for"}
        return {
            frozenset(
                [(entities[a], entities[b], label)]
                + ([(entities[b], entities[a], inverses[label])] if label in inverses else [])
            )
            for a, b, label in relations
        }

    gold_triples, predicted_triples = to_entity_triples(gold), to_entity_triples(predicted)
    gold_forms = set().union(*gold_triples)
    assert {pair.id: set(pair.labels) for pair in to_pairs([document], RULES)} == {
        f"0:{a}:{b}": {
            label for label in RULES.relations if (entities[a], entities[b], label) in gold_forms
        }
        or {"none"}
        for a, b in index_pairs
    }

    keys = ("start", "end", "entity_id") if has_ids else ("start", "end")
    predictions = [make_triple(document, *triple, keys) for triple in predicted]
    correct_count = len(gold_triples & predicted_triples)
    assert score_triples(tmp_path_factory.mktemp("score"), document, predictions) == (
        correct_count / max(len(predicted_triples), 1),
        correct_count / max(len(gold_triples), 1),
        len(gold_triples),
        len(predicted_triples),
    )
