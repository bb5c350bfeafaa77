"""The input and output files of `graph`."""

import csv
import json

import networkx
import pytest

from ptr import InputError, build_graph
from ptr.schema.documents import Document, Mention
from ptr.writers.triples import write_triples
from tests.support import write_jsonl

TEXT = "Ada King left. Rain fell. King joined =Acme."
MENTIONS = Mention(0, 8, "PER", "E0"), Mention(26, 30, "PER", "E0"), Mention(38, 43, "ORG")
EVIDENCE = [
    {"start": 0, "end": 14, "text": "Ada King left."},
    {"start": 26, "end": 44, "text": "King joined =Acme."},
]
TRIPLE = {"subject": "Ada", "relation": "born_in", "object": "London"}


def make_result(document_id):
    triples = [
        {
            "id": document_id,
            "subject": mention.to_record(TEXT) | {"name": "Ada King"},
            "object": MENTIONS[2].to_record(TEXT),
            "relation": "works_for",
            "score": score,
            "evidence": evidence,
        }
        for mention, score, evidence in zip(
            MENTIONS, (0.75, 0.5), (EVIDENCE, EVIDENCE[1:]), strict=False
        )
    ]
    return Document(document_id, TEXT, MENTIONS), triples


EXPECTED_GRAPH = {
    "nodes": [
        {"id": "n0", "name": "=Acme", "type": "ORG", "aliases": []},
        {"id": "n1", "name": "Ada King", "type": "PER", "aliases": ["King"]},
    ],
    "edges": [
        {"source": "n1", "target": "n0", "relation": "works_for", "count": 4, "score": 0.75}
        | {"evidence": [{"id": id_, **sentence} for id_ in "ab" for sentence in EVIDENCE]}
    ],
}


@pytest.mark.parametrize("output_format", ["jsonl", "csv", "documents"])
def test_every_format_of_extract_gives_one_graph(run_cli, tmp_path, output_format):
    suffix = "csv" if output_format == "csv" else "jsonl"
    write_triples([make_result("a")], tmp_path / f"a.{suffix}", output_format)
    write_triples([make_result("b")], tmp_path / "more" / f"b.{suffix}", output_format)
    (tmp_path / "notes.txt").write_text("Not a triple.")
    assert json.loads(run_cli("graph", "--input", tmp_path).out) == EXPECTED_GRAPH


def test_labeled_document_gets_its_evidence():
    relations = [{"subject": 0, "object": 2, "relation": "works_for"}]
    graph = build_graph([make_result("a")[0].to_record() | {"relations": relations}])
    assert graph.nodes == EXPECTED_GRAPH["nodes"]
    assert graph.edges[0]["evidence"] == [{"id": "a", **sentence} for sentence in EVIDENCE]


