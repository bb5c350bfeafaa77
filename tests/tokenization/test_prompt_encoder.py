import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr import InputError, Rules
from ptr.schema.documents import CandidatePair, Context, Mention
from ptr.tokenization import prompt_encoder
from ptr.tokenization.prompt_encoder import PromptEncoder
from ptr.tokenization.tokenizer import TextTokenizer, normalize_text
from ptr.utils.diagnostics import Diagnostics
from tests.support import ARCHITECTURES, make_rules, make_tokenizer, to_pairs

PLAIN_RULES = make_rules(
    template="{text} the [subject] {subject} [predicate] the [object] {object} ."
)
BERT_TOKENIZER = make_tokenizer("bert")


def encode_record(record, tokenizer=BERT_TOKENIZER, rules=PLAIN_RULES, max_length=500):
    return PromptEncoder(rules, TextTokenizer.from_transformers(tokenizer), max_length).encode(
        to_pairs([record])
    )[0]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_ids_match_tokenizing_the_complete_prompt(architecture):
    tokenizer = make_tokenizer(architecture)
    mask = tokenizer.mask_token
    expected_ids = tokenizer(f"ada met bo. the{mask} ada{mask * 3} the{mask} bo .")["input_ids"]
    prompt = encode_record({"text": "ada met bo.", "subject": "ada", "object": "bo"}, tokenizer)
    assert list(prompt.input_ids) == expected_ids
    assert list(prompt.mask_positions) == [
        index for index, id_ in enumerate(expected_ids) if id_ == tokenizer.mask_token_id
    ]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_special_tokens_and_fields_in_text_are_literal(architecture):
    tokenizer = make_tokenizer(architecture)
    entity = f"{tokenizer.mask_token} {{object}}"
    text = f"{entity} met bo {tokenizer.sep_token} {tokenizer.pad_token} [predicate]"
    prompt = encode_record({"text": text, "subject": entity, "object": "bo"}, tokenizer)
    special_ids = [id_ for id_ in prompt.input_ids if id_ in tokenizer.all_special_ids]
    assert special_ids == [
        tokenizer.cls_token_id,
        *[tokenizer.mask_token_id] * 5,
        tokenizer.sep_token_id,
    ]
    assert text.lower().replace(" ", "") in tokenizer.decode(prompt.input_ids).replace(" ", "")


@pytest.mark.parametrize("max_length", [30, 500])
def test_whitespace_and_accents_are_normalized(max_length):
    tokenizer, normalized = make_tokenizer("roberta"), "é a " * 20 + "b met c" + " a" * 20
    unnormalized = " " + normalized.replace(" ", "\xa0 ").replace("é", "e\u0301") + "\n"
    first, second = (
        encode_record(
            {"text": text, "subject": "b", "object": "c"}, tokenizer, max_length=max_length
        )
        for text in (normalized, unnormalized)
    )
    assert first == second


def test_unknown_type_names_get_one_warning(caplog):
    record = {"text": "a b", "subject": "a", "object": "b", "object_type": "PERSON"}
    examples = to_pairs([record | {"subject_type": name} for name in ("PER", "PER", "DATE")])
    PromptEncoder(Rules.load("tacred"), TextTokenizer.from_transformers(BERT_TOKENIZER), 99).encode(
        examples, Diagnostics()
    )
    assert [message.partition(" can")[0] for message in caplog.messages] == [
        "example 0: pairs of the types PER and PERSON"
    ]


def test_soft_tokens_are_numbered_in_order(rules):
    prompt = encode_record({"text": "a b", "subject": "a", "object": "b"}, rules=rules)
    assert [id_ for id_ in prompt.input_ids if id_ < 0] == [-1, -2]


@given(*[st.integers(0, 60)] * 3, st.integers(18, 100), st.booleans())
def test_truncation_keeps_entities_and_prompt(before, between, after, max_length, swap):
    text = " ".join(["a"] * before + ["q r s"] + ["a"] * between + ["z"] + ["a"] * after)
    subject, object_ = ("z", "q r s") if swap else ("q r s", "z")
    record = {"text": text, "subject": subject, "object": object_}
    complete, truncated = encode_record(record), encode_record(record, max_length=max_length)

    assert len(truncated.input_ids) == min(max_length, len(complete.input_ids))
    assert truncated.input_ids[-13:] == complete.input_ids[-13:]
    retained_text = "".join(BERT_TOKENIZER.convert_ids_to_tokens(truncated.input_ids[1:-13]))
    assert "qrs" in retained_text
    assert "z" in retained_text
    assert [truncated.input_ids[index] for index in truncated.mask_positions] == [
        BERT_TOKENIZER.mask_token_id
    ] * 5


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_truncation_keeps_tokens_nearest_to_entities(architecture):
    tokenizer, distant_text = make_tokenizer(architecture), " and" * 50
    record = {"text": f"a{distant_text} the firm hired{distant_text} at town is{distant_text}"}
    rules = make_rules(template="in {text} [subject] [predicate] [object]")
    prefix_length = len(tokenizer.tokenize("in"))
    prompt = encode_record(
        record | {"subject": "firm", "object": "town"}, tokenizer, rules, 13 + prefix_length
    )
    text = tokenizer.decode(prompt.input_ids, skip_special_tokens=True)
    assert text.strip() == "in the firm hired at town is"


def test_truncation_without_entities_keeps_text_start():
    rules = make_rules(template="{text} [subject] [predicate] [object]")
    prompt = encode_record({"text": "b c d e f g"}, rules=rules, max_length=10)
    assert BERT_TOKENIZER.decode(prompt.input_ids, skip_special_tokens=True) == "b c d"


def test_entities_longer_than_max_length_are_rejected():
    with pytest.raises(InputError, match=r"example 0.*take 18 tokens, and the limit is 17"):
        encode_record({"text": "q r s a z", "subject": "q r s", "object": "z"}, max_length=17)


def test_example_without_template_fields_is_rejected():
    with pytest.raises(InputError, match="needs object and subject"):
        encode_record({"text": "a b"})


def test_long_text_is_read_a_bounded_number_of_times(monkeypatch):
    generator, text, mentions = random.Random(0), "", []
    for _ in range(12):
        text += "".join(generator.choices(["the ", " \n", "e\u0301 ", "\u200b ", "firm  "], k=400))
        mentions.append(Mention(len(text), len(text) + 4))
        text += "town "
    pairs = [CandidatePair("", Context(text), a, b) for a in mentions for b in mentions if a != b]
    lengths = []

    def record_length(string):
        lengths.append(len(string))
        return normalize_text(string)

    monkeypatch.setattr(prompt_encoder, "normalize_text", record_length)
    monkeypatch.setattr(prompt_encoder, "_CHUNK_SIZE", 10)
    tokenizer = TextTokenizer.from_transformers(BERT_TOKENIZER)
    for pair in PromptEncoder(PLAIN_RULES, tokenizer, 60, shares_context=True).encode(pairs):
        ids = [pair.context_ids[position] for position in pair.mention_positions]
        assert BERT_TOKENIZER.convert_ids_to_tokens(ids) == ["town"] * 4
    assert sum(lengths) < 4 * len(text)
