from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch
import transformers

from ptr import PTRModel, RelationExtractor
from ptr.backends.onnx.export import convert_to_onnx
from ptr.backends.runtime import RuntimeConfig
from ptr.inference.loading import create_onnx_scorer, create_pair_scorer
from ptr.joint.packing import pack_contexts
from ptr.modeling.calibration import Calibration
from ptr.modeling.encoder_adapters import list_packed_architectures
from ptr.storage.schemas import JointSettings
from ptr.utils.diagnostics import Diagnostics
from tests.support import ARCHITECTURES, make_documents, make_rules, to_pairs

DOCUMENTS = make_documents(6)
TEXTS = [document["text"] for document in DOCUMENTS] + ["", "\x00", "ada"]
PAIRS = to_pairs(DOCUMENTS)


def create_joint_model(encoder_directory, rules=None, **settings):
    """Random weights, with which some words are entities and some pairs have a relation."""
    model = PTRModel.from_encoder(encoder_directory, rules or make_rules())
    torch.manual_seed(0)
    model.set_shares_context(True)
    settings = {"entity_types": ["PER", "FIRM"], "level_count": 2, "prompt_margin": 0.3} | settings
    model.set_joint_settings(JointSettings(**settings))
    heads = model.joint_heads
    with torch.no_grad():
        for weight in heads.entities.parameters():
            weight.normal_(std=0.2)
        model.pair_cues.weight.normal_(std=0.005)
        for weight in heads.pairs.verbalizer.parameters():
            weight.normal_(std=0.04)
        for standardizer in (heads.standardizer, heads.pairs.standardizer):
            standardizer.mean.normal_(std=0.1)
            standardizer.deviation.uniform_(0.5, 2)
    model.set_calibration(Calibration(temperature=1.5, negative_shift=-0.2))
    return model.eval()


def score_pairs(model, pairs=PAIRS, **options):
    return create_pair_scorer(model, RuntimeConfig()).score(pairs, Diagnostics(), **options)


def round_scores(results, decimals=3):
    if isinstance(results, dict):
        return {key: round_scores(value) for key, value in results.items()}
    if isinstance(results, list):
        return list(map(round_scores, results))
    return pytest.approx(results, abs=10**-decimals) if isinstance(results, float) else results


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "distilbert"])
def test_onnx_equals_torch(encoder, architecture):
    model = create_joint_model(encoder(architecture))
    onnx_model = convert_to_onnx(model, "fp32")
    scorer = create_onnx_scorer(onnx_model, model.entity_vocabulary, RuntimeConfig())
    for options in ({}, {"screen": False, "explain": True}):
        expected, actual = (
            score_pairs(model, **options),
            scorer.score(PAIRS, Diagnostics(), **options),
        )
        np.testing.assert_allclose(actual.logits, expected.logits, atol=2e-4)
        for rows in zip(actual.word_logits, expected.word_logits, strict=True):
            np.testing.assert_allclose(*rows, atol=2e-4)
    expected = RelationExtractor(model).annotate(TEXTS)
    assert any(document["relations"] for document in expected)
    assert RelationExtractor(scorer).annotate(TEXTS) == round_scores(expected)
    assert RelationExtractor(scorer).annotate(["\x00"])[0]["relations"] == []


@pytest.mark.parametrize("architecture", list_packed_architectures())
def test_the_heads_read_the_layers_and_attention_of_the_plain_encoder(encoder, architecture):
    model = create_joint_model(encoder(architecture))
    context_encoder = model.create_context_encoder()
    texts = context_encoder.tokenize(["ada met a person", "bo"])
    contexts = [context_encoder.encode_window(each, range(len(each.ids))) for each in texts]
    encoding, length = (
        model.encode_contexts(model.to_device(pack_contexts(contexts))),
        len(contexts[0]),
    )
    reference = transformers.AutoModel.from_pretrained(
        encoder(architecture), attn_implementation="eager"
    )
    output = reference(
        torch.tensor([contexts[0].input_ids]), output_hidden_states=True, output_attentions=True
    )
    expected = model.joint_heads.standardizer((output.hidden_states[1] + output[0])[0] / 2)
    torch.testing.assert_close(encoding.states[:length], expected, atol=1e-4, rtol=0)
    first_layer = output.attentions[0][0].transpose(0, 1)
    torch.testing.assert_close(encoding.attention[:length, :2], first_layer, atol=1e-5, rtol=0)


def test_int8_is_close_to_fp32(encoder):
    model = create_joint_model(encoder(), prompt_margin=100)
    expected, actual = (
        RelationExtractor(model, x).predict_proba(DOCUMENTS) for x in ("fp32", "int8")
    )
    assert 0 < np.abs(actual - expected).max() < 0.03


