import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr.data.formats.records import parse_records
from ptr.data.spans import find_mentions, find_nearest_pair
from ptr.schema.documents import Example, Mention
from ptr.utils.errors import RecordError

TOKENS = ["Zoë", "Vark", "-LRB-", "😀", "-RRB-", "joined", "Quillmark"]
TEXT = "Zoë Vark ( 😀 ) joined Quillmark"
EXPECTED = Example("7", TEXT, Mention(0, 8, "PER"), Mention(22, 31, "ORG"), "works_for")
TYPES = {"subject_type": "PER", "object_type": "ORG"}


def parse_record(record):
    (parsed,) = parse_records([("here", record)])
    return parsed


@pytest.mark.parametrize(
    "record",
    [
        EXPECTED.to_record(),
        {"text": TEXT, "subject": "Zoë Vark", "object": "quillmark", **TYPES},
        {"Text": TEXT, "SUBJECT": {"start": "0", "end": 8.0}, "object": "Quillmark ", **TYPES},
        {"sentence": "<e1>Zoë Vark</e1> ( 😀 ) joined<e2>Quillmark</e2>", **TYPES},
        {"token": TOKENS, "subj_start": 0, "subj_end": 1, "obj_start": 6, "obj_end": 6}
        | {"subj_type": "PER", "obj_type": "ORG"},
        {"token": TOKENS, "h": {"name": "zoë vark", "pos": [0, 2], "type": "PER"}}
        | {"t": {"pos": [6, 7], "type": "ORG"}},
        {"text": TEXT, "h": {"name": "Zoë Vark", "pos": [0, 8], "type": "PER"}}
        | {"t": {"name": "Quillmark", "pos": [22, 31], "type": "ORG"}},
    ],
)
def test_example_formats_are_equivalent(record):
    assert parse_record({"id": 7, "relation": "works_for"} | record) == EXPECTED


def test_entities_and_id_are_optional():
    assert parse_record({"text": "Why?", "label": 0}) == Example("0", "Why?", relation="0")


@pytest.mark.parametrize(
    ("text", "subject", "object_", "expected"),
    [
        ("Ann saw Anna and then Ann met Bo", "Ann", "Bo", (22, 30)),
        ("Bob met Bo at Ada", "Bo", "Ada", (8, 14)),
        ("York Bank left old York", "York Bank", "York", (0, 19)),
        ("Bank of York", "Bank of York", "York", (0, 8)),
        ("Bo met Bo", "Bo", "Bo", (0, 7)),
        ("李明出生于北京市", "李明", "北京", (0, 5)),
        ("Zoe\u0308 met Bo", "Zoë", "Bo", (0, 9)),
        ("C++ and C# differ", "C++", "C#", (0, 8)),
    ],
)
def test_entity_strings_select_nearest_mentions(text, subject, object_, expected):
    example = parse_record({"text": text, "subject": subject, "object": object_})
    assert (example.subject.start, example.object.start) == expected


@given(st.lists(st.sampled_from(["a", "b", "ab", "c"]), max_size=25))
def test_nearest_pair_matches_exhaustive_search(words):
    text = " ".join(["a", *words, "b"])
    subjects, objects = find_mentions(text, "a"), find_mentions(text, "b")
    subject, object_ = find_nearest_pair(subjects, objects)
    assert abs(subject[0] - object_[0]) == min(
        abs(first[0] - second[0]) for first in subjects for second in objects
    )


@given(
    st.lists(st.text(st.characters(categories=["L", "N", "S"]), min_size=1), min_size=2), st.data()
)
def test_token_offsets_select_their_tokens(tokens, data):
    start = data.draw(st.integers(0, len(tokens) - 1))
    end = data.draw(st.integers(start, len(tokens) - 1))
    example = parse_record(
        {"token": tokens, "subj_start": start, "subj_end": end, "obj_start": 0, "obj_end": 0}
    )
    assert example.to_pair().get_template_fields()["subject"] == " ".join(tokens[start : end + 1])
    assert parse_record(example.to_record()) == example


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"subject": {"start": 0, "end": 99}}, "subject is outside its text.*<= 31.*0 to 99"),
        ({"subject": {"start": -1, "end": 3}}, "outside its text"),
        ({"subject": {"start": 3, "end": 3}}, "empty or reversed"),
        ({"subject": {"start": 3, "end": 4}}, "only whitespace"),
        ({"subject": {"start": 0}}, "subject: 'end' is missing"),
        ({"subject": {"start": 0, "end": 2.5}}, "expected an integer"),
        ({"subject": {"start": 0, "end": 7, "text": "Zoë Vark"}}, "offsets select 'Zoë Var'"),
        ({"subject": "Zo"}, "no whole-word match"),
        ({"subject": ""}, "subject: it is missing or empty"),
        ({"object": None}, "object: it is missing"),
        ({"text": None}, "'text' is missing or null"),
        ({"text": " "}, "'text' as a non-empty string"),
        ({"relation": ["a", "b"]}, "one string"),
        ({"h": {"pos": [0, 1], "name": "Zoë"}, "t": {"pos": [1, 2]}}, "h is named 'Zoë'"),
        ({"token": ["a"], "subj_start": 0, "subj_end": 1}, "outside its text"),
        ({"text": "<e1>a</e1> <e2>b", "subject": None, "object": None}, "once each"),
    ],
)
def test_invalid_example_error_names_cause(overrides, message):
    with pytest.raises(RecordError, match=f"^here: .*{message}"):
        parse_record(EXPECTED.to_record() | overrides)
