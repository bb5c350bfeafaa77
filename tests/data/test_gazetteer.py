import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr.data.gazetteer import Gazetteer

NAMES = [
    *("aspirin", "heart failure", "heart", "WHO", "It", "Rose", "Take That", "Ibuprofen"),
    *("Ada Vale-Ash", "beta-blocker", "Norfield", "阿司匹林", "ソニー", "กรุงเทพ"),
]
GAZETTEER = Gazetteer((name, None) for name in NAMES)


def list_matches(text):
    return [text[mention.start : mention.end] for mention in GAZETTEER.find_mentions(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Aspirin eases heart\nfailure.", ["Aspirin", "heart\nfailure"]),
        ("hearts, a heart and aspirins", ["heart"]),
        ("who told the WHO", ["WHO"]),
        ("Rose said it rose, so take that ibuprofen", ["Rose", "ibuprofen"]),
        ("ROSE WORKS IN IT", ["ROSE"]),
        ("It rained. It was when we read It.", ["It"]),
        ("Nor-\r\nfield and Ada Vale-\nAsh", ["Nor-\r\nfield", "Ada Vale-\nAsh"]),
        ("a beta\u2011blocker in Nor\ufb01eld", ["beta\u2011blocker", "Nor\ufb01eld"]),
        ("heart\u200bfailure, not heart\u00adless", ["heart\u200bfailure"]),
        ("他服用阿司匹林了", ["阿司匹林"]),
        ("田中はソニーで働く", ["ソニー"]),
        ("เขาอยู่ที่กรุงเทพมานาน", ["กรุงเทพ"]),
    ],
)
def test_longest_whole_word_match_is_selected(text, expected):
    assert list_matches(text) == expected


def test_term_in_the_same_case_gives_the_type():
    gazetteer = Gazetteer([("turkey", "FOOD"), ("Turkey", "LOC")])
    assert [m.type for m in gazetteer.find_mentions("a turkey in Turkey")] == ["FOOD", "LOC"]


@given(st.sampled_from(NAMES), st.sampled_from("\u00ad\u200b\u200d\u200e\u2060\ufeff"), st.data())
def test_invisible_character_does_not_hide_a_name(name, character, data):
    index = data.draw(st.integers(1, len(name) - 1))
    mention = name[:index] + character + name[index:]
    assert list_matches(f"{character}see {mention}{character}.") == [mention]
