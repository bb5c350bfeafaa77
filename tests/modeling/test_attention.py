import pickle

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from ptr import InputError, PTRModel, PTRTrainer, RelationExtractor
from ptr.batching import pad_pairs
from ptr.modeling.encoder_adapters import list_packed_architectures
from ptr.modeling.model import to_tensors
from ptr.tokenization.prompt_encoder import PromptEncoder
from ptr.tokenization.tokenizer import TextTokenizer
from tests.support import (
    make_documents,
    make_records,
    make_rules,
    make_tokenizer,
    save_tiny_encoder,
    to_pairs,
)

TEMPLATE = "{text} [subject] {subject} [predicate] [object] {object}."


def compute_reference_word_logits(model, pair):
    """Run one pair through transformers' own forward pass, with an explicit attention mask."""
    indices, length = torch.arange(len(pair)), len(pair.context_ids)
    first, last = min(pair.mention_positions) - 1, max(pair.mention_positions) + 1
    is_context = indices < length
    is_visible = ((first <= indices) & (indices <= last)) | (indices == 0) | (indices >= length - 1)
    mask = torch.where(is_context[:, None], is_context, is_visible)[None, None]
    position_ids = torch.where(is_context, indices, indices - length + min(length, last + 2))
    if model.config.encoder.model_type == "modernbert":
        distances = (position_ids[:, None] - position_ids).abs()
        is_near = distances <= model.config.encoder.local_attention // 2
        mask = {"full_attention": mask, "sliding_attention": mask & is_near}
    decoder_inputs = []
    decoder = model.encoder.get_output_embeddings()
    with decoder.register_forward_pre_hook(lambda _, inputs: decoder_inputs.extend(inputs)):
        model.encoder(
            torch.tensor([pair.input_ids]),
            attention_mask=mask,
            position_ids=position_ids[None] + model.adapter.first_position,
        )
    return torch.cat(model.head(decoder_inputs[0][:, list(pair.mask_positions)]), dim=1)


