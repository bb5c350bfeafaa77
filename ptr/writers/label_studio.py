"""Label Studio's import: tasks with predictions, and the labeling configuration that they need."""

import json
import logging
from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from more_itertools import map_reduce

from ptr.data.formats.label_studio import DOCUMENT_ID_KEY
from ptr.data.formats.tool_labels import SAME_ENTITY_LABEL, UNTYPED_LABEL
from ptr.utils.file_io import open_atomic_file, write_text
from ptr.writers.annotations import Annotation

logger = logging.getLogger(__name__)

_COLORS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#17becf")


class TagNames(NamedTuple):
    """The `name` attributes of a configuration's <Labels> and <Text> tags."""

    labels: str = "label"
    text: str = "text"


class LabelSet(NamedTuple):
    entity_types: Sequence[str] = ()
    relations: Sequence[str] = ()


_DEFAULT_TAG_NAMES = TagNames()


def get_config_path(output: str | Path | None) -> Path | None:
    """Return None if `output` is standard output, a device or a pipe."""
    if not output or (Path(output).exists() and not Path(output).is_file()):
        return None
    return Path(output).with_suffix(".label_config.xml")


def build_prediction(
    annotation: Annotation, model_version: str = "ptr", names: TagNames = _DEFAULT_TAG_NAMES
) -> dict[str, Any]:
    results: list[dict[str, Any]] = []
    for index, ((start, end), label, score) in enumerate(annotation.spans):
        value = {"start": start, "end": end, "text": annotation.text[start:end], "labels": [label]}
        tags = {"from_name": names.labels, "to_name": names.text}
        results.append(
            {"id": f"e{index}", "type": "labels", **tags, "value": value, "score": score}
        )
    # The editor keeps only the first relation of an ordered pair of regions.
    labels_by_pair = map_reduce(annotation.arrows, lambda each: each[:2], lambda each: each.label)
    for (source, target), labels in labels_by_pair.items():
        ends = {"from_id": f"e{source}", "to_id": f"e{target}", "direction": "right"}
        results.append({"type": "relation", **ends, "labels": labels})
    return {"model_version": model_version, "score": annotation.score, "result": results}


def write_tasks(
    annotations: Iterable[Annotation], path: str | Path | None, model_labels: LabelSet
) -> None:
    """Stream one JSON array. Its configuration has the model's labels, and any others in it."""
    types, relations = map(dict.fromkeys, model_labels)
    with open_atomic_file(path) as stream:
        stream.write("[")
        for index, annotation in enumerate(annotations):
            types |= dict.fromkeys(span.label for span in annotation.spans)
            relations |= dict.fromkeys(arrow.label for arrow in annotation.arrows)
            data = {_DEFAULT_TAG_NAMES.text: annotation.text, DOCUMENT_ID_KEY: annotation.id}
            task = {"data": data, "predictions": [build_prediction(annotation)]}
            stream.write((",\n" if index else "\n") + json.dumps(task, ensure_ascii=False))
        stream.write("\n]\n")
    config = build_config(LabelSet(list(types) or [UNTYPED_LABEL], list(relations)))
    if config_path := get_config_path(path):
        write_text(config_path, config)
        logger.info("Wrote the labeling configuration for Label Studio to %s.", config_path)
    else:
        logger.info("The labeling configuration for Label Studio:\n%s", config)


def build_config(labels: LabelSet) -> str:
    view, names = Element("View"), _DEFAULT_TAG_NAMES
    relations = SubElement(view, "Relations", choice="multiple")
    for label in sorted(labels.relations, key=SAME_ENTITY_LABEL.__eq__):
        SubElement(relations, "Relation", value=label)
    control = SubElement(view, "Labels", name=names.labels, toName=names.text)
    for label, color in zip(labels.entity_types, cycle(_COLORS), strict=False):
        SubElement(control, "Label", value=label, background=color)
    SubElement(view, "Text", name=names.text, value=f"${names.text}")
    indent(view)
    return tostring(view, encoding="unicode") + "\n"
