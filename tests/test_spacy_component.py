"""The component is found through its entry point: nothing here imports it."""

import pickle

import pytest

from ptr import RelationExtractor
from tests.support import make_document

TEXT = "ada works at x0 and a thing."


@pytest.fixture
def nlp():
    return pytest.importorskip("spacy").blank("en")


def extract(model, document):
    triples = RelationExtractor.from_pretrained(model).extract(document)
    return [{key: value for key, value in each.items() if key != "id"} for each in triples]


def add_ruler(nlp, **labels_by_name):
    patterns = [{"pattern": name, "label": label} for name, label in labels_by_name.items()]
    nlp.add_pipe("entity_ruler").add_patterns(patterns)


def test_without_a_recognizer_the_models_entities_are_used(nlp, document_export, tmp_path):
    nlp.add_pipe("ptr", config={"model": str(document_export)})
    nlp.to_disk(tmp_path)
    for each in (nlp, pickle.loads(pickle.dumps(nlp)), pytest.importorskip("spacy").load(tmp_path)):
        empty, doc = each.pipe(["", TEXT])
        assert (empty._.triples, doc._.triples) == ([], extract(document_export, TEXT))
        assert doc._.triples[0]["relation"] == "works_for"
        assert [(x.text, x.label_) for x in doc.ents[:2]] == [("ada", "PER"), ("x0", "FIRM")]
        assert list(doc.spans["ptr"]) == list(doc.ents)
    assert type(doc)(nlp.vocab).from_bytes(doc.to_bytes())._.triples


def test_the_pipelines_entities_are_used(nlp, document_export):
    add_ruler(nlp, ada="PERSON", x0="FIRM", Monday="WEEKDAY")
    nlp.add_pipe("ptr", config={"model": str(document_export)})
    expected = extract(document_export, make_document(TEXT, {"ada": "PER", "x0": "FIRM"}))
    assert nlp(TEXT)._.triples == expected != []
    assert [span.label_ for span in nlp(TEXT).ents] == ["PERSON", "FIRM"]
    assert nlp("Monday")._.triples == nlp("bo works at x1 and a thing.")._.triples == []


def test_the_pipelines_entities_can_be_ignored(nlp, document_export):
    add_ruler(nlp, works="VERB")
    nlp.add_pipe("ptr", config={"model": str(document_export), "use_doc_entities": False})
    assert nlp(TEXT)._.triples == extract(document_export, TEXT)
    assert [span.text for span in nlp(TEXT).ents] == ["works"]
