import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from ptr import InputError, PTRModel, Rules
from ptr.batching import pad_pairs
from ptr.modeling.attention import PACKED_ATTENTION
from ptr.modeling.model import to_tensors
from tests.support import (
    ARCHITECTURES,
    make_records,
    make_rules,
    save_tiny_encoder,
    to_pairs,
)

PLAIN = make_rules(template="{text} the [subject] {subject} [predicate] the [object] {object}.")


def build_padded_batch(model, records=None):
    pairs = model.create_prompt_encoder().encode(to_pairs(records or make_records(6)))
    return to_tensors(pad_pairs(pairs, model.tokenizer.pad_token_id))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_word_logits_start_as_those_of_the_masked_language_model(encoder, architecture):
    model = PTRModel.from_encoder(encoder(architecture), PLAIN)
    reference = transformers.AutoModelForMaskedLM.from_pretrained(encoder(architecture))
    batch = build_padded_batch(model)
    output = model(**batch)
    for row, length in enumerate(batch["attention_mask"].sum(1)):
        # The plain path: one example, no padding, logits over the whole vocabulary.
        vocabulary_logits = reference(batch["input_ids"][None, row, :length]).logits[
            0, batch["mask_positions"][row]
        ]
        for mask, words in enumerate(PLAIN.mask_words):
            for index, word in enumerate(words):
                if ids := model.tokenizer(f" {word}".rstrip(), add_special_tokens=False).input_ids:
                    expected = vocabulary_logits[mask, ids].mean()
                    torch.testing.assert_close(output.word_logits[mask][row, index], expected)


def test_soft_token_starts_as_its_word(encoder):
    soft = make_rules(template=PLAIN.template.replace(" the ", " {soft:the} "))
    models = [PTRModel.from_encoder(encoder(), rules) for rules in (PLAIN, soft)]
    torch.testing.assert_close(*(model(**build_padded_batch(model)).logits for model in models))


def test_chinese_word_takes_one_mask(encoder):
    table = {"born": {"verb": "出生 于"}, "other": {"verb": "北京"}}
    model = PTRModel.from_encoder(
        encoder("bert"), Rules({"template": "{text}[verb]", "rules": table})
    )
    ids = model.tokenizer.convert_tokens_to_ids(["出", "生"])
    expected = model.get_input_embeddings().weight[ids].mean(0)
    assert len(model.head.masks) == 2
    torch.testing.assert_close(model.head.masks[0].weight[0], expected)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_save_and_load_keep_the_logits(encoder, rules, architecture, tmp_path):
    model = PTRModel.from_encoder(encoder(architecture), rules)
    with torch.no_grad():
        for weight in model.parameters():
            weight += torch.randn_like(weight) * 0.05
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModel.from_pretrained(tmp_path)
    assert loaded.rules.labels == rules.labels
    assert loaded.rules == rules
    assert torch.equal(
        loaded(**build_padded_batch(loaded)).logits, model(**build_padded_batch(model)).logits
    )
    assert loaded.encoder.config._attn_implementation == PACKED_ATTENTION


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_text_is_truncated_to_the_encoder_limit(encoder, rules, architecture):
    model = PTRModel.from_encoder(encoder(architecture), rules)
    batch = build_padded_batch(model, [{"text": "b c" + " a" * 300, "subject": "b", "object": "c"}])
    assert batch["input_ids"].shape[1] == (128 if "roberta" in architecture else 130)
    assert model(**batch).logits.isfinite().all()


def test_saved_model_initializes_a_new_head_as_its_encoder_does(encoder, model, tmp_path):
    model.save_pretrained(tmp_path)
    models = [PTRModel.from_encoder(source, PLAIN) for source in (encoder(), tmp_path)]
    assert torch.equal(*(model(**build_padded_batch(model)).logits for model in models))


def test_legacy_bert_weight_names_are_not_saved(encoder, rules, tmp_path):
    old = shutil.copytree(encoder("bert"), tmp_path / "old")
    weights = load_file(encoder("bert") / "model.safetensors")
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight
        for name, weight in weights.items()
    }
    save_file(renamed, old / "model.safetensors", {"format": "pt"})
    model = PTRModel.from_encoder(old, rules)
    model.save_pretrained(tmp_path / "new")
    assert load_file(tmp_path / "new/model.safetensors").keys() <= model.state_dict().keys()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_encoder_without_mlm_head_is_rejected(rules, architecture, tmp_path):
    save_tiny_encoder(tmp_path, architecture, transformers.AutoModel)
    with pytest.raises(InputError, match=r"no pretrained masked-language-model \(MLM\) head"):
        PTRModel.from_encoder(tmp_path, rules)


def test_decoder_model_is_rejected(rules, tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"gpt2 model.*MLM"):
        PTRModel.from_encoder(tmp_path, rules)


@pytest.mark.parametrize("pattern", ["config.json", "model.safetensors", "tokenizer*"])
def test_incomplete_directory_is_rejected(model, tmp_path, pattern):
    model.save_pretrained(tmp_path)
    for path in tmp_path.glob(pattern):
        path.unlink()
    with pytest.raises(InputError, match=str(tmp_path)):
        PTRModel.from_pretrained(tmp_path)


def test_newer_format_version_is_rejected(model, tmp_path):
    model.save_pretrained(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match=r"format_version 99.*Upgrade"):
        PTRModel.from_pretrained(tmp_path)
