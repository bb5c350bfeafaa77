"""Formats whose relations hold between entities: DocRED, PubTator, triple lists and clusters."""

import pytest

from ptr import load_examples
from ptr.data.formats.records import to_input_records
from ptr.data.loading import read_input_records
from ptr.data.splits import find_split_files
from ptr.utils.errors import RecordError
from tests.support import get_shared_data, write_jsonl

PUBTATOR = """7|t|Zolam causes rash.
7|a|Skin and eye pain follow zolam.
7\t0\t5\tZolam\tChemical\tD1
7\t13\t17\trash\tDisease\t-1
7\t19\t36\tSkin and eye pain\tDisease\t{ids}\tSkin pain|eye pain
7\t44\t49\tzolam\tChemical\tD1
7\tCID\tD1\t{related_id}
"""


def list_mentions(document):
    return [(document.text[m.start : m.end], m.type, m.entity_id) for m in document.mentions]


def list_facts(document):
    ids = [mention.entity_id for mention in document.mentions]
    return [(ids[each.subject], each.label, ids[each.object]) for each in document.relations]


def read_pubtator(directory, content, **options):
    (directory / "in.txt").write_text(content, encoding="utf-8", newline="")
    return list(read_input_records(directory / "in.txt", **options))


@pytest.mark.parametrize(
    ("ids", "expected_ids"),
    [
        ("D2|D3", ["D2", "D3"]),
        ("D2,D3", ["D2", "D3"]),
        ("D2|-1", ["D2"]),
        ("x|y", ["x|y"]),
        ("x|y,z|w", ["x|y", "z|w"]),
        ("D2,p|SUB|R|1|H", ["D2", "p|SUB|R|1|H"]),
    ],
)
def test_pubtator_mention_is_listed_once_per_id(tmp_path, ids, expected_ids):
    content = PUBTATOR.format(ids=ids, related_id=expected_ids[0])
    (document,) = read_pubtator(tmp_path, content.replace("\n", "\r\n"), raw_text=True)
    assert list_mentions(document) == [
        ("Zolam", "Chemical", "D1"),
        ("rash", "Disease", None),
        *(("Skin and eye pain", "Disease", id_) for id_ in expected_ids),
        ("zolam", "Chemical", "D1"),
    ]
    assert list_facts(document) == [("D1", "CID", expected_ids[0])]


def test_pubtator_error_names_the_line(tmp_path):
    content = PUBTATOR.format(ids="D2", related_id="D2").replace("13\t17", "12\t16")
    with pytest.raises(RecordError, match="line 4: the mention is named 'rash'"):
        read_pubtator(tmp_path, content)


def test_docred_vertex_is_one_entity():
    ada = {"name": "Ada", "sent_id": 0, "pos": [0, 1], "type": "PER"}
    she = {"name": "she", "sent_id": 1, "pos": [3, 4], "type": "MISC"}
    firm = {"name": "Norvale  Labs", "sent_id": 1, "pos": [0, 2], "type": "ORG"}
    record = {
        "title": "Ada",
        "sents": [["Ada", "left", "."], ["Norvale", "Labs", ",", "she", "said"]],
        "vertexSet": [[she, ada, ada], [firm]],
        "labels": [{"h": 1, "t": 0, "r": "P112", "evidence": [1]}],
    }
    (document,) = to_input_records(record)
    assert list_mentions(document) == [
        ("Ada", "PER", "0"),
        ("she", "MISC", "0"),
        ("Norvale Labs", "ORG", "1"),
    ]
    assert (document.id, list_facts(document)) == ("Ada", [("1", "P112", "0")])
    assert to_input_records(record | {"labels": None})[0].relations is None


def test_brat_coreference_is_an_entity_and_other_equivalences_are_relations(tmp_path):
    (tmp_path / "a.txt").write_text("a b c d e")
    entities = "".join(f"T{i}\tX {2 * i} {2 * i + 1}\t{name}\n" for i, name in enumerate("abcde"))
    (tmp_path / "a.ann").write_text(entities + "*\tEquiv T0 T1\n*\tEquiv T2 T1\n*\tOR T3 T4\n")
    (document,) = read_input_records(tmp_path)
    assert [each.entity_id for each in document.mentions] == ["0", "0", "0", None, None]
    assert [(each.subject, each.object) for each in document.relations] == [(3, 4), (4, 3)]


@pytest.mark.parametrize(
    "fields",
    [
        {"triples": [["Ada", "runs", "Norvale"]]},
        {"triple_list": [["ada", "runs", "Norvale"]]},
        {"relations": [{"head": "Ada", "type": "runs", "tail": {"name": "Norvale"}}]},
        {"spo_list": [{"subject": "Ada", "predicate": "runs", "object": {"@value": "Norvale"}}]},
        {"relationMentions": [{"em1Text": "Ada", "em2Text": "Norvale", "label": "runs"}]},
        {"entities": ["Ada", "Norvale"], "relations": [{"head": 0, "tail": 1, "label": "runs"}]},
    ],
)
def test_every_occurrence_of_a_name_is_a_mention(tmp_path, fields):
    record = {"text": "Ada runs Norvale, says Ada to Adam."} | fields
    (document,) = to_input_records(load_examples(write_jsonl(tmp_path / "in.jsonl", [record])))
    assert [each.offsets for each in document.mentions] == [(0, 3), (23, 26), (9, 16)]
    assert list_facts(document) == [("Ada", "runs", "Norvale")]
    assert document.has_all_entities == ("entities" in fields)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("bc5cdr/CDR_TestSet.PubTator.txt", (500, 1066)),
        ("redocred/test_revised.json", (500, 17448)),
    ],
)
def test_published_corpus_is_read_completely(name, counts):
    documents = list(read_input_records(get_shared_data(name)))
    assert (len(documents), sum(len(set(list_facts(each))) for each in documents)) == counts


def test_split_name_may_be_in_camel_case(tmp_path):
    (path := tmp_path / "CDR_TrainingSet.PubTator.txt").touch()
    assert find_split_files(tmp_path, ["train", "test"]) == {"train": path}
