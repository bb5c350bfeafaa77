import json

import pytest

from ptr import InputError, Rules
from ptr.data.loading import read_input_records
from ptr.schema.documents import Example, Mention
from tests.support import get_shared_data, make_records, write_jsonl

SEMEVAL = (
    '1\t"The <e1>jam</e1> is in a<e2>jar</e2>, "sealed"."\r\nContent-Container(e1,e2)\r\n'
    "Comment: not <e1>this</e1>\r\n\r\n"
    '2\t"<e2>Rain</e2> left <e1>mud</e1>."\r\n'
)


def read_content(tmp_path, content, name="data.txt"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_input_records(path))


def test_semeval_text_with_and_without_labels(tmp_path):
    text = 'The jam is in a jar, "sealed".'
    assert read_content(tmp_path, SEMEVAL) == [
        Example("1", text, Mention(4, 7), Mention(16, 19), "Content-Container(e1,e2)"),
        Example("2", "Rain left mud.", Mention(10, 13), Mention(0, 4)),
    ]


@pytest.mark.parametrize(
    "serialize",
    [
        lambda records: json.dumps(records, indent=2),
        lambda records: "\ufeff" + "\r\n\r\n".join(map(json.dumps, records)),
        lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
        lambda records: "\n".join(json.dumps(record, indent=0) for record in records),
        lambda records: " ".join(map(json.dumps, records)),
    ],
)
def test_json_layouts_are_equivalent(tmp_path, serialize):
    records = [record | {"meta": [{}, {}]} for record in make_records(3)]
    expected = list(read_input_records(write_jsonl(tmp_path / "expected.jsonl", records)))
    assert read_content(tmp_path, serialize(records)) == expected


def test_semeval_sentence_is_not_a_table_header(tmp_path):
    (example,) = read_content(tmp_path, '1\t"<e1>Sound</e1>, text, and <e2>film</e2>"\nOther\n')
    assert example.text == "Sound, text, and film"


def test_unicode_line_separator_does_not_split_record(tmp_path):
    assert [example.text for example in read_content(tmp_path, '{"text": "a\u2028b"}\n')] == [
        "a\u2028b"
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no records"),
        ("[]", "no records"),
        ('{"text": "a"}\n\n{"text": }\n', "line 3: not valid JSON"),
        ('{"text": "a"}\n{"text": "b"\n{"text": "c"}\n', "line 2: not valid JSON"),
        ('{"text": "a"}\n\n{"txt": "b"}\n', "line 3: 'text' is missing.*txt"),
        ('{"text": "a"}\n{\n "id": 1,\n "text": \n}', "line 2: not valid JSON.*at line 5"),
        ('[{"text": "a"},\n 5]', "record 2: expected an object"),
        (b'{"text": "a"}\n{"text": "\xe9"}', "line 2: expected UTF-8"),
        ('{"text": "a \\ud83d"}', "line 1: .*unpaired surrogate"),
        ("just some words", "line 1: expected JSON"),
        (SEMEVAL + "Other\nOther\n", "line 7: expected SemEval"),
    ],
)
def test_error_names_file_and_line(tmp_path, content, message):
    with pytest.raises(InputError, match=f"data.txt.*{message}"):
        read_content(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "example_count"), [("TRAIN_FILE.TXT", 8000), ("TEST_FILE_FULL.TXT", 2717)]
)
def test_published_semeval_files(name, example_count):
    examples = list(read_input_records(get_shared_data("semeval") / name))
    assert len(examples) == example_count
    assert {example.relation for example in examples} == set(Rules.load("semeval").labels)
    for example in examples:
        for span in example.to_pair().mentions.values():
            assert not example.text[: span.start][-1:].isalnum()


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv", "a.tsv", "a.data"])
@pytest.mark.parametrize(
    "content",
    [
        '{"id": 1, "text": "<e1>a</e1>, text, <e2>b</e2>"}',
        '[\n{"id": 1, "text": "<e1>a</e1>, text, <e2>b</e2>"}]',
        'id,text\n1,"<e1>a</e1>, text, <e2>b</e2>"',
        '1\t"<e1>a</e1>, text, <e2>b</e2>"',
    ],
)
def test_wrong_extension_falls_back_to_content(tmp_path, name, content):
    expected = Example("1", "a, text, b", Mention(0, 1), Mention(9, 10))
    assert read_content(tmp_path, content, name) == [expected]
