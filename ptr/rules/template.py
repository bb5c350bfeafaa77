"""The template language: literal text, `{fields}`, `{soft}` tokens and `[sub-prompts]`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ptr.utils.errors import RulesError, suggest_closest_name

_TYPE_FIELDS = ("subject_type", "object_type")
FIELDS = ("text", "subject", "object", *_TYPE_FIELDS)

_SYNTAX = re.compile(r"(\{\{|\}\}|\[\[|\]\]|\{[^{}\[\]]*\}|\[[^{}\[\]]*\]|[{}\[\]])")
_ESCAPES = ("{{", "}}", "[[", "]]")

type SegmentKind = Literal["literal", "field", "soft", "sub_prompt"]


@dataclass(frozen=True)
class TemplateSegment:
    kind: SegmentKind
    value: str
    """The text, the name of the field or sub-prompt, or the initial word of a soft token."""
    leading_space: str = ""
    """The leading whitespace. Subword tokenizers attach it to the following token."""
    fallback: str = ""
    """The word to use if an example has no entity type."""


def parse_template(template: str) -> tuple[TemplateSegment, ...]:
    segments = _parse_segments(template)
    _check_segments(segments)
    return segments


def parse_hypothesis(
    hypothesis: str, template: Sequence[TemplateSegment]
) -> tuple[TemplateSegment, ...]:
    allowed = {(segment.kind, segment.value) for segment in template} - {("field", "text")}
    segments = _parse_segments(hypothesis)
    for segment in segments:
        if segment.kind != "literal" and (segment.kind, segment.value) not in allowed:
            raise RulesError(
                f"a hypothesis may use the template's entities and sub-prompts, found "
                f'{segment.value!r}. Write one such as "{{subject}} founded {{object}}.".'
            )
    return segments


def _parse_segments(template: str) -> tuple[TemplateSegment, ...]:
    segments = []
    literal = ""
    for index, part in enumerate(_SYNTAX.split(re.sub(r"[^\S\n]+", " ", template))):
        if index % 2 == 0:
            literal += part
        elif part in _ESCAPES:
            literal += part[0]
        else:
            text = literal.rstrip()
            if text:
                segments.append(TemplateSegment("literal", text))
            segments.append(_parse_placeholder(part, space=literal[len(text) :]))
            literal = ""
    if literal.strip():
        segments.append(TemplateSegment("literal", literal.rstrip()))
    return tuple(segments)


def _parse_placeholder(part: str, space: str) -> TemplateSegment:
    if len(part) == 1:
        raise RulesError(f"unmatched {part!r}. Pair it, or write {part * 2} for the character.")
    name = part[1:-1].strip()
    if part[0] == "[":
        if not name:
            raise RulesError("a sub-prompt has no name. Write one, as in [predicate].")
        return TemplateSegment("sub_prompt", name, space)
    prefix, _, word = map(str.strip, name.partition(":"))
    if prefix == "soft":
        return TemplateSegment("soft", word, space)
    if prefix in _TYPE_FIELDS:
        return TemplateSegment("field", prefix, space, fallback=word)
    if name not in FIELDS:
        raise RulesError(f"unknown field {part}. {suggest_closest_name(name, [*FIELDS, 'soft'])}")
    return TemplateSegment("field", name, space)


def _check_segments(segments: Sequence[TemplateSegment]) -> None:
    text_count = sum((segment.kind, segment.value) == ("field", "text") for segment in segments)
    if text_count != 1:
        raise RulesError(f"expected {{text}} once, found it {text_count} times.")
    names = [segment.value for segment in segments if segment.kind == "sub_prompt"]
    if not names:
        raise RulesError("found no sub-prompt. Add at least one, such as [predicate].")
    for name in names:
        if names.count(name) > 1:
            raise RulesError(f"the sub-prompt [{name}] is used twice. Use unique names.")
