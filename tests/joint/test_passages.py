"""Models whose pairs cross sentences, with random weights."""

from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ptr import RelationExtractor
from ptr.backends.onnx.export import convert_to_onnx
from ptr.backends.runtime import RuntimeConfig
from ptr.data import passages
from ptr.data.pairing import generate_pairs
from ptr.inference.decoding import decode_scores, find_relations
from ptr.inference.loading import create_onnx_scorer
from ptr.joint.links import LinkScores, merge_by_score
from ptr.modeling.pair_losses import PairTargets, compute_pair_loss
from ptr.schema.documents import Document, Mention
from ptr.schema.predictions import PairScores
from tests.joint.test_stages import create_joint_model, round_scores
from tests.support import make_rules

TEXT = "ada met bo. the firm hired ada. a thing was born in the town. bo works at the firm."


def create_document_model(encoder, **settings):
    defaults = {"max_distance": 40, "links_mentions": True, "is_multi_label": True}
    model = create_joint_model(encoder("bert"), level_count=1, **defaults | settings)
    head = model.joint_heads.pairs
    if head.links:
        torch.nn.init.normal_(head.entities.weight, std=0.01)
        torch.nn.init.constant_(head.links.bias, 0.8)
    return model


def to_document(text, names=("ada", "bo", "firm")):
    """Each occurrence of one of `names` is a mention of that name's entity."""
    starts = [(i, name) for i in range(len(text)) for name in names if text.startswith(name, i)]
    entities = [
        {"start": start, "end": start + len(name), "type": "PER", "entity_id": name}
        for start, name in starts
        if not text.startswith("born", start)
    ]
    return {"text": text, "entities": entities}