@pytest.mark.parametrize("prefix", ["", "{soft} a thing "])
def test_the_prompt_on_cached_states_equals_one_pass_over_context_and_prompt(encoder, prefix):
    rules = make_rules(template=prefix + make_rules().template)
    model = create_joint_model(encoder("bert"), rules, prompt_weight=1)
    batch = model.collate(model.create_prompt_encoder().encode(PAIRS))
    with torch.no_grad():
        expected = model(**batch).logits
    np.testing.assert_allclose(score_pairs(model, screen=False).logits, expected, atol=1e-4)


def test_the_prompt_rescores_only_pairs_within_the_margin(encoder):
    head_logits = score_pairs(create_joint_model(encoder(), prompt_margin=0)).logits
    second, best = np.sort(head_logits)[:, -2:].T
    model = create_joint_model(
        encoder(), prompt_margin=float(np.quantile(best - second, 0.5)) + 1e-4
    )
    is_open = best - second < model.joint_settings.prompt_margin
    rescored = score_pairs(model, screen=False).logits
    assert 0 < is_open.sum() < len(PAIRS)
    assert not np.allclose(rescored[~is_open], head_logits[~is_open])
    expected = np.where(is_open[:, None], rescored, head_logits)
    np.testing.assert_allclose(score_pairs(model).logits, expected, atol=1e-5)


def test_raw_text_is_encoded_once_and_without_prompts_if_the_margin_is_zero(encoder):
    model, token_counts = create_joint_model(encoder(), prompt_margin=0), []
    model.get_input_embeddings().register_forward_hook(
        lambda module, inputs, output: token_counts.append(len(output))
    )
    assert RelationExtractor(model).extract("ada works at the firm and met a person")
    (tokens,) = model.text_tokenizer.tokenize([" ada works at the firm and met a person"])
    assert token_counts == [len(tokens.ids) + 2]


@pytest.mark.parametrize("options", [{}, {"threshold": 0.2}, {"screen": False}])
def test_one_pass_equals_scoring_the_found_entities(encoder, options):
    extractor = RelationExtractor(create_joint_model(encoder()))
    documents = extractor.annotate(TEXTS, **options)
    expected = extractor.extract(TEXTS, **options)
    assert expected
    # With ids, a fact that a text states twice would be one triple.
    for record in chain(
        *(x["entities"] for x in documents), *((x["subject"], x["object"]) for x in expected)
    ):
        record.pop("entity_id", None)
        record.pop("name", None)
    assert extractor.extract(documents, **options) == round_scores(expected)


def test_a_score_does_not_depend_on_the_other_pairs(encoder):
    model = create_joint_model(encoder())
    alone = [score_pairs(model, [pair]).logits[0] for pair in PAIRS[:10]]
    np.testing.assert_allclose(alone, score_pairs(model).logits[:10], atol=1e-5)


def test_explaining_changes_no_label_or_score(encoder):
    extractor = RelationExtractor(create_joint_model(encoder()), "int8")
    for method, inputs in ((extractor.extract, TEXTS), (extractor.predict, DOCUMENTS)):
        explained = method(inputs, explain=True)
        assert {len(each.pop("explanation")["masks"]) for each in explained} == {5}
        assert explained == method(inputs)


def test_types_exclude_labels_of_found_entities(encoder):
    triples = RelationExtractor(create_joint_model(encoder())).extract(TEXTS, threshold=0)
    employees = [each["subject"] for each in triples if each["relation"] == "works_for"]
    assert {each["type"] for each in employees} == {"PER"}


def test_a_sentence_beyond_the_encoder_length_is_read_entirely(encoder):
    model = create_joint_model(encoder("bert"), level_count=1)
    model.set_max_seq_length(32)
    with torch.no_grad():
        for weight in model.joint_heads.entities.parameters():
            weight.zero_()
        model.joint_heads.entities.bias[0, 4] = 20
    for count in (29, 30, 31, 45, 46, 77):
        documents = RelationExtractor(model).recognize_entities(" ".join(["the"] * count))
        assert [m.start for m in next(documents).mentions] == list(range(0, 4 * count, 4))


def test_every_pair_of_a_long_sentence_is_scored(encoder):
    model = create_joint_model(encoder("bert"))
    model.set_max_seq_length(32)
    spans = [{"start": start, "end": start + 3} for start in (0, 8, 120, 132, 380, 396)]
    pairs = to_pairs([{"text": " ".join(["the"] * 100), "entities": spans}])
    logits = score_pairs(model, pairs, screen=False).logits
    assert logits.shape == (30, 4)
    assert np.isfinite(logits).all()
    # The first pair is in the first window.
    context = replace(pairs[0].context, text=" ".join(["the"] * 30))
    expected = score_pairs(model, [replace(pairs[0], context=context)], screen=False).logits
    np.testing.assert_allclose(logits[:1], expected, atol=1e-5)
