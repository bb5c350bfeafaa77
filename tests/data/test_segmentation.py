import random
import textwrap
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr.data import sentence_ends
from ptr.data.formats.records import to_input_records
from ptr.data.segmentation import split_document, split_sentences
from tests.support import make_document

PARTS = ["Ab", "c", ". ", "? ", " ", "\n", "\r\n", "\f", "。", "Dr. ", "- ", "3. ", "> ", "|", "\t"]
TEXTS = st.lists(st.sampled_from(PARTS)).map("".join)


def list_sentences(text):
    return [text[start:end] for start, end in split_sentences(text)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Ash met J. R. Vale in St. Ives.", "They paid 3.5 pounds."],
        ['She said "no."', "Then she left!", "Why?"],
        ["He joined Norvale Inc. in May, e.g. as a clerk."],
        ["It moved to the U.S.", "The staff stayed."],
        ["Ada fell ill.", "Bo met Prof . Vale ."],
        ["Ada wrote about the art.", "Bo came 3.", "October was cold."],
        ["**Ada wrote it.**", "*Bo* read it."],
        ["他出生于北京。", "她唱了《你好\uff01》这首歌。"],
        ["彼は「はい。」と答えた。", "東京に住んでいる。"],
        ["Die Firma wurde am 3. Oktober 1990 gegründet.", "Sie wuchs bis 1995.", "Ada ging."],
        ["Anna Roth (13. Mai 1919) lebte im 20. Jahrhundert in Köln bzw. Bonn.", "Bo nicht."],
        ["Il a rencontré Marie av. Foch pendant les vacances.", "Elle est partie."],
        ["Иван живёт на ул. Ленина в Москве.", "Анна работает в Казани."],
        ["Praca znajduje się przy ul. Długiej w Krakowie.", "Anna tam mieszka."],
        ["राम दिल्ली में रहता है।", "सीता मुंबई में रहती है।"],
    ],
)
def test_punctuation_splits_sentences(sentences):
    assert list_sentences(" ".join(sentences)) == sentences


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "sentences",
    [
        ["Ada joined Norvale", "Bo joined Talvane"],
        ["ada joined norvale", "bo joined talvane"],
        ["Ada joined Norvale Inc.", "Bo joined Talvane Ltd.", "Cy left."],
        ["Ada sells Pens", "iPhones sell well"],
        ["李明创办了星河公司", "王芳住在杭州"],
        ["## 2. Ada Vale", "Bo wrote a book."],
        ["Early life", "Bo Vale was born in a village near Ely, where he went to school."],
        ["Ada Vale", "========", "Bo wrote a book."],
        ["They joined:", "- ada at Norvale", "- Bo at\n  Talvane", "* Cy\n  Vale at Ely"],
        ["1. Ada joined Norvale", "2. Bo joined Talvane", "3) Cy left."],
        ["| Ada | Norvale |", "|---|---|", "| bo | talvane |", "Cy left."],
        ["Ada\tNorvale", "bo\ttalvane"],
        ["A line that is\nwrapped.", "Ada joined Norvale\nHoldings in May."],
        ["Ada Vale - an engineer\n- joined Norvale."],
        ["Ada kam am\n3. Oktober nach Bonn."],
        ["> Ada joined Norvale\n> Holdings."],
        ["李明在杭州创办了星\n河公司。"],
    ],
)
def test_line_breaks_split_sentences_unless_wrapped(sentences, line_break):
    sentences = [sentence.replace("\n", line_break) for sentence in sentences]
    assert list_sentences(line_break.join(sentences)) == sentences


@pytest.mark.parametrize("seed", range(20))
def test_wrapping_does_not_change_the_sentences(seed):
    generator = random.Random(seed)
    words = ["Ada", "Norvale", "met", "the", "old", "market", "near", "river", "1990", "-"]
    sentences = [
        f"Later {' '.join(generator.choices(words, k=generator.randint(5, 30)))} today."
        for _ in range(5)
    ]
    text = textwrap.fill(" ".join(sentences), generator.randint(60, 100))
    assert [" ".join(each.split()) for each in list_sentences(text)] == sentences


@given(TEXTS, st.data())
def test_sentence_splitting_keeps_all_text_and_entities(text, data):
    offsets = [offset for offset, char in enumerate(text) if not char.isspace()]
    boundaries = (
        sorted(data.draw(st.lists(st.sampled_from(offsets), min_size=2))) if offsets else []
    )
    entities = [
        (start, last + 1) for start, last in zip(boundaries[::2], boundaries[1::2], strict=False)
    ]
    sentences = split_sentences(text, entities)
    assert "".join("".join(text[a:b] for a, b in sentences).split()) == "".join(text.split())
    for start, end in entities:
        assert any(a <= start and end <= b for a, b in sentences)


@pytest.mark.parametrize(
    ("text", "labeled_count", "unlabeled_count"),
    [
        ("Ada is 2. 5 times as fast as Bo .", 1, 2),
        ("Ada sang Go! Go with Bo.", 1, 2),
        ("Ada joined Norvale\nBo followed", 1, 2),
        ("Ada left in 1990. Bo followed.", 2, 2),
        ("Ada left! Bo followed. They met.", 3, 3),
    ],
)
def test_relation_joins_only_what_may_be_one_sentence(text, labeled_count, unlabeled_count):
    record = make_document(text, {"Ada": "PER", "Bo": "PER"}, [(0, 1, "knows")])
    (document,) = to_input_records([record])
    assert len(split_document(document)) == labeled_count
    assert len(split_sentences(text)) == unlabeled_count


def test_english_text_does_not_load_the_language_identifier(monkeypatch):
    monkeypatch.setattr(sentence_ends, "classify_text", None)
    assert len(split_sentences("Ada joined Norvale. Bo studied the art. Cy left.")) == 3


@pytest.mark.parametrize("unit", ["。", ". ", "\n", "- a\n", "> ", "a|", "Ab\n", " ", "?\u00bb"])
def test_repetitive_text_is_split_quickly(unit):
    start = time.process_time()
    split_sentences(f"A\n{unit * 20_000}、")
    assert time.process_time() - start < 2
