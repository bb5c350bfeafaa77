"""Every format reads back what was written, and any damage gives records or an `InputError`."""

import json
import random
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptr import InputError
from ptr.data.loading import read_input_records
from ptr.schema.documents import to_document
from tests.data.writers import Sample, build_files, write_files

SAMPLE = Sample(["Zoë", "Ash", "😀", "runs", "Norvale", "."], [(0, 2), (4, 5)])
FORMAT_NAMES = list(build_files(SAMPLE))
MUTATION_COUNT = 80
JSON_VALUES = [None, True, -1, 0, 2, 1e99, "", " ", "7", "\ud800", [], [[]], [0], ["a"], {}, [{}]]
FRAGMENTS = ["", "\n", "\r", "\t", " ", '"', "|", ";", "<", "-1", "0", "9" * 30, "\x00", "\udcff"]


@st.composite
def draw_sample(draw):
    words = draw(st.lists(st.text("aZéß王😀,;\"'&<|\\", max_size=3), min_size=4, max_size=9))
    tokens = [f"w{word}{index}" for index, word in enumerate(words)]
    boundaries = st.lists(st.integers(0, len(tokens)), min_size=4, max_size=4, unique=True)
    first, second, third, fourth = sorted(draw(boundaries))
    return Sample(tokens, draw(st.permutations([(first, second), (third, fourth)])))


def read_triple(path):
    (document,) = map(to_document, read_input_records(path))
    (relation,) = document.relations
    mentions = document.mentions[relation.subject], document.mentions[relation.object]
    return document.text, [document.text[m.start : m.end] for m in mentions], relation.label


@settings(max_examples=15, derandomize=True, deadline=None)
@given(draw_sample())
def test_written_sample_is_read_back(tmp_path_factory, sample):
    for name, files in build_files(sample).items():
        text, *triple = read_triple(write_files(tmp_path_factory.getbasetemp() / name, files))
        assert (text.endswith(sample.text), triple) == (True, [sample.names, "r"]), name


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_file_saved_on_windows_is_read_the_same(tmp_path, name):
    files = build_files(SAMPLE)[name]
    expected = read_triple(write_files(tmp_path, files))
    saved = {key: "\ufeff" + re.sub("\r?\n", "\r\n", content) for key, content in files.items()}
    assert read_triple(write_files(tmp_path, saved)) == expected


def replace_json_value(value, generator):
    if not (value and isinstance(value, dict | list)) or generator.random() < 0.1:
        return generator.choice(JSON_VALUES)
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = replace_json_value(value[key], generator)
    return value


def mutate_content(name, content, generator):
    if name.endswith(".json") and generator.random() < 0.8:
        return json.dumps(replace_json_value(json.loads(content), generator))
    start = generator.randrange(len(content))
    return content[:start] + generator.choice(FRAGMENTS) + content[start + generator.randrange(6) :]


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_damaged_file_gives_valid_spans_or_input_error(tmp_path, name):
    generator, files = random.Random(name), build_files(SAMPLE)[name]
    file_name, content = next(iter(files.items()))
    for index in range(MUTATION_COUNT):
        damaged = files | {file_name: mutate_content(file_name, content, generator)}
        with suppress(InputError):
            for record in read_input_records(write_files(tmp_path, damaged), bool(index % 2)):
                mentions = to_document(record).mentions or ()
                assert all(0 <= m.start < m.end <= len(record.text) for m in mentions), damaged
