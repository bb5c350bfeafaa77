"""The matching rules and the entity metrics, against a brute-force scorer."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptr import score_files
from ptr.evaluation.alignment import align_documents
from ptr.evaluation.bipartite import find_maximum_matching
from ptr.evaluation.end_to_end import compute_end_to_end_metrics, compute_entity_metrics
from ptr.evaluation.metrics import compute_metrics
from ptr.inference.triple_records import build_triple_records
from ptr.schema.documents import Document, Mention, Relation
from ptr.schema.predictions import Prediction, Triple
from ptr.utils.errors import ArgumentError
from tests.support import make_rules

TABLE = make_rules().to_dict()["rules"]
RULES = make_rules(rules=TABLE | {"born_in": TABLE["born_in"] | {"inverse": "born_in"}})
INVERSES = {"works_for": "employs", "employs": "works_for", "born_in": "born_in"}
MATCHES = ("strict", "boundaries", "overlap")
SPANS = st.sampled_from([(0, 2), (0, 4), (1, 3), (2, 4), (4, 6)])
MENTIONS = st.builds(lambda span, type_: Mention(*span, type_), SPANS, st.sampled_from("aAb"))
FACTS = st.lists(
    st.tuples(MENTIONS, MENTIONS, st.sampled_from(list(INVERSES))).filter(
        lambda fact: fact[0].offsets != fact[1].offsets
    ),
    max_size=6,
)


def make_document(facts, extra_mentions=()):
    mentions = [mention for fact in facts for mention in fact[:2]]
    relations = [Relation(2 * index, 2 * index + 1, fact[2]) for index, fact in enumerate(facts)]
    return Document("d", "x" * 30, (*mentions, *extra_mentions), tuple(relations))


def make_triples(facts):
    return [Triple(subject, object_, Prediction(label)) for subject, object_, label in facts]


def score_facts(document, facts, match):
    metrics = compute_metrics(
        RULES, align_documents([document], [make_triples(facts)], RULES, match)
    )
    return metrics["precision"], metrics["recall"]


def count_matches(neighbors):
    """Try every one-to-one assignment."""

    @cache
    def search(index, used):
        if index == len(neighbors):
            return 0
        counts = [1 + search(index + 1, used | {each}) for each in set(neighbors[index]) - used]
        return max([search(index + 1, used), *counts])

    return search(0, frozenset())


def score_by_brute_force(gold, predicted, match):
    def to_forms(fact):
        a, b = ((m.start, m.end, m.type.lower() * (match == "strict")) for m in fact[:2])
        return frozenset({(a, b, fact[2]), (b, a, INVERSES[fact[2]])})

    def is_same_mention(a, b):
        return bool({*range(*a[:2])} & {*range(*b[:2])}) if match == "overlap" else a == b

    def is_match(first, second):
        return any(
            a[2] == b[2] and all(map(is_same_mention, a[:2], b[:2], strict=True))
            for a in first
            for b in second
        )

    gold, predicted = ({*map(to_forms, facts)} for facts in (gold, predicted))
    count = count_matches([[other for other in gold if is_match(one, other)] for one in predicted])
    return count / max(len(predicted), 1), count / max(len(gold), 1)


@settings(max_examples=150)
@given(FACTS, FACTS, st.integers(0, 3))
def test_scores_equal_brute_force(gold, predicted, copy_count):
    predicted += [(b, a, INVERSES[label]) for a, b, label in gold[:copy_count]]
    for match in MATCHES:
        expected = score_by_brute_force(gold, predicted, match)
        assert score_facts(make_document(gold), predicted, match) == pytest.approx(expected)


@given(st.lists(st.lists(st.integers(0, 5), max_size=3), max_size=7))
def test_bipartite_matching_is_maximum(neighbors):
    matching = find_maximum_matching(neighbors, {})
    assert all(right in neighbors[left] for left, right in matching.items())
    assert len(matching) == len(set(matching.values())) == count_matches(neighbors)


@given(FACTS, FACTS, st.lists(MENTIONS, max_size=2))
def test_end_to_end_metrics_equal_brute_force(gold, predicted, extra_mentions):
    documents = make_document(gold), make_document(predicted, extra_mentions)
    records = build_triple_records(documents[1], make_triples(predicted))
    metrics = compute_end_to_end_metrics(RULES, documents[:1], [(documents[1], records)])
    expected, actual = ({(m.offsets, m.type.lower()) for m in d.mentions} for d in documents)
    precision, recall = score_by_brute_force(gold, predicted, "strict")
    assert metrics == pytest.approx(
        {
            "entity_f1": 2 * len(expected & actual) / max(len(expected) + len(actual), 1),
            "entity_precision": len(expected & actual) / max(len(actual), 1),
            "entity_recall": len(expected & actual) / max(len(expected), 1),
            "end_to_end_f1": 2 * precision * recall / (precision + recall or 1),
            "end_to_end_precision": precision,
            "end_to_end_recall": recall,
        }
    )


@pytest.mark.parametrize(("gold_type", "predicted_type"), [("a", None), (None, "a")])
def test_spans_are_compared_where_one_side_is_untyped(gold_type, predicted_type):
    gold, predicted = (
        [(Mention(0, 2, type_), Mention(4, 6, type_), "employs")]
        for type_ in (gold_type, predicted_type)
    )
    document = make_document(predicted)
    results = [(document, build_triple_records(document, make_triples(predicted)))]
    assert {*compute_end_to_end_metrics(RULES, [make_document(gold)], results).values()} == {1}


def test_untyped_gold_mention_matches_only_one_entity():
    predicted = [Mention(0, 2, "a"), Mention(0, 2, "b")]
    metrics = compute_entity_metrics([make_document([], [Mention(0, 2)])], [predicted])
    assert (metrics["entity_precision"], metrics["entity_recall"]) == (0.5, 1)


@pytest.mark.parametrize(
    ("match", "mentions", "expected"),
    [
        *((match, [(0, 3, "name"), (20, 23, "pronoun")], (1, 1)) for match in MATCHES),
        ("strict", [(0, 3, "name"), (20, 23, "name")], (0.5, 1)),
        ("overlap", [(0, 2, "name"), (21, 25, "name")], (1, 1)),
        ("overlap", [(3, 5, "name")], (0, 0)),
    ],
)
def test_fact_counts_once_per_entity_pair(match, mentions, expected):
    firm = Mention(10, 12, "firm")
    gold = [(Mention(0, 3, "name", "ada"), firm, "works_for")]
    document = make_document(gold, [Mention(20, 23, "pronoun", "ada")])
    predicted = [(Mention(*mention), firm, "works_for") for mention in mentions]
    assert score_facts(document, predicted, match) == expected


@pytest.mark.parametrize("match", MATCHES)
def test_entity_id_selects_among_entities_of_one_span(match):
    first, second, firm = Mention(0, 3, "a", "1"), Mention(0, 3, "a", "2"), Mention(5, 7, "b")
    document = make_document([(second, firm, "works_for")], [first])
    assert score_facts(document, [(second, firm, "works_for")], match) == (1, 1)
    assert score_facts(document, [(first, firm, "works_for")], match) == (0, 0)


def test_unknown_match_is_rejected():
    with pytest.raises(ArgumentError, match="Did you mean 'strict'"):
        score_files(RULES, "gold.jsonl", "predictions.jsonl", match="strikt")
