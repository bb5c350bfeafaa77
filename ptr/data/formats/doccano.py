"""Converting Doccano's JSONL(relation) export to native documents.

Doccano counts UTF-16 units, or graphemes in a project's grapheme mode, and annotations that a
script imported often count characters. The export says neither which, nor what a span selects.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from ptr.data.formats.context import Converter, ParseContext
from ptr.data.formats.documents import build_relation_record, drop_blank_entities, get_first_entity
from ptr.data.formats.fields import (
    Record,
    get_record_list_field,
    get_required_field,
    get_string_field,
    get_text,
    has_list_field,
    parse_integer,
)
from ptr.data.formats.tool_labels import resolve_tool_labels
from ptr.data.offset_units import OFFSET_UNITS, OffsetConverter
from ptr.data.spans import Offsets, is_inside_word
from ptr.utils import limits
from ptr.utils.errors import InputError, RecordError

type ConvertedSpans = list[Offsets | None]

# Joiners, the emoji variation selector and skin tones continue the emoji before them.
_INSIDE_EMOJI = re.compile(r"(?<=\u200d)|[\u200d\ufe0f\U0001f3fb-\U0001f3ff]")


def is_doccano(record: Record) -> bool:
    if "start_offset" in get_first_entity(record):
        return True
    return "text" in record and has_list_field(record, "entities") and not record["entities"]


def create_converter(records: Iterable[Record], context: ParseContext) -> Converter:
    if context.offset_unit:
        return partial(_convert_record, context, [context.offset_unit])
    # The mode is the project's, so a text that fits several units follows the other texts.
    misfit_counts = Counter[str]()
    for record in records:
        with suppress(InputError):
            text, spans = _get_text_and_spans(record)
            for unit in OFFSET_UNITS:
                misfit_counts[unit] += any(_count_misfits(text, _convert_spans(text, spans, unit)))
    return partial(_convert_record, context, sorted(OFFSET_UNITS, key=misfit_counts.__getitem__))


def _convert_record(
    context: ParseContext, units: Sequence[str], record: Record, location: str
) -> Record:
    text, spans = _get_text_and_spans(record)
    spans_by_unit = {unit: _convert_spans(text, spans, unit) for unit in units}
    unit = min(units, key=lambda each: _count_misfits(text, spans_by_unit[each]))
    converted = spans_by_unit[unit]
    if converted != spans_by_unit.get(OFFSET_UNITS[0], converted):
        notice = f"Read the offsets of %d texts as {unit}. To select a unit, set `offset_unit`."
        context.report.add_notice(notice, location)
    # A span's text confirms it. Without one, spans that all split words are diagnosed.
    misfit_counts = _count_misfits(text, converted)
    is_confirmed = bool(context.offset_unit) or sum(misfit_counts) < len(converted)
    notice = "%d entities start or end inside a word. If that is not intended, set `offset_unit`."
    if len(set(map(tuple, spans_by_unit.values()))) > 1:
        context.report.add_notice(notice, location, misfit_counts[1])
    raw_entities, entities = get_record_list_field(record, "entities"), []
    for index, (entity, span) in enumerate(zip(raw_entities, converted, strict=True)):
        if span is None:
            raise RecordError(
                f"the span of entity {index} is outside its text or splits a character: found "
                f"{spans[index][0]} to {spans[index][1]}, read as {unit}. Correct its offsets, "
                "or `offset_unit`."
            )
        name = {"text": text[slice(*span)]} if is_confirmed else {}
        entities.append({**name, **entity, "start": span[0], "end": span[1]})
    document = {**record, "text": text}
    if "entities" in record:
        document["entities"] = entities
    if "relations" in record:
        indices = {get_string_field(entity, "id"): index for index, entity in enumerate(entities)}
        document["relations"] = [
            build_relation_record(
                indices,
                get_string_field(relation, "from_id"),
                get_string_field(relation, "to_id"),
                get_string_field(relation, "type"),
            )
            for relation in get_record_list_field(record, "relations")
        ]
    return resolve_tool_labels(drop_blank_entities(document, context.report, location))


def _get_text_and_spans(record: Record) -> tuple[str, list[Offsets]]:
    spans = [
        (
            parse_integer(get_required_field(entity, "start_offset")),
            parse_integer(get_required_field(entity, "end_offset")),
        )
        for entity in get_record_list_field(record, "entities")
    ]
    return get_text(record, allow_blank=True, max_length=limits.MAX_DOCUMENT_LENGTH), spans


def _convert_spans(text: str, spans: Sequence[Offsets], unit: str) -> ConvertedSpans:
    return list(map(OffsetConverter(text, unit).convert, spans)) if spans else []


def _count_misfits(text: str, spans: ConvertedSpans) -> tuple[int, int]:
    """Count the impossible spans, and then the improbable ones."""
    return spans.count(None), sum(_splits_word(text, span) for span in spans if span)


def _splits_word(text: str, span: Offsets) -> bool:
    is_at_line_break = text.startswith(("\r", "\n"), span[0])
    return is_at_line_break or any(
        is_inside_word(text, offset) or _INSIDE_EMOJI.match(text, offset) for offset in span
    )
