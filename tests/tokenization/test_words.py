import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from ptr.tokenization.tokenizer import TextTokenizer, normalize_text
from ptr.tokenization.words import tokenize_words
from tests.support import make_tokenizer

WORDS = [
    "the",
    "person",
    "cafe\u0301",
    "Zo\u00eb",
    "x7",
    "北",
    "(",
    "),",
    "\u1112\u1161\u11ab",
    "😀",
]
SPACES = [" ", "  ", "\n", "\r\n", "\t ", "\u00a0", "\u2028"]


def list_words(tokenizer, text):
    (tokenized,) = tokenize_words(tokenizer, [text])
    offsets = tokenized.offsets
    return [text[offsets[first, 0] : offsets[last, 1]] for first, last in tokenized.words]


@pytest.fixture(scope="module", params=["roberta", "bert", "xlm-roberta"])
def tokenizer(request):
    return TextTokenizer.from_transformers(make_tokenizer(request.param))


@given(parts=st.lists(st.tuples(st.sampled_from(SPACES), st.sampled_from(WORDS)), max_size=8))
def test_offsets_refer_to_the_text_as_it_was_given(tokenizer, parts):
    text = "".join(space + word for space, word in parts) + "\n"
    words = list_words(tokenizer, text)
    assert "".join(words) == "".join(text.split())
    assert list(map(normalize_text, words)) == list_words(tokenizer, normalize_text(text))


def test_each_chinese_character_is_a_word():
    tokenizer = TextTokenizer.from_transformers(make_tokenizer("bert"))
    assert list_words(tokenizer, "ada出生于北京。") == ["ada", *"出生于北京。"]


@given(text=st.text("ab é\n\u00ad\u200b\ufeff", max_size=12))
def test_invisible_characters_do_not_change_the_words(tokenizer, text):
    visible = "".join(character for character in text if character in "ab é\n")
    assert list(map(normalize_text, list_words(tokenizer, text))) == visible.split()


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["在北京", "住"], ["在", "北", "京", "住"]),
        (["さんは東京", "の", "ソニーに"], ["さんは", "東", "京", "の", "ソニー", "に"]),
        (["한국의"], ["한국", "의"]),
        (["2003.", " ", "ที่", "กรุงเทพ"], ["2003", ".", "ที่", "กรุงเทพ"]),
    ],
)
def test_sentencepiece_tokens_are_split_where_a_name_may_end(pieces, expected):
    vocabulary = dict.fromkeys(["<unk>", "▁", "a", *pieces, *expected], -1.0)
    backend = Tokenizer(models.Unigram(list(vocabulary.items()), unk_id=0))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer, text = TextTokenizer(backend, None, "<unk>"), "".join(pieces)
    assert list_words(tokenizer, text) == expected
    assert tokenizer.unk_id not in tokenize_words(tokenizer, [text])[0].ids


def test_long_thai_text_is_not_one_unknown_wordpiece():
    backend = Tokenizer(models.WordPiece({"[UNK]": 0, "ก": 1, "ร": 2, "##ร": 3, "##ก": 4}))
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    (tokenized,) = tokenize_words(TextTokenizer(backend, None, "[UNK]"), ["กร" * 60])
    assert (tokenized.ids.tolist(), len(tokenized.words)) == ([1, 2] * 60, 120)


def test_a_token_of_several_punctuation_marks_is_split():
    backend, text = Tokenizer(models.BPE()), " acme (uk), and"
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.train_from_iterator([text], trainers.BpeTrainer(show_progress=False))
    assert ")," in backend.encode(text).tokens
    words = list_words(TextTokenizer(backend, None, None), text)
    assert words == ["acme", "(", "uk", ")", ",", "and"]