@pytest.mark.parametrize("architecture", list_packed_architectures())
def test_shared_context_gives_the_logits_and_gradients_of_separate_pairs(encoder, architecture):
    rules = make_rules(template=TEMPLATE)
    shared, plain = (PTRModel.from_encoder(encoder(architecture), rules) for _ in range(2))
    shared.set_shares_context(True)
    pairs = shared.create_prompt_encoder().encode(to_pairs(make_documents(3)))
    batch = shared.collate(pairs)
    assert len(batch["input_ids"]) + len(batch["prompt_input_ids"]) < 0.75 * sum(map(len, pairs))

    actual = torch.cat(shared(**batch).word_logits, dim=1)
    expected = torch.cat([compute_reference_word_logits(plain, pair) for pair in pairs])
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    for logits in (actual, expected):
        logits.square().mean().backward()
    gradients = [model.get_input_embeddings().weight.grad for model in (shared, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("architecture", list_packed_architectures())
def test_packed_batch_gives_the_logits_and_gradients_of_a_padded_one(encoder, rules, architecture):
    packed, padded = (PTRModel.from_encoder(encoder(architecture), rules) for _ in range(2))
    padded.encoder.set_attn_implementation("eager")
    pairs = packed.create_prompt_encoder().encode(to_pairs(make_records(9) + make_records(1)))
    assert packed.collate(pairs)["input_ids"].ndim == 1

    padded_batch = to_tensors(pad_pairs(pairs, padded.tokenizer.pad_token_id))
    logits = [packed(**packed.collate(pairs)).logits, padded(**padded_batch).logits]
    torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4)
    for each in logits:
        each.square().mean().backward()
    gradients = [{n: w.grad for n, w in model.named_parameters()} for model in (packed, padded)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_last_feed_forward_runs_only_at_the_masks(model):
    shapes = []
    for layer in model.encoder.base_model.encoder.layer:
        layer.intermediate.register_forward_hook(lambda *call: shapes.append(call[2].shape[:2]))
    batch = model.collate(model.create_prompt_encoder().encode(to_pairs(make_records(3))))
    model(**batch)
    assert shapes == [(1, len(batch["input_ids"])), (3, 5)]


def test_architecture_without_packing_is_padded(rules, tmp_path):
    model = PTRModel.from_encoder(save_tiny_encoder(tmp_path, "mpnet"), rules)
    extractor, records = RelationExtractor(model), make_records(5)
    alone = [extractor.predict(record)[0] for record in records]
    assert extractor.predict(records) == [
        pytest.approx(prediction, abs=1e-5) for prediction in alone
    ]
    with pytest.raises(InputError, match="no int8 implementation of this mpnet"):
        RelationExtractor(model, "int8").predict(records)


@pytest.mark.parametrize("architecture", list_packed_architectures())
def test_shared_context_model_saves_and_loads(encoder, rules, architecture, tmp_path):
    model = PTRModel.from_encoder(encoder(architecture), rules)
    model.set_shares_context(True)
    torch.nn.init.normal_(model.pair_cues.weight, std=0.01)
    model.save_pretrained(tmp_path)
    loaded = PTRModel.from_pretrained(tmp_path)
    examples = to_pairs(make_documents(2))
    logits = [
        m(**m.collate(m.create_prompt_encoder().encode(examples))).logits for m in (model, loaded)
    ]
    assert loaded.config.shares_context
    assert torch.equal(*logits)


def test_pair_features_equal_the_attention_between_mentions(encoder):
    model = PTRModel.from_encoder(encoder("bert"), make_rules(template=TEMPLATE))
    model.set_shares_context(True)
    rows = [{"text": text, "subject": "xy", "object": "q"} for text in ("a xy met q", "q xy")]
    features = model(
        **model.collate(model.create_prompt_encoder().encode(to_pairs(rows)))
    ).pair_features
    attention = ((features - 5).exp() - 1e-3).unflatten(1, (2, 2, 4)).unbind(1)

    reference = transformers.AutoModel.from_pretrained(encoder("bert"), attn_implementation="eager")
    # [CLS] q x ##y [SEP]
    layers = reference(
        **model.tokenizer("q xy", return_tensors="pt"), output_attentions=True
    ).attentions
    for layer_attention, (heads,) in zip(attention, layers, strict=True):
        object_to_subject = heads[:, 1, 2:4].sum(1)
        expected = torch.stack(
            [heads[:, 2, 1], heads[:, 3, 1], object_to_subject, object_to_subject], dim=1
        )
        torch.testing.assert_close(layer_attention[1], expected)


@given(*[st.integers(0, 60)] * 3, st.integers(20, 100))
def test_mention_positions_survive_normalization_and_truncation(before, between, after, limit):
    tokenizer = make_tokenizer("bert")
    text = "  ".join(["e\u0301"] * before + ["q r s"] + ["a"] * between + ["z"] + ["a"] * after)
    encoder = PromptEncoder(
        make_rules(template=TEMPLATE),
        TextTokenizer.from_transformers(tokenizer),
        limit,
        shares_context=True,
    )
    (pair,) = encoder.encode(to_pairs([{"text": text, "subject": "z", "object": "q r s"}]))
    tokens = tokenizer.convert_ids_to_tokens(
        [pair.input_ids[index] for index in pair.mention_positions]
    )
    assert tokens == ["z", "z", "q", "s"]


def test_two_mentions_of_one_name_get_different_scores(model):
    model.set_shares_context(True)
    document = {
        "text": "b a c a",
        "entities": [{"start": index, "end": index + 1} for index in (0, 2, 6)],
    }
    near, far = RelationExtractor(model).predict([document])[:2]
    assert near["score"] != pytest.approx(far["score"], abs=1e-4)


def test_template_that_starts_with_an_entity_does_not_share_contexts(encoder):
    rules = make_rules(template="[subject] {subject} [predicate] [object] {object}? {text}")
    model = PTRModel.from_encoder(encoder(), rules)
    assert not PTRTrainer(model, train_dataset=make_documents(3)).plan.shares_context


@pytest.mark.parametrize("architecture", ["roberta", "mpnet"])
def test_model_has_no_hooks_or_replaced_methods_and_pickles(rules, tmp_path, architecture):
    model = PTRModel.from_encoder(save_tiny_encoder(tmp_path, architecture), rules)
    expected = RelationExtractor(model).predict(make_records(3))
    for module in model.modules():
        assert not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
    assert RelationExtractor(pickle.loads(pickle.dumps(model))).predict(make_records(3)) == expected
