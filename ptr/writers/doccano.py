"""Doccano's JSONL(relation) import."""

from typing import Any

from ptr.writers.annotations import Annotation


def build_doccano_record(annotation: Annotation) -> dict[str, Any]:
    """Offsets count UTF-16 units, as Doccano's editor does."""
    offsets = _convert_to_utf16(annotation.text, {x for s in annotation.spans for x in s.offsets})
    entities = [
        {"id": index, "start_offset": offsets[start], "end_offset": offsets[end], "label": label}
        for index, ((start, end), label, _) in enumerate(annotation.spans)
    ]
    relations = [
        {"id": index, "from_id": source, "to_id": target, "type": label}
        for index, (source, target, label) in enumerate(annotation.arrows)
    ]
    record = {"id": annotation.id, "text": annotation.text}
    return record | {"entities": entities, "relations": relations}


def _convert_to_utf16(text: str, offsets: set[int]) -> dict[int, int]:
    converted, previous = {0: 0}, 0
    for offset in sorted(offsets):
        unit_count = len(text[previous:offset].encode("utf-16-le", "surrogatepass")) // 2
        converted[offset], previous = converted[previous] + unit_count, offset
    return converted
