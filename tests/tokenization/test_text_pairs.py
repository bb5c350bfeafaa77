import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr.tokenization.text_pairs import TextPair, TextPairEncoder
from ptr.tokenization.tokenizer import TextTokenizer
from tests.support import make_tokenizer

BERT_TOKENIZER = make_tokenizer("bert")
WORDS = st.lists(st.sampled_from(["the", "firm", "town", "met"]), max_size=30).map(" ".join)


def encode_pair(pair, max_length=64, tokenizer=BERT_TOKENIZER):
    return TextPairEncoder(TextTokenizer.from_transformers(tokenizer), max_length).encode([pair])[0]


@pytest.mark.parametrize(
    ("prompt_first", "expected"),
    [(True, [0, 4, 5, 1, 2, 3, 6, 7]), (False, [0, 1, 2, 5, 6, 3, 4, 7])],
)
def test_soft_positions_match_paper_example(prompt_first, expected):
    pair = TextPair("the firm  met", "a town", 9, prompt_first=prompt_first, soft_positions=True)
    assert encode_pair(pair).position_ids == expected


@pytest.mark.parametrize("architecture", ["bert", "roberta", "xlm-roberta"])
def test_special_tokens_match_tokenizer_pair_encoding(architecture):
    tokenizer = make_tokenizer(architecture)
    expected = tokenizer("the firm met a town", "a person", return_token_type_ids=True)
    actual = encode_pair(
        TextPair("the firm", "a person", pointer="met a town"), tokenizer=tokenizer
    )
    assert (actual.input_ids, actual.type_ids) == (expected.input_ids, expected.token_type_ids)
    assert actual.position_ids == list(range(len(actual.input_ids)))


def test_whitespace_and_accents_are_normalized():
    normalized, unnormalized = (
        TextPair("the caf\xe9", "a b"),
        TextPair(" the\xa0cafe\u0301 ", "a  b\n"),
    )
    roberta = make_tokenizer("roberta")
    assert encode_pair(unnormalized, tokenizer=roberta) == encode_pair(
        normalized, tokenizer=roberta
    )


def test_separator_token_in_text_is_literal():
    assert (
        encode_pair(TextPair("a [SEP] b", "[SEP]")).input_ids.count(BERT_TOKENIZER.sep_token_id)
        == 2
    )


@given(WORDS, WORDS, st.booleans(), st.integers(12, 40))
def test_soft_positions_put_prompt_in_blank_after_truncation(left, right, prompt_first, max_length):
    text = f"{left} person  works {right}"
    pair = TextPair(text, "was born", len(left) + 8, prompt_first=prompt_first, soft_positions=True)
    actual = encode_pair(pair, max_length)
    ordered_ids = [
        id_ for _, id_ in sorted(zip(actual.position_ids, actual.input_ids, strict=True))
    ]
    assert (
        sorted(actual.position_ids) == list(range(len(ordered_ids)))
        and len(ordered_ids) <= max_length
    )
    assert "person was born works" in BERT_TOKENIZER.decode(ordered_ids)


def test_truncation_keeps_pointer_and_prompt():
    actual = encode_pair(TextPair("the " * 99, "a town", pointer="is"), max_length=12)
    assert (
        BERT_TOKENIZER.decode(actual.input_ids)
        == "[CLS] the the the the the the is [SEP] a town [SEP]"
    )