def test_entity_id_holds_within_its_file(tmp_path):
    for name in ("Ada", "Bo"):
        triple = TRIPLE | {"id": 0, "subject": {"text": name, "entity_id": 1}}
        write_jsonl(tmp_path / f"{name}.jsonl", [triple])
    assert [node["name"] for node in build_graph(tmp_path).nodes] == ["Ada", "Bo", "London"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "\ufeffFacts\r\nSubject;Relation;Object;Score\r\n\r\nAda ;born_in;London;0,5"),
        ("a.tsv", "head\tpredicate\ttail\tscore\nAda\tborn_in\tLondon\t50%\n"),
        ("a.json", json.dumps([TRIPLE | {"score": "0.5", "evidence": None}], indent=1)),
        ("a.jsonl", json.dumps(TRIPLE | {"subject": {"Name": " Ada"}, "Score": 0.5})),
    ],
)
def test_hand_made_files_give_one_graph(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert build_graph(tmp_path / name) == build_graph([TRIPLE | {"score": 0.5}])


def test_csv_and_graphml_hold_the_graph(tmp_path):
    graph = build_graph([*make_result("a")[1], TRIPLE | {"object": "<L&\0\x1b>"}])
    graph.save(tmp_path / "g.csv")
    with (tmp_path / "g.csv").open(encoding="utf-8-sig", newline="") as stream:
        first, second = csv.DictReader(stream)
    evidence = {
        "evidence": "Ada King left.\nKing joined =Acme.",
        "evidence_ids": "a\na",
        "evidence_offsets": "[[0, 14], [26, 44]]",
    }
    assert first == evidence | {
        **{"source": "n3", "source_name": "Ada King", "source_type": "PER"},
        **{"target": "n1", "target_name": "'=Acme", "target_type": "ORG"},
        **{"source_aliases": "King", "target_aliases": ""},
        **{"relation": "works_for", "count": "2", "score": "0.75"},
    }
    assert (second["target_name"], second["score"]) == ("<L&\0\x1b>", "")

    graph.save(tmp_path / "g.graphml")
    actual = networkx.read_graphml(tmp_path / "g.graphml", force_multigraph=True)
    assert actual.nodes["n0"] == {"name": "<L&\ufffd\ufffd>"}
    assert actual.nodes["n3"] == {"name": "Ada King", "type": "PER", "aliases": "King"}
    attributes = {"relation": "works_for", "count": 2, "score": 0.75}
    assert actual.edges["n3", "n1", "e0"] == attributes | evidence
    assert list(graph.to_networkx().edges) == list(actual.edges)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (TRIPLE | {"object": " "}, "found no name in 'object'"),
        (TRIPLE | {"relation": None}, "found no name in 'relation'"),
        (TRIPLE | {"subject": ["Ada"]}, "expected 'subject' as one string"),
        (TRIPLE | {"subject": {"text": "\ud83d"}, "object": {"text": "B"}}, "unpaired surrogate"),
        (TRIPLE | {"score": 75}, "expected 'score' as a number from 0 to 1, found 75"),
        (TRIPLE | {"score": "high"}, "found 'high'"),
        (TRIPLE | {"evidence": [3]}, "expected 'evidence' as a list of strings"),
        ({"text": "Ada", "entities": [], "relations": [TRIPLE]}, "relation 0"),
    ],
)
def test_invalid_record_is_rejected_or_skipped(run_cli, tmp_path, record, message):
    (path := tmp_path / "a.jsonl").write_text(f"{json.dumps(TRIPLE)}\n{json.dumps(record)}")
    (output := tmp_path / "g.json").write_text("earlier")
    result = run_cli("graph", "--input", path, "--output", output)
    assert (result.status, output.read_text()) == (2, "earlier")
    assert "a.jsonl, line 2" in result.err and message in result.err
    assert "Skipped 1 of 2" in run_cli("graph", "--input", path, "--skip_invalid").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--output", "a.json"], "is the input file"),
        (["--output", "b.csv", "--aliases", "b.csv"], "is the input file"),
        (["--output", "g.xlsx"], "ends with .json, .csv, .graphml, .html; found .xlsx"),
        (["--threshold", "nan"], "expected --threshold from 0 to 1"),
        (["--output", "g.html"], "the page has 1 edges, and the limit is 0"),
    ],
)
def test_invalid_flags_are_rejected(run_cli, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ptr.utils.limits.MAX_PAGE_EDGE_COUNT", 0)
    write_jsonl(tmp_path / "a.json", [TRIPLE])
    (tmp_path / "b.csv").write_text("alias,name\na,b")
    result = run_cli("graph", "--input", "a.json", *flags)
    assert result.status == 2 and message in result.err


def test_save_does_not_replace_the_input(tmp_path):
    path = write_jsonl(tmp_path / "a.json", [TRIPLE])
    with pytest.raises(InputError, match="is the input file"):
        build_graph(path).save(path)


def test_output_of_extract_without_triples_gives_an_empty_graph(run_cli, tmp_path):
    for output_format in ("jsonl", "csv"):
        write_triples([], tmp_path / f"a.{output_format}", output_format)
    result = run_cli("graph", "--input", tmp_path)
    assert json.loads(result.out) == {"nodes": [], "edges": []}
    assert "Read 0 triples" in result.err
