import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr import InputError
from ptr.rules.template import TemplateSegment, parse_template


def test_segments_keep_leading_whitespace():
    assert parse_template("Q: {text} {soft:the}{soft} is [kind].") == (
        TemplateSegment("literal", "Q:"),
        TemplateSegment("field", "text", " "),
        TemplateSegment("soft", "the", " "),
        TemplateSegment("soft", ""),
        TemplateSegment("literal", " is"),
        TemplateSegment("sub_prompt", "kind", " "),
        TemplateSegment("literal", "."),
    )


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("[a]", r"\{text\} once, found it 0"),
        ("{text} {text} [a]", "found it 2"),
        ("{text}", "no sub-prompt"),
        ("{text} [a] [a]", "used twice"),
        ("{text} []", "no name"),
        ("{text} [a", "unmatched"),
        ("{text} [a] {subjet}", "Did you mean 'subject'"),
    ],
)
def test_invalid_template_error_names_cause(template, message):
    with pytest.raises(InputError, match=message):
        parse_template(template)


@given(st.text("ab {}[]:", max_size=20))
def test_doubled_brackets_are_literal(text):
    escaped = "".join(char * 2 if char in "{}[]" else char for char in text)
    segments = parse_template("{text}" + escaped + "[a]")
    assert "".join(segment.leading_space + segment.value for segment in segments) == re.sub(
        " +", " ", f"text{text}a"
    )
    assert {segment.kind for segment in segments[1:-1]} <= {"literal"}
