"""Merging mentions into nodes, and triples into edges."""

import tracemalloc
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr import InputError, build_graph
from ptr.graph.edges import MAX_EVIDENCE_COUNT


def make_triple(subject, relation="r", object_="X", **fields):
    return {"subject": subject, "relation": relation, "object": object_, **fields}


def make_entity_triples(document_id, *texts, has_name=True):
    """Return a triple for each mention of one entity, whose fullest name is the first."""
    fields = {"type": "T", "entity_id": "E0"} | ({"name": texts[0]} if has_name else {})
    return [make_triple({"text": text, **fields}, id=document_id) for text in texts]


def get_aliases(graph):
    return {node["name"]: node["aliases"] for node in graph.nodes if node["name"] != "X"}


def get_facts(graph):
    names = {node["id"]: node["name"] for node in graph.nodes}
    return [
        (names[edge["source"]], edge["relation"], names[edge["target"]], edge["count"])
        for edge in graph.edges
    ]


mentions = st.fixed_dictionaries(
    {
        "text": st.sampled_from(["Li Na", "li  na", "LI\nNA", "Lina", "Li", " li"]),
        "type": st.sampled_from([None, "PER", "ORG"]),
    }
)
triples = st.builds(
    make_triple, mentions, st.sampled_from("ab"), mentions, score=st.sampled_from([0.2, 0.5, 1])
)


@given(st.lists(triples), st.sampled_from([None, 0.5]))
def test_edges_equal_a_plain_grouping(triples, threshold):
    def get_key(text, type):
        return " ".join(text.lower().split()), type

    scores = defaultdict(list)
    for triple in triples:
        if triple["score"] >= (threshold or 0):
            subject, object_ = (get_key(**triple[role]) for role in ("subject", "object"))
            scores[subject, triple["relation"], object_].append(triple["score"])
    graph = build_graph(triples, threshold=threshold)
    keys = {node["id"]: get_key(node["name"], node["type"]) for node in graph.nodes}
    assert len(set(keys.values())) == len(graph.nodes)
    assert len(graph.edges) == len(scores)
    for edge in graph.edges:
        expected = scores[keys[edge["source"]], edge["relation"], keys[edge["target"]]]
        assert (edge["count"], edge["score"]) == (len(expected), max(expected))
    assert build_graph(triples[::-1], threshold=threshold) == graph


def test_name_is_the_commonest_spelling():
    graph = build_graph(map(make_triple, ["ACME", "acme", "Acme", "ibm", "IBM", "IBM"]))
    assert get_aliases(graph) == {"Acme": ["ACME", "acme"], "IBM": ["ibm"]}


@pytest.mark.parametrize("has_name", [True, False])
def test_shared_short_form_does_not_merge_two_entities(has_name):
    triples = [
        *make_entity_triples("a", "John Smith", "Smith", "he", has_name=has_name),
        *make_entity_triples("b", "Jane Smith", "Smith", has_name=has_name),
        *make_entity_triples("c", "john smith", "J. Smith", has_name=has_name),
        *make_entity_triples("d", "Smith", has_name=has_name),
    ]
    graph = build_graph(triples[::2] + triples[1::2])
    assert get_aliases(graph) == {
        "Jane Smith": ["Smith"],
        "John Smith": ["J. Smith", "Smith", "john smith"],
        "Smith": [],
    }
    assert [edge["count"] for edge in graph.edges] == [5, 2, 1]


def test_short_form_joins_the_only_entity_that_it_can_name():
    triples = [*make_entity_triples("a", "John Smith", "Smith"), *make_entity_triples("b", "SMITH")]
    assert get_aliases(build_graph(triples)) == {"John Smith": ["SMITH", "Smith"]}
    triples += make_entity_triples("c", "Jane Smith")
    assert list(get_aliases(build_graph(triples))) == ["Jane Smith", "John Smith", "SMITH"]


def test_pronouns_do_not_merge():
    graph = build_graph(make_triple(text, id=id_) for id_ in "ab" for text in ("it", "IT"))
    assert sorted(get_facts(graph)) == [("IT", "r", "X", 2), *[("it", "r", "X", 1)] * 2]


@given(st.permutations(range(25)))
def test_evidence_has_the_sentences_of_the_best_triples(numbers):
    triples = [
        make_triple("A", id="d", score=n / 25, evidence=[{"start": n, "end": 99, "text": f"s{n}"}])
        for number in numbers
        for n in (number, number)
    ]
    (edge,) = build_graph(triples).edges
    assert edge["count"] == 50
    assert edge["evidence"] == [
        {"id": "d", "start": n, "end": 99, "text": f"s{n}"}
        for n in range(24, 24 - MAX_EVIDENCE_COUNT, -1)
    ]


def test_triple_without_a_score_passes_any_threshold():
    (edge,) = build_graph([make_triple("A"), make_triple("B", score=0.9)], threshold=1).edges
    assert (edge["score"], edge["evidence"]) == (None, [])


def test_rules_merge_inverse_and_symmetric_relations():
    facts = ["A per:parents B", "B per:children A", "B per:spouse C", "C per:spouse B"]
    facts += ["A no_relation C", "C unknown A"]
    triples = [make_triple(*fact.split()) for fact in facts]
    assert len(build_graph(triples).edges) == 6
    assert get_facts(build_graph(triples, rules="tacred")) == [
        ("B", "per:children", "A", 2),
        ("B", "per:spouse", "C", 2),
        ("C", "unknown", "A", 1),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "alias,name\nbig  blue,IBM\nibm,IBM Corp\n"),
        ("a.csv", "\ufeffName;Alias;Type\r\nIBM Corp;Big Blue;\r\nIBM Corp;IBM;org\r\nZ;IBM;LOC"),
        ("a.json", '{"IBM Corp": ["IBM", "Big Blue", "ibm corp"]}'),
        ("a.json", '{\n"IBM": "IBM Corp",\n"Big Blue": "IBM Corp"\n}'),
        ("a.jsonl", '{"name": "IBM Corp", "aliases": ["IBM", "Big Blue"]}'),
    ],
)
def test_aliases_merge_and_name_nodes(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    triples = [make_triple({"text": text, "type": "ORG"}) for text in ("IBM", "Big Blue")]
    graph = build_graph(triples, aliases=tmp_path / name)
    assert get_aliases(graph) == {"IBM Corp": ["Big Blue", "IBM"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("alias,name\na,B\nA,C", "line 3: 'A' is an alias of both 'B' and 'C'"),
        ("alias,name\na,b\nb,c\nc,a", "aliases of each other"),
        ("alias,name\na,", "line 2: expected an 'alias' and its 'name'"),
        ("alias,name\n", "found no alias"),
        ("IBM,Big Blue", "line 1: .* Add a header row"),
        ('{"a": 1}', "line 1: expected an 'alias'"),
    ],
)
def test_invalid_aliases_are_rejected(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        build_graph([], aliases=tmp_path / "a.csv")


def test_memory_does_not_grow_with_repeated_facts(tmp_path):
    def measure_peak(count):
        rows = (f"d{i},Ada,Ada,E{i},r,X,0.{i},Sentence {i}.\n" for i in range(count))
        header = "id,subject,subject_text,subject_entity_id,relation,object,score,evidence\n"
        (tmp_path / "a.csv").write_text(header + "".join(rows))
        tracemalloc.start()
        try:
            assert build_graph(tmp_path / "a.csv").edges[0]["count"] == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak(200) * 2 > measure_peak(2000)
