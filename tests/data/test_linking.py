"""Merging mentions by name. In a test's text, `[name|entity]` marks a mention."""

import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr.data.linking import link_by_name
from ptr.data.names import normalize_name
from ptr.schema.documents import Mention


def parse_markup(markup, entity_type):
    text, mentions, entities = "", [], []
    for preceding, name, entity in re.findall(r"([^\[]*)(?:\[(.*?)\|(\d)]|$)", markup, re.DOTALL):
        text += preceding + name
        if name:
            mentions.append(Mention(len(text) - len(name), len(text), entity_type))
            entities.append(entity)
    return text, mentions, [entities.index(entity) for entity in entities]


def check_links(markup, entity_type):
    text, mentions, expected = parse_markup(markup, entity_type)
    assert link_by_name(text, mentions) == expected


@pytest.mark.parametrize("entity_type", [None, "THING", "PER", "LOC"])
@pytest.mark.parametrize(
    "markup",
    [
        "[Acme  Labs|1], [ACME\nlabs|1], [the Acme labs|1], [Acme Labs's|1], [Acme Tools|2]",
        "[Straße|1], [STRASSE|1], [İzmir|2], [IZMIR|2], [caf\xe9|3], [cafe\u0301|3], [cafe|4]",
        "[Львів|1], [ЛЬВІВ|1], [北京大学|2], [北京 大学|2], [北京大学医院|3]",
        "[Acme Labs|1], [the ACME labs|1]",
        "[Steroids|1], [steroids|1], [steroid|1], [Williams|2], [William|3]",
        "[acute renal failure|1] ([ARF|1]), [renal failure|2], [ARF|1]",
        "[ARF|1] ([acute renal failure|1]; see below), [acute renal failure|1]",
        "[word error rate ( WER )|1], [WER|1], [word error rate|1]",
        "[北京大学|1]\uff08以下简称“[北大|1]”\uff09, [北大|1]",
        "[MS|3], [multiple sclerosis|1] ([MS|1]), [MS|1], [mass spectrometry|2] ([MS|2]), [MS|2]",
        "[Paris|1] ([France|2]), [Austin|3] ([USA|4]), [University of Texas|5] ([Texas|6])",
        "[United States|1], [U.S.|1], [US|1], [us|2]",
        "[United States|1], [Upper Silesia|2], [US|3]",
        "[Acme Corp.|1], [Acme Corp|1], [Acme|1]",
        "[Acme Inc.|1], [Acme Ltd|2], [Acme|3]",
        "[Marie Curie|1], [Pierre Curie|2], [Curie|3]",
        "[Mrs. Smith|1], [Mr. Smith|2], [Smith|3]",
        "[John Smith Jr.|1], [John Smith|2]",
        "[it|1], [it|2], [this method|3], [This method|4], [the firm|5], [the firm|6]",
        "[他|1], [他|2], [该公司|3], [该公司|4], [WHO|5], [WHO|5]",
    ],
)
def test_links_that_hold_for_every_type(markup, entity_type):
    check_links(markup, entity_type)


@pytest.mark.parametrize("entity_type", [None, "THING", "LOC", "ORG"])
@pytest.mark.parametrize(
    "markup",
    [
        "[New York|1], [York|2]",
        "[West Virginia|1], [Virginia|2], [South Sudan|3], [Sudan|4]",
        "[University of Texas|1], [Texas|2], [Duke University|3], [University|4], [Duke|5]",
        "[Apple Music|1], [Apple|2], [Mexico City|3], [Mexico|4]",
    ],
)
def test_part_of_a_name_is_another_entity(markup, entity_type):
    check_links(markup, entity_type)


@pytest.mark.parametrize(
    ("markup", "entity_type"),
    [
        ("[Marie Curie|1], [Curie|1]", None),
        ("[John F. Kennedy|1], [John Kennedy|1], [Kennedy|1]", "laureate"),
        ("[Curie|1], [Marie Curie|1], [M. Curie|1], [Marie|1]", "Person"),
        ("[Marie Curie|1], [Pierre Curie|2], [Marie|1], [P. Curie|2]", "PER"),
        ("[Ludwig van Beethoven|1], [Beethoven|1]", "musicalartist"),
        ("[玛丽·居里|1], [居里|1]", "人物"),
        ("[Лев Толстой|1], [Толстой|1]", None),
        ("[世界卫生组织|1]\uff08[WHO|1]\uff09", "ORG"),
        ("[默克尔|1]\uff08[CDU|2]\uff09", None),
        ("[George Washington|1], [Washington|2]", "LOC"),
    ],
)
def test_links_that_depend_on_the_type(markup, entity_type):
    check_links(markup, entity_type)


NAMES = ["Ada King", "King", "ADA KING", "AK", "A. King", "it", "(", ")", " ", "kings", "王", "."]


@given(st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from([None, "PER", "ORG"]))))
def test_links_point_to_the_first_mention_of_the_same_type(names_and_types):
    text, mentions = "", []
    for name, entity_type in names_and_types:
        mentions.append(Mention(len(text), len(text) + len(name), entity_type))
        text += name + " "
    links = link_by_name(text, mentions)
    for index, first_index in enumerate(links):
        assert links[first_index] == first_index <= index
        assert mentions[first_index].type == mentions[index].type
    reversed_links = link_by_name(text, mentions[::-1])[::-1]
    assert [reversed_links.index(each) for each in reversed_links] == links


@given(st.lists(st.text("aBß北-.é", min_size=1), min_size=1), st.sampled_from(["\n ", "\xa0"]))
def test_normalize_name_ignores_case_and_white_space(words, separator):
    key = normalize_name(" ".join(words))
    assert normalize_name(separator.join(["", *words, ""]).upper()) == key == normalize_name(key)


def test_time_is_linear_with_one_common_surname():
    def measure(count):
        markup = "".join(f"[Ann{index} Smith|1] ([AS|1]) [Smith|1] " for index in range(count))
        text, mentions, _ = parse_markup(markup, "PER")
        start = time.process_time()
        link_by_name(text, mentions)
        return time.process_time() - start

    assert measure(2400) < 24 * measure(300)