@given(st.lists(st.integers(0, 199), unique=True, max_size=30), st.integers(0, 60))
def test_passages_give_each_pair_within_the_distance_once(words, max_distance):
    text = "Aa bb cc dd. " * 50
    starts = [13 * (word // 4) + 3 * (word % 4) for word in words]
    document = Document("d", text, tuple(Mention(start, start + 2) for start in starts))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passages, "_PASSAGE_LENGTH", 50)
        pairs = list(generate_pairs([document], None, max_distance))
    expected = [(a, b) for a, b in permutations(starts, 2) if abs(a - b) - 2 <= max_distance]
    actual = [tuple(m.start + p.context.start for m in p.mentions.values()) for p in pairs]
    assert sorted(actual) == sorted(expected)
    assert all(m.end <= len(p.context.text) for p in pairs for m in p.mentions.values())


def test_onnx_equals_torch(encoder):
    model = create_document_model(encoder)
    scorer = create_onnx_scorer(
        convert_to_onnx(model, "fp32"), model.entity_vocabulary, RuntimeConfig()
    )
    inputs = [TEXT, "ada", "", to_document(TEXT), " ".join([TEXT] * 8)]
    expected = RelationExtractor(model).annotate(inputs, explain=True)
    assert all(each["relations"] for each in expected[3:])
    assert RelationExtractor(scorer).annotate(inputs, explain=True) == round_scores(expected)


def test_a_fact_has_the_best_score_of_its_mention_pairs(encoder):
    extractor, document = RelationExtractor(create_document_model(encoder)), to_document(TEXT)
    names, expected = [each["entity_id"] for each in document["entities"]], {}
    for line in extractor.predict(document):
        subject, object_ = (names[int(index)] for index in line["id"].split(":")[1:])
        for each in line["relations"]:
            if each["relation"] == "born_in":
                expected[subject, object_] = max(expected.get((subject, object_), 0), each["score"])
    triples = [each for each in extractor.extract(document) if each["relation"] == "born_in"]
    actual = [((x["subject"]["name"], x["object"]["name"]), x["score"]) for x in triples]
    assert sorted(actual) == sorted(expected.items()) != []


def test_a_score_depends_on_the_other_mentions_of_its_entities_and_not_on_other_texts(encoder):
    extractor, document = RelationExtractor(create_document_model(encoder)), to_document(TEXT)
    expected = extractor.predict_proba(document)
    together = extractor.predict_proba([document, to_document("bo met ada"), document])
    np.testing.assert_allclose(together[-len(expected) :], expected, atol=1e-5)
    document["entities"][2]["entity_id"] = "another firm"
    np.testing.assert_allclose(extractor.predict_proba(document)[0], expected[0], atol=1e-5)
    document["entities"][3]["entity_id"] = "another ada"
    assert np.abs(extractor.predict_proba(document)[0] - expected[0]).max() > 1e-4


@pytest.mark.parametrize("passage_length", [100, 20_000])
def test_one_pass_over_a_long_text_equals_scoring_its_mentions(
    encoder, monkeypatch, passage_length
):
    monkeypatch.setattr(passages, "_PASSAGE_LENGTH", passage_length)
    model = create_document_model(encoder, links_mentions=False, max_distance=12)
    model.set_max_seq_length(32)
    with torch.no_grad():
        for weight in model.joint_heads.entities.parameters():
            weight.zero_()
        # Every word is a mention.
        model.joint_heads.entities.bias[0, 4] = 20
    extractor, text = RelationExtractor(model), " ".join(["The firm met a person."] * 24)
    (document,) = extractor.recognize_entities(text)
    assert len(document.mentions) == 6 * 24
    expected = extractor.extract(document, threshold=0)
    actual = extractor.extract(text, threshold=0)
    for key in ("subject", "object"):
        assert [each[key]["start"] for each in actual] == [each[key]["start"] for each in expected]
    assert [x["score"] for x in actual] == pytest.approx([x["score"] for x in expected], abs=1e-4)
    pair_count = len(list(generate_pairs([document], None, 12)))
    assert sum(each["relation"] == "born_in" for each in actual) == pair_count


@given(st.integers(0, 999), st.sampled_from([None, 0.2, 0.7]))
def test_each_relation_competes_only_with_the_negative_label(seed, threshold):
    rules, logits = make_rules(), np.random.default_rng(seed).normal(size=(5, 4))
    logits[0, 0] = -np.inf
    probabilities = 1 / (1 + np.exp(logits[:, [1]] - logits))
    expected = [
        (row, rules.labels[column], pytest.approx(probabilities[row, column], abs=1e-6))
        for row in range(5)
        for column in np.argsort(-logits[row])
        if column != 1 and probabilities[row, column] >= (threshold or 0.5)
    ]
    scores = PairScores(logits, (), True)
    assert [(row, *x) for row, x in find_relations(scores, rules, threshold)] == expected
    assert [x.label for x in decode_scores(scores, rules)] == [
        rules.labels[i] for i in logits.argmax(1)
    ]


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_the_loss_is_that_of_each_entity_pairs_best_mentions(is_multi_label):
    logits = torch.randn(5, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    labels = torch.tensor([[0.0, 1, is_multi_label], [1, 0, 0]])
    groups, unused = torch.tensor([0, 1, 0, 0, 1]), torch.zeros(5)
    loss = compute_pair_loss(
        [logits], PairTargets(0, is_multi_label, groups, labels, unused, unused)
    )
    margins = logits - logits[:, :1]
    best = torch.stack([margins[groups == group].amax(0) for group in range(2)])
    if is_multi_label:
        expected = -(best * (2 * labels - 1))[:, 1:].sigmoid().log().sum()
    else:
        expected = -(best.log_softmax(1) * labels).sum()
    torch.testing.assert_close(loss, expected)
    loss.backward()
    assert logits.grad.all()


def test_a_chain_of_likely_links_does_not_merge_unlikely_ends():
    scores = LinkScores(
        np.array([[0, 1], [1, 2], [2, 0], [3, 5]]), np.array([0.99, 0.97, 0.1, 0.95])
    )
    entities = merge_by_score([0, 1, 2, 3, 3, 5], scores)
    assert [entities.index(each) for each in entities] == [0, 0, 2, 3, 3, 3]
