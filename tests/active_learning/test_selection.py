import gc
import json
import math
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr import RelationExtractor, select_texts
from ptr.active_learning import selection
from ptr.active_learning.near_duplicates import SignatureTable, compute_signature, compute_text_key
from ptr.schema.documents import Document
from tests.support import make_document, make_documents, read_jsonl, write_jsonl

SENTENCE = "The clinic in Wyndlemere has used Lumetrol to control severe asthma since 2019."


def make_text(index):
    """Texts of equal length that share nearly no n-gram."""
    return random.Random(index).randbytes(20).hex()


def make_extractor(get_prediction):
    """An extractor whose one triple for a text has the label and score of `get_prediction`."""

    def extract_by_rule(documents, rule):
        for document in documents:
            label, score = get_prediction(document)
            ends = {"subject": {"start": 0, "end": 1}, "object": {"start": 30, "end": 31}}
            yield document, [ends | {"relation": label, "score": score}]

    return SimpleNamespace(extract_by_rule=extract_by_rule)


def select_ids(predictions, count, exclude=()):
    extractor = make_extractor(lambda document: predictions[int(document.id)])
    texts = map(make_text, range(len(predictions)))
    return [int(each.id) for each in selection.select_documents(extractor, texts, count, exclude)]


def test_uncertain_texts_come_first():
    assert set(select_ids([("r", 0.99), ("r", 0.5), ("r", 0.06), ("r", 0.8)], 2)) == {1, 3}


def test_a_rare_relation_is_covered_although_it_is_less_uncertain():
    assert 50 in select_ids([("frequent", 0.5)] * 50 + [("rare", 0.8)], 4)


def test_a_relation_that_the_labeled_texts_lack_is_preferred():
    labeled = make_document("a b", {"a": "A", "b": "A"}, [(0, 1, "known")])
    assert select_ids([("known", 0.5), ("new", 0.5)], 1, [labeled]) == [1]


@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.floats(0, 3)), max_size=12))
def test_lazy_selection_equals_recomputing_every_gain(all_features):
    def compute_value(indices):
        totals = sum((Counter(all_features[index]) for index in indices), Counter())
        return sum(map(math.log1p, totals.values()))

    candidates = [
        selection._Candidate(Document(str(index), make_text(index)), features)
        for index, features in enumerate(all_features)
    ]
    selected = selection._select_greedily(candidates, 5, selection._LabeledTexts([]))
    order = [int(each.document.id) for each in selected]
    assert len(set(order)) == min(5, len(candidates))
    for count in range(len(order)):
        others = set(range(len(candidates))) - set(order[:count])
        best = max(compute_value([*order[:count], index]) for index in others)
        assert compute_value(order[: count + 1]) == pytest.approx(best)


@given(st.integers(0, 60), st.integers(0, 100))
def test_signatures_estimate_the_jaccard_similarity(changed_count, seed):
    first = make_text(seed) + make_text(seed + 1)
    second = (make_text(-1 - seed * 7) + make_text(999))[:changed_count] + first[changed_count:]
    a, b = ({text[i : i + 4] for i in range(len(text) - 3)} for text in (first, second))
    estimate = (compute_signature(first) == compute_signature(second)).mean()
    assert estimate == pytest.approx(len(a & b) / len(a | b), abs=0.13)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SENTENCE.upper().replace(" ", "\n "), True),
        (SENTENCE.replace("2019", "2021"), True),
        (SENTENCE.replace("severe", "mild"), True),
        ("The hospital in Saltmarrow has used Orbanex to control gout since 2019.", False),
    ],
)
def test_near_duplicates(text, expected):
    table = SignatureTable(1)
    table.add(compute_signature(SENTENCE))
    assert table.has_near_duplicate(compute_signature(text)) == expected


def test_copies_do_not_crowd_out_other_texts(monkeypatch, caplog):
    monkeypatch.setattr(selection, "_CHUNK_CHARACTER_COUNT", 2000)
    texts = [make_text(0), *(f"{SENTENCE} {index}" for index in range(300)), "", make_text(1)]
    extractor = make_extractor(lambda each: ("r", 0.5 if SENTENCE in each.text else 0.99))
    selected = selection.select_documents(extractor, texts, 4)
    assert sorted(SENTENCE in each.text for each in selected) == [False, False, True]
    assert "Selected 3 texts instead of 4" in caplog.text
    assert len(selection.select_documents(extractor, texts, 4, exclude=SENTENCE)) == 2


def test_memory_does_not_follow_the_pool(monkeypatch):
    monkeypatch.setattr(selection, "_CHUNK_CHARACTER_COUNT", 4000)
    counts = []

    def iter_texts():
        for index in range(3001):
            if index % 1500 == 0:
                counts.append(sum(type(each) is Document for each in gc.get_objects()))
            yield make_text(index)

    extractor = make_extractor(lambda each: ("r", 0.5 if each.id == "7" else 0.9))
    assert selection.select_documents(extractor, iter_texts(), 5)[0].id == "7"
    assert max(counts) < counts[0] + 300


def test_command_matches_python_and_leaves_out_the_excluded(run_cli, document_export, tmp_path):
    labeled = make_documents(10)
    pool = [{"id": each["id"], "text": each["text"]} for each in make_documents(40)]
    flags = ["--input", write_jsonl(tmp_path / "pool.jsonl", pool), "--count", 5]
    flags += ["--exclude", write_jsonl(tmp_path / "a.jsonl", labeled[:4])]
    flags += [write_jsonl(tmp_path / "b.jsonl", labeled[4:]), "--model", document_export]
    assert run_cli("select", *flags, "--output", tmp_path / "next.jsonl").status == 0
    selected = read_jsonl(tmp_path / "next.jsonl")
    extractor = RelationExtractor.from_pretrained(document_export)
    assert selected == select_texts(extractor, pool, 5, labeled)
    assert selected == extractor.annotate([pool[int(each["id"][1:])] for each in selected])
    keys = {compute_text_key(each["text"]) for each in selected}
    assert len(keys) == 5
    assert keys.isdisjoint(compute_text_key(each["text"]) for each in labeled)
    tasks = json.loads(run_cli("select", *flags, "--format", "label-studio").out)
    assert [task["data"]["ptr_id"] for task in tasks] == [each["id"] for each in selected]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--count", 0], "--count must be at least 1"),
        (["--output", "next.csv"], "End --output with .jsonl"),
        (["--exclude", "missing.jsonl"], "missing.jsonl"),
        (["--exclude", "a.jsonl", "--output", "a.jsonl"], "is the input file"),
    ],
)
def test_invalid_arguments(run_cli, documents, tmp_path, monkeypatch, flags, expected):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "a.jsonl", make_documents(1))
    result = run_cli("select", "--model", "m", "--input", documents.test, "--count", 1, *flags)
    assert result.status == 2
    assert expected in result.err
