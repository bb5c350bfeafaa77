"""Two labels that stand in for what annotation tools lack: untyped entities, and entity ids."""

from typing import Any

from ptr.data.formats.documents import assign_entity_ids

UNTYPED_LABEL = "(untyped)"
SAME_ENTITY_LABEL = "(same entity)"


def resolve_tool_labels(document: dict[str, Any]) -> dict[str, Any]:
    """Convert those labels in a native `document` to absent types and to entity ids."""
    entities, relations = document.get("entities", []), document.get("relations", [])
    links = [each for each in relations if each["relation"] == SAME_ENTITY_LABEL]
    relations[:] = [each for each in relations if each["relation"] != SAME_ENTITY_LABEL]
    for index, entity_id in assign_entity_ids((x["subject"], x["object"]) for x in links).items():
        entities[index]["entity_id"] = entity_id
    for entity in entities:
        for key in ("type", "label"):
            if entity.get(key) == UNTYPED_LABEL:
                del entity[key]
    return document
