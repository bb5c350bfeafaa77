"""Converting Label Studio's JSON export to native documents."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from ptr.data.formats.context import Converter, ParseContext
from ptr.data.formats.documents import build_relation_record, drop_blank_entities
from ptr.data.formats.fields import (
    TEXT_KEYS,
    Record,
    get_list_field,
    get_offsets,
    get_record_list_field,
    get_required_field,
    get_string_field,
    get_text,
    has_list_field,
    normalize_record,
    parse_integer,
)
from ptr.data.formats.tool_labels import resolve_tool_labels
from ptr.data.offset_units import locate_named_spans
from ptr.data.spans import Offsets
from ptr.utils import limits
from ptr.utils.errors import InputError, RecordError, suggest_closest_name, truncate_repr

DEFAULT_RELATION = "related_to"
"""The label of every arrow in a project that defines no relation labels."""
DOCUMENT_ID_KEY = "ptr_id"
"""In a task's "data". Label Studio replaces a task's own id on import."""
# Releases before October 2021 counted UTF-16 units.
_OFFSET_UNITS = ("characters", "utf-16")

type NamedSpan = tuple[Offsets, str | None]


def is_label_studio(record: Record) -> bool:
    return isinstance(record.get("data"), Mapping) and (
        has_list_field(record, "annotations") or record.keys().isdisjoint(TEXT_KEYS)
    )


def create_converter(tasks: Iterable[Record], context: ParseContext) -> Converter:
    has_labeled_arrow, text_keys = False, Counter[str]()
    for task in tasks:
        # The error of an invalid task is raised when it is converted.
        with suppress(InputError):
            results = _select_results(task) or []
            has_labeled_arrow |= any(arrow.get("labels") for arrow in _iter_arrows(results))
            if len(texts := _get_strings(task)) > 1 and (regions := _list_regions(results)):
                text_keys[_locate_regions(texts, regions, None)[0]] += 1
    text_key = max(text_keys, key=text_keys.__getitem__, default=None)
    return partial(
        _convert_task, context, text_key, None if has_labeled_arrow else DEFAULT_RELATION
    )


def _convert_task(
    context: ParseContext,
    usual_text_key: str | None,
    default_label: str | None,
    task: Record,
    location: str,
) -> Record | None:
    results = _select_results(task)
    if results is None and not context.raw_text:
        return None
    texts, regions = _get_strings(task), _list_regions(results or [])
    text_key, spans = _locate_regions(texts, regions, usual_text_key)
    text = get_text({"text": texts[text_key]}, True, limits.MAX_DOCUMENT_LENGTH)
    document = {"id": task["data"].get(DOCUMENT_ID_KEY, task.get("id", "")), "text": text}
    if results is None:
        return document
    indices = {get_string_field(region, "id"): index for index, region in enumerate(regions)}
    relations = []
    for arrow in _iter_arrows(results):
        if not (labels := get_list_field(arrow, "labels") or [default_label])[0]:
            raise RecordError(
                "a relation has no label, although others in the file have one. Label it in "
                "Label Studio, or remove it."
            )
        for region_ids in _get_directed_pairs(arrow):
            relations += [build_relation_record(indices, *region_ids, each) for each in labels]
    if default_label:
        notice = f"Read %d relations as {default_label!r}, because no relation has a label."
        context.report.add_notice(notice, location, len(relations))
    entities = [
        {"start": start, "end": end, "text": name, "type": _get_region_label(region)}
        for region, ((start, end), name) in zip(regions, spans, strict=True)
    ]
    document |= {"entities": entities, "relations": relations}
    return resolve_tool_labels(drop_blank_entities(document, context.report, location))


def _select_results(task: Record) -> list[Record] | None:
    """Return the results of the ground truth or the last annotation, or None if there is none."""
    annotations = [
        annotation
        for annotation in get_record_list_field(task, "annotations")
        if not annotation.get("was_cancelled")
    ]
    ground_truth = [annotation for annotation in annotations if annotation.get("ground_truth")]
    candidates = ground_truth or annotations
    return get_record_list_field(candidates[-1], "result") if candidates else None


def _iter_arrows(results: Sequence[Record]) -> Iterator[Record]:
    return (result for result in results if result.get("type") == "relation")


def _list_regions(results: Sequence[Record]) -> list[Record]:
    """Return the results of every labeling control, such as "labels" and "hypertextlabels"."""
    return [result for result in results if str(result.get("type")).endswith("labels")]


def _get_strings(task: Record) -> dict[str, str]:
    data = normalize_record(get_required_field(task, "data"))
    texts = {k: v for k, v in data.items() if isinstance(v, str) and k != DOCUMENT_ID_KEY}
    if not texts:
        raise RecordError(f"expected a text in 'data', found {truncate_repr(data)}.")
    return texts


def _locate_regions(
    texts: Mapping[str, str], regions: Sequence[Record], usual_key: str | None
) -> tuple[str, list[NamedSpan]]:
    """Return the field of "data" that `regions` fit, and their character offsets in it."""
    values = list(map(_parse_region_value, regions))
    keys = sorted(texts, key=lambda key: (key != usual_key, key != "text", -len(texts[key])))
    for key in keys:
        text = texts[key]
        # Label Studio escapes the line breaks inside a region.
        spans = [
            (span, name.replace("\\n", " ") if name and name not in text[slice(*span)] else name)
            for span, name in values
        ]
        if (located := locate_named_spans(text, spans, _OFFSET_UNITS)) is not None:
            return key, [(span, name) for span, (_, name) in zip(located, spans, strict=True)]
    if (control := regions[0]["type"]) != "labels":
        raise _build_control_error(control)
    # Parsing the document names the region that does not fit.
    return keys[0], values


def _parse_region_value(region: Record) -> NamedSpan:
    value = normalize_record(get_required_field(region, "value"))
    if region["type"] != "labels":
        try:
            parse_integer(value.get("start"))
        except RecordError:
            raise _build_control_error(region["type"]) from None
        if "startoffset" in value:
            raise _build_control_error(region["type"])
    return get_offsets(value), get_string_field(value, "text")


def _build_control_error(control: str) -> RecordError:
    return RecordError(
        f"found regions of the type {control!r}, whose offsets are not positions in a plain text. "
        "Annotate the text with the <Text> and <Labels> tags."
    )


def _get_region_label(region: Record) -> object:
    value = normalize_record(region["value"])
    return next(iter(get_list_field(value, region["type"])), None)


def _get_directed_pairs(relation: Record) -> list[tuple[str | None, str | None]]:
    """Return the region ids of a relation as (subject, object) pairs."""
    ids = get_string_field(relation, "from_id"), get_string_field(relation, "to_id")
    pairs = {"right": [ids], "left": [ids[::-1]], "bi": [ids, ids[::-1]]}
    direction = get_string_field(relation, "direction") or "right"
    if direction not in pairs:
        raise RecordError(
            f"unknown direction {direction!r}. {suggest_closest_name(direction, pairs)}"
        )
    return pairs[direction]
