import pytest

from ptr import InputError, draw_k_shot
from ptr.data.augmentation import generate_synthetic_negatives
from tests.support import make_document, make_documents, to_pairs


def test_document_gives_ordered_pairs_within_sentences(rules):
    names = {"Ada": "PER", "Norvale": "ORG", "Bo": "PER", "Ely": "LOC"}
    document = make_document("Ada joined Norvale. Bo saw Ely.", names, [(0, 1, "works_for")])
    pairs = to_pairs([document], rules)
    assert [
        (pair.id, pair.context.text, pair.get_template_fields()["subject"], pair.label)
        for pair in pairs
    ] == [
        ("0:0:1", "Ada joined Norvale.", "Ada", "works_for"),
        ("0:1:0", "Ada joined Norvale.", "Norvale", "employs"),
        ("0:2:3", "Bo saw Ely.", "Bo", "none"),
        ("0:3:2", "Bo saw Ely.", "Ely", "none"),
    ]


def test_sentence_with_too_many_entities_is_rejected():
    entities = [{"start": start, "end": start + 1} for start in range(0, 1002, 2)]
    with pytest.raises(InputError, match="501 entities, and the limit is 500"):
        to_pairs([{"text": "a " * 501, "entities": entities}])


def test_k_shot_draws_pairs_from_documents(rules):
    labels = draw_k_shot(make_documents(30), k=2, seed=0, rules=rules)["relation"]
    assert sorted(labels) == sorted(rules.labels * 2)


def test_synthetic_negatives_are_unannotated_pairs(rules):
    text = "It is so. Ada was born in Ely and Bo works at Norvale"
    records = [
        {"text": text, "subject": "Ada", "object": "Ely", "relation": "born_in"},
        {"text": text, "subject": "Bo", "object": "Norvale", "relation": "works_for"},
    ]
    negatives = generate_synthetic_negatives(to_pairs(records), rules)
    fields = [pair.get_template_fields() for pair in negatives]
    pairs = {(each["subject"], each["object"]) for each in fields}
    assert {(pair.context.text, pair.label) for pair in negatives} == {(text, "none")}
    assert pairs >= {("Ely", "Ada"), ("Ada", "Norvale"), ("Bo", "Ely")}
    assert pairs.isdisjoint({("Ada", "Ely"), ("Bo", "Norvale"), ("Norvale", "Bo")})
