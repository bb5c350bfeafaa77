"""Label Studio's ML backend protocol."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from xml.etree import ElementTree

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from ptr.data.formats.tool_labels import UNTYPED_LABEL
from ptr.server.responses import build_json_response
from ptr.server.service import ExtractionService
from ptr.utils.errors import InputError, RecordError, truncate_repr
from ptr.utils.type_names import fold_type_name
from ptr.writers.annotations import Annotation, Arrow, build_annotation
from ptr.writers.label_studio import TagNames, build_prediction


class SetupRequest(BaseModel):
    label_config: str | None = Field(None, alias="schema")


class Task(BaseModel):
    data: dict[str, Any]


class TasksRequest(BaseModel):
    tasks: list[Task]
    label_config: str | None = None


@dataclass(frozen=True)
class ProjectConfig:
    """What a labeling configuration says. The defaults are those of ptr's own."""

    names: TagNames = TagNames()  # noqa: RUF009
    text_key: str = "text"
    entity_types: Mapping[str, str] | None = None
    """By case-folded name. None allows any."""
    relations: Mapping[str, str] | None = None

    def get_text(self, task: Task, index: int) -> str:
        if not isinstance(text := task.data.get(self.text_key), str):
            raise RecordError(
                f"expected a text as {self.text_key!r} in 'data', found {truncate_repr(text)}.",
                f"task {index}",
            )
        return text

    def adapt(self, annotation: Annotation) -> Annotation:
        """Spell the labels as the project does, and leave out those that it lacks."""
        spans = {
            index: span._replace(label=label)
            for index, span in enumerate(annotation.spans)
            if (label := self._find_entity_type(span.label))
        }
        indices = {old: new for new, old in enumerate(spans)}
        arrows = [
            Arrow(indices[arrow.source], indices[arrow.target], label)
            for arrow in annotation.arrows
            if arrow.source in spans and arrow.target in spans
            if (label := _find_label(self.relations, arrow.label))
        ]
        return replace(annotation, spans=list(spans.values()), arrows=arrows)

    def _find_entity_type(self, label: str) -> str | None:
        if label == UNTYPED_LABEL and self.entity_types and len(self.entity_types) == 1:
            return next(iter(self.entity_types.values()))
        return _find_label(self.entity_types, label)


def parse_project_config(xml: str | None) -> ProjectConfig:
    if not xml:
        return ProjectConfig()
    try:
        root = ElementTree.fromstring(xml)
    except (ElementTree.ParseError, UnicodeError) as error:
        raise InputError(f"the labeling configuration is not valid XML: {error}.") from None
    texts = {tag.get("name"): tag for tag in root.iter("Text") if tag.get("valueType") != "url"}
    control = next((tag for tag in root.iter("Labels") if tag.get("toName") in texts), None)
    if control is None:
        raise InputError(
            "expected a <Labels> tag whose toName is a <Text> tag in the labeling configuration. "
            "Use the one that extract writes."
        )
    return ProjectConfig(
        TagNames(control.get("name", ""), control.attrib["toName"]),
        texts[control.get("toName")].get("value", "").removeprefix("$"),
        _index_labels(control.iter("Label")),
        _index_labels(root.iter("Relation")),
    )


def _index_labels(tags: Iterable[ElementTree.Element]) -> dict[str, str] | None:
    values = (tag.get("value", "") for tag in tags)
    return {fold_type_name(value): value for value in values} or None


def _find_label(labels: Mapping[str, str] | None, label: str) -> str | None:
    return label if labels is None else labels.get(fold_type_name(label))


def create_router(service: ExtractionService) -> APIRouter:
    router = APIRouter(prefix="/label-studio", tags=["Label Studio"])
    # Label Studio asks for new predictions when this changes, as it must after retraining.
    model_version = f"ptr {datetime.now(UTC):%Y-%m-%d %H:%M:%S}"

    @router.get("/health")
    async def get_backend_health() -> dict[str, str]:
        return {"status": "UP"}

    @router.post("/setup")
    async def set_up_project(request: SetupRequest) -> dict[str, str]:
        parse_project_config(request.label_config)
        return {"model_version": model_version}

    @router.post("/predict")
    async def predict_tasks(request: TasksRequest) -> Response:
        config = parse_project_config(request.label_config)
        texts = [config.get_text(task, index) for index, task in enumerate(request.tasks)]
        annotations = (build_annotation(*result) for result in await service.extract(texts))
        results = [
            build_prediction(config.adapt(x), model_version, config.names) for x in annotations
        ]
        return build_json_response({"results": results})

    return router
